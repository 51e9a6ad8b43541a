"""What a workload's owner says of all of it: that it is queued, has ended, or is being deleted."""

from collections.abc import Sequence

from tpuctl.core.cluster.sources.kubernetes import crews
from tpuctl.core.cluster.sources.kubernetes.crews import Standing
from tpuctl.core.cluster.sources.kubernetes.pods import Pod, condition, explanation
from tpuctl.core.inputs.fields import Field

# A Job has the second of each pair while its pods are still being ended.
_ENDINGS = {
    "Failed": crews.FAILED,
    "FailureTarget": crews.FAILED,
    "Complete": crews.COMPLETED,
    "SuccessCriteriaMet": crews.COMPLETED,
    "Completed": crews.COMPLETED,
}
_QUEUE = "kueue.x-k8s.io/queue-name"


def standing_of(owner: Field | None, pods: Sequence[Pod]) -> Standing | None:
    """None where it is left to the pods. With no owner, it has ended if all those with TPUs have."""
    if owner is None:
        with_tpus = [pod for pod in pods if pod.containers]
        has_failed = all(pod.has_ended for pod in with_tpus) and any(pod.phase == "FAILED" for pod in with_tpus)
        return Standing(crews.FAILED, "all of its pods have ended") if has_failed else None
    status = owner["status"]
    for kind, state in _ENDINGS.items():
        if ending := condition(status, kind):
            return Standing(state, explanation(ending))
    word = (status["terminalState"].optional_text() or status["state"].optional_text() or "").title()
    if word in _ENDINGS:
        return Standing(_ENDINGS[word])
    if status["failedIndexes"]:
        return Standing(crews.FAILED, f"these indexes will not be tried again: {status['failedIndexes'].text()}")
    if owner["metadata"]["deletionTimestamp"]:
        return Standing(crews.DELETING)
    if owner["spec"]["suspend"].flag():
        queue = owner["metadata"]["labels"][_QUEUE].optional_text()
        return Standing(crews.SUSPENDED, queue and f"it waits in the queue {queue}")
    return None
