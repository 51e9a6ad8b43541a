"""Showing long work: a bar on a terminal while a step or a wait lasts, and each line of a job behind its rank."""

import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tpuctl.cli.output import STDERR, is_capable_terminal, report, say
from tpuctl.core.base.errors import WorkerError
from tpuctl.core.base.messages import listening
from tpuctl.render.flags import with_flags
from tpuctl.render.jobs import labelled
from tpuctl.render.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_FRAMES = 0.08
_LAST_BYTES = 4096


@contextmanager
def showing(*, is_verbose: bool) -> Iterator[None]:
    """The library's messages, for the length of a command. A failed rank's last output stands right above the error."""
    display = _Display(has_bar=is_capable_terminal(STDERR) and not is_verbose)
    try:
        with listening(
            warning=display.warning, news=display.news, waiting=display.waiting, step=display.step, output=_print_output
        ):
            yield
    except WorkerError as error:
        if (rank := error.rank) and (last := _last_lines(rank.stdout, 5) + _last_lines(rank.stderr, 10)):
            display.news(f"the last output of rank {rank.rank}:")
            _write_all(STDERR, labelled(b"\n".join(last), "  | "))
        raise
    finally:
        display.step()


class _Display:
    def __init__(self, *, has_bar: bool) -> None:
        self._has_bar = has_bar
        self._bar: Progress | None = None
        self._activity = ""
        self._next_frame = 0.0

    def step(self, activity: str = "", done: int = 0, total: int = 0, unit: str = "") -> None:
        if not self._has_bar or (activity == self._activity and time.monotonic() < self._next_frame):
            return
        self._activity, self._next_frame = activity, time.monotonic() + _SECONDS_BETWEEN_FRAMES
        with suppress(OSError):  # a terminal that has closed must not keep a TPU from being deleted
            if activity:
                self._bar = bar = self._bar or _new_bar()
                count = f"{done / 1e6:,.1f}/{total / 1e6:,.1f} MB" if unit else f"{done}/{total}" if total else ""
                bar.update(bar.task_ids[0], description=activity, completed=done, total=total or None, count=count)
                bar.start()
            elif self._bar:
                bar, self._bar = self._bar, None
                bar.stop()

    def news(self, message: str) -> None:
        self.step()
        say(with_flags(message))

    def waiting(self, condition: str) -> None:
        if self._has_bar:
            self.step(printable(with_flags(f"waiting: {condition}")))
        else:
            self.news(f"waiting: {condition}")

    def warning(self, message: str) -> None:
        self.step()
        report("warning", message)


def _last_lines(end: bytes, count: int) -> list[bytes]:
    return [line for line in end[-_LAST_BYTES:].splitlines() if line.strip()][-count:]


def _print_output(rank: int, stream: int, lines: bytes) -> None:
    _write_all(stream, labelled(lines, f"[{rank}] "))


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
