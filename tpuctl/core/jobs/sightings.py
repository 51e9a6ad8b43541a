"""What the API says of a TPU whose workers are in trouble."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tpuctl.core.base.deadline import Backoff, Clock
from tpuctl.core.base.errors import WorkerError
from tpuctl.core.base.messages import warn
from tpuctl.core.jobs.model import OutOfReachError, TakenError, UnfollowedError
from tpuctl.core.jobs.runner import Lookup, Sighter, Sighting

_LOOKS = Backoff(first=1, growth=1.3, longest=10)
_SECONDS_FOR_AN_UNREACHED_WORKER = 5


class Sightings:
    """The `latest` look, and the times of what earlier ones found. A source with no API is never looked at."""

    def __init__(self, lookup: Sighter, clock: Clock) -> None:
        self.latest = Sighting(None)
        self.looked_at = self.heard_at = self.under_repair_at = -math.inf
        self.gone_at = math.inf
        self._lookup = lookup
        self._clock = clock
        self._looks, self._next_look = 0, 0.0

    @property
    def is_gone(self) -> bool:
        return self.gone_at < math.inf

    def look_if_due(self, now: float, *, is_silent: bool) -> None:
        """A repair counts only if a worker `is_silent` meanwhile."""
        if now >= self._next_look:
            self.look(now)
            if is_silent and (self.latest.phase == "pending" or self.latest.is_under_maintenance):
                self.under_repair_at = now
            self._looks += 1
            self._next_look = self._clock.monotonic() + _LOOKS.pause_after(self._looks)

    def look(self, now: float) -> None:
        if self._lookup.source.is_live and not self.is_gone:
            self.latest, self.looked_at = self._lookup.look_again(), now
            self.heard_at = now if self.latest.phase else self.heard_at
            self.gone_at = now if self.latest.phase == "gone" else math.inf

    def note_all_is_well(self) -> None:
        """Every rank runs on, so whatever was seen has not touched the job."""
        self._looks, self.under_repair_at = 0, -math.inf

    def had_maintenance(self, since: float) -> bool:
        """A healthy TPU keeps the date of its last one, which means nothing if that was before the job's start."""
        return self.under_repair_at > -math.inf or (self.latest.last_maintenance or -math.inf) >= math.floor(since)


@contextmanager
def judging(lookup: Lookup, clock: Clock = time) -> Iterator[None]:
    """For workers that fail while no job is being followed. That becomes a GoneError if the TPU is to blame."""
    try:
        yield
    except (OutOfReachError, WorkerError) as error:
        if not lookup.source.is_live or isinstance(error, UnfollowedError) or getattr(error, "rank", None):
            raise
        until = clock.monotonic() + (_SECONDS_FOR_AN_UNREACHED_WORKER if isinstance(error, OutOfReachError) else 0)
        while (seen := lookup.look_again()).phase != "gone" and (left := until - clock.monotonic()) > 0:
            clock.sleep(min(_LOOKS.first, left))
        if seen.phase == "gone":
            raise went_away(f"{seen.obstacle}; {error}") from None
        if seen.phase in ("pending", "stopped"):
            warn(str(seen.obstacle))
        raise


def check_not_gone(lookup: Lookup) -> None:
    """For a long wait for the workers."""
    if lookup.source.is_live and (seen := lookup.look_again()).phase == "gone":
        raise went_away(str(seen.obstacle))


def went_away(cause: str) -> TakenError:
    hint = "Request a new one, and run the job again. With `create`, tpuctl does that by itself."
    return TakenError(f"the TPU went away: {cause}", hint)
