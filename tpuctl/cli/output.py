"""Results to standard output, and all else to standard error."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from tpuctl.render.text import printable


def emit(result: str | bytes) -> bool:
    """False if the reader has gone. The bytes are UTF-8 on every platform and locale."""
    try:
        with open(1, "wb", closefd=False) as stream:
            stream.write(result if isinstance(result, bytes) else result.encode())
    except BrokenPipeError:
        return False
    return True


def say(message: str) -> None:
    with suppress(OSError):  # a closed stderr must not change the result
        os.write(2, f"{printable(message)}\n".encode())


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        say(f"warning: {message}")


def wants_colour() -> bool:
    return _is_capable_terminal(1) and not os.environ.get("NO_COLOR")


@contextmanager
def progress(enabled: bool) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal; in a log, a line for each change."""
    if not (enabled and _is_capable_terminal(2)):
        yield lambda message: say(f"waiting: {message}")
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(file=sys.stderr, emoji=False), transient=True) as display:
        task = display.add_task("asking the API")
        yield lambda message: display.update(task, description=printable(f"waiting: {message}"), refresh=True)


def _is_capable_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"
