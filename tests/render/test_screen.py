"""Tables on a terminal of 80 columns. `tpuctl.narrow` checks the width of every line."""

import re
import subprocess

import pytest
from hypothesis import given, strategies as st

from tests.support.cloud import node, queued
from tests.support.command import ROOT
from tests.support.sysfs import add_chips
from tests.support.workers import bash
from tpuctl.render.screen import Screen, visible_width, wrapped
from tpuctl.render.tables import padded_table

EXAMPLES = ROOT / "examples"
LONG = "llama-70b-continued-pretraining-with-a-longer-context-try-3"


def words(text):
    return set(re.findall(r"[^\s;:]+", text.replace(" \\\n", " ").lower()))


@pytest.mark.parametrize(
    "command",
    [
        "types v5p",
        "types tpu7x-128",
        "plan llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 -t v6e",
        "plan qwen3-32b --serve --seq 4096 --prompt 3072 -t tpu7x",
        "assign -t v6e-16 --slices 2 --mesh data_parallel=2,fully_sharded=4,expert=2,tensor_parallel=2 --baseline jax",
        f"assign -t v6e-64 --mesh fsdp=16,tensor=4 --program {EXAMPLES}/step.hlo -o summary",
        "assign -t v5p-128 --mesh data=4,expert=4,model=4 --compare",
        f"verify {EXAMPLES}/signature.yaml",
        f"resolve --from {EXAMPLES}/jobset.yaml",
    ],
)
def test_a_folded_table_loses_nothing(tpuctl, command):
    narrow, piped = tpuctl.narrow(command), tpuctl(command).out
    assert words(piped) - words(narrow) <= {"-", "external_ip"}  # which is empty


def test_a_column_that_is_left_out_is_named(tpuctl):
    narrow = tpuctl.narrow("types")
    assert "(a wider terminal or a pipe also shows AXES, RUNTIME)" in narrow and "v2-alpha-tpuv6e" not in narrow
    assert tpuctl.narrow("types", columns=200) == tpuctl("types").out


def test_names_addresses_and_bad_news_are_kept_whole(tpuctl, cloud):
    cloud.add(node(LONG, ["10.128.200.101", "10.128.200.102"], health="UNHEALTHY_MAINTENANCE"))
    failure = {"failedData": {"error": {"code": 8, "message": "There is no more capacity in the zone. " * 3}}}
    cloud.add(queued(f"{LONG}-q", "FAILED", {"nodeId": "q", "node": {"acceleratorType": "v6e-64"}}, **failure))
    expected = {LONG, f"{LONG}-q", "us-east5-a", "unhealthy_maintenance", "failed", "v6e-64", "dead", "capacity"}
    assert expected <= words(tpuctl.narrow("list"))
    assert {LONG, "10.128.200.101", "10.128.200.102"} <= words(tpuctl.narrow(f"resolve {LONG}"))


def test_an_empty_list_says_so(tpuctl, cloud):
    assert tpuctl.narrow("list") == "no TPUs\n" and tpuctl("list").out.startswith("NAME ")


def test_the_tables_of_workers(tpuctl, pod):
    line = f"echo {LONG} is about to fail, as it was told to; exit 3"
    tpuctl("run train", bash(line), code=9)
    assert words(line) <= words(tpuctl.narrow("jobs train").replace("'", ""))
    assert re.search(r"(?m)^1 +train", tpuctl.narrow("doctor train"))


def test_the_holders_of_chips(tpuctl):
    tpuctl("select-core -t v6e-4 --label", LONG)
    assert f"  label: {LONG}\n" in tpuctl.narrow("cores")


def test_the_command_for_a_tight_plan_can_be_pasted(tpuctl):
    command = "plan llama3.1-70b --seq 8192 --batch 256 -t v6e-256 --slices 1 --mesh fsdp=256 --remat partial"
    (whole,) = re.findall(r"(?m)^  python -m maxtext.*", tpuctl(command).out)
    assert len(whole) > 80 and whole in re.sub(r" \\\n +", " ", tpuctl.narrow(command))
    assert whole in re.sub(r" \\\n +", " ", tpuctl.narrow(command, "-o explain"))


@pytest.mark.parametrize("hardware", ["v6e-256", "tpu7x-2048 --topology 16x16x4", "v5p-1024 --topology 8x8x8"])
def test_a_wide_grid_comes_in_bands_with_every_device(tpuctl, hardware):
    command = f"assign -t {hardware} --cores-per-replica 16 -o grid"
    narrow, piped = (re.findall(r"\d+:\d+", text) for text in (tpuctl.narrow(command), tpuctl(command).out))
    assert sorted(narrow) == sorted(piped) and len(piped) >= 256


def test_machine_formats_are_never_folded(tpuctl):
    for command in (
        "assign -t v6e-256 --cores-per-replica 64 -o ids",
        f"resolve grpc://{LONG}.test:1,b:1 -o env --rank 0",
    ):
        piped = tpuctl(command).out
        assert max(map(len, piped.splitlines())) > 80
        assert tpuctl.on_terminal(command, columns=80, stderr=subprocess.DEVNULL)[1].replace("\r", "") == piped


def test_a_command_in_a_sentence_stays_on_one_line():
    text = "dead: 2, holding the quota; `tpuctl delete --dead` clears that\n"
    assert wrapped(text, Screen(width=36)) == "dead: 2, holding the quota;\n  `tpuctl delete --dead` clears that\n"


@given(
    st.lists(st.lists(st.text("ab数", min_size=1, max_size=14), min_size=6, max_size=6), max_size=4),
    st.integers(40, 90),
)
def test_any_table_fits_and_keeps_each_cell(rows, width):
    headings = list("uvwxyz")
    text = padded_table(headings, rows, Screen(width=width))
    assert max(map(visible_width, text.splitlines())) <= width
    assert sorted(re.findall("[ab数]+", text)) == sorted(cell for row in rows for cell in row)
    whole = padded_table(headings, rows, Screen())
    assert text == whole or max(map(visible_width, whole.splitlines())) + 28 > width


def test_select_core_says_which_chips_its_ordinal_stands_for(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x006f", [6, 4, 7, 5])
    told = tpuctl.on_terminal("select-core --ordinal 2 --chips 2 --dry-run")[1].splitlines()
    seen = tpuctl("select-core --ordinal 2 --chips 2 -- printenv TPU_VISIBLE_CHIPS").out.strip()
    assert seen != "2,3" and told == ["2", f"ordinal 2 stands for TPU_VISIBLE_CHIPS={seen}"]
    assert "sets no TPU_VISIBLE_CHIPS" in tpuctl.on_terminal("select-core --shared --dry-run")[1]
    assert "ordinal" not in tpuctl.on_terminal("select-core --ttl 1m", stdout=subprocess.DEVNULL)[1]
