"""How a job ended on each worker, and the verdict on the whole."""

import math
import signal
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from tpuctl.core.errors import TpuctlError, WorkerError
from tpuctl.core.remote.ssh.client import Machine
from tpuctl.core.remote.ssh.failures import OutOfReachError

Outcome = Literal[
    "not-started",
    "unreachable",
    "running",
    "succeeded",
    "failed",  # by itself
    "timed-out",
    "cancelled",
    "stopped",  # by us, after another rank's failure or an interrupt
    "lost",  # nothing is known, since the connection or the supervisor went
]
_FAULTS = ("failed", "timed-out", "cancelled")
_KILLED_BY = 128  # a shell adds this to a signal's number


@dataclass
class RankResult:
    """`ended` is by the worker's clock, and `heard` counts in the order in which the news came."""

    machine: Machine
    outcome: Outcome = "not-started"
    status: int | None = None
    ended: float = math.inf
    heard: float = math.inf
    last_output: list[bytes] = field(default_factory=list)


class RankFailedError(WorkerError):
    """`result` is that of the rank which failed first."""

    result: RankResult


def first_failure(results: Sequence[RankResult]) -> RankResult | None:
    """A loss counts only if it is the first bad news, since it may take long to notice.

    Among failures the workers' clocks decide, because the news of one may have been queued behind much output.
    """
    bad = [each for each in results if each.outcome in (*_FAULTS, "lost")]
    if not bad:
        return min((each for each in results if each.outcome == "stopped"), key=lambda each: each.ended, default=None)
    earliest = min(bad, key=lambda each: each.heard)
    return earliest if earliest.outcome == "lost" else min(bad, key=lambda each: (each.ended, each.heard))


def verdict(results: Sequence[RankResult], what: str = "the command") -> TpuctlError | None:
    """None if nothing has gone wrong."""
    first = first_failure(results)
    if first is None:
        return None
    others = Counter(each.outcome for each in results if each is not first)
    summary = ", ".join(f"{count} {outcome.replace('-', ' ')}" for outcome, count in others.items())
    rest = f"; other ranks: {summary}" if others else ""
    if first.outcome == "lost":
        cause = f"{first.machine} was lost while {what} ran: the connection broke, or the worker went down{rest}"
        return OutOfReachError(
            cause, "`tpuctl doctor` checks each worker. A job with `detach=True` needs no connection."
        )
    happened = {
        "failed": f"failed{' first' if others else ''}",
        "timed-out": "reached the time limit",
        "cancelled": "was cancelled",
        "stopped": "was stopped",
    }[first.outcome]
    error = RankFailedError(
        f"{what} {happened} on {first.machine}, with status {_status_text(first.status)}{rest}",
        "Raise `time_limit`." if first.outcome == "timed-out" else f"See the output of rank {first.machine.rank}.",
    )
    error.result = first
    return error


def _status_text(status: int | None) -> str:
    with suppress(ValueError):
        return f"{status} ({signal.Signals((status or 0) - _KILLED_BY).name})"
    return str(status)
