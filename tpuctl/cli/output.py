"""Output: results to standard output, and all else to standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from tpuctl.core.errors import shortened
from tpuctl.core.messages import warnings_to
from tpuctl.render.colours import MESSAGES, styled
from tpuctl.render.flags import with_flags
from tpuctl.render.formats import Format
from tpuctl.render.text import printable

V = TypeVar("V")
STDOUT, STDERR = 1, 2


def emit(result: str | bytes) -> bool:
    """False if the reader has gone. The bytes are UTF-8 on every platform and locale."""
    try:
        with open(STDOUT, "wb", closefd=False) as stream:
            stream.write(result if isinstance(result, bytes) else result.encode())
    except BrokenPipeError:
        return False
    return True


def show(chosen: Format[V], value: V) -> bool:
    """Emit a value in a format. All of it is written before any is sent, so an error leaves no half result."""
    return emit(chosen.write(value, _wants_colour(STDOUT)))


def say(message: str) -> None:
    _write_line(printable(message))


def log(message: str) -> None:
    """Say one of the library's lines of detail."""
    say(with_flags(shortened(message)))


def report(kind: str, message: str) -> None:
    """Say one of the library's errors, hints or warnings."""
    _write_line(_labelled(kind, message))


@contextmanager
def progress(wants_spinner: bool) -> Iterator[Callable[[str], None]]:
    """A listener for a wait: a spinner on a terminal, and in a log a line for each change."""
    if not (wants_spinner and is_capable_terminal(STDERR)):
        yield lambda message: say(f"waiting: {message}")
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.text import Text

    console = Console(file=sys.stderr, emoji=False)
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)

    def warn_above_spinner(message: str) -> None:
        console.print(Text.from_ansi(_labelled("warning", message)), soft_wrap=True)

    with Progress(*columns, console=console, transient=True) as display, warnings_to(warn_above_spinner):
        task = display.add_task("asking the API")
        yield lambda message: display.update(task, description=printable(f"waiting: {message}"), refresh=True)


def _labelled(kind: str, message: str) -> str:
    return f"{styled(f'{kind}:', MESSAGES[kind], _wants_colour(STDERR))} {printable(with_flags(message))}"


def _write_line(line: str) -> None:
    with suppress(OSError):  # a closed stderr must not change the result
        os.write(STDERR, f"{line}\n".encode())


def _wants_colour(descriptor: int) -> bool:
    return is_capable_terminal(descriptor) and not os.environ.get("NO_COLOR")


def is_capable_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"
