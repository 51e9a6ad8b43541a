"""assign and verify with a program, a baseline, several slices and a framework's own axes."""

import re

import pytest

from tests.support.captures import dump
from tests.support.command import ROOT
from tests.support.programs import collective, module
from tpuctl.render.text import display_width

STEP = ROOT / "examples/step.hlo"
REQUEST = "assign -t v6e-64 --mesh data=1,stage=1,fsdp=16,tensor=4,expert=1"


def gathers(record):
    return [axis["gather"] for axis in record["axes"]]


def test_a_programs_time_stands_beside_the_baselines_and_verify_agrees(tpuctl):
    placed = tpuctl(REQUEST, "--program", STEP, "-o json").json
    program = placed["program"]
    assert [list(each.values())[:2] for each in program["collectives"]] == [
        ["all-gather", ["fsdp"]],
        ["all-reduce", ["fsdp"]],
        ["all-reduce", ["tensor"]],
    ]
    gather = program["collectives"][0]  # 32 layers, two weights, forward and backward
    assert (gather["count"], gather["bytes"]) == (128, 128 * 4096 * 4096 * 4)
    assert gather["seconds"] == pytest.approx(gather["bytes"] * 15 / 16 / 2 / 1e11)
    assert tpuctl("verify", tpuctl.write("placed.json", placed), "-o json --program", STEP).json["program"] == program
    default = tpuctl.write("default.json", tpuctl(REQUEST, "-o json").raw)
    timed = tpuctl("verify", default, "-o json --program -", stdin=STEP.read_bytes()).json["program"]
    assert timed == placed["baseline"]["program"] and timed["seconds"] > 1.5 * program["seconds"]


def test_a_module_that_does_not_fit_is_refused(tpuctl):
    assert "compiled for 64 devices, but the mesh has 16" in tpuctl.fails(2, "assign -t v6e-16 --program", STEP)
    small = tpuctl.write("small.json", tpuctl("assign -t v6e-16 -o json").raw)
    assert "compiled for 64 devices" in tpuctl.fails(2, "verify", small, "--program", STEP)
    assert "is a placement from tpuctl assign" in tpuctl.fails(2, REQUEST, "--program", small)
    assert "--weight cannot be combined with --program" in tpuctl.fails(2, REQUEST, "--weight fsdp=2 --program", STEP)


def test_what_crosses_slices_is_timed_and_listed_apart(tpuctl):
    across = collective("all-reduce", "[4,2]<=[2,4]T(1,0)", 5 * 10**9)
    tpuctl.write("step.hlo", module(8, across, collective("all-gather", "[2,4]<=[8]", 8 * 10**9)))
    request = "assign --slices 2 --mesh data=2,fsdp=4 --program step.hlo -o summary"
    lines = tpuctl(request, "-t v6e-4").lines
    assert [line.split() for line in lines if line.startswith("total")] == [
        ["total", "13", "GB", "0.43", "0.43"],
        ["total", "5", "GB", "0.4"],
    ]
    assert "the seconds assume 6.25 GB/s for each chip" in tpuctl(request, "-t v4-8").err


@pytest.mark.parametrize(
    ("mesh", "is_other"),
    [
        ("fsdp=16,tensor=4", False),
        ("data=16,model=4", False),
        ("tensor=16,fsdp=4", True),
        ("tensor=4,fsdp=16", True),
        ("a=16,fsdp=4", True),
    ],
)
def test_a_module_that_names_other_axes_gets_a_warning(tpuctl, mesh, is_other):
    tpuctl.write("step.hlo", module(64, collective("all-gather", "mesh['fsdp'=16,'tensor'=4] {'tensor'}")))
    assert ("seems to be compiled for" in tpuctl("assign -t v6e-64 --program step.hlo --mesh", mesh).err) == is_other


def test_a_scattered_groups_gather_is_its_load_and_not_that_times_its_hops(tpuctl):
    """JAX 0.12.1's mesh, in which the data axis is scattered."""
    ids = [8 * host + at for host in range(4) for at in (0, 1, 2, 3, 6, 7, 4, 5)]
    computations = ", ".join(f"Computation{core}{{{' '.join(map(str, ids[core::4]))}}}" for core in range(4))
    text = f"DeviceAssignment{{replica_count=8, computation_count=4, {computations.replace(',', '')}}}"
    axis = tpuctl("verify - -t tpu7x-32 -o json", stdin=text).json["axes"][0]
    assert (axis["gather"], axis["load"], axis["hops"]) == (1.75, 2, 5)


