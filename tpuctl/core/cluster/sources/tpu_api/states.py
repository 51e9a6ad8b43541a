"""The states of the Cloud TPU API's nodes and queued resources, and the phase that each comes to."""

from dataclasses import replace

from tpuctl.core.cluster import TPU_API
from tpuctl.core.cluster.model import Phase, Tpu
from tpuctl.core.cluster.sources import base
from tpuctl.core.cluster.sources.base import SliceReport
from tpuctl.core.cluster.targets import Target

READY = "READY"
ACTIVE = "ACTIVE"  # a queued resource whose nodes have been made
UNSPECIFIED = "STATE_UNSPECIFIED"  # the API leaves this value out
NODE_PHASES: dict[str, Phase] = {
    READY: "ready",
    "CREATING": "pending",
    "STARTING": "pending",
    "RESTARTING": "pending",
    "REIMAGING": "pending",
    "REPAIRING": "pending",
    "STOPPING": "pending",
    "STOPPED": "stopped",
    "PREEMPTED": "gone",
    "TERMINATED": "gone",
    "DELETING": "gone",
    "HIDING": "pending",
    "HIDDEN": "pending",
    "UNHIDING": "pending",
    "UNKNOWN": "pending",
    UNSPECIFIED: "pending",
}
WAITING_QUEUE_STATES = ("ACCEPTED", "WAITING_FOR_RESOURCES")
# In which a node or a queued resource will never run again, and holds quota until it is deleted.
DEAD_NODE_STATES, DEAD_QUEUE_STATES = ("PREEMPTED", "TERMINATED"), ("FAILED", "SUSPENDED")
_FINAL_QUEUE_STATES = (*DEAD_QUEUE_STATES, "SUSPENDING", "DELETING")
QUEUE_STATES = ("CREATING", *WAITING_QUEUE_STATES, "PROVISIONING", ACTIVE, *_FINAL_QUEUE_STATES)
_SYMPTOMS_NAMED = 5


def node_phase(state: str | None) -> Phase:
    """A state that is new to us is never taken for usable, nor for final. A saved `grpc://` list has none."""
    return "ready" if state is None else NODE_PHASES.get(state, "pending")


def queue_phase(state: str) -> Phase:
    return "gone" if state in _FINAL_QUEUE_STATES else "pending"


def node_report(tpu: Tpu) -> SliceReport:
    phase = node_phase(tpu.state)
    condition = f"TPU {tpu.name} is {tpu.state}"
    if tpu.health:
        condition += f", health {tpu.health}"
    if tpu.symptoms:
        condition += f": {', '.join(tpu.symptoms[:_SYMPTOMS_NAMED])}"
    if tpu.maintenance:
        condition += f" (maintenance: {tpu.maintenance})"
    advice = "It stays so until someone starts it: `gcloud compute tpus tpu-vm start`." if phase == "stopped" else ""
    return SliceReport(replace(tpu, phase=phase), condition, advice)


def queue_report(target: Target, state: str, reason: str | None) -> SliceReport:
    """For a queued resource that is not ACTIVE, and so has no nodes to report on."""
    tpu = _without_workers(target, queue_phase(state), state)
    return SliceReport(tpu, f"{target} is {state}: {reason}" if reason else f"{target} is {state}")


def deleted_report(target: Target) -> SliceReport:
    return base.deleted_report(_without_workers(target, "gone"), target)


def promised_report(node: Target) -> SliceReport:
    condition = f"the queued resource is {ACTIVE}, but its {node} does not exist yet"
    return SliceReport(_without_workers(node, "pending"), condition, exists=False)


def _without_workers(target: Target, phase: Phase, state: str | None = None) -> Tpu:
    return Tpu(
        workers=(), name=target.name, project=target.project, zone=target.zone, state=state, phase=phase, source=TPU_API
    )
