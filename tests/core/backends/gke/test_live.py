"""Fetching a workload and asking why it waits, against what a real cluster answered."""

import pytest

from tests.support.kubernetes import manifests
from tests.support.kubernetes.manifests import GKE
from tests.support.kubernetes.replay import as_list, saved_objects
from tests.support.kubernetes.saved import with_pods
from tpuctl import core
from tpuctl.core.backends.gke.kubectl import Kubectl
from tpuctl.core.backends.gke.live import fetch_workload
from tpuctl.core.backends.gke.names import meanings
from tpuctl.core.backends.gke.waits import reason_for_waiting
from tpuctl.core.base.deadline import Deadline

pytestmark = pytest.mark.usefixtures("kubectl")
EVENTS = "get events --field-selector=type=Warning --output=json"


def client():
    return Kubectl(core.TpuQuery(), core.Settings(), Deadline(60))


def fetch(name):
    return fetch_workload(client(), meanings(name)[0])


def reason(name):
    workload = fetch(name)
    return reason_for_waiting(client(), workload.owner, workload.pods)


@pytest.mark.parametrize(
    ("name", "owner", "numbers"),
    [
        ("job/failed", "Job", [[0, 1]]),
        ("pod/notebook", "Pod", [[0]]),
        ("deployment/web", "Deployment", [[0], [0]]),
        ("rayjob/tune", "RayCluster", [[0, 1]]),
        ("rayjob/unmade", "RayJob", [[]]),
        ("pathwaysjob/paths", "JobSet", [[0, 1]]),
    ],
)
def test_fetching(name, owner, numbers):
    workload = fetch(name)
    assert workload.owner["kind"].text() == owner
    assert [sorted(number for number, _ in group.pods) for group in workload.pod_groups] == numbers


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("job/starting", "0/5 nodes are available"),
        ("jobset/refused", "no PriorityClass"),
        ("job/unmounted", 'secret "code" not found'),
        ("jobset/behind", "8 chips short"),
    ],
)
def test_the_reason_for_waiting(name, words):
    assert words in reason(name)


def test_a_reason_that_cannot_be_had_is_no_error(kubectl):
    assert reason("job/lone") is None
    kubectl.answer(EVENTS, like="get jobs.batch train --output=json --context=unreachable")
    assert reason("job/unmounted") == "ContainerCreating"
    with pytest.raises(core.NotReadyError, match=r"0 of 2 pods running$"):
        core.resolve(core.TpuQuery(names="job/capped"))


def questions(name):
    asked = []
    with core.listening(detail=asked.append):
        core.resolve(core.TpuQuery(names=name))
    return sorted(line.split()[2] for line in asked if line.startswith("kubectl get"))


def test_nodes_are_asked_for_only_where_the_pods_leave_a_doubt():
    assert questions("job/pinned") == ["jobs.batch", "pods"]
    assert questions("job/train") == ["jobs.batch", "nodes", "pods"]


def test_a_large_slice_asks_only_for_the_nodes_outside_its_pool(kubectl):
    owner, *pods = with_pods(manifests.job("a", 64, manifests.template("16x16")))
    for index, pod in enumerate(pods):
        pod["spec"]["nodeName"] = f"n-{index}"
        pod["status"] |= manifests.conditions(Ready=True)
    kubectl.answer_with("get jobs.batch a --output=json", owner)
    kubectl.answer_with("get pods --selector=batch.kubernetes.io/job-name=a --output=json", as_list(pods))
    kubectl.answer_with("get nodes n-0 --output=json", manifests.node("n-0", "east", "10.9.0.1", topology="16x16"))
    outside = f"get nodes --selector={GKE}gke-nodepool!=east,{GKE}gke-tpu-topology=16x16 --output=json"
    kubectl.answer_with(outside, as_list([manifests.node("idle", "north", "10.9.0.2")]))
    assert questions("job/a") == ["jobs.batch", "nodes", "nodes", "pods"]
    kubectl.answer_with(outside, as_list([manifests.node("n-63", "west", "10.9.0.3")]))
    with pytest.raises(core.InputError, match="no slice: east, west"):
        questions("job/a")


def test_a_listing_reads_the_tier_that_a_workload_selects(kubectl):
    (queued,) = (each for each in saved_objects("queued") if each["kind"] == "Job")
    queued["spec"]["template"]["spec"]["nodeSelector"][f"{GKE}gke-provisioning"] = "spot"
    kubectl.answer_with("get jobs.batch --output=json", as_list([queued]))
    assert {row.name: row.tier for row in core.list_tpus(sources=["gke"]).tpus}["job/queued"] == "spot"


def places(listing, name):
    return [(row.namespace, row.state) for row in listing.tpus if row.name == name]


def test_listing_all_namespaces(tpuctl):
    assert "--all-namespaces" in tpuctl("list --source gke").lines[-1]
    table = [line.split()[:2] for line in tpuctl("list --source gke -A").lines]
    assert table[0] == ["NAME", "NAMESPACE"] and ["job/queued", "later"] in table and ["nodepool/slice", "-"] in table
    assert tpuctl("list --source gke --all-namespaces -o csv").lines[0].endswith(",slices,namespace")


def test_namespaces_that_are_forbidden(kubectl):
    def listing(context=None):
        return core.list_tpus(core.TpuQuery(context=context), sources=["gke"], all_namespaces=True)

    limited = listing("tenant")
    assert places(limited, "job/queued") == [("default", "SUSPENDED")] and "only one namespace" in limited.notes[0]
    jobs = "get jobs.batch --all-namespaces --output=json"
    kubectl.answer(jobs, like=f"{jobs} --context=tenant")
    partly = listing()
    assert places(partly, "job/queued") == [("default", "SUSPENDED"), ("later", "RUNNING")]
    assert "jobs.batch of other namespaces are left out" in partly.notes[0]
