from hypothesis import given, strategies as st

from tpuctl.core.base.limits import MAX_LINE_BYTES
from tpuctl.core.jobs.lines import Lines


@given(st.lists(st.text("a\r\n", max_size=6).map(str.encode)))
def test_the_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    lines = Lines()
    pieces = [*map(lines.add, chunks), lines.rest()]
    assert [line for piece in pieces for line in piece.splitlines(True)] == b"".join(chunks).splitlines(True)


def test_a_long_line_is_cut_between_characters():
    lines, content = Lines(), "€".encode() * MAX_LINE_BYTES
    pieces = [lines.add(content[start : start + 65536]) for start in range(0, len(content), 65536)] + [lines.rest()]
    assert "".join(piece.decode() for piece in pieces).encode() == content
    assert max(map(len, pieces)) <= MAX_LINE_BYTES
