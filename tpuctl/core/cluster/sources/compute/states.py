"""The states of VMs and of the topology that joins them, and the phase that each comes to."""

from tpuctl.core.cluster.model import Phase

RUNNING, PENDING, DEGRADED = "RUNNING", "PENDING", "ACTIVE_DEGRADED"
# No state says that a VM was preempted, and nobody can start a TPU VM again, so one that has stopped is gone.
_STOPPED = ("PENDING_STOP", "STOPPING", "DEPROVISIONING", "STOPPED", "SUSPENDING", "SUSPENDED", "TERMINATED")
_PHASES: dict[str, Phase] = {
    **dict.fromkeys((RUNNING, "ACTIVE", DEGRADED), "ready"),
    **dict.fromkeys((PENDING, "PROVISIONING", "STAGING", "REPAIRING"), "pending"),
    **dict.fromkeys(("ACTIVATING", "REACTIVATING", "INCOMPLETE"), "pending"),
    **dict.fromkeys((*_STOPPED, "FAILED", "DEACTIVATING"), "gone"),
}
STATES = tuple(_PHASES)
# What a group may be doing to a member.
LEAVING = ("DELETING", "ABANDONING")
RENEWING = ("CREATING", "CREATING_WITHOUT_RETRIES", "RECREATING", "RESTARTING", "STARTING", "RESUMING")


def phase_of(state: str) -> Phase:
    """A state that is new to us is never taken for usable, nor for final."""
    return "gone" if state in LEAVING else _PHASES.get(state, "pending")
