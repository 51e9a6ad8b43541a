"""How a job ended, in words."""

import signal
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from tpuctl.core.base.errors import TpuctlError, WorkerError
from tpuctl.core.jobs.model import Interruption, LostError, RankResult, first_failure
from tpuctl.core.jobs.ranks import ranks_text

_KILLED_BY = 128  # a shell adds this to a signal's number
SIGNS: dict[Interruption, str] = {
    "preemption": "had a preemption notice",
    "maintenance": "had a maintenance notice",
    "reboot": "rebooted",
    "signal": "got a TERM that tpuctl did not send",
}


def failure_of(results: Sequence[RankResult], what: str) -> TpuctlError | None:
    """By the ranks' own ends alone. None if nothing has gone wrong."""
    first = first_failure(results)
    if first is None:
        return None
    others = Counter(each.outcome for each in results if each is not first)
    counts = ", ".join(f"{count} {outcome.replace('-', ' ')}" for outcome, count in others.items())
    rest = f"; other ranks: {counts}" if others else ""
    if first.outcome == "lost":
        why = "it was stopped at the `silence_limit`"
        if not first.has_known_end:
            why = "its worker went silent, or its end was not written down"
        return LostError(f"{first} was lost while {what} ran: {why}{rest}", "`tpuctl doctor NAME` checks each worker.")
    happened = {
        "failed": f"failed{' first' if others else ''}",
        "timed-out": "reached the time limit",
        "cancelled": "was cancelled",
        "stopped": "was stopped",
    }[first.outcome]
    sign = f", after it {SIGNS[first.interruption]}" if first.interruption else ""
    error = WorkerError(
        f"{what} {happened} on {first}, with {_status_text(first.status)}{sign}{rest}",
        "Raise `time_limit`." if first.outcome == "timed-out" else f"See the output of rank {first.rank}.",
    )
    error.rank = first
    return error


def summary(results: Sequence[RankResult]) -> str:
    """Such as "running on rank 0; failed with status 3 on ranks 1-3"."""
    by_ending: dict[str, list[int]] = {}
    for result in results:
        by_ending.setdefault(ending_text(result), []).append(result.rank)
    return "; ".join(f"{ending} on {ranks_text(ranks)}" for ending, ranks in by_ending.items())


def ending_text(result: RankResult) -> str:
    status = f" with status {result.status}" if result.outcome == "failed" and result.status else ""
    sign = f" (the worker {SIGNS[result.interruption]})" if result.interruption else ""
    return result.outcome.replace("-", " ") + status + sign


def _status_text(status: int | None) -> str:
    with suppress(ValueError):
        return f"status {status} ({signal.Signals((status or 0) - _KILLED_BY).name})"
    return "a status that is not known" if status is None else f"status {status}"
