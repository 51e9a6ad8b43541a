"""Output that waits here for its reader, so that one which stops reading holds up neither a job nor a delete."""

import os
import select
import threading
from collections import deque
from contextlib import suppress
from typing import IO

from tpuctl.core.base.threads import start_thread

_MOST_IN_MEMORY, _MOST_ON_DISK = 4 << 20, 1 << 30
_SECONDS_UNTIL_STOPPED = 2  # in which a reader has taken nothing


def write_all(descriptor: int, content: bytes | memoryview) -> None:
    rest = memoryview(content)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # some CI runners hand over a pipe that does not block
            select.select([], [descriptor], [])


class Spool:
    """A thread writes to the descriptor, in order. What waits is kept in memory, and past that in a temporary file.

    Once that is full too, a reader that is slow is waited for, and what comes for one that has stopped is left out.
    After an `error`, nothing more is written.
    """

    def __init__(self, descriptor: int) -> None:
        self.error: OSError | None = None
        self.bytes_left_out = 0
        self._descriptor = descriptor
        self._waiting: deque[bytes | range] = deque()  # a range is a part of the file
        self._in_memory = self._file_end = 0
        self._file: IO[bytes] | None = None
        self._changed = threading.Condition()
        self._has_stopped = self._is_closed = False
        self._is_a_file = False  # which has no reader to wait for
        with suppress(OSError):
            self._is_a_file = not os.isatty(descriptor) and os.lseek(descriptor, 0, os.SEEK_CUR) >= 0
        self._thread = start_thread(self._drain)

    def write(self, content: bytes, *, is_vital: bool = False) -> None:
        """What `is_vital` is short, and is never left out."""
        if self._is_a_file:
            self._send(content)
            return
        with self._changed:
            while not self.error:
                if is_vital or not self._waiting or self._in_memory + len(content) <= _MOST_IN_MEMORY:
                    self._waiting.append(content)
                    self._in_memory += len(content)
                elif not self._store(content):
                    if not self._has_stopped and self._changed.wait(_SECONDS_UNTIL_STOPPED):
                        continue
                    self._has_stopped = True
                    self.bytes_left_out += len(content)
                self._changed.notify_all()
                return

    def close(self, *, waits_for_ever: bool) -> None:
        """Once the reader has taken all, or unless it `waits_for_ever`, has stopped."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            while self._waiting:
                if not self._changed.wait(_SECONDS_UNTIL_STOPPED) and not waits_for_ever:
                    return
        self._thread.join()
        if self._file:
            self._file.close()

    def _store(self, content: bytes) -> bool:
        import tempfile

        if self._file_end + len(content) <= _MOST_ON_DISK:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                if os.pwrite(self._file.fileno(), content, self._file_end) == len(content):
                    self._waiting.append(range(self._file_end, self._file_end + len(content)))
                    self._file_end += len(content)
                    return True
        return False

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                if not self._waiting:
                    return
                item = self._waiting[0]
            self._send(item)
            with self._changed:
                self._waiting.popleft()
                self._in_memory -= len(item) if isinstance(item, bytes) else 0
                if self.error:
                    self._waiting.clear()
                if isinstance(item, range) and item.stop == self._file_end:
                    self._file_end = 0
                self._has_stopped = False
                self._changed.notify_all()

    def _send(self, item: bytes | range) -> None:
        try:
            if isinstance(item, range):
                assert self._file
                item = os.pread(self._file.fileno(), len(item), item.start)
            if not self.error:
                write_all(self._descriptor, item)
        except OSError as error:
            self.error = error
