"""A kubelet's log, cut anywhere and asked for again from a whole second."""

import random
import re
import time

import pytest

from tpuctl.core.backends.gke.run.log_text import Cursor, Splitter, seconds_of

MARKS = re.compile(rb"tpuctl j: (ended)\n")


def stamp(seconds):
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{round(seconds % 1 * 1e3):03}000000Z".encode()


def log_of(chance):
    """Lines share a time, repeat, look like a time themselves, or are long."""
    now, lines = 1e9, []
    for _ in range(chance.randrange(1, 30)):
        now += chance.choice([0, 0, 0.125, 0.75, 3])
        text = chance.choice([b"", b"same", b"same", stamp(now) + b" forged", b"\r50%" * 2000, b"\xff\0"])
        lines.append((stamp(now), text + b"\n"))
    return lines


@pytest.mark.parametrize("by_line", [False, True])
def test_each_byte_comes_once(by_line):
    for seed in range(150):
        chance = random.Random(seed)
        lines, cursor, splitter, pieces = log_of(chance), Cursor(), Splitter(MARKS, by_line=by_line), []
        lines.append((lines[-1][0], b"no end" + b"." * chance.choice([0, 4080]) + b"tpuctl j: ended\n"))
        for is_last in [False] * chance.randrange(6) + [True]:
            since = cursor.rewind()
            sent = b"".join(
                b"%s %s" % each for each in lines if not since or seconds_of(each[0]) >= seconds_of(since.encode())
            )
            sent = sent if is_last else sent[: chance.randrange(len(sent))]
            while sent:
                size = chance.choice([1, 7, 40, 5000])
                pieces += splitter.add(cursor.take(sent[:size]))
                sent = sent[size:]
        wanted = b"".join(text for _, text in lines).removesuffix(b"tpuctl j: ended\n") + b"\n"
        assert (b"".join(each.content for each in pieces), pieces[-1].mark, cursor.has_gap) == (
            wanted,
            "ended",
            False,
        ), seed


def test_a_rotation_is_a_gap_and_a_complaint_is_no_output():
    cursor = Cursor()
    cursor.take(stamp(10) + b" one\n"), cursor.rewind()
    assert cursor.take(b"unable to retrieve container logs for containerd://0123456789") == b"" and cursor.rewind()
    assert cursor.take(stamp(60) + b" later\n") == stamp(60) + b" later\n" and cursor.has_gap
