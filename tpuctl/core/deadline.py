"""One time limit for a whole command. Libraries that cannot be interrupted run in threads that can be left behind."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from tpuctl.core.errors import ApiError, TpuctlError

T = TypeVar("T")
U = TypeVar("U")
_THREADS = 64
_LONGEST_WAIT = 86_400.0  # longer ones overflow on some platforms


class TimedOutError(ApiError):
    """Time ran out with nothing known about the cause."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def sleep(self, seconds: float) -> None:
        time.sleep(min(seconds, self.remaining, _LONGEST_WAIT))

    def run(self, work: Callable[[], T], activity: str, limit: float = _LONGEST_WAIT) -> T:
        """The result of `work`, unless it takes longer than `limit` or than the time that is left."""
        outcome: list[T] = []
        failure: list[BaseException] = []

        def attempt() -> None:
            try:
                outcome.append(work())
            except BaseException as error:
                failure.append(error)

        if self.remaining:
            _started(attempt).join(min(self.remaining, limit))
        if failure:
            raise failure[0]
        if outcome:
            return outcome[0]
        if self.remaining:
            raise TimeoutError(f"no answer in {limit:g} s")
        raise TimedOutError(
            f"timed out after {self.seconds:g} s, {activity}", "Check that it answers, or raise --timeout."
        )


def in_parallel(work: Callable[[T], U], items: Sequence[T]) -> list[U | TpuctlError]:
    """Each item's result or error, in order. The threads are daemons, so Ctrl-C does not wait for them."""
    results: dict[int, U | TpuctlError] = {}
    bugs: list[Exception] = []
    todo = iter(list(enumerate(items)))

    def drain() -> None:
        for index, item in todo:
            try:
                results[index] = work(item)
            except TpuctlError as error:
                results[index] = error
            except Exception as bug:
                bugs.append(bug)

    for thread in [_started(drain) for _ in items[:_THREADS]]:
        thread.join()
    if bugs:
        raise bugs[0]
    return [results[index] for index in range(len(items))]


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
