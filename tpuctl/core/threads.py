"""Work in other threads. They are daemons, so that neither Ctrl-C nor a deadline has to wait for them."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from tpuctl.core.errors import TpuctlError

T = TypeVar("T")
U = TypeVar("U")
_MAX_THREADS = 64


def start_thread(work: Callable[[], None]) -> threading.Thread:
    """The thread inherits the caller's context, so its warnings go where the caller's do."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    thread.start()
    return thread


def in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U | TpuctlError]:
    """Each item's result or error, in order. Any other exception is a bug, and is raised."""
    results: dict[int, U | TpuctlError] = {}
    bugs: list[Exception] = []
    todo = iter(list(enumerate(items)))  # threads may share a list's iterator

    def drain() -> None:
        for index, item in todo:
            try:
                results[index] = work(item)
            except TpuctlError as error:
                results[index] = error
            except Exception as bug:
                bugs.append(bug)

    for thread in [start_thread(drain) for _ in items[:_MAX_THREADS]]:
        thread.join()
    if bugs:
        raise bugs[0]
    return [results[index] for index in range(len(items))]
