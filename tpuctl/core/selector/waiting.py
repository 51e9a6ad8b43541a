"""Sleeping until it is worth looking at the ledger again.

Only a waiter at the head of the queue polls. Each of the others sleeps on the lock of the one before it.
"""

import threading
import time
from collections.abc import Callable

from tpuctl.core.selector.ledger.ctrl_z import ctrl_z_deferred
from tpuctl.core.selector.ledger.folder import WAITER, StateFolder
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.occupancy import Outlook, is_alive, is_paused

_HEAD_SECONDS = 0.015
_OPENED_SECONDS = 0.2  # looking for open device nodes reads all of /proc
_QUEUED_SECONDS = 1.0


def pause(
    outlook: Outlook,
    folder: StateFolder | None,
    clock: Callable[[], int],
    until: float,
    has_changed: Callable[[], bool],
    is_cancelled: Callable[[], bool],
) -> None:
    """`until` is on `time.monotonic`, and `has_changed` says whether the ledger was written."""
    predecessor = outlook.predecessor()
    if predecessor and folder:
        left = _watch(folder, predecessor)
        while not (left.wait(_step(_QUEUED_SECONDS, until)) or is_paused(predecessor) or is_cancelled()):
            if time.monotonic() >= until or not folder.has_lock(predecessor.id, WAITER):
                return
    elif outlook.opened:
        time.sleep(_step(_OPENED_SECONDS, until))
    else:
        active = {entry.id for entry in outlook.waiters}
        watched = [entry for entry in outlook.ahead if entry.process or entry.expires]
        while time.monotonic() < until and not has_changed() and not is_cancelled():
            time.sleep(_step(_HEAD_SECONDS, until))
            if any(not is_alive(e, folder, clock()) or (e.id in active and is_paused(e)) for e in watched):
                return


def _step(seconds: float, until: float) -> float:
    return max(0.0, min(seconds, until - time.monotonic()))


def _watch(folder: StateFolder, waiter: Entry) -> threading.Event:
    """A lock cannot be awaited with a timeout, but a thread's event can."""
    left = threading.Event()

    def wait() -> None:
        try:
            folder.await_unlock(waiter.id, WAITER)
        finally:
            left.set()

    with ctrl_z_deferred():  # or this thread would take the signal during a transaction, and stop them both
        threading.Thread(target=wait, daemon=True).start()
    return left
