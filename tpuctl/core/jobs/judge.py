"""The judge of why a job ended: by itself, or with its TPU.

A preemption first shows as a failed command or a lost worker, and the API says so only later. So the API is asked for a
while, and only its own word counts. The supervisor calls `judge` at each of its looks, and `judging` does so for any
other caller, with nothing but a source.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tpuctl.core.base.deadline import Clock
from tpuctl.core.base.errors import GoneError, NotFoundError, NotReadyError, TpuctlError, WorkerError
from tpuctl.core.base.messages import warn
from tpuctl.core.cluster.model import Phase
from tpuctl.core.jobs.model import OutOfReachError, outcome_of
from tpuctl.core.jobs.runner import Lookup

_SECONDS_FOR_A_SILENT_WORKER = 5
_SECONDS_UNDER_A_SUPERVISOR = 25  # to the last look, which may itself take 5
_SECONDS_BETWEEN_LOOKS = 1.5


class JobFailure(NamedTuple):
    """Unless the API says otherwise by `ask_until`, it was the job's own."""

    error: TpuctlError
    ask_until: float
    is_supervised: bool

    @classmethod
    def of(cls, error: TpuctlError, now: float, *, is_supervised: bool) -> "JobFailure":
        """Workers that answered settle it at one look, unless a mistake would end a job that could have gone on."""
        outcome = outcome_of(error)
        if is_supervised and outcome != "timed-out":
            return cls(error, now + _SECONDS_UNDER_A_SUPERVISOR, is_supervised)
        is_silent = outcome in ("lost", "unreachable")
        return cls(error, now + (_SECONDS_FOR_A_SILENT_WORKER if is_silent else 0), is_supervised)


def judge(failure: JobFailure, phase: Phase | None, now: float) -> Literal["tpu-gone", "tpu-not-ready", "job"] | None:
    """What is to blame, or None if it is too early to say. `phase` is the TPU's, and None if it could not be read."""
    is_over = now >= failure.ask_until
    if phase == "gone":
        return "tpu-gone"
    # It may yet turn out to be gone, which a supervisor sees later by itself.
    if phase in ("pending", "stopped") and (is_over or failure.is_supervised):
        return "tpu-not-ready"
    return "job" if is_over else None


@contextmanager
def judging(lookup: Lookup, clock: Clock = time) -> Iterator[None]:
    """A worker's failure in the block becomes a GoneError if the TPU is to blame."""
    try:
        yield
    except (OutOfReachError, WorkerError) as error:
        if not lookup.source.is_live:
            raise
        failure = JobFailure.of(error, clock.monotonic(), is_supervised=False)
        while not (blame := judge(failure, _phase(obstacle := lookup.look_again()), clock.monotonic())):
            clock.sleep(max(0, min(_SECONDS_BETWEEN_LOOKS, failure.ask_until - clock.monotonic())))
        if blame == "tpu-gone":
            raise _went_away(f"{obstacle}; {error}") from None
        if blame == "tpu-not-ready":
            warn(str(obstacle))
        raise


def check_not_gone(lookup: Lookup) -> None:
    """For a long wait for the workers."""
    if lookup.source.is_live and _phase(obstacle := lookup.look_again()) == "gone":
        raise _went_away(str(obstacle))


def _phase(obstacle: TpuctlError | None) -> Phase | None:
    if isinstance(obstacle, (GoneError, NotFoundError)):
        return "gone"
    return "pending" if isinstance(obstacle, NotReadyError) else None if obstacle else "ready"


def _went_away(cause: str) -> GoneError:
    return GoneError(f"the TPU went away: {cause}", "Request a new one, and run the job again.")
