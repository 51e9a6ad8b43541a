"""A job's own progress bars, which it draws again and again behind carriage returns.

A terminal has each rank's latest on one line, below all other output. A log gets one every few seconds, and the last.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from tpuctl.render.jobs import labelled

_SECONDS_IN_A_LOG, _SECONDS_BETWEEN_FRAMES = 5, 0.1
_LONGEST_FRAME = 1000
# What erases the rest of a frame, and tqdm's going up a line after each frame of an inner bar.
_MOVES = re.compile(rb"(?<![^\r])\x1b\[[02]?K|\x1b\[0?K(?![^\r\n])|((?:\x1b\[A){1,9}(?:\n+|$))")
_FIGURES = re.compile(rb"[\d\s#.\x80-\xff]+")  # in which two frames of one bar differ
_ERASE_BELOW, _NO_WRAP, _WRAP = b"\x1b[J", b"\x1b[?7l", b"\x1b[?7h"


class Bars:
    """`terminals` are the streams that can be drawn on. `write` takes a stream and bytes.

    The cursor stays above the bars, so that another program's output overwrites them, and is never erased for them.
    """

    def __init__(self, write: Callable[[int, bytes], None], terminals: Collection[int]) -> None:
        self._write, self._terminals = write, terminals
        self._unshown: dict[tuple[int, int], bytes] = {}  # by rank and stream, a frame that no log has yet
        self._due: dict[tuple[int, int], float] = {}
        self._live: dict[tuple[int, int], bytes] = {}
        self._drawn_on: int | None = None
        self._timer: threading.Timer | None = None
        self._lock = threading.RLock()

    def output(self, rank: int, stream: int, lines: bytes) -> None:
        key = rank, stream
        has_frames = b"\r" in lines and lines.count(b"\r") > lines.count(b"\r\n")
        if has_frames or key in self._unshown or key in self._live:
            lines = self._without_frames(key, lines)
        if lines:
            with self.erased():
                self._write(stream, labelled(lines, f"[{rank}] "))

    def unfinished(self, rank: int, stream: int, frame: bytes) -> None:
        """A frame that nothing has followed yet."""
        if stream in self._terminals and (frame := _MOVES.sub(b"", frame).strip(b"\r")).strip():
            self._set_live((rank, stream), frame)

    @contextmanager
    def erased(self) -> Iterator[None]:
        """While anything else is written. They come back by themselves."""
        with self._lock:
            if self._drawn_on is not None:
                self._write(self._drawn_on, _ERASE_BELOW)
                self._drawn_on = None
                self._draw_soon()
            yield

    def close(self) -> None:
        """The last frame of a bar that was never ended becomes a line."""
        with self.erased():
            self._live.clear()
            if self._timer:
                self._timer.cancel()
            unshown, self._unshown = self._unshown, {}
            for (rank, stream), frame in sorted(unshown.items()):
                self._write(stream, labelled(frame, f"[{rank}] "))

    def _without_frames(self, key: tuple[int, int], lines: bytes) -> bytes:
        """Those that are to stay become lines. A bar that its program has blanked out leaves nothing."""
        is_live, kept = key[1] in self._terminals, []
        plain = _MOVES.sub(lambda match: b"\r" if match[1] else b"", lines) if b"\r" in lines else lines
        for text, end in re.findall(rb"([^\r\n]*)(\r*\n|\r+|\Z)", plain)[:-1]:
            if not end.endswith(b"\r"):
                last = self._unshown.pop(key, None)
                is_overwritten = text.strip() and (is_live or _FIGURES.sub(b"", text) == _FIGURES.sub(b"", last or b""))
                if last and not is_overwritten:
                    kept.append(last + b"\n")
                kept.append(text + end if text or not last else b"")
            elif not text:
                continue
            elif text.isspace():
                self._unshown.pop(key, None)
            elif is_live or time.monotonic() < self._due.get(key, 0):
                self._unshown[key] = text
            else:
                self._due[key] = time.monotonic() + _SECONDS_IN_A_LOG
                self._unshown.pop(key, None)
                kept.append(text + b"\n")
        if is_live:
            self._set_live(key, self._unshown.get(key))
        return b"".join(kept)

    def _set_live(self, key: tuple[int, int], frame: bytes | None) -> None:
        with self._lock:
            if frame:
                self._live[key] = frame[:_LONGEST_FRAME]
            elif self._live.pop(key, None) is None:
                return
            self._draw_soon()

    def _draw_soon(self) -> None:
        if not self._timer:
            self._timer = threading.Timer(_SECONDS_BETWEEN_FRAMES, self._draw)
            self._timer.daemon = True
            self._timer.start()

    def _draw(self) -> None:
        with self._lock, suppress(OSError):  # which the next write of output reports
            stream, self._timer = max(self._terminals), None
            frames = {rank: frame for (rank, _), frame in sorted(self._live.items())}
            rows = [labelled(frame, f"[{rank}] ")[:-1] for rank, frame in frames.items()]
            room = max(2, (os.get_terminal_size(stream).lines or 24) - 2)
            if len(rows) > room:
                rows[room - 1 :] = [b"and %d more ranks" % (len(rows) - room + 1)]
            if rows or self._drawn_on is not None:
                back = b"\r" + (b"\x1b[%dA" % (len(rows) - 1) if len(rows) > 1 else b"")
                self._write(stream, _ERASE_BELOW + _NO_WRAP + b"\n".join(rows) + _WRAP + back)
            self._drawn_on = stream if rows else None
