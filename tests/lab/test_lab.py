"""What only a real cluster, or a real peer, can show of running on GKE."""

import json
import socket
import urllib.request
from contextlib import suppress

import pytest

from tests.support.command import wait_until
from tests.support.kubernetes.peers import jax_for_pods, xpk_manifest
from tests.support.kubernetes.rest import name_of
from tests.support.kubernetes.submitting import by_rank
from tests.support.peers import ask

SUMS = """
import os, jax
count, me = int(os.environ["JAX_NUM_PROCESSES"]), int(os.environ["JAX_PROCESS_ID"])
jax.distributed.initialize(num_processes=count, process_id=me)
from jax.experimental.multihost_utils import process_allgather
print("sum", int(process_allgather(jax.numpy.array(jax.process_index() + 1)).sum()), jax.process_count())
"""
# A model drops what the schema does not have, and refuses a value of the wrong type.
ROUND_TRIP = """
import json, sys
from kubeflow_trainer_api.models import JobsetV1alpha2JobSet
print(json.dumps([JobsetV1alpha2JobSet.from_dict(each).to_dict() for each in json.load(sys.stdin)]))
"""


def dry_run(tpuctl, *options):
    return tpuctl("run jobset/train --create --image trainer --dry-run", *options, "-- true").json["items"][0]


@pytest.fixture
def python(tpuctl, gke):
    """One that has JAX, in pods that have `code`."""
    jax, (container,) = jax_for_pods(), gke.patch["spec"]["containers"]
    gke.patch["spec"]["volumes"] += jax.volumes
    container["volumeMounts"] += jax.mounts
    container["env"] += jax.env
    tpuctl.write("code/sums.py", SUMS)
    return jax.python


def test_the_doctor_finds_ranks_that_wait_for_a_coordinator(tpuctl, gke, python):
    gke.detached("job/a", f"[ $R = 0 ] && exec sleep 300; exec {python} sums.py", "--sync code")

    def waiting_ranks():
        workers = tpuctl("doctor job/a -o json", code=9).json["workers"]
        return [each["rank"] for each in workers if "it waits for a coordinator" in str(each["findings"])]

    wait_until(lambda: waiting_ranks() == [1, 2, 3], 60)


@pytest.mark.parametrize("name", ["jobset/a", "job/a"])
def test_four_jax_processes_form_a_cluster(gke, python, name):
    result = gke(name, f"{python} sums.py", "--sync code --place")
    assert [[line for line in lines if line.startswith("sum")] for lines in by_rank(result)] == [["sum 10 4"]] * 4
    assert "had no effect" not in result.err


