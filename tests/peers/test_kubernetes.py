"""A real kube-apiserver, etcd and Job controller, through real kubectl."""

from contextlib import closing

import pytest

from tests.support.kubernetes import scene
from tests.support.kubernetes.manifests import job
from tests.support.kubernetes.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("kubernetes"))) as started:
        scene.populate(started)
        yield started


@pytest.fixture(autouse=True)
def real_kubectl(tpuctl, server):
    server.install(tpuctl)


@pytest.mark.parametrize("arguments", [*scene.READY, *scene.REFUSED])
def test_the_cases_that_are_recorded(tpuctl, arguments):
    scene.check_case(tpuctl, arguments)


@pytest.mark.parametrize("kind", ["json", "yaml"])
def test_kubectls_output_pipes_in(tpuctl, kind):
    saved = tpuctl.program("kubectl", "get", "pods,nodes,jobsets,rayjobs", "-o", kind)
    assert saved.code == 0, saved.err
    for name in (
        "job/train",
        "jobset/pathways",
        "lws/led",
        "raycluster/joined",
        "nodepool/slice",
        "rayjob/tune",
        "deployment/web",
    ):
        assert tpuctl(f"resolve {name} --from - -o json", stdin=saved.raw).raw == tpuctl(f"resolve {name} -o json").raw


def test_each_listed_name_resolves_as_the_listing_says(tpuctl):
    rows = tpuctl("list --source gke -o json").json["tpus"]
    codes = [tpuctl(f"resolve {row['name']}", code=None).code for row in rows]
    assert len(rows) > 20 and codes == [{"ready": 0, "pending": 5, "gone": 6}[row["phase"]] for row in rows]
    assert "roles/container.viewer" in tpuctl.fails(4, "list --source gke --context forbidden")


def test_all_namespaces_or_else_one(tpuctl):
    def namespaces(context):
        rows = tpuctl(f"list --source gke --all-namespaces --context {context} -o json").json["tpus"]
        return {row["namespace"] for row in rows}

    assert (namespaces("admin"), namespaces("tenant")) == ({None, "default", "later"}, {"default"})


def test_waiting_until_a_queued_job_is_let_in(tpuctl, server):
    server.create(job("admitted", suspend=True), "later")
    waiting = tpuctl.start("resolve job/admitted --namespace later --wait -o hosts")
    assert "SUSPENDED" in waiting.stderr.readline()
    server.call("PATCH", "Job", "/admitted", {"spec": {"suspend": False}}, "later")
    for index, pod in enumerate(server.pods_of("admitted", 2, "later")):
        server.run(pod, f"10.8.99.{index}", namespace="later")
    assert (waiting.wait(60), waiting.stdout.read()) == (0, "10.8.99.0\n10.8.99.1\n")


def test_no_kubeconfig(tpuctl):
    """kubectl then tries port 8080 of this machine."""
    assert "no current context" in tpuctl.fails(2, "resolve job/train", env={"KUBECONFIG": None})
