"""What each state of the API comes to."""

import json

import pytest
from googleapiclient.discovery_cache import get_static_doc

from tests.support.cloud import Fault, node, queued
from tpuctl.core.backends.cloud_tpu.states import node_status, queue_report
from tpuctl.core.cluster.model import phase_of
from tpuctl.core.cluster.targets import Target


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


def test_only_the_documented_states_are_final():
    """The states come from the API's own definition, so one that it gains is judged here too."""
    schemas = json.loads(get_static_doc("tpu", "v2"))["schemas"]
    nodes, queues = (schemas[name]["properties"]["state"]["enum"] for name in ("Node", "QueuedResourceState"))
    assert {state: phase for state in nodes if (phase := phase_of(node_status(state))) != "pending"} == {
        "READY": "ready",
        "STOPPED": "stopped",
        **dict.fromkeys(["PREEMPTED", "TERMINATED", "DELETING"], "gone"),
    }
    final = {state for state in queues if queue_report(Target("q"), state, None).tpu.phase == "gone"}
    assert final == {"FAILED", "SUSPENDING", "SUSPENDED", "DELETING"}


def test_a_stopped_tpu_needs_starting_and_not_waiting_for(tpuctl, cloud):
    cloud.add(node("a", state="STOPPED"))
    assert "tpu-vm start a --zone us-east5-a --project demo`" in tpuctl.fails(5, "resolve a").splitlines()[-1]


def test_a_healthy_nodes_old_fault_is_not_given_as_a_cause(tpuctl, cloud):
    cloud.add(node("a", state="RESTARTING", healthDescription="an old fault"))
    assert "old fault" not in tpuctl.fails(5, "resolve a")
