"""What the library has to say besides results and errors. It prints none of it.

There are three kinds of message, and each has one name throughout:

- A *warning* is something that the user should know though the call succeeds. All of them leave by `warn`. Those that
  are about a result also stay on it, as its `notes`.
- *Progress* says what a wait is waiting for. A function that can wait takes a `progress` listener.
- The *log* is detail for `-v`: where each setting came from, and each request made. Its listener is `Settings.log`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tpuctl.core.arguments import function
from tpuctl.core.errors import shortened

Listener = Callable[[str], None]


def ignore(message: str) -> None:
    """The listener of a caller who wants none."""


def listener_or_ignore(name: str, value: Listener | None) -> Listener:
    """A caller's argument, checked."""
    return ignore if value is None else function(name, value)


def _to_logger(message: str) -> None:
    import logging  # slow to import, and the command line never needs it

    logger = logging.getLogger("tpuctl")
    if logger.hasHandlers():  # with none, logging would print to standard error
        logger.warning("%s", message)


_warning_listener: ContextVar[Listener] = ContextVar("warning_listener", default=_to_logger)


def warn(*messages: str) -> None:
    """Send warnings to the innermost `warnings_to`, or else to the logger named `tpuctl`."""
    for message in messages:
        _warning_listener.get()(shortened(message))


@contextmanager
def warnings_to(listener: Listener) -> Iterator[None]:
    """Within the block, and in this thread, `listener` is called with the text of each warning."""
    token = _warning_listener.set(function("listener", listener))
    try:
        yield
    finally:
        _warning_listener.reset(token)
