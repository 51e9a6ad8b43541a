"""Liveness: whether a request in the ledger still stands, judged from its locks, its process and its time."""

from tpuctl.core.host import processes
from tpuctl.core.selector.ledger.folder import JOB, KEEPER, WAITER, StateFolder
from tpuctl.core.selector.ledger.rows import Entry


def is_alive(entry: Entry, folder: StateFolder | None, now: int) -> bool:
    """With no `folder` the ledger is in this process's memory, and only time can end a request."""
    has_expired = entry.expires is not None and now >= entry.expires
    if folder is None:
        return not has_expired
    if entry.cores is None:
        return folder.is_locked(entry.id, WAITER)
    if entry.is_job:
        return _is_job_alive(entry, folder)
    if has_expired or entry.boot != processes.boot_id():
        return False
    # An owner in another container cannot be seen, which is no evidence that it has ended.
    return entry.process is None or processes.is_running(entry.process) is not False


def is_stopped_waiter(entry: Entry) -> bool:
    """A waiter stopped by Ctrl-Z keeps its place, but holds up nobody."""
    return entry.cores is None and entry.process is not None and processes.is_stopped(entry.process)


def _is_job_alive(entry: Entry, folder: StateFolder) -> bool:
    if folder.is_locked(entry.id, JOB):
        return True
    # The job has ended, or has closed its descriptors. Its pid says which, where it can be seen; else its keeper does.
    is_running = processes.is_running(entry.process) if entry.process and entry.boot == processes.boot_id() else None
    return folder.is_locked(entry.id, KEEPER) if is_running is None else is_running