def test_two_jobs_take_a_pool_each_and_a_third_waits(cluster, gke):
    for name in "abc":
        gke(f"job/{name}", "exec sleep 300", "--detach")
    wait_until(lambda: len(gke.running()) == 8)
    pools = {(name_of(pod)[0], (int(pod["spec"]["nodeName"][-1]) - 1) // 4) for pod in gke.running()}
    assert len(pools) == len(dict(pools)) == 2


def test_the_dry_run_is_what_kubectl_takes(tpuctl, cluster, gke):
    listed = gke("job/a", "echo $R", "--dry-run").raw
    assert tpuctl.program("kubectl", "create", "-f", "-", stdin=listed).code == 0
    assert by_rank(tpuctl("logs job/a --follow")) == [[str(rank)] for rank in range(4)]


def test_a_mistake_in_a_patch_is_found_in_a_jobsets_job(gke):
    gke.patch["spec"]["volume"] = []
    assert 'unknown field "spec.template.spec.volume"' in gke.fails(2, "jobset/a")


def test_an_image_that_cannot_be_pulled(gke):
    run = gke.start("job/a", "true", "--image lab.invalid/absent:1 --timeout 15")
    assert "lab.invalid/absent:1" in run.end(5).err.splitlines()[-2]


def test_a_container_that_cannot_start_says_why(gke):
    gke.patch["spec"]["containers"][0]["env"].append({"name": "PATH", "value": "/nowhere"})
    assert "bash" in gke("job/a", "true", code=9).err.split("StartError")[1].splitlines()[0]


def test_with_no_client_a_bug_fails_the_jobset(tpuctl, cluster, gke):
    gke.detached("jobset/a", "[ $R = 2 ] && { echo oops; exit 3; }; exec sleep 300")
    assert gke.reaches("jobset/a", "Failed")["reason"] == "FailJobSetFailurePolicyAction"
    wait_until(lambda: len(cluster.list("Pod")) == 1)
    result = tpuctl("logs jobset/a --follow", code=9)
    assert result.lines == ["[2] oops"] and "failed first on rank 2" in result.err


def test_with_no_client_a_silent_node_is_no_bug(cluster, gke):
    gke.detached("job/a", "[ $R = 1 ] || { await go; exit 1; }; exec sleep 300")
    cluster.lose_node(gke.pod(1)["spec"]["nodeName"], network=True), gke.allow()
    assert gke.reaches("job/a", "FailureTarget")["reason"] == "BackoffLimitExceeded"


def test_no_line_is_lost_when_a_node_rotates_its_log(gke):
    """A kubelet looks every 10 s for logs of over 10 MiB."""
    line = "[ $R != 0 ] || for i in $(seq 0 24); do seq $((i * 20000)) $((i * 20000 + 19999)); sleep 1; done"
    assert by_rank(gke("job/a", line)) == [list(map(str, range(500_000)))]


def test_a_client_that_is_killed_stops_its_job(tpuctl, cluster, gke):
    run = gke.start("job/a", "echo up; exec sleep 300")
    run.sees("] up", 4), run.process.kill()
    wait_until(lambda: not cluster.list("Pod"))
    assert tpuctl("jobs job/a -o json").json["jobs"][0]["state"] == "cancelled"


def test_a_port_is_forwarded_while_a_command_runs(tpuctl, gke):
    gke.detached("job/a", "exec sleep 300")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = gke.attach(f"ssh job/a --worker 1 -L {port}:8000 -- python3 -um http.server")
    server.sees("Serving")

    def status():
        with (
            suppress(OSError),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}") as reply,
        ):
            return reply.status

    assert wait_until(status) == 200
    server.process.terminate()
    wait_until(lambda: status() is None)


def test_our_jobsets_fit_the_schema(tpuctl):
    tpuctl.write("code/a", "")
    cases = [
        "-t v6e-256 --slices 2 --spot --sync code",
        "-t v5p-8 --retries 2",
        "-t tpu7x-16 --flex-start 1h --queue q",
    ]
    ours = [dry_run(tpuctl, each) for each in cases]
    misspelt = json.loads(json.dumps(ours[0]).replace("maxRestarts", "maxRestart"))
    *read, other = ask(tpuctl, "jobset", ["-c", ROUND_TRIP], [*ours, misspelt])
    assert read == ours and other != misspelt


@pytest.mark.parametrize(
    ("kind", "slices"), [("v4-32", 1), ("v5litepod-16", 2), ("v5p-128", 2), ("v6e-256", 2), ("tpu7x-128", 1)]
)
def test_we_ask_for_the_same_hardware_as_xpk(tpuctl, kind, slices):
    """manifests.py lists the other differences."""

    def hardware(jobset):
        (jobs,) = jobset["spec"]["replicatedJobs"]
        job = jobs["template"]["spec"]
        pod = job["template"]["spec"]
        selectors = {key: value for key, value in pod["nodeSelector"].items() if "placement-policy" not in key}
        counts = [jobs["replicas"], *(job[key] for key in ("completions", "parallelism", "backoffLimit"))]
        pool = jobset["metadata"]["annotations"]["alpha.jobset.sigs.k8s.io/exclusive-topology"]
        chips = [int(each["resources"]["limits"]["google.com/tpu"]) for each in pod["containers"]]
        return selectors, counts, pool, chips, pod["restartPolicy"], pod["tolerations"]

    assert hardware(dry_run(tpuctl, f"-t {kind} --slices {slices}")) == hardware(xpk_manifest(tpuctl, kind, slices))


def test_xpks_own_workload_is_read_and_cancelled(tpuctl, cluster, gke):
    manifest = xpk_manifest(tpuctl, "v6e-16", 2, image=cluster.image, command="echo training; sleep 300")
    pod = manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
    # The lab refuses a privileged pod, which could reach the machine, and has no priority classes.
    del pod["containers"][0]["securityContext"], pod["priorityClassName"]
    pod["terminationGracePeriodSeconds"] = 1
    cluster.create(manifest)
    follower = gke.attach("logs jobset/train --follow")
    follower.sees("] training", 8)
    assert tpuctl("ssh jobset/train --worker 6 -- sh -c", ["echo $JOB_COMPLETION_INDEX"]).out == "2\n"
    assert tpuctl("jobs jobset/train -o json").json["jobs"][0]["state"] == "running"
    tpuctl("cancel jobset/train")
    assert "cancelled" in follower.end(9).err and wait_until(gke.is_clean)
