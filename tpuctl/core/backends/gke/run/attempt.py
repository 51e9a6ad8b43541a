"""One attempt at a workload: which pod each rank has, and what has become of it. It sends nothing.

An evicted pod is soon deleted, and its peers fail or are deleted too. So the first sign is kept, and explains the rest:

    a pod is a DisruptionTarget, or its node is lost after a failure    the attempt was taken, whatever else happens
    a pod has failed, and its wrapper has waited in vain for a TERM     it is a bug, and the others were stopped for it
    a pod is deleted, or gets a TERM, with no such failure              the attempt was taken

Another tool's workload is one attempt to its end, since only its own controller knows what a failure leads to.
"""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass

from tpuctl.core.backends.gke.pod_groups import COMPLETED, FAILED, SUSPENDED
from tpuctl.core.backends.gke.pods import Pod, condition, explanation, one_line
from tpuctl.core.backends.gke.run.observer import Observer
from tpuctl.core.backends.gke.run.places import NOWHERE, Place, created
from tpuctl.core.backends.gke.run.records import CANCELLED, ENDING, Record, annotation, with_ending
from tpuctl.core.backends.gke.run.wrapper import RESTART_STATUSES, Ending
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.inputs.fields import Field
from tpuctl.core.jobs.model import Outcome, RankResult

_BY_DISRUPTIONS = ("BackoffLimitExceeded", "ReachedMaxRestarts")  # a Job's and a JobSet's words, under our rules
_BY_REASON: dict[str, Outcome] = {"stopped": "stopped", "time-limit": "timed-out"}


@dataclass
class Trace:
    """One rank. `cause` says why its pod was ended from outside, and `is_sure` that no bug can be behind that."""

    rank: int
    place: Place | None = None
    is_gone: bool = False
    is_read: bool = False
    is_set_up: bool = False
    was_signalled: bool = False
    has_failed: bool = False
    marked: Ending | None = None
    cause: str | None = None
    is_sure: bool = False
    heard: float = math.inf

    @property
    def log_name(self) -> str:
        """It differs for each container that the rank has had."""
        assert self.place
        began, restarts = timestamp(created(self.place.pod.record)) or 0, self.place.status["restartCount"]
        return f"{self.rank}.{began:012.0f}.{self.place.uid}.{restarts.integer(0) if restarts else 0:06}"

    @property
    def has_started(self) -> bool:
        if not self.place:
            return False
        status = self.place.status
        states = (status["state"]["running"], status["state"]["terminated"], status["lastState"]["terminated"])
        return any(each.value is not None for each in states)

    @property
    def terminated(self) -> Field | None:
        """The container's last state, or that of one which had to succeed before it."""
        if not self.place:
            return None
        before = self.place.pod.record["status"]["initContainerStatuses"].items() if self.place.pod.has_ended else []
        failed = (each for status in before if (each := status["state"]["terminated"])["exitCode"].value)
        return self.place.status["state"]["terminated"] or next(failed, None)

    @property
    def exit_code(self) -> int | None:
        return ended["exitCode"].integer() if (ended := self.terminated) else None

    @property
    def exit(self) -> Ending | None:
        if not (ended := self.terminated):
            return None
        at, mark = timestamp(ended["finishedAt"].optional_text()) or time.time(), self.place and self.place.last_mark
        return Ending(int(mark[1]), mark[2], at) if mark else Ending(ended["exitCode"].integer(), "-", at)

    @property
    def ending(self) -> Ending | None:
        """Once its output has been read."""
        return self.marked or (self.exit if self.is_read or not self.has_started else None)

    @property
    def is_running(self) -> bool:
        return bool(self.place and self.place.is_running and not self.is_gone)

    @property
    def trouble(self) -> str | None:
        """What no output of the job's would say."""
        if self.cause or not self.place:
            return None
        if (ended := self.terminated) and ended["reason"].value not in (None, "Completed", "Error"):
            return ": ".join(
                filter(None, ["its container has ended", *map(one_line, (ended["reason"], ended["message"]))])
            )
        if ended and not self.has_started:
            return self.place.pod.obstacle
        return "its node does not answer" if self.is_running and self.place.pod.seems_stranded else None


