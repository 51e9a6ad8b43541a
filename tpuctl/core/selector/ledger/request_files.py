"""The empty files beside the ledger, named ID.KIND, that tell of a request what its row cannot.

The kernel drops a file lock when its last holder dies, and shows it to every container that shares the folder.
"""

import fcntl
import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

from tpuctl.core.selector.ledger.folder import STICKY_BIT, StateFolder
from tpuctl.core.selector.ledger.locks import HeldLock
from tpuctl.core.selector.ledger.rows import Entry

WAITER, JOB, WATCHER, HOLDER = _LOCKS = ("wait", "job", "keep", "hold")
PIPE, RELEASED = "bell", "released"  # these endings are part of the stored format
_KINDS = (*_LOCKS, PIPE, RELEASED)


class RequestFiles:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder

    def path(self, request_id: int, kind: str) -> str:
        return os.path.join(self._folder.real_path, _name(request_id, kind))

    def has(self, request_id: int, kind: str) -> bool:
        return self._folder.status(_name(request_id, kind)) is not None

    def lock(self, request_id: int, kind: str) -> HeldLock:
        """It comes with a shared lock on the folder, which systemd-tmpfiles then passes over."""
        with ExitStack() as on_failure:
            folder = self._folder.open()
            on_failure.callback(os.close, folder)
            with suppress(BlockingIOError):  # a cleaner is in it now
                fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
            file = self._folder.new_file(_name(request_id, kind))
            on_failure.callback(os.close, file)
            fcntl.flock(file, fcntl.LOCK_EX)
            on_failure.pop_all()
        return HeldLock(file, folder)

    def share_lock(self, lock: HeldLock, kind: str, held_for: int, request_id: int) -> bool:
        """Give a locked file a second name. False if it cannot be done, as when that file is gone."""
        status = self._folder.status(_name(held_for, kind))
        if status and lock.is_on(status):
            with suppress(OSError), self._folder.opened() as folder:
                os.link(_name(held_for, kind), _name(request_id, kind), src_dir_fd=folder, dst_dir_fd=folder)
                return True
        return False

    def is_locked(self, request_id: int, kind: str) -> bool:
        """Those who only ask take a shared lock, so they never see each other."""
        descriptor = self._folder.open_to_read(_name(request_id, kind))
        if descriptor is None:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    def locked_ids(self) -> set[int]:
        return {request_id for request_id, kind in self._all() if kind in _LOCKS and self.is_locked(request_id, kind)}

    def make_pipe(self, request_id: int) -> HeldLock:
        """A named pipe that hangs up when this waiter leaves or dies. A lock cannot be awaited with a timeout."""
        name = _name(request_id, PIPE)
        with suppress(OSError), self._folder.opened() as folder:  # with no pipe, those behind it poll
            os.mkfifo(name, dir_fd=folder)
            descriptor = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.fchmod(descriptor, 0o644 | STICKY_BIT)
            return HeldLock(descriptor)
        return HeldLock()

    def open_pipe(self, request_id: int) -> int | None:
        return self._folder.open_to_read(_name(request_id, PIPE))

    def mark_released(self, request_id: int) -> None:
        """For when the ledger cannot be written. An empty file needs no room on the disk."""
        os.close(self._folder.new_file(_name(request_id, RELEASED)))

    def clear(self, request_id: int) -> None:
        """Before an id is given out: a transaction that never committed may have left files under it."""
        self._folder.remove(*(_name(request_id, kind) for kind in _KINDS))

    def sweep(self, live: Mapping[int, Entry], newest_id: int) -> None:
        """Remove the files that are no longer needed. Those past `newest_id` are a later transaction's."""
        for request_id, kind in self._all():
            entry = live.get(request_id)
            has_left_the_queue = entry and entry.cores and kind in (WAITER, PIPE)
            if request_id <= newest_id and (entry is None or has_left_the_queue):
                with suppress(PermissionError):  # in a sticky folder it stays, and does no harm
                    self._folder.remove(_name(request_id, kind))

    def _all(self) -> Iterator[tuple[int, str]]:
        for name in self._folder.names():
            number, _, kind = name.partition(".")
            if kind in _KINDS and number.isdecimal():
                yield int(number), kind


def _name(request_id: int, kind: str) -> str:
    return f"{request_id}.{kind}"
