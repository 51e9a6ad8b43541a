"""Waiting: sleeping until it is worth opening the ledger again.

Only a waiter at the head of the queue polls. Each of the others sleeps on the pipe of the one before it, so a hundred
waiters cost little more than one.
"""

import os
import select
from collections.abc import Callable
from contextlib import ExitStack

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.selector.availability import Availability
from tpuctl.core.selector.ledger.database import explaining_errors
from tpuctl.core.selector.ledger.liveness import is_alive, is_stopped_waiter
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.pool import Pool

_HEAD_SECONDS = 0.015
_OPEN_CHIP_SECONDS = 0.2  # looking for open chips reads all of /proc
_QUEUED_SECONDS = 1.0


def sleep_until_worth_trying(
    pool: Pool, availability: Availability, deadline: Deadline, *, stamp: object, is_cancelled: Callable[[], bool]
) -> None:
    """`stamp` is that of the ledger from before `availability` was worked out. Waking too early does no harm."""
    with explaining_errors(pool.folder):
        if predecessor := availability.predecessor():
            _sleep_behind(predecessor, pool, deadline, is_cancelled)
        elif availability.openers:
            deadline.sleep(_OPEN_CHIP_SECONDS)
        else:
            while True:
                deadline.sleep(_HEAD_SECONDS)
                has_changed = stamp is None or pool.ledger.stamp() != stamp or _has_anyone_left(pool, availability)
                if has_changed or deadline.has_passed or is_cancelled():
                    return


def _sleep_behind(predecessor: Entry, pool: Pool, deadline: Deadline, is_cancelled: Callable[[], bool]) -> None:
    """Its pipe hangs up when it is granted or dies. Being stopped or released closes nothing, so those are polled."""
    with ExitStack() as cleanup:
        hang_up, seconds = select.poll(), _HEAD_SECONDS  # a waiter that could not make its pipe is polled
        if (pipe := pool.files.open_pipe(predecessor.id)) is not None:
            cleanup.callback(os.close, pipe)
            hang_up.register(pipe, select.POLLHUP)
            seconds = _QUEUED_SECONDS
        while is_alive(predecessor, pool.files, pool.now()) and not is_stopped_waiter(predecessor):
            if deadline.has_passed or is_cancelled() or hang_up.poll(1000 * min(seconds, deadline.remaining)):
                return


def _has_anyone_left(pool: Pool, availability: Availability) -> bool:
    """A death, an expiry or a Ctrl-Z writes nothing in the ledger, so each has to be looked for."""
    if any(not is_alive(entry, pool.files, pool.now()) for entry in availability.ahead):
        return True
    return any(map(is_stopped_waiter, availability.waiters))
