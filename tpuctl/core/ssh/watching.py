"""A view of one job through shells, which outlives its connections. scripts/watching.sh has the other end.

Each rank has a shell that streams its output and takes our signs. When that shell is lost, a new one is opened in the
background, and goes on from the bytes that we have.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from tpuctl.core.base.deadline import Backoff
from tpuctl.core.base.errors import WorkerError
from tpuctl.core.base.messages import news
from tpuctl.core.jobs.model import Job, Notice, OutOfReachError, RankResult, UnfollowedError, taken_up_elsewhere
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import STDERR, STDOUT, Contact, Output, Reading, Role, StopManner, Watch
from tpuctl.core.ssh.failures import last_error_line
from tpuctl.core.ssh.last_word import LastWord
from tpuctl.core.ssh.records import read_notice, warn_of_what_is_left, with_ending
from tpuctl.core.ssh.scripts import Word
from tpuctl.core.ssh.shell import Answer, Host, Shell
from tpuctl.core.ssh.transport import Workers

_SECONDS_BETWEEN_ASKS = 3
_ASKS_UNTIL_SILENT, _ASKS_UNTIL_DROPPED = 3, 15  # ssh itself gives up a dead connection before the second
_SECONDS_OF_REFUSALS = 120  # a worker that is starting may refuse a key that it will take
_SECONDS_TO_CLOSE = 0.5
_SECONDS_BETWEEN_ROUNDS = 0.05  # each looks at every rank
_PAUSES = Backoff(first=0.2, growth=2, longest=5, jitter=0.25)


class _Rank(Answer):
    """All that is known of one rank. It is the answer to each call that watches it."""

    def __init__(self, shell: Shell, reading: Reading, output: list[Output], result: RankResult) -> None:
        super().__init__()
        self.shell, self.boot, self.result = shell, shell.boot, result
        self.positions = {stream: reading.after.get((result.rank, stream), 0) for stream in (STDOUT, STDERR)}
        self.tail = reading.tail
        self.is_called = self.has_been_watched = self.is_read = self.is_taken = self.has_answered = False
        self.is_silent = False
        self.notice: Notice = "unknown"
        self.unanswered = self.failures = 0
        self.retry_at, self.refused_since = math.inf, math.inf
        self.left: dict[str, None] = {}  # as an ordered set
        self._output = output
        self._stream, self._offset = STDOUT, 0  # of the next byte to come
        self._now: float | None = None  # by the worker's clock
        self._times: dict[int, deque[tuple[int, float]]] = {STDOUT: deque(), STDERR: deque()}

    def on_output(self, stream: int, content: bytes) -> None:
        """A piece is cut where the time of its writing changes. What we have had already is left out."""
        if stream != STDOUT:
            return
        self.unanswered, self.is_silent, self.tail = 0, False, None
        stream, start, self._offset = self._stream, self._offset, self._offset + len(content)
        times = self._times[stream]
        while (position := self.positions[stream]) < self._offset:
            first = max(position, start)
            while times and times[0][0] <= first:
                times.popleft()
            end, written = (min(times[0][0], self._offset), times[0][1]) if times else (self._offset, self._now)
            piece = content[first - start : end - start]
            self._output.append(Output(self.result.rank, stream, piece, end, first - position, written))
            self.positions[stream] = end

    def on_message(self, kind: str, text: str) -> None:
        self.unanswered, self.is_silent = 0, False
        words = text.replace(",", ".").split()  # a locale may put a comma in a time
        if kind == "output":
            self._stream, self._offset = int(words[0]), int(words[1])
            self._now = float(words[2]) if words[2:] else None
        elif kind == "time" and len(words) == 3:
            self._times[int(words[0])].append((int(words[1]), float(words[2])))
        elif kind == "tail":
            self.positions[int(words[0])] = int(words[1])
        elif kind == "watching":
            self.has_been_watched, self.failures, self.refused_since = True, 0, math.inf
            self.result = self.result if self.is_read else self.result._replace(outcome="running")
        elif kind == "ending":
            heard = min(self.result.heard, time.monotonic())
            self.result, self.is_read = with_ending(self.shell, text)._replace(heard=heard), True
        elif kind == "notice":
            self.has_answered = True
            if text != "unknown" or self.shell.boot != self.boot:  # a machine that is going down loses its network
                self.notice = read_notice(text)
        elif kind == "left":
            self.left[text] = None
        elif kind == "taken":
            self.is_taken = True


class ShellWatch(Watch):
    """It keeps `shells` up to date. With `describe`, which gives a rank's description of the job, it starts it too.

    Nothing is sent before the first `read`, so that whoever has started a job is ready to stop it.
    """

    def __init__(
        self,
        workers: Workers,
        shells: dict[int, Shell],
        job: Job,
        results: Sequence[RankResult],
        role: Role,
        reading: Reading,
        describe: Callable[[Host], list[Word]] | None = None,
    ) -> None:
        self.job = job
        self._workers, self._shells, self._role, self._describe = workers, shells, role, describe
        self._with_times = reading.with_times
        self._output: list[Output] = []
        self._ranks = [_Rank(shells[each.rank], reading, self._output, each) for each in results]
        self._stop_sign: StopManner | None = None
        self._said_to_be_lost: set[int] = set()
        self._next_round, self._next_ask = 0.0, time.monotonic() + _SECONDS_BETWEEN_ASKS
        self._last_word = LastWord()
        self._is_closed = False

    @property
    def is_read(self) -> bool:
        return all(each.is_read for each in self._ranks)

    def read(self) -> Sequence[Output]:
        if (now := time.monotonic()) >= self._next_round:
            self._next_round = now + _SECONDS_BETWEEN_ROUNDS
            self._keep_in_touch(now)
        self._workers.pool.poll(_SECONDS_BETWEEN_ROUNDS)
        batch, self._output[:] = list(self._output), []
        return batch

    def ranks(self) -> Sequence[RankResult]:
        return [each.result for each in self._ranks]

    def contacts(self) -> Mapping[int, Contact]:
        return {each.result.rank: Contact(each.is_silent, each.notice, each.has_answered) for each in self._ranks}

    def ask(self) -> None:
        for each in self._ranks:
            each.has_answered = False
            self._sign(each, "ask")

    def stop(self, manner: StopManner) -> None:
        self._stop_sign = manner
        for each in self._ranks:
            self._sign_to_stop(each)
        self._workers.pool.send()

    def close(self, *, has_seen_end: bool = False) -> None:
        if self._is_closed:
            return
        self._is_closed, pool = True, self._workers.pool
        self._last_word.leave_with(())
        for each in self._ranks:
            self._sign(each, "seen" if has_seen_end and each.result.outcome != "running" else "leave")
        until = time.monotonic() + _SECONDS_TO_CLOSE
        while any(each.shell.is_busy and not each.is_silent for each in self._ranks) and time.monotonic() < until:
            pool.poll(_SECONDS_BETWEEN_ROUNDS)
            self._output.clear()
        for each in self._ranks:
            if not each.shell.is_lost and (each.shell.is_busy or not each.is_read):  # it may be in the midst of output
                pool.drop(each.shell)
        warn_of_what_is_left({each.result.rank: each.left for each in self._ranks})

    def _keep_in_touch(self, now: float) -> None:
        asks = now >= self._next_ask
        if asks:
            self._next_ask = now + _SECONDS_BETWEEN_ASKS
        for each in self._ranks:
            if each.is_taken:
                raise taken_up_elsewhere(self.job)
            if each.shell.is_lost:
                self._note_loss(each, now)
            elif each.is_called and not each.shell.is_busy:
                self._note_finish(each)
            elif asks:  # counted, and not timed, so that our own being suspended is no worker's silence
                each.is_silent |= each.unanswered >= _ASKS_UNTIL_SILENT
                each.unanswered += 1
                self._sign(each, "ask")
                if each.unanswered > _ASKS_UNTIL_DROPPED:
                    self._workers.pool.drop(each.shell)
        self._call([each for each in self._ranks if not (each.is_called or each.shell.is_busy or each.shell.is_lost)])
        self._reconnect(now)
        self._say_what_has_changed()

    def _note_loss(self, rank: _Rank, now: float) -> None:
        if rank.retry_at < math.inf:
            return
        failure = None if rank.is_called else self._workers.failure_of(rank.shell)
        rank.is_called, rank.is_silent, rank.failures = False, True, rank.failures + 1
        rank.retry_at = now + _PAUSES.pause_after(rank.failures)
        is_refusal = failure and not isinstance(failure, OutOfReachError)
        rank.refused_since = min(rank.refused_since, now) if is_refusal else math.inf
        if failure and now > rank.refused_since + _SECONDS_OF_REFUSALS:
            raise UnfollowedError(f"{failure}, and job {self.job.id} may still be running", failure.hint)

    def _note_finish(self, rank: _Rank) -> None:
        """A call ends unasked only if there was nothing to start, or if that failed."""
        rank.has_answered = True
        if not rank.is_read:
            rank.result, rank.is_read = rank.result._replace(outcome="failed", status=rank.status), True
            self.stop("gracefully")
            cause = f"the job could not be started on {rank.shell.host}: {last_error_line(rank.shell)}"
            raise WorkerError(cause, "`tpuctl doctor NAME` finds full disks.")

    def _reconnect(self, now: float) -> None:
        due = sorted((each for each in self._ranks if each.retry_at <= now), key=lambda each: each.retry_at)
        connecting = sum(not (each.is_called or each.shell.is_lost) for each in self._ranks) if due else 0
        for each in due[: max(0, self._workers.handshakes_at_once - connecting)]:
            each.retry_at, each.unanswered = math.inf, 0
            each.shell = self._shells[each.result.rank] = self._workers.open_shell(each.shell.host, each.shell.scripts)

    def _call(self, ranks: Sequence[_Rank]) -> None:
        if ranks and self._role == "own":  # first, so that no job is started which our being killed would not stop
            self._last_word.leave_with([each.shell.descriptors[0] for each in self._ranks if not each.shell.is_lost])
        for each in ranks:
            role = "claim" if self._role == "own" and not each.has_been_watched else self._role
            where = [*each.positions.values(), "" if each.tail is None else each.tail, "times" * self._with_times]
            each.boot = each.boot or each.shell.boot
            watching: list[Word] = [self.job.id, each.boot, role, *where]
            each.is_called = True
            if self._describe and not each.has_been_watched and not self._stop_sign:
                each.shell.call(self._describe(each.shell.host), each, then=["run_job", *watching])
            else:
                each.shell.call(["watch_job", *watching], each)
            self._sign_to_stop(each)
            if each.has_been_watched or self._stop_sign:
                self._sign(each, "ask")

    def _sign(self, rank: _Rank, sign: str) -> None:
        if rank.is_called and rank.shell.is_busy:
            rank.shell.sign(sign)

    def _sign_to_stop(self, rank: _Rank) -> None:
        # Where a worker has lost track of a job, its processes may still be there.
        if self._stop_sign and not rank.result.has_known_end:
            self._sign(rank, self._stop_sign)

    def _say_what_has_changed(self) -> None:
        silent = {each.result.rank for each in self._ranks if each.is_silent}
        unread = {each.result.rank for each in self._ranks if not each.is_read}
        if lost := (silent & unread) - self._said_to_be_lost:
            news(f"lost the connection to {ranks_text(lost)}; reconnecting, while the job runs on")
        if back := self._said_to_be_lost - silent:
            news(f"reconnected to {ranks_text(back)}")
        self._said_to_be_lost = (self._said_to_be_lost | lost) - back
