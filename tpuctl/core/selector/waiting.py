"""Waiting: sleeping until it is worth opening the ledger again.

Only a waiter at the head of the queue polls. Each of the others sleeps on the lock of the one before it, so a hundred
waiters cost little more than one.
"""

import threading
from collections.abc import Callable

from tpuctl.core.deadline import Deadline
from tpuctl.core.selector.availability import Availability
from tpuctl.core.selector.ledger.ctrl_z import ctrl_z_deferred
from tpuctl.core.selector.ledger.folder import WAITER, StateFolder
from tpuctl.core.selector.ledger.liveness import is_alive, is_stopped_waiter
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.pool import Pool
from tpuctl.core.threads import start_thread

_HEAD_SECONDS = 0.015
_OPEN_CHIP_SECONDS = 0.2  # looking for open chips reads all of /proc
_QUEUED_SECONDS = 1.0


def sleep_until_worth_trying(
    pool: Pool, availability: Availability, deadline: Deadline, *, checksum: int, is_cancelled: Callable[[], bool]
) -> None:
    """`checksum` is that of the ledger when `availability` was worked out. Waking too early does no harm."""
    predecessor = availability.predecessor()
    if predecessor and pool.folder:
        _sleep_behind(predecessor, pool.folder, deadline, is_cancelled)
    elif availability.openers:
        deadline.sleep(_OPEN_CHIP_SECONDS)
    else:
        while not (deadline.has_passed or pool.ledger.checksum() != checksum or is_cancelled()):
            deadline.sleep(_HEAD_SECONDS)
            if _has_anyone_left(pool, availability):
                return


def _sleep_behind(
    predecessor: Entry, folder: StateFolder, deadline: Deadline, is_cancelled: Callable[[], bool]
) -> None:
    """The lock wakes us when it is granted or dies. Being stopped or released drops no lock, so those are polled."""
    unlocked = _watch_lock(folder, predecessor)
    while not unlocked.wait(min(_QUEUED_SECONDS, deadline.remaining)):
        was_released = not folder.has_lock_file(predecessor.id, WAITER)
        if was_released or is_stopped_waiter(predecessor) or is_cancelled() or deadline.has_passed:
            return


def _has_anyone_left(pool: Pool, availability: Availability) -> bool:
    """A death, an expiry or a Ctrl-Z writes nothing in the ledger, so each has to be looked for."""
    can_end_unseen = (entry for entry in availability.ahead if entry.process or entry.expires)
    if any(not is_alive(entry, pool.folder, pool.now()) for entry in can_end_unseen):
        return True
    return any(map(is_stopped_waiter, availability.waiters))


def _watch_lock(folder: StateFolder, waiter: Entry) -> threading.Event:
    """A lock cannot be awaited with a timeout, but a thread's event can."""
    unlocked = threading.Event()

    def wait() -> None:
        try:
            folder.await_unlock(waiter.id, WAITER)
        finally:
            unlocked.set()

    with ctrl_z_deferred():  # or this thread would take the signal during a transaction, and stop them both
        start_thread(wait)
    return unlocked
