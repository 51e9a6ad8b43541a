import unicodedata

from hypothesis import given, strategies as st

from tpuctl.render.jobs import labelled

TRICKS = [b"\r", b"\n", b"\x1b", b"[", b"1m", b"\b", b"\x9b", b"\xc2", b"[1] ", *map(str.encode, "\x85\u2028\u202eé\v")]


@given(st.lists(st.sampled_from(TRICKS) | st.binary(max_size=3), min_size=1).map(b"".join))
def test_every_line_has_the_label_and_no_control_character(content):
    lines = labelled(content, "[0] ").decode().splitlines()
    assert lines and all(line.startswith("[0] ") for line in lines)
    assert {each for line in lines for each in line if unicodedata.category(each) == "Cc" or each == "\u202e"} <= set(
        "\t\0"
    )


def test_plain_text_is_untouched():
    assert labelled("a\tb\n\n损失 0.3 █\n".encode(), "[3] ").decode() == "[3] a\tb\n[3] \n[3] 损失 0.3 █\n"