def test_an_all_to_all_axis_shows_its_figure_and_is_saved_as_one(tpuctl):
    request = "assign -t v6e-128 --mesh a=8,b=16 --all-to-all b"
    heading, first, second = tpuctl(request, "-o summary").lines[1:4]
    assert (heading.split()[6], first.split()[6], second.split()[6]) == ("ALL-TO-ALL", "-", "2")
    placed = tpuctl(request, "-o json")
    assert tpuctl("verify - -o json", stdin=placed.raw).json["overall"] == placed.json["overall"]
    assert "--all-to-all names 'c', which is not an axis" in tpuctl.fails(2, request, "--all-to-all c")


def test_verify_fails_a_placement_that_costs_too_much(tpuctl):
    own, poor = (tpuctl(REQUEST, options, "-o json").raw for options in ("", "--weight fsdp=50"))
    tpuctl.write("poor.xla", tpuctl("assign -t v6e-64 --mesh fsdp=16,tensor=4 --weight fsdp=50 -o xla-text").raw)
    assert tpuctl("verify - --at-most 1 -o json", stdin=own).json["cost_check"]["ratio"] == 1
    assert (
        "1 times as much, where the limit is 1" in tpuctl("verify - --at-most 1", stdin=poor).out
    )  # by its own weights
    report = tpuctl("verify poor.xla -t v6e-64 --at-most 2.5 -o json", code=8).json
    assert [each["rule"] for each in report["violations"]] == ["cost"]
    assert report["cost_check"] == {
        "measure": "gather",
        "cost": 1.29375,
        "own": 0.4875,
        "at_most": 2.5,
        "ratio": pytest.approx(2.6538, abs=1e-4),
    }
    tpuctl("verify poor.xla -t v6e-64 --at-most 2.7")
    tpuctl("verify poor.xla -t v6e-64 --at-most 1.01 --program", STEP)
    assert "a step's seconds are" in tpuctl("verify - --at-most 1.5 --program", STEP, stdin=own, code=8).out
    for ratio in ("0", "-1", "nan", "inf", "fast"):
        assert "a ratio above 0" in tpuctl.fails(2, "verify poor.xla -t v6e-64 --at-most", [ratio])


@pytest.mark.parametrize(
    "options",
    [
        "-t tpu7x-256 --mesh fsdp=64,tensor=4",
        "-t v6e-16 --slices 2 --mesh data=4,fsdp=8 --dcn fsdp=2",
        "-t v6e-16 --replicas 5 --cores-per-replica 2",
        "-t tpu7x-2 --replicas 2",
    ],
)
def test_tpuctls_own_placement_meets_a_limit_of_one(tpuctl, options):
    placed = tpuctl("assign", options, "-o json").raw
    assert tpuctl("verify - --at-most 1 -o json", stdin=placed).json["cost_check"]["ratio"] == 1


def test_a_file_that_places_nothing_cannot_pass_a_limit(tpuctl):
    tpuctl.write("attributes.json", {"num_replicas": 1, "num_cores_per_replica": 1, "device_assignment": []})
    assert "has no cost" in tpuctl.fails(2, "verify attributes.json --at-most 2")


@pytest.mark.parametrize("saved_as", ["json", "xla-text", "tpu-replicate"])
def test_a_file_is_a_baseline(tpuctl, saved_as):
    tpuctl.write("theirs", tpuctl(REQUEST, "--weight fsdp=50 -o", saved_as).raw)
    placed = tpuctl(REQUEST, "--baseline theirs -o json").json
    assert gathers(placed) == gathers(placed["baseline"]) == [0, 0, 0.46875, 1.5, 0]


def test_a_wrong_baseline_is_refused(tpuctl):
    assert "neither a strategy nor a file" in tpuctl.fails(2, REQUEST, "--baseline jaxx")
    tpuctl.write("other.json", tpuctl("assign -t v6e-64 --mesh 8,8 -o json").raw)
    assert "--baseline places the mesh 8,8, not fsdp=16,tensor=4" in tpuctl.fails(2, REQUEST, "--baseline other.json")


def test_devices_that_jax_refuses_have_no_jax_baseline(tpuctl):
    error = tpuctl.fails(8, "assign -t v5p-64 --mesh data=5 --allow-partial --baseline jax")
    assert "the installed JAX refuses these 5 devices" in error and "Use another --baseline" in error


def test_compare_gives_jax_a_column(tpuctl):
    lines = tpuctl(REQUEST, "--baseline jax --compare --program", STEP).lines
    assert lines[2].split() == ["AXIS", "SIZE", "AUTO", "TENSORFLOW", "XLA", "JAX"]
    assert [line.split()[0] for line in lines[3:]] == ["fsdp", "tensor", "overall", "step"]


