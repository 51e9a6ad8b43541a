"""The locks that this process holds, and what becomes of them at a fork."""

import fcntl
import os
from contextlib import suppress

from tpuctl.core.base.threads import fork_safe_lock

# A thread holds this while it has a ledger open, or makes a lock. A child forked at such a moment would inherit
# SQLite's belief that the file is locked, with no thread left to unlock it.
ledger_mutex = fork_safe_lock()


class HeldLock:
    """Descriptors that show this process to be alive. A forked child closes them, so it keeps no request alive."""

    def __init__(self, *descriptors: int) -> None:
        self._descriptors = descriptors
        _held.add(self)

    def is_on(self, file: os.stat_result) -> bool:
        return any(os.path.samestat(file, os.fstat(descriptor)) for descriptor in self._descriptors)

    def keep_across_exec(self) -> None:
        for descriptor in self._descriptors:
            os.set_inheritable(descriptor, True)

    def detach(self) -> tuple[int, ...]:
        """The descriptors, which are the caller's from now on."""
        descriptors, self._descriptors = self._descriptors, ()
        _held.discard(self)
        return descriptors

    def drop(self) -> None:
        # Closing alone would leave the lock with any child that has a copy.
        for descriptor in self._descriptors:
            with suppress(OSError):  # macOS cannot lock a pipe
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        for descriptor in self.detach():
            os.close(descriptor)


_held: set[HeldLock] = set()


def _close_the_parents() -> None:
    for lock in list(_held):
        for descriptor in lock.detach():
            os.close(descriptor)


os.register_at_fork(after_in_child=_close_the_parents)
