"""All that the library has to say besides results and errors. It prints none of it.

Each kind of message has a function here, which passes it to the innermost `listening` block that takes that kind.
`warnings_to`, `Settings.log`, and the `progress` and `on_wait` parameters are public short forms of such a block.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from tpuctl.core.base.arguments import function
from tpuctl.core.base.errors import shortened

Listener = Callable[[str], None]


def ignore(*message: object) -> None:
    """The listener of a caller who wants none."""


def _to_logger(message: str) -> None:
    import logging  # slow to import, and the command line never needs it

    logger = logging.getLogger("tpuctl")
    if logger.hasHandlers():  # with none, logging would print to standard error
        logger.warning("%s", message)


_DEFAULTS: Mapping[str, Callable[..., None]] = {"warning": _to_logger}
_listeners = ContextVar("listeners", default=_DEFAULTS)


@contextmanager
def listening(
    *,
    warning: Listener | None = None,
    news: Listener | None = None,
    waiting: Listener | None = None,
    detail: Listener | None = None,
    step: Callable[[str, int, int, str], None] | None = None,
    output: Callable[[int, int, bytes], None] | None = None,
    unfinished: Callable[[int, int, bytes], None] | None = None,
) -> Iterator[None]:
    """Within the block, and in this thread, each function that is given is called with the messages of its kind.

    A kind that is left out goes to the block around it. With no listener, a warning goes to the logger `tpuctl`.

    - `warning`: its text. A result also keeps the warnings about it as its `notes`.
    - `news`: text about what has happened, such as a preemption.
    - `waiting`: what a wait is for, each time that this changes.
    - `detail`: what `-v` would show.
    - `step`: an activity, how much is done, the total or 0, and "bytes" or "" as the unit. An empty activity ends it.
    - `output`: a rank, the stream 1 or 2, and bytes of whole lines. A line that is cut, or is the very last, has no
      end.
    - `unfinished`: a rank, a stream, and a progress bar's latest frame, which comes as `output` once more follows it.
    """
    given = {"warning": warning, "news": news, "waiting": waiting, "detail": detail, "step": step, "output": output}
    given["unfinished"] = unfinished
    checked = {kind: function(kind, listener) for kind, listener in given.items() if listener is not None}
    token = _listeners.set({**_listeners.get(), **checked})
    try:
        yield
    finally:
        _listeners.reset(token)


def warnings_to(listener: Listener) -> AbstractContextManager[None]:
    """Within the block, and in this thread, `listener` is called with the text of each warning."""
    return listening(warning=function("listener", listener))


def listener_for(kind: str) -> Callable[..., None]:
    return _listeners.get().get(kind, ignore)


def warn(*messages: str) -> None:
    """What the user should know though the call succeeds. A result keeps the warnings about it as its `notes`."""
    for message in messages:
        listener_for("warning")(shortened(message))


def news(message: str) -> None:
    """Something that has happened, and is worth a line in a log."""
    listener_for("news")(message)


def waiting(condition: str) -> None:
    """What a wait is for, each time that this changes."""
    listener_for("waiting")(condition)


def detail(message: str) -> None:
    """What `-v` shows: where each setting came from, and each request made."""
    listener_for("detail")(message)


def step(activity: str = "", done: int = 0, total: int = 0, unit: str = "") -> None:
    """How far a step has come, for a progress bar. With no activity, no step is under way any more."""
    listener_for("step")(activity, done, total, unit)


def output(rank: int, stream: int, lines: bytes) -> None:
    """Lines as a worker wrote them, on stream 1 or 2. A line that is cut, or is the very last, has no end."""
    listener_for("output")(rank, stream, lines)


def unfinished(rank: int, stream: int, frame: bytes) -> None:
    """A progress bar as it stands. It is `output` too, once the next carriage return has come."""
    listener_for("unfinished")(rank, stream, frame)
