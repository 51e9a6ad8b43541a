"""Rounds of calls to several workers, for work that is safe to do again after a lost connection."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tpuctl.core.base.deadline import Deadline, TimedOutError
from tpuctl.core.base.errors import WorkerError
from tpuctl.core.base.messages import news, step
from tpuctl.core.files.entries import A_FOLDER, FOLDER, NANOSECONDS, Entry, nul_separated
from tpuctl.core.jobs.model import OutOfReachError
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.failures import combined_failure, lost_connection
from tpuctl.core.ssh.scripts import Word
from tpuctl.core.ssh.shell import Answer, Host, Shell
from tpuctl.core.ssh.transport import Workers

T = TypeVar("T")
_LOSSES_WITHOUT_PROGRESS = 5
_CHECK_THE_PATH = "Check the path; `tpuctl doctor NAME` finds full disks."


class Call(NamedTuple):
    words: Sequence[Word]
    payload: Iterable[bytes] = ()
    answer: Answer | None = None


def with_list(words: Sequence[Word], paths: Iterable[str], answer: Answer | None = None) -> Call:
    """For a function that reads these paths."""
    listed = nul_separated(paths)
    return Call(["with_input", len(listed), *words], [listed], answer)


class Calls:
    """It keeps `shells` up to date, and defines the `scripts` in each. `what` is the work's name in errors."""

    def __init__(
        self,
        workers: Workers,
        shells: dict[int, Shell],
        scripts: Sequence[str],
        what: str,
        deadline: Deadline | None = None,
    ) -> None:
        self.ranks = list(shells)
        self._workers, self._shells, self._scripts = workers, shells, scripts
        self._what, self._deadline = what, deadline
        self._bytes_copied = 0

    def host(self, rank: int) -> Host:
        return self._shells[rank].host

    def folder(self, rank: int) -> str:
        return self._shells[rank].folder

    @property
    def bytes_sent(self) -> int:
        return sum(shell.bytes_sent for shell in self._shells.values())

    def show_progress(self, done: int, total: int) -> None:
        self._bytes_copied = done
        step("copying", min(done, total), total, "bytes")

    def make(self, calls: Mapping[int, Call], after_poll: Callable[[], None] = lambda: None) -> dict[int, Answer]:
        """All at once. It raises unless all succeed, but only once each has ended."""
        shells = [self._shells[rank] for rank in calls]
        for shell, call in zip(shells, calls.values(), strict=True):
            shell.define(self._scripts)
            shell.call(call.words, call.answer, call.payload)
        self._workers.pool.finish(shells, after_poll, self._deadline)
        for shell in shells:
            if shell.answer.status:
                reason = shell.recent_errors.partition("\n")[0]
                raise WorkerError(f"{self._what} failed on {shell.host}: {reason}", _CHECK_THE_PATH)
        for shell in shells:
            if shell.answer.status is None and self._deadline and self._deadline.has_passed:
                raise TimedOutError(f"there was no time left for {self._what}")
            if shell.answer.status is None:
                raise lost_connection(shell)
        return {shell.host.rank: shell.answer for shell in shells}

    def on_all(self, words: Callable[[int], Sequence[Word]]) -> dict[int, Answer]:
        return self.make({rank: Call(words(rank)) for rank in self.ranks})

    def until_done(self, work: Callable[[], T]) -> T:
        """After a lost connection it reconnects, and begins the work again."""
        losses, most_copied = 0, 0
        while True:
            try:
                return work()
            except OutOfReachError:
                losses = 1 if self._bytes_copied > most_copied else losses + 1
                most_copied = max(most_copied, self._bytes_copied)
                if losses > _LOSSES_WITHOUT_PROGRESS:
                    raise
            finally:
                step()
            lost = [rank for rank, shell in self._shells.items() if shell.is_lost]
            news(f"lost the connection to {ranks_text(lost)} while {self._what}; reconnecting")
            self.reconnect(lost)

    def reconnect(self, ranks: Sequence[int], *, logs_in: bool = False) -> None:
        """If it `logs_in`, it uses no connection that is open."""
        if ranks:
            old = [self._shells[rank] for rank in ranks]
            shells, failures = self._workers.reconnect(old, self._deadline, logs_in=logs_in)
            self._shells.update((shell.host.rank, shell) for shell in shells)
            if failures:
                raise combined_failure(failures)

    def look_at(self, folders: Mapping[int, str], paths: Mapping[int, Iterable[str]]) -> dict[int, dict[str, "Found"]]:
        """Those of each rank's relative paths that exist in its folder."""
        answers = self.make({rank: with_list(["look_at", folders[rank]], dotted(paths[rank])) for rank in paths})
        return {
            rank: {path.removeprefix("./"): found for path, found in read_listing(answer.stdout).items()}
            for rank, answer in answers.items()
        }

    def digests(self, folders: Mapping[int, str], paths: Mapping[int, Sequence[str]]) -> dict[int, dict[str, str]]:
        """Of those that can be read. Each path is as `dotted` gives it."""
        answers = self.make(
            {rank: with_list(["hash_files", folders[rank]], each) for rank, each in paths.items() if each}
        )
        lines = {rank: os.fsdecode(bytes(answer.stdout)).split("\0")[:-1] for rank, answer in answers.items()}
        return {rank: {line[34:]: line[:32] for line in lines.get(rank, ())} for rank in paths}


class Found(NamedTuple):
    """A path on a worker, when it last `changed` in any way, and the bytes in which the worker said so."""

    entry: Entry
    changed: int
    said: bytes


def dotted(paths: Iterable[str]) -> list[str]:
    """So that no program takes one for an option."""
    return [path if path[:1] == "/" else f"./{path}" for path in paths]


def read_listing(listing: bytes | bytearray) -> dict[str, Found]:
    parts, found = bytes(listing).split(b"\0"), {}
    try:
        for line, target in zip(parts[:-1:2], parts[1::2], strict=True):
            kind, permissions, size, time, changed, path = os.fsdecode(line).split(" ", 5)
            entry = Entry(kind, int(permissions, 8), int(size), read_time(time), os.fsdecode(target))
            found[path] = Found(A_FOLDER if kind == FOLDER else entry, read_time(changed), b"%s\0%s\0" % (line, target))
    except ValueError:
        raise WorkerError("a worker's list of files makes no sense", "Check that it has GNU's find.") from None
    return found


def read_time(text: str) -> int:
    """
    >>> read_time("12.0000000050"), read_time("0")
    (12000000005, 0)
    """
    seconds, _, fraction = text.partition(".")
    return min(max(0, int(seconds) * NANOSECONDS + int(fraction[:9].ljust(9, "0"))), 2**63 - 1)
