"""A workload that exists, whoever submitted it: reading how it stands, and bringing it to an end."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from functools import cached_property

from tpuctl.core.backends.gke.names import JOBSET
from tpuctl.core.backends.gke.pod_groups import COMPLETED, FAILED
from tpuctl.core.backends.gke.run import control
from tpuctl.core.backends.gke.run.api import Api
from tpuctl.core.backends.gke.run.attempt import Attempt, Trace
from tpuctl.core.backends.gke.run.copies import Copies, JobCopy
from tpuctl.core.backends.gke.run.observer import Observer
from tpuctl.core.backends.gke.run.records import (
    CANCELLED,
    ENDING,
    RECORD,
    Record,
    annotation,
    ending_text,
    read_record,
    record_of,
)
from tpuctl.core.backends.gke.run.watch import AttemptWatch
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import AccessError, ApiError
from tpuctl.core.inputs.fields import Field
from tpuctl.core.jobs.judge import SECONDS_TO_KILL
from tpuctl.core.jobs.model import JobResult, RankResult
from tpuctl.core.jobs.runner import Reading, Role

_SECONDS_TO_CONCLUDE, _SECONDS_FOR_A_POD = 10, 3
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_FOR_A_RESTART = 120  # the pods' grace period, and then the JobSet's controller


class Submitted:
    """`attempt` is that of the latest watch."""

    def __init__(self, api: Api, owner: Field, copies: Copies, parts: tuple[str, ...] = ()) -> None:
        self.owner = owner
        self.attempt: Attempt | None = None
        self._api, self._copies, self._parts = api, copies, parts

    @cached_property
    def seen(self) -> Observer:
        return Observer(self._api, self.owner, self._parts)

    @cached_property
    def record(self) -> Record:
        ours = read_record(annotation(self.owner, RECORD) or "")
        return ours or record_of(self.seen.workload, len(self.seen.places))

    @cached_property
    def copy(self) -> JobCopy:
        return self._copies.of(self.record)

    @property
    def has_ended(self) -> bool:
        return self.seen.state is not None and self.seen.state.state in (FAILED, COMPLETED)

    @property
    def has_pods_running(self) -> bool:
        return any(place and place.is_running and place.pod.is_live for place in self.seen.places)

    def watch(
        self,
        role: Role,
        reading: Reading,
        ranks: Sequence[int] | None = None,
        on_tick: Callable[[Attempt], None] = lambda _: None,
        spent: Collection[str] = (),
    ) -> AttemptWatch:
        if reading.tail is None:
            self.copy.claim()
        self.seen.refresh()
        self.attempt = Attempt(self.seen, self.record, spent)
        return AttemptWatch(self._api, self.seen, self.record, self.attempt, self.copy, role, reading, ranks, on_tick)

    def results(self, *, keeps_a_copy: bool = False) -> list[RankResult]:
        """As they stand. Only the last lines of our own pods' logs can say that their commands have ended."""
        if not (keeps_a_copy or (self.record.is_ours and self.has_pods_running and not annotation(self.owner, ENDING))):
            attempt = Attempt(self.seen, self.record)
            for trace in attempt.traces:
                trace.is_read = True
            return attempt.results(waits_for_kubernetes=False)
        with closing(self.watch("read", Reading(tail=None if keeps_a_copy else 0))) as watch:
            while not watch.is_read:
                watch.read()
            return list(watch.ranks())

    def is_over(self) -> bool:
        """Whether nothing would be lost with it but its logs."""
        if self.has_ended or self.seen.is_going or annotation(self.seen.owner, ENDING):
            return True
        if self.record.holds and self.has_pods_running:
            return False
        state = JobResult(None, tuple(self.results())).state
        goes_on = self.seen.name.kind is JOBSET and (state == "lost" or (state == "failed" and self.record.retries))
        return state not in ("running", "not-started") and not goes_on and not self._waits_in_a_queue

    def cancel(self) -> list[RankResult]:
        """The note comes first, so that a run which is attached does not take what follows for a preemption."""
        owner, record = self.seen.owner, self.record
        control.annotate(self._api, owner, {CANCELLED: "true"})
        self.seen.look_now()
        with closing(self.watch("follow", Reading())) as watch:
            watch.stop("gracefully")
            if not record.is_ours:
                opening = Deadline(_SECONDS_TO_CONCLUDE)
                while not (watch.has_every_log or opening.has_passed):
                    watch.read()
                control.halt(self._api, owner)
            deadline = Deadline(seconds := record.job.grace + SECONDS_TO_KILL + _grace_of_another_tool(self))
            while not (watch.is_read or deadline.has_passed):
                if watch.read():
                    deadline.restart(seconds)
            results = list(watch.ranks())
        return [each._replace(outcome="cancelled") if each.is_pending else each for each in results]

    def release(self, word: control.Word) -> None:
        """For an attempt that is over.

        A Job keeps only the pods that end first, so those whose commands failed go before the others. A pod on a lost
        node would hold up the next attempt until that node is repaired.
        """
        assert self.attempt
        running = [each for each in self.attempt.traces if each.is_running]
        failed = [each for each in running if word == "release" and each.marked and each.marked.is_a_failure]
        with suppress(AccessError, ApiError):  # they end by themselves, later
            if 0 < len(failed) < len(running):
                control.tell(self._api, _live_pods(failed), word)
                self._wait_until(lambda _: not any(each.is_running for each in failed), _SECONDS_FOR_A_POD)
            control.tell(self._api, _live_pods(running), word)
            for pod in (each.place.pod for each in running if each.place and word == "restart"):
                if pod.seems_stranded:
                    control.delete(self._api, pod.record, gracePeriodSeconds=0)

    def is_started_again(self, *, was_taken: bool) -> bool:
        """By Kubernetes. It waits until that is clear."""
        assert self.attempt
        may_be = self.seen.name.kind is JOBSET and (was_taken or self.record.retries)
        self._wait_until(lambda attempt: attempt.is_superseded or not may_be, _SECONDS_FOR_A_RESTART)
        return self.attempt.is_superseded

    def conclude(self, *, has_results: bool) -> bool:
        attempt = self.attempt or Attempt(self.seen, self.record)
        self.seen.refresh()
        attempt.update()
        if self.record.holds and not has_results and any(each.is_running and not each.cause for each in attempt.traces):
            return False
        results = attempt.results(waits_for_kubernetes=False)
        has_ended = not any(each.is_pending for each in results) and all(each.has_started for each in attempt.traces)
        results = [each._replace(outcome="stopped") if each.is_pending else each for each in results]
        state = JobResult(None, tuple(results)).state
        self.copy.note_ending(results)
        if self.seen.is_going or not self.record.is_ours:
            return True
        with suppress(AccessError, ApiError):
            control.annotate(self._api, self.seen.owner, {ENDING: ending_text(results)}, _SECONDS_TO_CONCLUDE)
        if attempt.is_halted or (state == "succeeded" and not self.record.holds):
            return True
        if state == "succeeded" or (has_ended and state != "lost" and not self.record.retries):
            self.attempt = attempt
            self.release("release")
            if state in ("succeeded", "failed", "timed-out"):
                return True
            self._wait_until(lambda _: False, _SECONDS_TO_CONCLUDE)  # an eviction meanwhile would start it again
        if not self.has_ended:
            control.halt(self._api, self.seen.owner, _SECONDS_TO_CONCLUDE)
        return True

    def close(self) -> None:
        for part in ("seen", "copy"):
            if part in vars(self):
                vars(self)[part].close()

    @property
    def _waits_in_a_queue(self) -> bool:
        return self.seen.owner["spec"]["suspend"].flag() and not annotation(self.seen.owner, CANCELLED)

    def _wait_until(self, is_so: Callable[[Attempt], bool], seconds: float) -> None:
        """Or until the workload has ended. Time in which the cluster is out of reach does not count."""
        attempt, deadline = self.attempt, Deadline(seconds)
        assert attempt
        while True:
            if self.seen.refresh():
                attempt.update()
            if is_so(attempt) or self.has_ended or self.seen.is_going or deadline.has_passed:
                return
            if self.seen.obstacle and seconds > _SECONDS_TO_CONCLUDE:
                deadline.restart(seconds)
            time.sleep(_SECONDS_BETWEEN_LOOKS)


def _live_pods(traces: Sequence[Trace]) -> list[Field]:
    return [each.place.pod.record for each in traces if each.place and each.place.pod.is_live]


def _grace_of_another_tool(workload: Submitted) -> float:
    graces = (pod.record["spec"]["terminationGracePeriodSeconds"] for pod in workload.seen.workload.pods)
    return 0 if workload.record.is_ours else min(60, max((each.integer(0) for each in graces if each), default=0))
