"""Many shells at once, served by one thread."""

import selectors
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.threads import start_thread
from tpuctl.core.jobs.runner import STDERR, STDOUT
from tpuctl.core.ssh.shell import Shell

_FILES_PER_SHELL, _SPARE_FILES = 3, 32
_POLL_SECONDS = 0.25
_LARGE_PIPES, _LARGE_PIPE_BYTES = 8, 1 << 20  # Linux lets a user have 64 MiB of pipes


def raise_file_limit(workers: int) -> None:
    """Raise the limit on open files as far as is needed, or refuse before anything has begun."""
    import resource  # which Windows lacks

    needed = workers * _FILES_PER_SHELL + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except (ValueError, OSError):
        raise InputError(
            f"reaching {counted(workers, 'worker')} takes {needed} open files, and the limit is {hard}",
            f"Raise it with `ulimit -n {needed}`. That is a hard limit, so it may take a new shell, or root.",
        ) from None


class ShellPool:
    """It owns the shells that are added to it, and closes them."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._shells: dict[Shell, None] = {}  # as an ordered set
        self._heartbeats: threading.Thread | None = None
        self._is_closed = threading.Event()

    def add(self, shell: Shell) -> Shell:
        self._shells[shell] = None
        if sys.platform == "linux" and len(self._shells) <= _LARGE_PIPES:
            import fcntl

            with suppress(OSError):  # so that ssh and we do not take turns at much output
                fcntl.fcntl(shell.descriptors[STDOUT], fcntl.F_SETPIPE_SZ, _LARGE_PIPE_BYTES)
        for stream in (STDOUT, STDERR):
            self._selector.register(shell.descriptors[stream], selectors.EVENT_READ, (shell, stream))
        return shell

    def drop(self, shell: Shell, *, has_ended: bool = False) -> None:
        del self._shells[shell]
        for descriptor in shell.descriptors:
            self._forget(descriptor)
        shell.close(has_ended=has_ended)

    def close(self) -> None:
        self._is_closed.set()
        if self._heartbeats:
            self._heartbeats.join()
        for shell in self._shells:
            shell.disconnect()
        for shell in list(self._shells):
            self.drop(shell)
        self._selector.close()

    def poll(self, seconds: float = _POLL_SECONDS) -> None:
        """Send what can be sent, wait for something to come, and take it."""
        self.send()
        for key, _ in self._selector.select(seconds):
            shell, stream = key.data
            if stream and shell in self._shells and not shell.read(stream):
                self._forget(key.fd)
                if stream == STDOUT:
                    self.drop(shell, has_ended=True)

    def send(self) -> None:
        watched = self._selector.get_map()
        for shell in self._shells:
            if shell.has_unsent:
                shell.write()
                if not shell.has_unsent:
                    self._forget(shell.descriptors[0])
                elif shell.descriptors[0] not in watched:
                    self._selector.register(shell.descriptors[0], selectors.EVENT_WRITE, (shell, 0))

    def finish(
        self, shells: Sequence[Shell], after_poll: Callable[[], None] = lambda: None, deadline: Deadline | None = None
    ) -> None:
        """Wait until each has answered its call or is lost, or until the deadline. One that has not is dropped."""
        try:
            while any(shell.is_busy for shell in shells) and not (deadline and deadline.has_passed):
                self.poll()
                after_poll()
        finally:
            for shell in shells:
                if shell.is_busy:
                    self.drop(shell)

    def send_heartbeats(self, seconds: float) -> None:
        """From now until it is closed. They come from a thread, so a job has its client while we wait for the API."""

        def send() -> None:
            while not self._is_closed.wait(seconds):
                for shell in list(self._shells):
                    shell.heartbeat()

        self._heartbeats = self._heartbeats or start_thread(send)

    def _forget(self, descriptor: int) -> None:
        if descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)
