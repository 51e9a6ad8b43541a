"""The keeper: making a lease follow the job that this process is about to become."""

import fcntl
import os
import select
import time
from contextlib import suppress

from tpuctl.core.host.processes import Process, is_running

_HIGH_DESCRIPTOR = 150  # clear of those that scripts redirect by number
_POLL_SECONDS = 0.25


def hand_to_job(job: Process, job_lock: int, keeper_lock: int) -> None:
    """The job and its children inherit one lock.

    A job may close that descriptor, and another container cannot see its pid. So a detached process holds the second
    lock for exactly as long as the job runs.
    """
    fcntl.fcntl(job_lock, fcntl.F_DUPFD, min(_HIGH_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") // 2))
    os.close(job_lock)
    if job.namespace:  # macOS has none, and so no container from which the job's pid is hidden
        child = os.fork()
        if child == 0:
            try:
                os.setsid()
                if os.fork() == 0:  # twice, so that the job finds no child that it did not start
                    _keep(job, keeper_lock)
            finally:
                os._exit(0)
        with suppress(ChildProcessError):  # where SIGCHLD is ignored
            os.waitpid(child, 0)
    os.close(keeper_lock)


def _keep(job: Process, lock: int) -> None:
    """Hold the lock until the job ends, and nothing else: an inherited pipe would keep its reader waiting."""
    os.dup2(lock, 0)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor:
            with suppress(OSError):
                os.close(descriptor)
    os.chdir("/")
    with suppress(OSError, AttributeError):  # older kernels have no pidfd
        ended = os.pidfd_open(job.pid)
        if is_running(job):
            select.select([ended], [], [])
        return
    while is_running(job):
        time.sleep(_POLL_SECONDS)
