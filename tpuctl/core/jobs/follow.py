"""Following a job on any runner: passing on its output until the judge has settled it, and stopping it when told."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from tpuctl.core.base.deadline import Clock
from tpuctl.core.base.errors import TpuctlError, counted
from tpuctl.core.base.messages import ignore, listening, news, warn
from tpuctl.core.cluster.query import DEFAULT_SECONDS
from tpuctl.core.jobs.advice import advice_for
from tpuctl.core.jobs.judge import SECONDS_TO_KILL, Judge
from tpuctl.core.jobs.lines import Transcript
from tpuctl.core.jobs.model import JobResult, OutOfReachError, RankResult, TakenError, running_ranks
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import Sighter, Watch

_SECONDS_BETWEEN_RULINGS = 0.03  # each looks at every rank
_SECONDS_AFTER_KILL = 1.5


class Follower:
    """`is_left_running` says whether the job may outlive this, and `began` when a rank was first seen to run."""

    def __init__(
        self,
        watch: Watch,
        lookup: Sighter,
        transcript: Transcript | None = None,
        *,
        silence_limit: float = math.inf,
        clock: Clock = time,
    ) -> None:
        self.is_left_running = True
        self.began: float | None = None
        self._watch = watch
        self._clock = clock
        self._transcript = transcript or Transcript()
        self._judge = Judge(watch, lookup, clock, silence_limit)
        self._patience = lookup.given_timeout or DEFAULT_SECONDS
        self._ended: set[int] = set()

    @property
    def result(self) -> JobResult:
        return JobResult(self._watch.job, tuple(map(self._transcript.with_ends, self._judge.ranks())))

    def follow(self, what: str | None = None) -> JobResult:
        """Until the job ends, raising if it failed. Whatever else ends this leaves the job as it is."""
        self._read_until(self._judge.is_over)
        self.is_left_running = False
        if error := self._judge.verdict(what or ("the setup" if self._watch.job.is_setup else "the command")):
            if rank := getattr(error, "rank", None):
                vars(error)["rank"] = rank = self._transcript.with_ends(rank)
                error.hint = (rank.outcome == "failed" and advice_for(rank)) or error.hint
            if not isinstance(error, TakenError):
                self._warn_of_the_unreached()
            raise error
        return self.result

    def own(self, what: str | None = None, patience: Callable[[BaseException], float] = lambda _: math.inf) -> None:
        """As `follow`, but an interrupt stops the job, and so does a reader's leaving, as it would stop a program.

        `patience` says for how many seconds at most the job's end is then waited for.
        """
        try:
            self.follow(what)
        except (KeyboardInterrupt, BrokenPipeError) as reason:
            self._stop(reason, patience(reason))
            raise
        finally:
            self._watch.close(has_seen_end=not self.is_left_running and not self._unended())

    def read(self) -> JobResult:
        """For a watch that only reads what is there."""
        heard_at = self._clock.monotonic()

        def is_over() -> bool:
            nonlocal heard_at
            silent = [rank for rank, contact in self._watch.contacts().items() if contact.is_silent]
            if not silent:
                heard_at = self._clock.monotonic()
            elif self._clock.monotonic() > heard_at + self._patience and not self._watch.is_read:
                hint = f"`tpuctl jobs NAME` says how job {self._watch.job.id} stands."
                raise OutOfReachError(f"the connection to {ranks_text(silent)} was lost", hint)
            return self._watch.is_read

        self._read_until(is_over)
        for each in self._watch.ranks():
            self._transcript.end(each.rank)
        return self.result

    def _stop(self, reason: BaseException, seconds: float) -> None:
        """A second interrupt kills the job, and a third leaves at once."""
        self.is_left_running, job = False, self._watch.job
        if not self._unended():
            return
        has_reader = isinstance(reason, KeyboardInterrupt)
        with listening(output=None if has_reader else ignore):
            try:
                self._watch.stop("gracefully")
                self._watch.ask()
                if has_reader:
                    news(f"stopping the job on {counted(len(self._unended()), 'worker')}")
                self._wait_for_the_end(min(seconds, job.grace + SECONDS_TO_KILL))
            except KeyboardInterrupt:
                self._watch.stop("at-once")
                news("killing the job")
                self._wait_for_the_end(_SECONDS_AFTER_KILL)
                raise
            finally:
                self._warn_of_the_unreached()

    def _warn_of_the_unreached(self) -> None:
        """An answer may take a while to be missed, so a worker counts unless it has given one since the stop."""
        contacts, job_id = self._watch.contacts(), self._watch.job.id
        running = running_ranks(self._watch.ranks())
        if silent := [rank for rank in running if contacts[rank].is_silent or not contacts[rank].has_answered]:
            cause = f"job {job_id} may still be running on {ranks_text(silent)}, which cannot be reached"
            warn(f"{cause}. {self._watch.job.command_for('cancel')} ends it")

    def _wait_for_the_end(self, seconds: float) -> None:
        until = self._clock.monotonic() + seconds
        with suppress(TpuctlError, BrokenPipeError):  # what ended the run is the interrupt
            self._read_until(lambda: not self._unended() or self._clock.monotonic() >= until)

    def _unended(self) -> Sequence[RankResult]:
        return [each for each in self._judge.ranks() if each.is_pending]

    def _read_until(self, is_over: Callable[[], bool]) -> None:
        next_ruling, is_done = 0.0, False
        while not is_done:
            if batch := self._watch.read():
                self._judge.note_output()
            self._transcript.add(batch)
            if self._watch.is_read or self._clock.monotonic() >= next_ruling:
                is_done = is_over()
                next_ruling = self._clock.monotonic() + _SECONDS_BETWEEN_RULINGS
                ranks = self._judge.ranks()
                if self.began is None and any(each.outcome == "running" or each.status is not None for each in ranks):
                    self.began = self._clock.time()
                for rank in {each.rank for each in ranks if not each.is_pending} - self._ended:
                    self._ended.add(rank)
                    self._transcript.end(rank)
