"""`run --create` on Compute Engine, whose VMs are real sshd servers that start with no key."""

import json

import pytest

from tests.support.command import wait_until
from tests.support.compute_service import GROUPS
from tests.support.worker_metadata import PREEMPTED
from tests.support.workers import bash, by_rank

CREATE = "run train --create --spot --zone us-central1 --delete-after --grace 0.2"


@pytest.fixture
def pod(make_pod, cloud):
    """Asked for before `engine`, whose routes then come first."""
    return make_pod({"pool": 4}, has_key=False)


@pytest.fixture
def engine(pod, engine):
    return engine.place_on(pod)


def test_four_new_vms_run_as_one_slice(tpuctl, pod, engine):
    tpuctl.write("code/train.sh", "env")
    result = tpuctl(CREATE, "-t tpu7x-32 --sync code --report report.json -- sh train.sh")
    ranks = [dict(line.partition("=")[::2] for line in by_rank(result.out)[rank]) for rank in range(4)]
    common = {
        "TPUCTL_ACCELERATOR_TYPE": "tpu7x-32",
        "TPU_TOPOLOGY": "2x2x4",
        "TPU_HOST_BOUNDS": "1,1,4",
        "TPU_WORKER_HOSTNAMES": ",".join(worker.address for worker in pod.workers),
        "JAX_NUM_PROCESSES": "4",
    }
    assert all(each.items() >= (common | {"TPU_WORKER_ID": str(rank)}).items() for rank, each in enumerate(ranks))
    assert "refused the key" not in result.err and len(engine.writes) == 6 and engine.states() == {}
    assert json.loads((tpuctl.folder / "report.json").read_text())["left"] == []


def test_a_job_outlives_a_preemption_and_learns_its_new_type(tpuctl, pod, engine):
    line = "echo $TPUCTL_ACCELERATOR_TYPE; [ $TPUCTL_ATTEMPT = 1 ] || sleep 300"
    job = tpuctl.start(CREATE, "-t tpu7x-16,tpu7x-8 --show 0", bash(line))
    assert job.stdout.readline() == "[0] tpu7x-16\n"
    engine.on_make = lambda made: setattr(engine.zones[made.zone], "quota", 0 if made.collection == GROUPS else 9)
    for rank in (0, 1):
        pod.workers[rank].metadata |= PREEMPTED
        pod.power_off(rank)
    engine.preempt(engine.find("train").nodes[0])
    assert (job.wait(90), job.stdout.read(), engine.states()) == (0, "[0] tpu7x-8\n", {})
    assert "2 attempts, 1 preemption" in job.stderr.read()


def test_a_persons_stop_ends_the_run(tpuctl, pod, engine):
    job = tpuctl.start(CREATE.replace("--delete-after", ""), "-t tpu7x-8", bash("echo up; sleep 300"))
    assert job.stdout.readline() == "[0] up\n"
    engine.stop(engine.find("train"))
    pod.power_off(0)
    assert (job.wait(60), len(engine.writes)) == (6, 1) and "somebody stopped it" in job.stderr.read()


def test_a_new_vms_host_keys_are_waited_for_and_not_taken_on_trust(tpuctl, cloud, pod, engine):
    engine.stuck = {"guest attributes"}
    job = tpuctl.start(CREATE, "-t tpu7x-8 -- touch marker")
    wait_until(lambda: sum(seen.path.endswith("getGuestAttributes") for seen in cloud.seen) > 1)
    pod.workers[0].host_key = pod.workers[1].host_key
    engine.stuck.clear()
    assert (job.wait(60), pod.files("marker")[0], engine.states()) == (4, None, {})
