"""Showing long work: a bar on a terminal while a step or a wait lasts, and each line of a job behind its rank."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, TYPE_CHECKING, cast

from tpuctl.cli.bars import Bars
from tpuctl.cli.output import report, say, spools, write_message
from tpuctl.cli.spool import Spool, write_all
from tpuctl.core.base.errors import WorkerError
from tpuctl.core.base.messages import listening
from tpuctl.render.flags import with_flags
from tpuctl.render.jobs import labelled
from tpuctl.render.screen import STDERR, STDOUT, is_capable_terminal
from tpuctl.render.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_FRAMES, _SECONDS_BETWEEN_LINES = 0.08, 10
_LAST_BYTES = 4096


@contextmanager
def showing(*, is_verbose: bool, never_waits: bool = False) -> Iterator[None]:
    """The library's messages, for the length of a command. A failed rank's last output stands right above the error.

    If it `never_waits`, a reader is waited for only at the end.
    """
    display = _Display(has_bar=is_capable_terminal(STDERR) and not is_verbose)
    bars = display.bars
    listeners = {"warning": display.warning, "news": display.news, "waiting": display.waiting}
    with _spooling() if never_waits else nullcontext():
        try:
            with listening(**listeners, step=display.step, output=bars.output, unfinished=bars.unfinished):
                try:
                    yield
                finally:
                    with suppress(BrokenPipeError):
                        bars.close()
        except WorkerError as error:
            if (rank := error.rank) and (
                last := _last_lines(rank.stdout, 5 if rank.stderr else 15) + _last_lines(rank.stderr, 10)
            ):
                display.news(f"the last output of rank {rank.rank}:")
                write_message(labelled(b"\n".join(last), "  | ").decode())
            raise
        finally:
            display.step()


@contextmanager
def _spooling() -> Iterator[None]:
    """Streams that go to one place share a spool, which keeps their order."""
    spools[STDOUT] = spools[STDERR] = Spool(STDOUT)
    is_shared = is_interrupted = False
    with suppress(OSError):
        is_shared = os.path.sameopenfile(STDOUT, STDERR)
    if not is_shared:
        spools[STDERR] = Spool(STDERR)
    try:
        yield
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        closing = list(dict.fromkeys(spools.values()))
        spools.clear()
        for spool in closing:
            spool.close(waits_for_ever=not is_interrupted)
        if left_out := sum(spool.bytes_left_out for spool in closing):
            report("warning", f"{left_out} bytes of output were left out, since nothing read them and no room was left")
    if closing[0].error:  # a closed stderr must not change the result
        raise closing[0].error


class _Display:
    def __init__(self, *, has_bar: bool) -> None:
        self._has_bar = has_bar
        self._bar: Progress | None = None
        self._activity = ""
        self._next_frame = 0.0
        self._next_line = 0.0
        self._unwritable: set[int] = set()
        self.bars = Bars(self._write, [stream for stream in (STDOUT, STDERR) if is_capable_terminal(stream)])

    def _write(self, stream: int, content: bytes) -> None:
        """A reader's leaving is raised, and ends the command. Any other fault of a spool's only ends that output."""
        if (spool := spools.get(stream)) is None:
            write_all(stream, content)
        elif isinstance(spool.error, BrokenPipeError):
            raise spool.error
        elif spool.error is None:
            spool.write(content)
        elif stream not in self._unwritable:
            self._unwritable.add(stream)
            self.warning(f"the output cannot be written: {spool.error}. The job runs on; `tpuctl logs NAME` has it")

    def step(self, activity: str = "", done: int = 0, total: int = 0, unit: str = "") -> None:
        if not unit:
            self._next_line = 0
        elif not self._has_bar:
            self._log_progress(activity, done, total)
        if not self._has_bar or (activity == self._activity and time.monotonic() < self._next_frame):
            return
        self._activity, self._next_frame = activity, time.monotonic() + _SECONDS_BETWEEN_FRAMES
        if activity:
            self._bar = bar = self._bar or _new_bar()
            count = _share(done, total) if unit else f"{done}/{total}" if total else ""
            bar.update(bar.task_ids[0], description=activity, completed=done, total=total or None, count=count)
            bar.start()
        elif self._bar:
            bar, self._bar = self._bar, None
            bar.stop()

    def _log_progress(self, activity: str, done: int, total: int) -> None:
        if (now := time.monotonic()) >= self._next_line:
            if self._next_line:
                say(f"{activity}: {_share(done, total)}")
            self._next_line = now + _SECONDS_BETWEEN_LINES

    def news(self, message: str) -> None:
        self.step()
        with self.bars.erased():
            say(with_flags(message))

    def waiting(self, condition: str) -> None:
        if self._has_bar:
            self.step(printable(with_flags(f"waiting: {condition}")))
        else:
            self.news(f"waiting: {condition}")

    def warning(self, message: str) -> None:
        self.step()
        with self.bars.erased():
            report("warning", message)


def _share(done: int, total: int) -> str:
    scale, unit = (1e6, "MB") if total >= 1e5 else (1e3, "kB")
    return f"{done / scale:,.1f}/{total / scale:,.1f} {unit}"


def _last_lines(end: bytes, count: int) -> list[bytes]:
    """A progress bar counts as its last frame."""
    lines = (line.rstrip(b"\r").rpartition(b"\r")[2] for line in end[-_LAST_BYTES:].split(b"\n"))
    return [line for line in lines if line.strip()][-count:]


class _Terminal(io.TextIOBase):
    """Standard error, by way of its spool, since a terminal can be stopped too."""

    encoding = "utf-8"

    def write(self, text: str) -> int:
        write_message(text)
        return len(text)

    def isatty(self) -> bool:
        return True


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    activity = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), activity, BarColumn(), TextColumn("{task.fields[count]}")
    bar = Progress(*columns, TimeElapsedColumn(), console=Console(file=cast(IO[str], _Terminal())), transient=True)
    bar.add_task("", count="")
    return bar