def test_dcn_says_which_axis_crosses(tpuctl):
    request = "assign -t v6e-16 --slices 2 --mesh data=4,fsdp=8,expert=1 -o json"
    result = tpuctl(request, "--dcn fsdp=2")
    assert all(row["slice"] == row["index"][1] // 4 for row in result.json["devices"]) and not result.err
    assert "--dcn crosses 4 slices, but the mesh is placed on 2" in tpuctl.fails(8, request, "--dcn data=4")
    assert "Did you mean fsdp?" in tpuctl.fails(2, request, "--dcn fsbp=2")
    assert "--dcn" in tpuctl("assign -t v6e-16 --slices 2 --mesh data=1,tensor=32,expert=1").err
    assert "set data=2." in tpuctl.fails(8, REQUEST, "--slices 2")


def test_an_axis_that_only_crosses_is_left_out_of_overall(tpuctl):
    request = "assign -t v6e-16 --slices 2 --mesh data=2,fsdp=16"
    assert tpuctl(request, "-o json").json["overall"] == tpuctl("assign -t v6e-16 --mesh 16 -o json").json["overall"]
    assert tpuctl(request, "-o summary").lines[2].split() == ["data", "2", "1", "-", "-", "-", "crosses", "2", "slices"]


def test_batch_axes_give_each_host_the_rows_that_it_holds(tpuctl):
    request = "assign -t v6e-16 --mesh data=1,fsdp=2,tensor=8 --batch-size 32 -o inputs"
    assert "name the batch's in --batch-axes" in tpuctl(request).err

    def rows(axes):
        hosts = tpuctl(request, "--batch-axes", axes).json["hosts"]
        return [[tuple(fed["batch"].values()) for fed in host["replicas"]] for host in hosts]

    assert rows("data,fsdp") == [[(0, 16)], [(0, 16)], [(16, 32)], [(16, 32)]]
    assert rows("tensor,fsdp")[2] == [(2, 4), (6, 8), (26, 28), (30, 32)]
    assert "Did you mean fsdp?" in tpuctl.fails(2, request, "--batch-axes fsbp")


def test_tables_and_pictures_use_the_meshs_own_long_axes(tpuctl):
    for name in ("table", "summary", "grid", "svg"):
        shown = tpuctl(REQUEST, "-o", name).out.lower()
        assert "fsdp" in shown and "tensor" in shown and not re.search("replica|stage|expert", shown)
    for drawn, groups in (("a", 8), ("b", 2)):
        options = f"assign -t v6e-16 --mesh one=1,a=2,b=8 --draw {drawn} -o"
        picture = tpuctl(options, "svg").out
        assert len(set(re.findall(r'class="device" fill="(.*?)"', picture))) == groups
        assert len(set(re.findall(r"48;5;\d+", tpuctl.on_terminal(options, "grid")[1]))) == groups
    assert re.findall(r'"number">(\w+)', picture) == ["h0", "h1", "h2", "h3"]


def test_wide_names_keep_the_columns_aligned(tpuctl):
    lines = tpuctl("assign -t v6e-4 --mesh 数据=2,host=2").lines
    assert lines[1].split()[:4] == ["数据", "HOST_INDEX", "DEVICE", "HOST"]
    for rows, column in ((lines[1:6], 2), (lines[7:10], 1)):
        assert len({display_width(row[: list(re.finditer(r"\S+", row))[column].start()]) for row in rows}) == 1


def test_verify_uses_the_saved_weights_unless_given_others(tpuctl):
    placed = tpuctl("assign -t v6e-64 --mesh data=8,model=8 --weight data=20 -o json").json
    saved = tpuctl.write("saved.json", placed)
    assert tpuctl("verify -o json", saved).json["overall"] == placed["overall"]
    assert [axis["weight"] for axis in tpuctl("verify -o json --weight model=3", saved).json["axes"]] == [1, 3]
    placed["axes"][0]["weight"] = "heavy"
    assert "axes[0].weight" in tpuctl.fails(2, "verify", tpuctl.write("saved.json", placed))


def test_a_captured_twist_survives_verify_with_the_type(tpuctl):
    tpuctl.write("devices.json", dump("v5p-256"))
    placed = tpuctl("assign --from devices.json -t v5p-256 --topology 4x4x8_twisted --mesh 16,8 -o json").json
    report = tpuctl("verify -t v5p-256 -o json", tpuctl.write("saved.json", placed)).json
    assert report["slice"]["topology"] == "4x4x8_twisted" and report["axes"] == placed["axes"]


def test_a_copy_of_a_captured_slice_is_assumed(tpuctl):
    request = ["assign -t v5p-16 --slices 2 --from", ROOT / "examples/devices.json"]
    placed, fed = tpuctl(*request, "-o json").json, tpuctl(*request, "-o inputs")
    assert placed["slice"]["host_order"] == fed.json["host_order"] == "assumed" and "is assumed" in fed.err
    assert tpuctl("verify -o json", tpuctl.write("saved.json", placed)).json["slice"] == placed["slice"]
