"""Showing long work: a bar on a terminal while a step or a wait lasts, and each line of a job behind its rank."""

import os
import select
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tpuctl.cli.output import STDERR, is_capable_terminal, report, say
from tpuctl.core.messages import warnings_to
from tpuctl.core.remote.jobs.results import RankFailedError
from tpuctl.core.remote.listener import JobListener
from tpuctl.render.flags import with_flags
from tpuctl.render.remote.labels import labelled
from tpuctl.render.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_FRAMES = 0.08


class Display(JobListener):
    """Only the ranks in `shown` are printed, or all. Each rank's output also goes to a file in `log_dir`, as it is."""

    def __init__(self, *, is_verbose: bool, shown: Collection[int] | None = None, log_dir: str | None = None) -> None:
        self._has_bar = is_capable_terminal(STDERR) and not is_verbose
        self._shown = shown
        self._log_dir = log_dir
        self._logged: set[int] = set()
        self._bar: Progress | None = None
        self._activity = ""
        self._next_frame = 0.0

    def start_logs(self, ranks: Collection[int]) -> None:
        """Empty those of an earlier job. Those of an earlier attempt at this one are added to."""
        if self._log_dir is not None:
            os.makedirs(self._log_dir, exist_ok=True)
            for rank in set(ranks) - self._logged:
                Path(self._log_dir, f"{rank}.log").write_bytes(b"")
            self._logged.update(ranks)

    def progress(self, activity: str, done: int, total: int, *, in_bytes: bool = False) -> None:
        if not self._has_bar or (activity == self._activity and time.monotonic() < self._next_frame):
            return
        self._activity, self._next_frame = activity, time.monotonic() + _SECONDS_BETWEEN_FRAMES
        self._bar = self._bar or _new_bar()
        count = f"{done / 1e6:,.1f}/{total / 1e6:,.1f} MB" if in_bytes else f"{done}/{total}" if total else ""
        self._bar.update(self._bar.task_ids[0], description=activity, completed=done, total=total or None, count=count)
        with suppress(OSError):  # a terminal that has closed must not keep a TPU from being given back
            self._bar.start()

    def settled(self) -> None:
        if self._bar:
            with suppress(OSError):
                self._bar.stop()
        self._bar, self._activity = None, ""

    def news(self, message: str) -> None:
        self.settled()
        say(with_flags(message))

    def waiting(self, condition: str) -> None:
        if self._has_bar:
            self.progress(printable(with_flags(f"waiting: {condition}")), 0, 0)
        else:
            self.news(f"waiting: {condition}")

    def warning(self, message: str) -> None:
        self.settled()
        report("warning", message)

    def output(self, rank: int, stream: int, lines: bytes) -> None:
        if self._log_dir is not None:
            # Opened for each write, since open files are what a large pod runs out of.
            with Path(self._log_dir, f"{rank}.log").open("ab") as log:
                log.write(lines)
        if self._shown is None or rank in self._shown:
            _write_all(stream, labelled(lines, f"[{rank}] "))

    @contextmanager
    def showing(self) -> Iterator["Display"]:
        """For the length of a command. If a rank fails, its last output stands right above the error."""
        with warnings_to(self.warning):
            try:
                yield self
            except RankFailedError as failure:
                if last_output := failure.result.last_output:
                    self.news(f"the last output of rank {failure.result.machine.rank}:")
                    _write_all(STDERR, labelled(b"\n".join(last_output), "  | "))
                raise
            finally:
                self.settled()


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    activity = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), activity, BarColumn(), TextColumn("{task.fields[count]}")
    bar = Progress(*columns, TimeElapsedColumn(), console=Console(file=sys.stderr), transient=True)
    bar.add_task("", count="")
    return bar


def _write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # some CI runners hand over a pipe that does not block
            select.select([], [descriptor], [])
