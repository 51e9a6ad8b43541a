"""Output that waits for its reader, past the point where there is no more room for it."""

import os
import threading

import pytest

from tpuctl.cli import spool

PIECES = [b"%09d\n" % number * 1000 for number in range(200)]


@pytest.fixture
def pipe(monkeypatch):
    """A spool with little room, and a function that closes it and gives all that comes out."""
    monkeypatch.setattr(spool, "_MOST_IN_MEMORY", 30_000)
    monkeypatch.setattr(spool, "_MOST_ON_DISK", 300_000)
    reading, writing = os.pipe()
    waiting, got = spool.Spool(writing), []
    with open(reading, "rb") as stream:
        reader = threading.Thread(target=lambda: got.append(stream.read()))

        def finish():
            waiting.close(waits_for_ever=True)
            os.close(writing)
            reader.join()
            return got[0]

        yield waiting, reader, finish


def test_a_reader_that_reads_misses_nothing(pipe):
    waiting, reader, finish = pipe
    for number, piece in enumerate(PIECES):
        waiting.write(piece)
        if number == 25:  # by when the file is in use
            reader.start()
    assert finish() == b"".join(PIECES) and waiting.bytes_left_out == 0


def test_one_that_has_stopped_misses_what_has_no_room_but_no_message(pipe, monkeypatch):
    monkeypatch.setattr(spool, "_SECONDS_UNTIL_STOPPED", 0.1)
    waiting, reader, finish = pipe
    for piece in PIECES:
        waiting.write(piece)
    waiting.write(b"still exists\n", is_vital=True)
    reader.start()
    *kept, last = finish().splitlines()
    assert last == b"still exists" and kept == sorted(kept) and len(kept) >= 30_000
    assert 10 * len(kept) + waiting.bytes_left_out == sum(map(len, PIECES))
