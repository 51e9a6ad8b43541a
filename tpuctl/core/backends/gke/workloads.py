"""What holds for all of a workload of any kind: whether it has ended, is being deleted or is suspended."""

from collections.abc import Sequence

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.pod_groups import WorkloadState
from tpuctl.core.backends.gke.pods import QUEUE_LABEL, Pod, condition, explanation
from tpuctl.core.inputs.fields import Field

# A Job has the second of each pair while its pods are still being ended.
_ENDINGS = {
    "Failed": pod_groups.FAILED,
    "FailureTarget": pod_groups.FAILED,
    "Complete": pod_groups.COMPLETED,
    "SuccessCriteriaMet": pod_groups.COMPLETED,
    "Completed": pod_groups.COMPLETED,
}
# Where a JobSet, a RayCluster, a RayJob and a bare pod each have one word for their state, and the words that end it.
_WORD_KEYS = ("terminalState", "state", "jobDeploymentStatus", "phase")
_LAST_WORDS = {
    **{word.lower(): state for word, state in _ENDINGS.items()},
    "succeeded": pod_groups.COMPLETED,
    "validationfailed": pod_groups.FAILED,
}


def state_of(owner: Field | None, pods: Sequence[Pod]) -> WorkloadState | None:
    """None where it is left to the pods. With no owner, it has ended if all those with TPUs have."""
    if owner is None:
        with_tpus = [pod for pod in pods if pod.containers]
        has_failed = all(pod.has_ended for pod in with_tpus) and any(pod.phase == "FAILED" for pod in with_tpus)
        return WorkloadState(pod_groups.FAILED, "all of its pods have ended") if has_failed else None
    status = owner["status"]
    for kind, state in _ENDINGS.items():
        if ending := condition(status, kind):
            return WorkloadState(state, explanation(ending))
    word = next(filter(None, (status[key].optional_text() for key in _WORD_KEYS)), "").lower()
    if word in _LAST_WORDS:
        crash = pods[0].obstacle if pods and status["phase"] and word == "failed" else None  # a bare pod's
        return WorkloadState(_LAST_WORDS[word], explanation(status) or crash)
    if status["failedIndexes"]:
        return WorkloadState(
            pod_groups.FAILED, f"these indexes will not be tried again: {status['failedIndexes'].text()}"
        )
    if owner["metadata"]["deletionTimestamp"]:
        return WorkloadState(pod_groups.DELETING)
    if owner["spec"]["suspend"].flag():
        queue = owner["metadata"]["labels"][QUEUE_LABEL].optional_text()
        return WorkloadState(pod_groups.SUSPENDED, queue and f"it waits in the queue {queue}")
    if owner["spec"]["selector"] and owner["spec"]["replicas"].value == 0:
        return WorkloadState(pod_groups.SUSPENDED, "it is scaled to no replicas")
    return None
