"""Many shells at once, served by one thread."""

import resource
import selectors
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tpuctl.core.errors import InputError, counted
from tpuctl.core.remote.ssh.shell import STDERR, STDOUT, Shell
from tpuctl.core.threads import start_thread

_FILES_PER_SHELL, _SPARE_FILES = 3, 32
_TURN_SECONDS = 0.25


def make_room_for(workers: int) -> None:
    """Raise the limit on open files as far as is needed, or refuse before anything has begun."""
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


class Switchboard:
    """It owns the shells that are added to it, and closes them."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._shells: dict[Shell, None] = {}  # as an ordered set

    def add(self, shell: Shell) -> Shell:
        self._shells[shell] = None
        for stream in (STDOUT, STDERR):
            self._selector.register(shell.descriptors[stream], selectors.EVENT_READ, (shell, stream))
        return shell

    def drop(self, shell: Shell, *, has_ended: bool = False) -> None:
        del self._shells[shell]
        for descriptor in shell.descriptors:
            self._forget(descriptor)
        shell.close(has_ended=has_ended)

    def close(self) -> None:
        for shell in self._shells:
            shell.hang_up()
        for shell in list(self._shells):
            self.drop(shell)
        self._selector.close()

    def turn(self, seconds: float = _TURN_SECONDS) -> bool:
        """Send what can be sent, wait for something to come, and take it. False if nothing came."""
        watched = self._selector.get_map()
        for shell in self._shells:
            if shell.has_unsent:
                shell.write()
                if not shell.has_unsent:
                    self._forget(shell.descriptors[0])
                elif shell.descriptors[0] not in watched:
                    self._selector.register(shell.descriptors[0], selectors.EVENT_WRITE, (shell, 0))
        events = self._selector.select(seconds)
        for key, _ in events:
            shell, stream = key.data
            if stream and shell in self._shells and not shell.read(stream):
                self._forget(key.fd)
                if stream == STDOUT:
                    self.drop(shell, has_ended=True)
        return bool(events)

    def finish(self, shells: Sequence[Shell], after_turn: Callable[[], None] = lambda: None) -> None:
        """Wait until each has answered its call, or is lost."""
        while any(shell.is_busy for shell in shells):
            self.turn()
            after_turn()

    @contextmanager
    def beating(self, shells: Sequence[Shell], seconds: float) -> Iterator[None]:
        """The beats come from a thread, so a job lives on while we wait for a slow reader of its output."""
        is_over = threading.Event()

        def beat() -> None:
            while not is_over.wait(seconds):
                for shell in shells:
                    shell.beat()

        thread = start_thread(beat)
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def _forget(self, descriptor: int) -> None:
        if descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)
