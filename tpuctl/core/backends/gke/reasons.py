"""Why a workload waits. The cause may be in Kueue's Workload, in a pod's status, or only in an event."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from tpuctl.core.backends.gke.pods import QUEUE_LABEL, Pod, condition, explanation, one_line
from tpuctl.core.backends.gke.related import ADMISSIONS, EVENTS, Related
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.inputs.fields import Field

_KUEUE = "kueue.x-k8s.io/"
_REFUSALS = r"FailedCreate|FailedToCreate\w+|JobCreationFailed"
_FAILED_SETUPS = r"Failed(Mount|MapVolume|AttachVolume|CreatePodSandBox|PrepareDynamicResources)"
# To keep a Job in one pool, JobSet refuses its other pods until the first has a node. That one has the cause.
_SYMPTOM = r"follower pod|leader pod"


class Reasons:
    """Those of one workload. They only add to a message, so whatever cannot be read is passed over."""

    def __init__(self, related: Related, namespace: str | None, owner: Field | None, pods: Sequence[Pod]) -> None:
        self._related = related
        self._namespace = namespace
        self._owner = owner
        self._pods = pods

    def in_the_queue(self, suspended: Field, plain: str | None) -> str | None:
        """`plain` is what is known without Kueue, which queues either this object or the one that made it."""
        with suppress(TpuctlError):
            metadata = suspended["metadata"]
            for subject in (metadata, *metadata["ownerReferences"].items()):
                uid = subject["uid"].optional_text()
                found = self._related.find(ADMISSIONS, self._namespace, selector=uid and f"{_KUEUE}job-uid={uid}")
                if said := _said_by_kueue(each for each in found if _is_for(each, subject)):
                    return f"{plain or 'it waits in a queue'}: {said}"
        return plain

    def for_pods(self, pods: Sequence[Pod], makers: Sequence[tuple[str, str]], *, are_too_few: bool) -> str | None:
        """For pods that should all run. Where there `are_too_few`, their `makers` may have been refused the rest."""
        stuck = [pod for pod in pods if pod.is_live and not pod.is_running]
        with suppress(TpuctlError):
            if reason := self._holding_up(stuck):
                return reason
            # A head or a leader with no TPUs may have to run before the rest are made.
            if are_too_few and (reason := self._refusal(makers) or self._holding_up(self._stuck_without_tpus)):
                return reason
        failed = [pod for pod in pods if pod.phase == "FAILED"] if are_too_few else []
        return next(filter(None, (pod.waiting_reason for pod in [*stuck, *failed])), None)

    def _holding_up(self, stuck: Sequence[Pod]) -> str | None:
        for pod in stuck:
            if obstacle := self._gate(pod) or pod.obstacle:
                return obstacle
        for pod in stuck:
            events = self._warnings.get(("Pod", pod.name), [])
            if said := _latest(events, _FAILED_SETUPS, pod.record["metadata"]):
                return f"pod {pod.name} cannot start: {said}"
        return None

    def _gate(self, pod: Pod) -> str | None:
        """Kueue holds back the pods of a kind that cannot be suspended."""
        gates = (gate["name"].text() for gate in pod.record["spec"]["schedulingGates"].items())
        if f"{_KUEUE}admission" not in gates:
            return None
        metadata, queue = pod.record["metadata"], one_line(pod.labels[QUEUE_LABEL])
        group = pod.labels[f"{_KUEUE}pod-group-name"].optional_text()
        found = self._related.find(ADMISSIONS, self._namespace)
        said = _said_by_kueue(each for each in found if _is_for(each, metadata) or _name_of(each) == group)
        return ": ".join(filter(None, (f"it waits in the queue {queue}" if queue else "it waits in a queue", said)))

    def _refusal(self, makers: Sequence[tuple[str, str]]) -> str | None:
        owner = self._owner
        if owner and (failure := condition(owner["status"], "ReplicaFailure")):
            return explanation(failure)
        events = [event for maker in makers for event in self._warnings.get(maker, [])]
        return _latest(events, _REFUSALS, owner["metadata"] if owner else None)

    @cached_property
    def _stuck_without_tpus(self) -> list[Pod]:
        return [pod for pod in self._pods if not pod.containers and pod.is_live and not pod.is_running]

    @cached_property
    def _warnings(self) -> dict[tuple[str | None, str | None], list[Field]]:
        """By the kind and the name of what each is about."""
        by_subject = defaultdict(list)
        for event in self._related.find(EVENTS, self._namespace, fields="type=Warning"):
            subject = _subject_of(event)
            by_subject[subject["kind"].optional_text(), subject["name"].optional_text()].append(event)
        return by_subject


def _latest(events: Iterable[Field], reasons: str, metadata: Field | None) -> str | None:
    """The message of the latest with such a reason. Events outlive their object, so an earlier one's are left out."""
    said = []
    for place, event in enumerate(events):
        message = one_line(event["message"] or event["note"])
        is_wanted = re.fullmatch(reasons, event["reason"].optional_text() or "")
        if is_wanted and message and not re.search(_SYMPTOM, message) and not (metadata and _is_old(event, metadata)):
            said.append((_time_of(event), place, message))
    return max(said)[-1] if said else None


def _is_old(event: Field, metadata: Field) -> bool:
    subject, made = _subject_of(event), timestamp(metadata["creationTimestamp"].optional_text()) or 0
    is_namesake = subject["name"].value == metadata["name"].value and subject["kind"].value != "StatefulSet"
    if is_namesake and subject["uid"] and metadata["uid"]:
        return subject["uid"].text() != metadata["uid"].text()
    return 0 < _time_of(event) < made


def _subject_of(event: Field) -> Field:
    """The two APIs for events name their fields differently."""
    return event["involvedObject"] or event["regarding"]


def _time_of(event: Field) -> float:
    times = (event["series"]["lastObservedTime"], event["lastTimestamp"], event["deprecatedLastTimestamp"])
    return max(timestamp(each.optional_text()) or 0 for each in (*times, event["eventTime"]))


def _name_of(record: Field) -> str:
    return record["metadata"]["name"].text()


def _is_for(admission: Field, subject: Field) -> bool:
    """By uid; or by name, for a manifest that has none."""
    metadata, key = admission["metadata"], "uid" if subject["uid"] else "name"
    marks = [metadata["labels"][f"{_KUEUE}job-uid"], *(each[key] for each in metadata["ownerReferences"].items())]
    return subject[key].text() in (mark.optional_text() for mark in marks)


def _said_by_kueue(admissions: Iterable[Field]) -> str | None:
    waiting = (each["status"] for each in admissions if not condition(each["status"], "Finished"))
    return next(("; ".join(dict.fromkeys(filter(None, _holds(status)))) for status in waiting), None) or None


def _holds(status: Field) -> Iterator[str | None]:
    """Why it was put back, and what it lacks now: quota, or else the word of an admission check."""
    if evicted := condition(status, "Evicted"):
        yield explanation(evicted)
    if short := condition(status, "QuotaReserved", "False"):
        yield explanation(short)
        return
    for check in status["admissionChecks"].items():
        if (state := one_line(check["state"])) != "Ready":
            news = f"the admission check {one_line(check['name'])} is {state}"
            yield ": ".join(filter(None, (news, one_line(check["message"]))))