class Attempt:
    """`spent` are the uids of the pods of earlier attempts. `taken` are the ranks whose going ended this one."""

    def __init__(self, seen: Observer, record: Record, spent: Collection[str] = ()) -> None:
        self.traces: list[Trace] = []
        self.taken: dict[int, str] = {}
        self.is_stopping = self.is_halted = False
        self.is_superseded = False  # Kubernetes has begun another, or will when the workload is admitted again
        self._seen, self._record, self._spent = seen, record, spent
        self.follows_another = bool(spent)
        self.started = self._restarts = 0
        self.update()

    @property
    def has_begun(self) -> bool:
        return self.started > 0

    @property
    def uids(self) -> set[str]:
        return {each.place.uid for each in self.traces if each.place}

    @property
    def is_cancelled(self) -> bool:
        """Another tool's workload may have been resumed since."""
        return annotation(self._seen.owner, CANCELLED) is not None and (self._record.is_ours or self._state is not None)

    @property
    def is_taken(self) -> bool:
        return bool(self.taken) and not self._excuse(counts_bugs=not any(each.is_sure for each in self.traces))

    def update(self) -> None:
        """After the observer, or a wrapper, has had news."""
        seen, is_fixed = self._seen, self.has_begun and self._record.is_ours
        pairs = zip(self.traces, seen.places, strict=False)
        is_replaced = any(old.place and new and old.has_started and new.uid != old.place.uid for old, new in pairs)
        self.is_superseded |= is_fixed and (is_replaced or seen.restarts > self._restarts or self._state == SUSPENDED)
        self._restarts = seen.restarts
        for trace in self.traces:
            if trace.place:
                uid = trace.place.uid
                record, trace.is_gone = seen.pods.get(uid) or seen.gone.get(uid), uid not in seen.pods
                if record and record is not trace.place.pod.record:
                    trace.place = trace.place._replace(pod=Pod(record))
        seen.gone.clear()
        if is_fixed:  # first, since an attempt that is over must not take in the pods of the next
            self._look_for_causes()
        if not (is_fixed and (self.taken or self.is_superseded)):
            self._adopt_pods(is_fixed=is_fixed)
        self._look_for_causes()

    def results(self, *, waits_for_kubernetes: bool) -> list[RankResult]:
        """If it `waits_for_kubernetes`, the ranks of another tool's workload end only when all of that has."""
        is_taken, is_ours = self.is_taken, self._record.is_ours
        is_doomed = self._state in (FAILED, COMPLETED) or self._seen.is_going or self.is_cancelled
        is_doomed |= self.is_stopping or self.is_superseded or (is_ours and is_taken)
        if waits_for_kubernetes and not (is_ours or is_doomed):
            return [_blank(each, "running" if each.is_running else "not-started") for each in self.traces]
        fate: Outcome | None = None if is_taken else self._excuse(counts_bugs=True)  # of those that were ended
        fate = fate or ("stopped" if is_taken or self.is_stopping else "failed" if self._state == FAILED else "lost")
        results = [self._result(each, fate, is_taken=is_taken, is_doomed=is_doomed) for each in self.traces]
        recorded = with_ending(results, annotation(self._seen.owner, ENDING))
        unread = {each.rank for each in self.traces if each.has_started and not each.is_read}
        return [results[rank] if rank in unread else each for rank, each in enumerate(recorded)]

    @property
    def _state(self) -> str | None:
        return self._seen.state.state if self._seen.state else None

    @property
    def _failure(self) -> str | None:
        """The controller's word for why the workload has failed."""
        status = self._seen.owner["status"]
        failure = condition(status, "Failed") or condition(status, "FailureTarget")
        return failure["reason"].optional_text() if failure else None

    def _adopt_pods(self, *, is_fixed: bool) -> None:
        self.traces += map(Trace, range(len(self.traces), len(self._seen.places)))
        before = self.uids
        for rank, place in enumerate(self._seen.places):
            trace = self.traces[rank]
            is_new = place and place.uid not in before and place.uid not in self._spent
            if is_new and not (is_fixed and trace.has_started):
                self.traces[rank] = Trace(rank, place)
                self.taken.pop(rank, None)

    def _look_for_causes(self) -> None:
        self.started = sum(each.has_started for each in self.traces)
        has_failed = any((ending := each.ending) and ending.status for each in self.traces)
        for trace in self.traces:
            if trace.place and not trace.is_sure and not (self._record.is_ours and trace.exit_code == 0):
                sure = _sure_cause(trace, has_failed=has_failed)
                trace.cause, trace.is_sure = sure or trace.cause or self._other_cause(trace), bool(sure)
        if self.has_begun or self._state == FAILED:
            self.taken = self.taken or {each.rank: each.cause for each in self.traces if each.cause}
            self.taken |= {each.rank: each.cause for each in self.traces if each.cause and each.is_sure}
        if self._record.is_ours and not (self.taken or self._record.retries) and self._failure in _BY_DISRUPTIONS:
            self.taken = {each.rank: "its pod was ended while nobody followed the job" for each in self.traces}

    def _other_cause(self, trace: Trace) -> str | None:
        assert trace.place
        pod = trace.place.pod
        if self._has_failed_for_good(trace):
            return None
        if pod.has_ended and not trace.terminated:
            return one_line(pod.record["status"]["message"]) or "its node refused it"
        if (trace.is_gone or pod.is_terminating) and trace.exit_code != 0:
            return "its pod was deleted"
        return "it got a TERM" if trace.was_signalled or trace.exit_code in RESTART_STATUSES else None

    def _has_failed_for_good(self, trace: Trace) -> bool:
        """Only our wrapper's code tells a failure from the end of a pod that was being deleted."""
        if trace.place and not (trace.cause or trace.has_failed) and trace.exit_code not in (None, 0):
            is_deleted = trace.is_gone or trace.place.pod.is_terminating
            trace.has_failed = trace.exit_code not in RESTART_STATUSES if self._record.is_ours else not is_deleted
        return trace.has_failed and not trace.cause

    def _excuse(self, *, counts_bugs: bool) -> Outcome | None:
        """What it means that pods are deleted, where that is no preemption."""
        if self.is_cancelled:
            return "cancelled"
        if self._failure == "DeadlineExceeded":
            return "timed-out"
        has_a_bug = counts_bugs and any(map(self._has_failed_for_good, self.traces))
        return "stopped" if self.is_halted or has_a_bug else None

    def _result(self, trace: Trace, fate: Outcome, *, is_taken: bool, is_doomed: bool) -> RankResult:
        ending = trace.ending
        if not ending and trace.has_started and (trace.is_running or not trace.is_read):
            return _blank(trace, "running")._replace(is_stopping=bool(trace.cause or self.is_stopping))
        if not (ending or is_doomed):
            return _blank(trace, "not-started")
        if is_taken and trace.rank in self.taken:
            result = _blank(trace, "lost")._replace(interruption="preemption")
        elif self._state == COMPLETED:
            result, ending = _blank(trace, "succeeded"), Ending(0, "-", ending.time if ending else self._finished)
        elif ending and ending.reason != "signal" and (trace.marked or not trace.cause):
            own = _BY_REASON.get(ending.reason) or ("failed" if ending.status else "succeeded")
            result = _blank(trace, "cancelled" if own == "stopped" and self.is_cancelled else own)
        else:
            result = _blank(trace, fate)
        trace.heard = min(trace.heard, time.monotonic())
        at = ending.time if ending else self._finished
        return result._replace(status=ending.status if ending else None, ended=at, heard=trace.heard, notice="none")

    @property
    def _finished(self) -> float:
        """For a rank whose own end was not seen: when the workload last changed its state, or else now."""
        conditions = self._seen.owner["status"]["conditions"].items() if self._state else []
        dates = filter(None, (each["lastTransitionTime"].optional_text() for each in conditions))
        return (timestamp(max(dates, default=None)) or time.time()) + 1  # the date has whole seconds


def _blank(trace: Trace, outcome: Outcome) -> RankResult:
    name, address = (trace.place.pod.name, trace.place.address) if trace.place else NOWHERE
    return RankResult(trace.rank, name, address, outcome)


def _sure_cause(trace: Trace, *, has_failed: bool) -> str | None:
    """A node that stops answering may come back, so it counts only once a rank has failed."""
    assert trace.place
    pod = trace.place.pod
    if disruption := condition(pod.record["status"], "DisruptionTarget"):
        return explanation(disruption) or "its pod is being evicted"
    if (ended := trace.terminated) and ended["reason"].value == "ContainerStatusUnknown":
        return f"its node {pod.node_name} has lost its container"
    return f"its node {pod.node_name} is lost" if has_failed and trace.is_running and pod.seems_stranded else None
