"""One request's attempts on any runner: each takes up the request's abandoned job, or else starts a new one."""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing

from tpuctl.core.base.deadline import Clock
from tpuctl.core.base.errors import NotReadyError, TpuctlError, WorkerError
from tpuctl.core.base.messages import ignore, listening, news, warn
from tpuctl.core.jobs.advice import advice_for
from tpuctl.core.jobs.endings import SIGNS, failure_of, summary
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.lines import Transcript
from tpuctl.core.jobs.model import (
    NOTICES,
    InUseError,
    Job,
    JobResult,
    RankResult,
    running_ranks,
    still_running,
    taken_up_elsewhere,
)
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import JobPlan, Lookup, Reading, Runner, Watch

Jobs = Mapping[Job, Sequence[RankResult]]
_CANNOT_RUN = (126, 127)  # a shell's statuses for a command that it cannot run, or cannot find


class Attempts:
    """`result` is that of the latest, whatever ended it.

    `patience` says, for an interrupt, for how many seconds at most the job's end is waited for.
    """

    def __init__(
        self,
        plan: JobPlan,
        patience: Callable[[BaseException], float] = lambda _: math.inf,
        clock: Clock = time,
    ) -> None:
        self.plan = plan
        self.result = JobResult()
        self.count = 0
        self.seconds_run = 0.0
        self.unfinished: Job | None = None  # which may be running, and has not been told to stop
        self._patience = patience
        self._clock = clock
        self._transcripts: dict[str, Transcript] = {}  # of each job that it has followed

    def make(self, runner: Runner, lookup: Lookup, plan: JobPlan) -> None:
        """`plan` is its own, as the runner has prepared it. It raises unless the job succeeded, or is detached."""
        request, follower = plan.request, None
        try:
            earlier, orphans = self._survey(runner, request.workers)
            abandoned = self._abandoned(earlier, orphans)
            if self.count and not abandoned:
                _check_has_no_notice(runner)
            self._settle(runner, {job: results for job, results in earlier.items() if job != abandoned}, orphans)
            if abandoned:
                news(f"taking up job {abandoned.id}, which this command started earlier: {summary(earlier[abandoned])}")
                cursor = self._transcripts.get(abandoned.id, Transcript()).cursor
                watch = runner.watch(abandoned, "read" if request.detach else "own", Reading(cursor))
            else:
                watch = runner.submit(plan._replace(attempt=self.plan.attempt))
            follower = self._follower(watch, lookup)
            if not request.detach:
                self._own(follower, watch.job)
            elif not abandoned:
                _check_has_started(follower, watch, runner)
        finally:
            self.result = follower.result if follower else runner.submitted()

    def check_is_free(self, runner: Runner) -> None:
        """For a TPU that an earlier run of this command made: raise unless that run has gone."""
        jobs, orphans = self._survey(runner, None)
        if not self._abandoned(jobs, orphans) and (lines := still_running(jobs)):
            raise InUseError(f"the TPU is in use by another run: {lines[0]}")

    def check_is_idle(self, runner: Runner) -> None:
        """Before the TPU is deleted: raise if any job runs there that has not been told to stop."""
        jobs: Jobs = {}
        try:
            jobs = runner.jobs(only_news=True)
            runner.check_reached()
        except TpuctlError:
            if self.unfinished:
                raise InUseError(f"job {self.unfinished.id} may still be running on it") from None
        for job, results in jobs.items():
            is_over = job.id in self._transcripts and job != self.unfinished
            if not is_over and any(each.outcome == "running" and not each.is_stopping for each in results):
                raise InUseError(f"job {job.id} is still running on it ({job.line})")

    def _follower(self, watch: Watch, lookup: Lookup) -> Follower:
        job = self.unfinished = watch.job
        self.count += job.id not in self._transcripts
        self.plan = self.plan._replace(attempt=job.attempt + 1)
        transcript, limit = self._transcripts.setdefault(job.id, Transcript()), self.plan.request.silence_limit
        return Follower(watch, lookup, transcript, silence_limit=limit, clock=self._clock)

    def _own(self, follower: Follower, job: Job) -> None:
        began = self._clock.time()
        try:
            follower.own(patience=self._patience)
        except BaseException as error:
            if follower.is_left_running and not isinstance(error, TpuctlError):
                cancel = job.command_for("cancel")
                warn(f"job {job.id} is left running. The same command takes it up, and {cancel} ends it")
            raise
        finally:
            self.seconds_run += self._clock.time() - began
            self.unfinished = job if follower.is_left_running else None

    def _survey(self, runner: Runner, ranks: Sequence[int] | None) -> tuple[Jobs, set[Job]]:
        """The jobs that there is news of, and those among them that are this request's and have no other client."""
        jobs = runner.jobs(ranks, needs_all=True, only_news=True)
        runner.check_reached()
        own = [job for job in jobs if job.is_of(self.plan.request) and not job.is_setup]
        running = [job for job in own if running_ranks(jobs[job])]
        owned = [job for job in running if runner.has_client(job)]
        if owned and self.count:
            raise taken_up_elsewhere(owned[0])
        if running:  # a client that has just been killed may have stopped its job meanwhile
            jobs = runner.jobs(ranks, needs_all=True, only_news=True)
            runner.check_reached()
        return jobs, set(own) - set(owned)

    def _abandoned(self, jobs: Jobs, orphans: Collection[Job]) -> Job | None:
        for job in reversed([job for job in jobs if job in orphans and len(jobs[job]) == job.workers]):
            if job == self.unfinished:  # it may have ended meanwhile, and its end has not been judged
                return job
            is_live = running_ranks(jobs[job]) and not any(map(_was_told_to_stop, jobs[job]))
            wants_another = job.is_detached and self.plan.request.detach
            if is_live and not wants_another and job.id not in self._transcripts:
                return job
        return None

    def _settle(self, runner: Runner, jobs: dict[Job, Sequence[RankResult]], orphans: Collection[Job]) -> None:
        """End what is left of this request's jobs that will come to nothing, and tell of the others."""
        for job, results in jobs.items():
            is_partial = len(results) < job.workers
            is_doomed = job.id in self._transcripts or is_partial or any(map(_was_told_to_stop, results))
            if job in orphans and is_doomed and running_ranks(results):
                news(f"ending what is left of job {job.id}: {summary(results)}")
                jobs[job] = runner.cancel(job, "stopped")
                runner.check_reached()
        for job, results in jobs.items():
            state, was_attached = JobResult(job, tuple(results)).state, job in orphans and not job.is_detached
            is_news = state in ("failed", "timed-out", "lost") or (was_attached and state == "succeeded")
            if is_news and job.id not in self._transcripts:
                warn(f"while nobody followed job {job.id} ({job.line}), it came to this: {summary(results)}")
        warn(*still_running(jobs))
        runner.mark_seen([job for job, results in jobs.items() if not running_ranks(results)])


