"""`run`, `ssh` and `doctor` on a group whose VMs are real sshd servers."""

import pytest

from tests.support.cloud import Fault
from tests.support.compute import SECRET, Group
from tests.support.logins import OS_LOGIN_USER
from tests.support.workers import bash


@pytest.fixture
def pod(make_pod, compute):
    """A new group, and a user who has no key."""
    pod = make_pod(has_key=False)
    addresses = [worker.address for worker in pod.workers]
    pod.group = compute.add(Group("group", 2, "2x2x2", addresses=addresses, machine="ct5p-hightpu-4t"))
    pod.group.tell("agent-worker-number", [0, 1])
    for each in pod.group.vms:
        del each["networkInterfaces"][0]["accessConfigs"]
    compute.workers = dict(zip(pod.group.names, pod.workers, strict=True))
    return pod


def test_a_key_is_published_to_each_vm_and_all_else_is_kept(tpuctl, compute, pod):
    result = tpuctl("run group -v", bash("echo $TPU_WORKER_ID $TPU_WORKER_HOSTNAMES > ~/seen"))
    assert pod.files("seen") == [f"{rank} 127.1.0.2,127.1.0.3\n" for rank in range(2)]
    assert "added to the metadata of group" in result.err and SECRET not in result.err
    assert all(each["metadata"]["items"][0]["value"] == SECRET for each in pod.group.vms)
    assert tpuctl("ssh group --worker 1", bash("cat ~/seen")).out.startswith("1 ")
    assert all(worker["reachable"] for worker in tpuctl("doctor group -o json", code=None).json["workers"])
    assert sorted(compute.writes) == sorted(pod.group.names)


def test_os_login_with_guest_attributes_off(tpuctl, compute, pod):
    pod.logins.project_metadata = {"enable-oslogin": "TRUE"}
    compute.faults["getGuestAttributes"] = Fault(403, "Guest attributes endpoint access is disabled.")
    result = tpuctl("ssh group -- printenv USER")
    assert (result.out, compute.writes) == (f"{OS_LOGIN_USER}\n", []) and "warning" not in result.err


def test_a_vm_says_that_os_login_is_on_where_its_project_cannot_be_read(tpuctl, cloud, compute, pod):
    cloud.routes["GET /compute/v1/projects/demo"] = lambda *_: Fault(403, "Required 'compute.projects.get' permission")
    for each in pod.group.vms:
        each["resourceStatus"] = {"effectiveInstanceMetadata": {"enableOsloginMetadataValue": True}}
    assert (tpuctl("ssh group -- printenv USER").out, compute.writes) == (f"{OS_LOGIN_USER}\n", [])


def test_refusals(tpuctl, compute, pod):
    compute.faults["setMetadata"] = Fault(403, f"Required 'compute.instances.setMetadata' permission for {SECRET}")
    error = tpuctl.fails(4, "run group -- touch marker")
    assert "hint: Publishing a key takes compute.instances.setMetadata" in error and SECRET not in error
    compute.faults.clear()
    pod.workers[1].host_key = pod.workers[0].host_key  # as the API publishes it
    assert "another host key" in tpuctl.fails(4, "run group -- touch marker") and pod.files("marker") == [None, None]


def test_a_job_that_fails_on_a_preempted_group_exits_6(tpuctl, pod):
    process = tpuctl.start("run group", bash("echo up; until [ -e preempted ]; do sleep 0.05; done; exit 1"))
    assert process.stdout.readline().endswith("up\n")
    pod.group.vms[1]["status"] = "TERMINATED"
    (pod.workers[1].home / "preempted").touch()
    assert process.wait(60) == 6 and "which is TERMINATED" in process.stderr.read()
