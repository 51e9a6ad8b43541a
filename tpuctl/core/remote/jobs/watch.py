"""Watching a job on all its workers: passing on its output, and stopping the rest when one fails.

The workers do the killing. They also do it unasked when we go or fall silent, so nothing here has to succeed for a job
to end.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from tpuctl.core.errors import counted
from tpuctl.core.messages import warn
from tpuctl.core.remote import SILENCE_SECONDS
from tpuctl.core.remote.jobs.lines import Lines
from tpuctl.core.remote.jobs.results import Outcome, RankResult
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ranks import ranks_text
from tpuctl.core.remote.scripts import Word
from tpuctl.core.remote.ssh.shell import STDERR, STDOUT, Answer, Shell
from tpuctl.core.remote.ssh.switchboard import Switchboard

# By the reason that a worker gives for having stopped a job.
_OUTCOMES: dict[str, Outcome] = {"time-limit": "timed-out", "cancelled": "cancelled", "stopped": "stopped"}
_LAST_LINES = {STDOUT: 5, STDERR: 10}
_BEATS_PER_SILENCE = 6
_SECONDS_TO_KILL = 15  # past the grace period

CallFor = Callable[[Shell], Sequence[Word]]


class _RankAnswer(Answer):
    """One worker's part, which goes into its result as it comes."""

    def __init__(self, result: RankResult, listener: JobListener) -> None:
        super().__init__()
        self.result = result
        self.listener = listener
        self._lines = {STDOUT: Lines(), STDERR: Lines()}

    def on_output(self, stream: int, content: bytes) -> None:
        if lines := self._lines[stream].add(content):
            self.listener.output(self.result.machine.rank, stream, lines)

    def on_message(self, kind: str, text: str) -> None:
        super().on_message(kind, text)
        if kind == "started":
            self.result.outcome = "running"
        elif kind == "exited":
            with suppress(ValueError):  # a full disk may have cut the status file short
                status, ended, *reason = text.split()
                self.result.status, self.result.ended = int(status), float(ended.replace(",", "."))
                by_itself: Outcome = "failed" if self.result.status else "succeeded"
                self._note(_OUTCOMES.get(reason[0], "lost") if reason else by_itself)

    def conclude(self) -> None:
        """The call has finished, or its shell is lost."""
        if self.result.status is None:
            if self.texts("running"):
                self.result.outcome = "running"
            elif self.status is None or self.result.outcome == "running":
                self._note("lost")
            else:  # nothing was started: it had been done before, or could not be
                self.result.status = self.status
                self._note("failed" if self.status else "succeeded")
        for stream, lines in self._lines.items():
            self.result.last_output += lines.last(_LAST_LINES[stream])
            if rest := lines.rest():
                self.listener.output(self.result.machine.rank, stream, rest)

    def _note(self, outcome: Outcome) -> None:
        self.result.outcome, self.result.heard = outcome, time.monotonic()


class Watch:
    """One call on each of some shells. `results` are by rank, and are kept up to date whatever ends the watch."""

    def __init__(
        self,
        board: Switchboard,
        shells: Sequence[Shell],
        results: Mapping[int, RankResult],
        listener: JobListener,
        *,
        grace: float,
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self._board = board
        self._listener = listener
        self._open = {shell: _RankAnswer(results[shell.machine.rank], listener) for shell in shells}
        self._answers = list(self._open.values())
        self._patience = grace + _SECONDS_TO_KILL
        self._silence = silence
        self._is_stopping = False

    def run(self, call_for: CallFor, *, stops_others: bool, owns_job: bool) -> None:
        """If it `owns_job`, the job is stopped before an interrupt or an error is passed on."""
        with self._board.beating(list(self._open), self._silence / _BEATS_PER_SILENCE):
            try:
                for shell, answer in self._open.items():
                    shell.call(call_for(shell), answer)
                self._follow(stops_others)
            except (KeyboardInterrupt, OSError) as reason:
                if owns_job:
                    self._wind_up(reason)
                raise
        warn_of_survivors([answer.result.machine.rank for answer in self._answers if answer.texts("survivors")])

    def _follow(self, stops_others: bool) -> None:
        last_heard = time.monotonic()
        while self._open:
            if self._board.turn() or not self._is_stopping:
                last_heard = time.monotonic()
            for shell in list(self._open):
                if shell.is_busy and time.monotonic() - last_heard > self._patience:
                    self._board.drop(shell)
                if not shell.is_busy:
                    self._open.pop(shell).conclude()
            if stops_others and not self._is_stopping and any(map(_is_bad, self._answers)):
                self._stop()

    def _stop(self) -> None:
        self._is_stopping = True
        for shell, answer in self._open.items():
            if answer.result.status is None:
                shell.ask_to_stop()

    def _wind_up(self, reason: BaseException) -> None:
        """A second interrupt leaves at once, and the workers carry on with the stopping."""
        if isinstance(reason, OSError):  # the output has nowhere to go
            for answer in self._answers:
                answer.listener = JobListener()
        else:
            self._listener.news(f"stopping the job on {counted(len(self._open), 'worker')}")
        self._stop()
        self._follow(stops_others=False)


def warn_of_survivors(ranks: Sequence[int]) -> None:
    if ranks:
        warn(f"some of the job's processes outlived KILL on {ranks_text(ranks)}: they are another user's, or stuck")


def _is_bad(answer: _RankAnswer) -> bool:
    return answer.result.outcome not in ("not-started", "running", "succeeded")