def _was_told_to_stop(result: RankResult) -> bool:
    return result.is_stopping or result.outcome in ("stopped", "cancelled")


def _check_has_no_notice(runner: Runner) -> None:
    """A job that was started again under a notice would only be interrupted again."""
    notices = runner.notices()
    for notice in NOTICES:
        if ranks := [rank for rank in notices if notices[rank] == notice]:
            raise NotReadyError(f"{ranks_text(ranks)} {SIGNS[notice]}, which still stands")


def _check_has_started(follower: Follower, watch: Watch, runner: Runner) -> None:
    """On all or on none, since part of a job would hold its chips and wait for ever."""
    try:
        with closing(watch), listening(output=ignore, unfinished=ignore):
            results = follower.read().workers
        if unstarted := [each for each in results if each.status in _CANNOT_RUN or each.interruption == "reboot"]:
            error = failure_of(unstarted[:1], "the command")
            assert error
            if isinstance(error, WorkerError) and (said := unstarted[0].stderr.decode(errors="replace").splitlines()):
                error.args = (f"the job could not be started on {unstarted[0]}: {said[-1]}",)
                error.hint = advice_for(unstarted[0]) or "Check the command's name, and that the workers have it."
            raise error
    except (TpuctlError, KeyboardInterrupt):
        if watch.job in runner.jobs(only_news=True):
            runner.cancel(watch.job, "cancelled")
            runner.mark_seen([watch.job])
        raise
