"""What each state of the API comes to."""

import pytest

from tests.support.cloud import Fault, node, queued


@pytest.mark.parametrize(
    ("state", "code"), [("CREATING", 5), ("STOPPED", 5), ("PREEMPTED", 6), ("TERMINATED", 6), ("DELETING", 6)]
)
def test_a_node_that_is_not_ready_gives_no_address(tpuctl, cloud, state, code):
    symptom = {"symptomType": "OUT_OF_MEMORY", "workerId": "1", "details": "killed"}
    cloud.add(node("a", state=state, health="TIMEOUT", symptoms=[symptom]))
    error = tpuctl.fails(code, "resolve a")
    assert all(word in error for word in (state, "TIMEOUT", "OUT_OF_MEMORY on worker 1")) and "10.0.0" not in error


def test_an_unknown_state_is_not_ready(tpuctl, cloud):
    cloud.add(Fault(200, body=b'{"name": "a", "state": "WARMING"}'), name="a")
    assert "WARMING" in tpuctl.fails(5, "resolve a")


@pytest.mark.parametrize(
    ("state", "code"), [("WAITING_FOR_RESOURCES", 5), ("FAILED", 6), ("SUSPENDING", 6), ("SUSPENDED", 6)]
)
def test_queued_resource_states(tpuctl, cloud, state, code):
    cloud.add(queued("q", state, {"nodeId": "a"}, failedData={"error": {"message": "no capacity"}}))
    assert f"{state}: no capacity" in tpuctl.fails(code, "resolve q --queued-resource")
