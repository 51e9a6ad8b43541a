"""Liveness: whether a request in the ledger still stands, judged from its locks, its process and its time."""

from tpuctl.core.host import processes
from tpuctl.core.selector.ledger.request_files import HOLDER, JOB, RELEASED, WAITER, WATCHER, RequestFiles
from tpuctl.core.selector.ledger.rows import Entry


def is_alive(entry: Entry, files: RequestFiles, now: int) -> bool:
    if files.has(entry.id, RELEASED):
        return False
    if entry.cores is None:
        return files.is_locked(entry.id, WAITER)
    if entry.is_job:
        return _is_job_alive(entry, files)
    if (entry.expires is not None and now >= entry.expires) or entry.boot != processes.boot_id():
        return False
    is_running = processes.is_running(entry.process) if entry.process else True
    if is_running is None:
        # An owner in another container cannot be seen, which is no evidence that it has ended. A lock that it lost is.
        return files.is_locked(entry.id, HOLDER) or not files.has(entry.id, HOLDER)
    return is_running


def is_stopped_waiter(entry: Entry) -> bool:
    """A waiter stopped by Ctrl-Z keeps its place, but holds up nobody."""
    return entry.cores is None and entry.process is not None and processes.is_stopped(entry.process)


def _is_job_alive(entry: Entry, files: RequestFiles) -> bool:
    if files.is_locked(entry.id, JOB):
        return True
    # The job has ended, or has closed its descriptors. Its pid says which, where it can be seen; else its watcher does.
    is_running = processes.is_running(entry.process) if entry.process and entry.boot == processes.boot_id() else None
    return files.is_locked(entry.id, WATCHER) if is_running is None else is_running
