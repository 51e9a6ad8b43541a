"""Work in other threads. They are daemons, so that neither Ctrl-C nor a deadline has to wait for them."""

import atexit
import contextvars
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from tpuctl.core.base.errors import TpuctlError

T = TypeVar("T")
U = TypeVar("U")
_MAX_THREADS = 64
_NAME = "tpuctl"
_SECONDS_AT_EXIT = 0.5


def start_thread(work: Callable[[], None]) -> threading.Thread:
    """The thread inherits the caller's context, so its warnings go where the caller's do."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), name=_NAME, daemon=True)
    thread.start()
    return thread


def fork_safe_lock() -> "threading.RLock":
    """A lock that a fork waits for, so that the child finds what it guards whole, and finds it unlocked.

    It lasts as long as the process, so make one for a module and not one for an object.
    """
    lock = threading.RLock()
    # The child's one thread is the one that forked, and so is still the owner.
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def still_running() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == _NAME]


@atexit.register
def _let_threads_end() -> None:
    """OpenSSL frees its state at exit, which crashes a thread that is inside it. Ours end soon after their deadline."""
    end = time.monotonic() + _SECONDS_AT_EXIT
    for thread in still_running():
        thread.join(max(0, end - time.monotonic()))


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


def all_in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Each item's result, in order; or else the first item's error."""
    results = []
    for outcome in in_parallel(work, items):
        if isinstance(outcome, TpuctlError):
            raise outcome
        results.append(outcome)
    return results
