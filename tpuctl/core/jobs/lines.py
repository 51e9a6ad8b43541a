"""A job's output as whole lines, each passed on once, with any gap marked."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Iterable

from tpuctl.core.base.limits import MAX_LINE_BYTES
from tpuctl.core.base.messages import output, unfinished
from tpuctl.core.jobs.model import RankResult
from tpuctl.core.jobs.runner import STDERR, STDOUT, Output

_KEPT_BYTES = 16 << 10  # of each stream, for a job's result
_CONTINUATION = range(0x80, 0xC0)  # the bytes of UTF-8 that begin no character
_STREAM_NAMES = {STDOUT: "standard output", STDERR: "standard error"}
_LINE_START = re.compile(rb"(?<![^\r\n])(?=[^\r\n])|(?<![^\n])(?=\r?\n)")


class Transcript:
    """It keeps its place, and the end of each stream, whatever ends a reading."""

    def __init__(self, *, with_times: bool = False) -> None:
        self.cursor: dict[tuple[int, int], int] = {}
        self._with_times = with_times
        self._lines: dict[tuple[int, int], Lines] = defaultdict(Lines)
        self._times: dict[tuple[int, int], float | None] = {}
        self._unread: deque[Output] = deque()  # so that an interrupt does not lose the rest of a batch

    def add(self, batch: Iterable[Output]) -> None:
        self._unread += batch
        while self._unread:
            piece = self._unread.popleft()
            key, content = (piece.rank, piece.stream), piece.content
            self.cursor[key], self._times[key] = piece.position, piece.time
            if piece.missed:  # the lines on both sides of the gap are cut, and half a line would pass for a whole one
                content = content[content.find(b"\n") + 1 :]
                missed = len(self._lines[key].rest()) + piece.missed + len(piece.content) - len(content)
                mark = f"tpuctl: at least {missed} bytes of {_STREAM_NAMES[piece.stream]} were not kept here\n"
                output(piece.rank, STDERR, mark.encode())
            self._pass_on(key, self._lines[key].add(content))
            if frame := self._lines[key].frame:
                unfinished(*key, frame)

    def end(self, rank: int) -> None:
        """A last line needs no end."""
        for key in ((rank, STDOUT), (rank, STDERR)):
            self._pass_on(key, self._lines[key].rest())

    def with_ends(self, result: RankResult) -> RankResult:
        stdout, stderr = (self._lines[result.rank, stream].recent for stream in (STDOUT, STDERR))
        return result._replace(stdout=stdout, stderr=stderr)

    def _pass_on(self, key: tuple[int, int], lines: bytes) -> None:
        if lines:
            written = self._times.get(key)
            output(*key, stamped(lines, written) if self._with_times and written else lines)


def stamped(lines: bytes, written: float) -> bytes:
    r"""
    >>> stamped(b"one\r\n\n50%\rdone", 0.25).split(b"1970-01-01T00:00:00.250Z ")
    [b'', b'one\r\n', b'\n', b'50%\r', b'done']
    """
    stamp = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(written))}.{int(written % 1 * 1000):03}Z "
    return _LINE_START.sub(stamp.encode(), lines)


class Lines:
    r"""One stream, cut into whole lines in bounded memory. A carriage return ends one too, so a progress bar moves.

    >>> lines = Lines()
    >>> lines.add(b"one\ntw"), lines.add(b"o\r"), lines.add(b"\n10%\r20"), lines.rest()
    (b'one\n', b'', b'two\r\n10%\r', b'20')
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self.recent = b""

    @property
    def frame(self) -> bytes:
        """What is held back, if a carriage return stands before it or at its end."""
        is_a_frame = self._partial.endswith(b"\r") or self.recent[-len(self._partial) - 1 :].startswith(b"\r")
        return bytes(self._partial) if is_a_frame else b""

    def add(self, content: bytes) -> bytes:
        """The lines that are now whole; or else, past the limit, a part of one."""
        self.recent = self.recent[max(0, len(self.recent) + len(content) - _KEPT_BYTES) :] + content[-_KEPT_BYTES:]
        start = max(0, len(self._partial) - 1)
        self._partial += content
        # A return at the very end may be half of a CRLF.
        end = max(self._partial.rfind(b"\n", start), self._partial.rfind(b"\r", start, -1)) + 1
        if not end and len(self._partial) > MAX_LINE_BYTES + 1:
            starts = (MAX_LINE_BYTES - back for back in range(4))
            end = next((at for at in starts if self._partial[at] not in _CONTINUATION), MAX_LINE_BYTES)
        whole = bytes(memoryview(self._partial)[:end])
        del self._partial[:end]
        return whole

    def rest(self) -> bytes:
        rest = bytes(self._partial)
        self._partial.clear()
        return rest
