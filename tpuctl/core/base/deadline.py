"""One time limit for a whole command, and the one loop that tries again within it.

Time comes from a `Clock`, so that a test can live through a wait of hours at once.
"""

import itertools
import math
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from tpuctl.core.base.errors import ApiError, TpuctlError, TransientApiError
from tpuctl.core.base.threads import start_thread

T = TypeVar("T")
LONGEST_WAIT = 86_400.0  # seconds; longer ones overflow on some platforms
_MAX_GROWTHS = 64  # far past any longest pause, and short of overflow


class Clock(Protocol):
    """The part of the `time` module that a wait uses. Only `time` goes on while a laptop sleeps."""

    def monotonic(self) -> float: ...

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class TimedOutError(ApiError):
    """Time ran out with nothing known about the cause."""


class Backoff(NamedTuple):
    """Pauses, in seconds, that grow after each failure: `Backoff(0.5, 2, 3)` gives 0.5, 1, 2, 3, 3, and so on.

    `jitter` is the largest share of a pause that is cut off at random, so that clients which failed together do not
    all come back together.
    """

    first: float
    growth: float
    longest: float
    jitter: float = 0

    def pause_after(self, failures: int) -> float:
        import random

        pause = min(self.first * self.growth ** min(failures - 1, _MAX_GROWTHS), self.longest)
        return pause * random.uniform(1 - self.jitter, 1)


class Deadline:
    """The moment that is `seconds` from now. That may be infinitely many."""

    def __init__(self, seconds: float, clock: Clock = time) -> None:
        self.seconds = seconds
        self._clock = clock
        self._end = clock.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - self._clock.monotonic())

    @property
    def has_passed(self) -> bool:
        return self.remaining == 0

    def sleep(self, seconds: float) -> None:
        """Never past the deadline."""
        self._clock.sleep(min(seconds, self.remaining, LONGEST_WAIT))

    def extend(self, seconds: float) -> None:
        """For a slow step that a default limit did not allow for."""
        self.seconds += seconds
        self._end += seconds

    def restart(self, seconds: float) -> None:
        """For a session that outlives many waits, each with a limit of its own."""
        self.seconds = seconds
        self._end = self._clock.monotonic() + seconds

    def within(self, seconds: float) -> "Deadline":
        """An earlier deadline, for a step that is not worth all of the time."""
        return Deadline(min(seconds, self.remaining), self._clock)

    def run(
        self, work: Callable[[], T], activity: str, limit: float = LONGEST_WAIT, repeat_after: float = math.inf
    ) -> T:
        """The result of `work`, which is left behind in its thread if it cannot be interrupted in time.

        Past `limit` seconds this raises TimeoutError, as a socket would. Past the deadline it raises a TimedOutError
        that names the `activity`.

        A slow server and a dead connection look alike. So after `repeat_after` seconds the work is started again
        beside the first try, and the first to end counts. With 20, tries start at 0, 20, 60 and 140 seconds.
        """
        results: list[T] = []
        failures: list[BaseException] = []
        has_ended = threading.Event()

        def attempt() -> None:
            try:
                results.append(work())
            except BaseException as error:
                failures.append(error)
            has_ended.set()

        time_left = min(self.remaining, limit)
        while time_left > 0 and not has_ended.is_set():
            start_thread(attempt)
            has_ended.wait(min(time_left, repeat_after))
            time_left, repeat_after = time_left - repeat_after, 2 * repeat_after
        if results:
            return results[0]
        if self.has_passed:  # a failure now is most likely a socket that gave up at the same moment
            raise TimedOutError(
                f"timed out after {self.seconds:g} s, {activity}", "Check that it answers, or raise `timeout`."
            )
        raise failures[0] if failures else TimeoutError(f"no answer in {limit:g} s")

    def retry(self, attempt: Callable[[], T], backoff: Backoff, goes_on: Callable[[TpuctlError, int], bool]) -> T:
        """Call `attempt` until it succeeds, for as long as `goes_on(error, failures so far)` and the deadline allow.

        A server's `retry_after` lengthens a pause. At the deadline the last real failure is raised, because "the TPU
        is CREATING" says more than "timed out".
        """
        last_failure: TpuctlError | None = None
        for failures in itertools.count(1):
            try:
                return attempt()
            except TimedOutError as timed_out:
                raise last_failure or timed_out from None
            except TpuctlError as error:
                if not goes_on(error, failures):
                    raise
                last_failure = error
            asked_for = last_failure.retry_after if isinstance(last_failure, TransientApiError) else 0
            self.sleep(max(backoff.pause_after(failures), asked_for))
            if self.has_passed:
                break
        assert last_failure
        raise last_failure
