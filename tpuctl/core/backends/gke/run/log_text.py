"""A container's log as the kubelet sends it: lines that each begin with the time at which they were stored."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from tpuctl.core.base.arguments import timestamp

_STAMP = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)"
_LINE_START = re.compile(rb"\n(%s) " % _STAMP)
_UNSTAMPED = re.compile(rb"(?<=\n)(?!%s )[^\n]+\n?" % _STAMP)  # the kubelet's complaints, or the end of an older line
_LONGEST_STAMP = 36
_LONGEST_HELD, _LONGEST_MARK = 4096, 200


def seconds_of(stamp: bytes) -> float:
    """
    >>> seconds_of(b"1970-01-01T01:00:02.500000000+01:00")
    2.5
    """
    whole, fraction, zone = re.findall(r"^(.{19})(\.\d+)?(.*)", stamp.decode())[0]
    return (timestamp(whole + zone) or 0) + float(fraction or 0)


class Cursor:
    r"""Our place in a log, which a new request can only name to the second.

    So a request begins a little early, and all is dropped up to the last line that we had, which its time identifies:

    >>> cursor, one, two = Cursor(), b"2026-03-14T09:15:00.1Z one\n", b"2026-03-14T09:15:00.2Z two\n"
    >>> _ = cursor.take(one + two[:-2])
    >>> cursor.rewind(), cursor.take(one + two)
    ('2026-03-14T09:14:59Z', b'o\n')
    """

    def __init__(self) -> None:
        self.has_gap = False  # that line was no longer there
        self._stamp = self._latest = b""
        self._count = 0  # of the bytes from the first line with that stamp on
        self._is_in_a_line = self._is_seeking = False
        self._to_skip, self._held = 0, b""

    def rewind(self) -> str | None:
        """Before each request. It gives the time to ask from."""
        self._is_seeking, self._is_in_a_line, self._to_skip, self._held = bool(self._stamp), False, 0, b""
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds_of(self._stamp) - 1)) if self._stamp else None

    def take(self, chunk: bytes) -> bytes:
        """What is new of it."""
        text = (b"" if self._is_in_a_line else b"\n") + self._held + chunk
        start = 0 if self._is_in_a_line else 1
        cut = text.rfind(b"\n") + 1
        is_a_part = 0 < cut < len(text) <= cut + _LONGEST_STAMP and b" " not in text[cut:]
        text, self._held = (text[:cut], text[cut:]) if is_a_part else (text, b"")
        text = _UNSTAMPED.sub(b"", text)
        self._is_in_a_line = not text.endswith(b"\n")
        if self._is_seeking:
            start = self._seek(text)
        skipped = min(self._to_skip, len(text) - start)
        start, self._to_skip = start + skipped, self._to_skip - skipped
        last = _LINE_START.match(text, max(0, text.rfind(b"\n", max(0, start - 1), -1)))
        if last and last.start() >= start - 1 and last[1] != self._stamp:
            self._stamp, self._count = last[1], len(text) - text.find(last[0], max(0, start - 1)) - 1
        else:
            self._count += len(text) - start
        self._latest = max([self._latest, *_LINE_START.findall(text, max(0, start - 1))])
        return text[start:]

    def _seek(self, text: bytes) -> int:
        """Two streams may be stored out of order, so only a line that is later than all of ours shows a gap."""
        for line in _LINE_START.finditer(text):
            self.has_gap = line[1] > self._latest
            if line[1] == self._stamp or self.has_gap:
                self._is_seeking, self._to_skip = False, 0 if self.has_gap else self._count
                return line.start() + 1
        return len(text)


class Piece(NamedTuple):
    """Some of the job's output, or else a `mark` of the wrapper's."""

    content: bytes
    time: float | None
    mark: str = ""


class Splitter:
    """It takes the times off. With `by_line` each piece is one line, and has its time."""

    def __init__(self, marks: re.Pattern[bytes] | None, *, by_line: bool) -> None:
        self._marks, self._by_line = marks, by_line
        self._held = b"\n"  # from the last line's end
        self._is_continued = False  # or from the midst of a long line
        self._time: float | None = None

    def add(self, text: bytes) -> Iterator[Piece]:
        text = self._held + text
        cut = text.rfind(b"\n")
        whole, self._held = (text[: cut + 1], text[cut:]) if cut >= 0 else (b"", text)
        yield from self._pieces(whole, is_continued=self._is_continued)
        self._is_continued &= cut < 0
        if len(self._held) > _LONGEST_HELD:  # a progress bar has no line's end for hours
            part, self._held = self._held[:-_LONGEST_MARK], self._held[-_LONGEST_MARK:]
            yield from self._pieces(part, is_continued=self._is_continued)
            self._is_continued = True

    def rest(self) -> Iterator[Piece]:
        """Of a line that will get no end."""
        return self.add(b"\n") if self._held != b"\n" else iter(())

    def _pieces(self, text: bytes, *, is_continued: bool) -> Iterator[Piece]:
        start = 0 if is_continued else 1
        if not self._by_line and not (self._marks and self._marks.search(text)):
            if content := _LINE_START.sub(b"\n", text)[start:]:
                yield Piece(content, None)
            return
        for line in re.findall(rb"[^\n]*\n|[^\n]+", text[start:]):
            if not is_continued and (stamp := _LINE_START.match(b"\n" + line[:_LONGEST_STAMP])):
                self._time, line = seconds_of(stamp[1]), line[stamp.end() - 1 :]
            is_continued, mark = False, self._marks and self._marks.search(line)
            if not mark or mark.start():
                yield Piece(line[: mark.start()] + b"\n" if mark else line, self._time)
            if mark:
                yield Piece(b"", self._time, mark[1].decode())
