"""One stream of one worker, cut into whole lines in bounded memory."""

from tpuctl.core.limits import MAX_LINE_BYTES

_KEPT_BYTES = 4096
_CONTINUATION = range(0x80, 0xC0)  # the bytes of UTF-8 that begin no character


class Lines:
    r"""A carriage return ends a line too, so that a progress bar is seen as it moves.

    >>> lines = Lines()
    >>> lines.add(b"one\ntw"), lines.add(b"o\r"), lines.add(b"\n10%\r20"), lines.rest()
    (b'one\n', b'', b'two\r\n10%\r', b'20')
    """

    def __init__(self) -> None:
        self._partial = bytearray()
        self._recent = b""

    def add(self, content: bytes) -> bytes:
        """The lines that are now whole; or else, past the limit, a part of one."""
        self._recent = (self._recent + content[-_KEPT_BYTES:])[-_KEPT_BYTES:]
        start = max(0, len(self._partial) - 1)
        self._partial += content
        # A return at the very end may be half of a CRLF.
        end = max(self._partial.rfind(b"\n", start), self._partial.rfind(b"\r", start, -1)) + 1
        if not end and len(self._partial) > MAX_LINE_BYTES + 1:
            starts = (MAX_LINE_BYTES - back for back in range(4))
            end = next((at for at in starts if self._partial[at] not in _CONTINUATION), MAX_LINE_BYTES)
        whole = bytes(self._partial[:end])
        del self._partial[:end]
        return whole

    def rest(self) -> bytes:
        rest = bytes(self._partial)
        self._partial.clear()
        return rest

    def last(self, count: int) -> list[bytes]:
        """The last lines that are not blank."""
        return [line for line in self._recent.splitlines() if line.strip()][-count:]
