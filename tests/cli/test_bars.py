"""A job's progress bars, on a terminal and in a log."""

import re

from tests.support.workers import bash, by_rank
from tpuctl.cli import bars

TQDM = r"for step in {0..200}; do printf '\rtrain: %d/200' $step >&2; done; echo >&2"


def screens(written):
    """What a terminal shows after each control sequence."""
    rows, row, column = [""], 0, 0
    for piece in re.findall(r"\x1b\[[?\d;]*\w|\r|\n|[^\x1b\r\n]+", written):
        if piece == "\r":
            column = 0
        elif piece == "\n":
            row += 1
            rows += [""] * (row == len(rows))
        elif piece == "\x1b[J":
            rows[row:] = [rows[row][:column]]
        elif piece == "\x1b[2K":
            rows[row] = ""
        elif up := re.fullmatch(r"\x1b\[(\d+)A", piece):
            row -= int(up[1])
        elif piece[0] != "\x1b":
            rows[row], column = rows[row][:column] + piece + rows[row][column + len(piece) :], column + len(piece)
        yield [each for each in rows if each]


def test_a_terminal_has_one_line_for_each_rank(tpuctl, pod):
    line = rf"printf '\rstep 1\rstep 2' >&2; sleep 0.5; echo saved; sleep 0.5; {TQDM}"
    code, written = tpuctl.on_terminal("run train", bash(line))
    seen = [sorted(each) for each in screens(written)]
    assert code == 0 and ["[0] saved", "[0] step 2", "[1] saved", "[1] step 2"] in seen
    assert seen[-1] == ["[0] saved", "[0] train: 200/200", "[1] saved", "[1] train: 200/200"]
    assert max(map(len, seen)) == 4


def test_a_log_has_a_few_frames_and_the_last(tpuctl, pod):
    result = tpuctl("run train --log-dir logs", bash(rf"{TQDM}; printf '%s%%\r' {{1..100}}"))
    assert by_rank(result.out)[1] == ["1%", "100%"]
    assert by_rank(result.err)[1] == ["train: 0/200", "train: 200/200"]
    assert (tpuctl.folder / "logs/1.log").read_bytes().count(b"\r") == 301


def test_frames_in_a_log_are_seconds_apart(monkeypatch):
    written, now = [], 0
    monkeypatch.setattr(bars.time, "monotonic", lambda: now)
    log = bars.Bars(lambda stream, content: written.append(content), ())
    for now in range(12):
        log.output(0, 2, b"\n" * (now == 0) + b"\rinner %d\x1b[A\n" % now)
    log.output(0, 2, b"\r       \rtqdm.write\r\n")
    log.close()
    assert b"".join(written) == b"[0] \n[0] inner 0\n[0] inner 5\n[0] inner 10\n[0] tqdm.write\n"
