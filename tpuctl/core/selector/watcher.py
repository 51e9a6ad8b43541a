"""The watcher: a detached process that holds a lock until the job ends, so that the lease follows the job."""

import fcntl
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress

from tpuctl.core.host.processes import Process, is_running

_HIGH_DESCRIPTOR = 150  # clear of those that scripts redirect by number
_POLL_SECONDS = 0.25
_CLONE_CALLS = {"x86_64": 56, "aarch64": 220}  # Linux's numbers for clone(2)


def hand_to_job(job: Process, job_locks: Sequence[int], watcher_locks: Sequence[int]) -> None:
    """The job and its children inherit some descriptors.

    A job may close them, and another container cannot see its pid. So a detached process holds the others for exactly
    as long as the job runs.
    """
    for descriptor in job_locks:
        fcntl.fcntl(descriptor, fcntl.F_DUPFD, min(_HIGH_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") // 2))
        os.close(descriptor)
    # macOS has no namespaces, and so no container from which the job's pid is hidden.
    if job.namespace and not _start_orphan(job, watcher_locks):
        _start_unseen_child(job, watcher_locks)
    for descriptor in watcher_locks:
        os.close(descriptor)


def _start_orphan(job: Process, locks: Sequence[int]) -> bool:
    """Fork twice, so that the job finds no child that it did not start. False if the job itself adopts orphans.

    A container's pid 1 does, and so does a subreaper. If it then waited for all its children, it and the watcher would
    wait for each other.
    """
    child = os.fork()
    if child == 0:
        try:
            os.setsid()
            if os.fork() == 0:
                _watch(job, locks)
        finally:
            os._exit(0)
    with suppress(ChildProcessError):  # where SIGCHLD is ignored
        os.waitpid(child, 0)
    try:
        os.waitpid(-child, os.WNOHANG)  # the watcher is alone in that group
    except ChildProcessError:
        return True
    assert child > 1
    with suppress(ProcessLookupError, ChildProcessError):
        os.killpg(child, signal.SIGKILL)
        os.waitpid(-child, 0)
    return False


def _start_unseen_child(job: Process, locks: Sequence[int]) -> None:
    """wait(2) passes over a child that was cloned with no signal for its end, and only the bare call makes one."""
    with suppress(ImportError, KeyError):  # the job's own lock is then all that there is
        import ctypes

        no_flags = [ctypes.c_long(0)] * 5
        if ctypes.PyDLL(None).syscall(ctypes.c_long(_CLONE_CALLS[os.uname().machine]), *no_flags) == 0:
            try:
                os.setsid()
                _watch(job, locks)
            finally:
                os._exit(0)


def _watch(job: Process, locks: Sequence[int]) -> None:
    """Hold the locks until the job ends, and nothing else: an inherited pipe would keep its reader waiting."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor not in locks:
            with suppress(OSError):
                os.close(descriptor)
    import select  # only now, so that the job does not wait for it

    os.chdir("/")
    with suppress(OSError, AttributeError):  # older kernels have no pidfd
        ended = os.pidfd_open(job.pid)
        if is_running(job):
            select.select([ended], [], [])
        return
    while is_running(job):
        time.sleep(_POLL_SECONDS)
