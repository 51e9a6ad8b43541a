"""The leases that this process was granted, as it remembers them.

They belong to the process and not to a `Cores` object, because a lease outlives the object that took it.
"""

import os
import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.locks import HeldLock, ledger_mutex
from tpuctl.core.selector.ledger.request_files import HOLDER, RequestFiles
from tpuctl.core.selector.ledger.rows import Entry


class _OwnLease(NamedTuple):
    entry: Entry
    lock: HeldLock | None  # where this process is the owner
    thread: threading.Thread | None  # where the lease is that of a `with` block


_by_folder_and_id: dict[tuple[str, int], _OwnLease] = {}
os.register_at_fork(after_in_child=_by_folder_and_id.clear)


class OwnLeases:
    """Those of one folder. Every method but `forget` is for use inside a transaction, which keeps other threads out."""

    def __init__(self, folder: StateFolder) -> None:
        self._path = folder.real_path
        self._files = RequestFiles(folder)

    def get(self, request_id: int) -> Entry | None:
        lease = _by_folder_and_id.get((self._path, request_id))
        return lease.entry if lease else None

    def of_this_threads_blocks(self) -> list[Entry]:
        """The innermost comes last."""
        return [lease.entry for lease in self._all() if lease.thread is threading.current_thread()]

    def add(self, entry: Entry, *, is_for_block: bool) -> None:
        is_ours = entry.process is not None and entry.process.pid == os.getpid()
        thread = threading.current_thread() if is_for_block else None
        _by_folder_and_id[self._path, entry.id] = _OwnLease(entry, self._lock(entry.id) if is_ours else None, thread)

    def forget(self, request_ids: Iterable[int]) -> None:
        with ledger_mutex:
            gone = [_by_folder_and_id.pop((self._path, request_id), None) for request_id in request_ids]
            unused = {lease.lock for lease in gone if lease} - {lease.lock for lease in self._all()}
            for lock in filter(None, unused):
                lock.drop()

    def forget_ended(self, live: Mapping[int, Entry], newest_id: int) -> None:
        """One from a folder that was replaced is remembered while its id could be taken for a newcomer's."""
        ids = (lease.entry.id for lease in self._all())
        self.forget([request_id for request_id in ids if request_id <= newest_id and request_id not in live])

    def _lock(self, request_id: int) -> HeldLock:
        """One lock serves them all, so that thousands of requests do not use up a server's descriptors."""
        newest = next((lease for lease in reversed(self._all()) if lease.lock), None)
        if newest and newest.lock and self._files.share_lock(newest.lock, HOLDER, newest.entry.id, request_id):
            return newest.lock
        lock = self._files.lock(request_id, HOLDER)
        lock.keep_across_exec()  # the lease lasts as long as the process, whatever program it becomes
        return lock

    def _all(self) -> list[_OwnLease]:
        return [lease for (path, _), lease in _by_folder_and_id.items() if path == self._path]
