"""The states of the Cloud TPU API's nodes and queued resources, and the status that each comes to."""

from dataclasses import replace

from tpuctl.core.base.errors import command
from tpuctl.core.cluster import TPU_API, source
from tpuctl.core.cluster.model import Phase, Status, Tpu, phase_of
from tpuctl.core.cluster.source import SliceReport
from tpuctl.core.cluster.targets import Target

READY = "READY"
ACTIVE = "ACTIVE"  # a queued resource whose nodes have been made
UNSPECIFIED = "STATE_UNSPECIFIED"  # the API leaves this value out
NODES: dict[str, Status] = {
    READY: "ready",
    "CREATING": "new",
    **dict.fromkeys(("STARTING", "RESTARTING", "REIMAGING", "REPAIRING"), "degraded"),
    "STOPPING": "unknown",  # which may end in a preemption as well as in a stop
    "STOPPED": "stopped",
    **dict.fromkeys(("PREEMPTED", "TERMINATED"), "dead"),
    "DELETING": "deleting",
    **dict.fromkeys(("HIDING", "HIDDEN", "UNHIDING", "UNKNOWN", UNSPECIFIED), "unknown"),
}
REQUESTS: dict[str, Status] = {
    "CREATING": "new",
    **dict.fromkeys(("ACCEPTED", "WAITING_FOR_RESOURCES"), "waiting"),
    "PROVISIONING": "provisioning",
    ACTIVE: "ready",
    **dict.fromkeys(("FAILED", "SUSPENDED"), "dead"),
    "SUSPENDING": "terminating",
    "DELETING": "deleting",
}
_SYMPTOMS_NAMED = 5


def node_status(state: str | None) -> Status:
    """A state that is new to us is never taken for usable, nor for final. A saved `grpc://` list has none."""
    return "ready" if state is None else NODES.get(state, "unknown")


def request_status(state: str) -> Status:
    return REQUESTS.get(state, "unknown")


def node_report(tpu: Tpu) -> SliceReport:
    phase = phase_of(node_status(tpu.state))
    condition = f"TPU {tpu.name} is {tpu.state}"
    if tpu.health:
        condition += f", health {tpu.health}"
    if tpu.symptoms:
        condition += f": {', '.join(tpu.symptoms[:_SYMPTOMS_NAMED])}"
    if tpu.maintenance:
        condition += f" (maintenance: {tpu.maintenance})"
    return SliceReport(replace(tpu, phase=phase), condition, _how_to_start(tpu) if phase == "stopped" else "")


def _how_to_start(tpu: Tpu) -> str:
    """A file that was cut down may not say where the TPU is."""
    place = [*(["--zone", tpu.zone] if tpu.zone else []), *(["--project", tpu.project] if tpu.project else [])]
    start = command("gcloud", "compute", "tpus", "tpu-vm", "start", tpu.name or "TPU", *place)
    return f"It stays so until someone starts it: {start}."


def queue_report(target: Target, state: str, reason: str | None) -> SliceReport:
    """For a queued resource that is not ACTIVE, and so has no nodes to report on."""
    tpu = _without_workers(target, phase_of(request_status(state)), state)
    return SliceReport(tpu, f"{target} is {state}: {reason}" if reason else f"{target} is {state}")


def deleted_report(target: Target) -> SliceReport:
    return source.deleted_report(_without_workers(target, "gone"), target)


def promised_report(node: Target) -> SliceReport:
    condition = f"the queued resource is {ACTIVE}, but its {node} does not exist yet"
    return SliceReport(_without_workers(node, "pending"), condition, exists=False)


def _without_workers(target: Target, phase: Phase, state: str | None = None) -> Tpu:
    return Tpu(
        workers=(), name=target.name, project=target.project, zone=target.zone, state=state, phase=phase, source=TPU_API
    )
