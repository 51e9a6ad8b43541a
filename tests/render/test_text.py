"""Tables for people: aligned, and in colour on a terminal."""

import re
import subprocess
import unicodedata

import pytest

from tests.support.cloud import node

GREEN, YELLOW, MAGENTA, CYAN, RED = "32", "33", "35", "36", "1;31"


def coloured(seen):
    """Each piece of text that has a colour, with its code."""
    return {text: code for code, text in re.findall(r"\x1b\[([\d;]+)m([^\x1b]*)\x1b\[0m", seen)}


def columns_before(line, word):
    def width(character):
        return 0 if unicodedata.combining(character) else 2 if unicodedata.east_asian_width(character) in "WF" else 1

    return sum(map(width, line[: line.index(word)]))


@pytest.fixture
def fleet(cloud):
    for state in ("READY", "CREATING", "STOPPED", "PREEMPTED"):
        cloud.add(node(state.lower(), state=state))
    cloud.add(node("sick", health="TIMEOUT"))


def test_wide_characters_and_accents_stay_aligned(tpuctl, cloud):
    heading, data, model = tpuctl("assign -t v6e-16 --mesh 数据并行=2,model=8").lines[-3:]
    assert columns_before(heading, "SIZE") == columns_before(data, "2") == columns_before(model, "8") == 10
    kinds = {"a": "cafe\u0301", "b": "🚀🚀🚀🚀"}
    for name, kind in kinds.items():
        cloud.add(node(name, kind=kind))
    heading, *rows = tpuctl("list").lines[:3]
    assert [columns_before(row, "on-demand") for row in rows] == [columns_before(heading, "TIER")] * 2


def test_states_and_health(tpuctl, fleet):
    seen = tpuctl.on_terminal("list")[1]
    states = {"READY": GREEN, "CREATING": YELLOW, "STOPPED": MAGENTA, "PREEMPTED": RED}
    assert coloured(seen).items() >= (states | {"HEALTHY": GREEN, "TIMEOUT": RED}).items()
    assert re.sub(r"\x1b\[[\d;]+m", "", seen).splitlines() == tpuctl("list").lines
    summary = coloured(tpuctl.on_terminal("resolve sick")[1])
    assert summary.items() >= {"READY": GREEN, "TIMEOUT": RED, "warning:": f"1;{YELLOW}"}.items()


def test_chips(tpuctl):
    tpuctl("select-core -t v6e-4")
    assert coloured(tpuctl.on_terminal("cores")[1]).items() >= {"leased": YELLOW, "free": GREEN}.items()


def test_errors(tpuctl):
    code, seen = tpuctl.on_terminal("assign -t [red]x")
    assert (code, coloured(seen)) == (2, {"error:": RED, "hint:": CYAN}) and "[red]x" in seen


def test_a_warning_stands_on_a_line_of_its_own_above_the_spinner(tpuctl, fleet):
    seen = tpuctl.on_terminal("resolve sick --wait -o hosts")[1]
    assert re.search(r"\x1b\[2K\x1b\[1;33mwarning:\x1b\[0m TPU sick .*--require-healthy refuses such a TPU\r\n", seen)


@pytest.mark.parametrize("env", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_colour_can_be_switched_off(tpuctl, fleet, env):
    for command in ("list", "resolve sick", "resolve preempted"):
        assert "\x1b" not in tpuctl.on_terminal(command, env=env)[1]


def test_machine_formats_and_pipes_have_none(tpuctl, fleet):
    for kind in ("json", "yaml", "csv", "names"):
        assert "\x1b" not in tpuctl.on_terminal(f"list -o {kind}")[1]
    assert list(coloured(tpuctl.on_terminal("resolve sick", stdout=subprocess.DEVNULL)[1])) == ["warning:"]
    assert "warning:" not in coloured(tpuctl.on_terminal("resolve sick", stderr=subprocess.DEVNULL)[1])
    with open(tpuctl.folder / "out", "w") as out:
        tpuctl.on_terminal("resolve sick", stdout=out)
    assert "\x1b" not in (tpuctl.folder / "out").read_text()
