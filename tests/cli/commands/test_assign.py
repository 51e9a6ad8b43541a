"""The command's requests, refusals and formats."""

import csv
import re

import pytest
import yaml

from tests.support.cloud import node

PAIRS = "assign -t v5p-16 --replicas 4 --cores-per-replica 2"


def ids(tpuctl, options):
    return [list(map(int, line.split())) for line in tpuctl(f"assign {options} -o ids").lines]


def test_the_json_document(tpuctl):
    document = tpuctl("assign -t v6e-8 --replicas 4 --cores-per-replica 2 -o json").json
    assert list(document) == ["schema", "strategy", "slices", "slice", "axes", "overall", "notes", "devices"]
    assert document["slice"] == {
        "accelerator_type": "v6e-8",
        "topology": "2x4",
        "wrap": [False, False],
        "chips": 8,
        "devices": 8,
        "hosts": 1,
        "host_order": "assumed",
    }
    figures = {"gather": 0.5, "load": 1, "hops": 1}
    core = {"name": "core", "size": 2, **figures, "weight": 4, "slices": 1, "optimal": True, "lower_bound": figures}
    assert document["axes"][1] == core
    assert document["devices"][0] == {
        "index": [0, 0],
        "id": 0,
        "slice": 0,
        "host": 0,
        "ordinal": 0,
        "coords": [0, 0, 0],
        "core": 0,
        "tpu_device": "/job:worker/task:0/device:TPU:0",
        "host_device": "/job:worker/task:0/device:CPU:0",
    }


def test_the_formats_agree(tpuctl):
    document = tpuctl(f"{PAIRS} -o json").json
    expected = [str(device["id"]) for device in document["devices"]]
    assert yaml.safe_load(tpuctl(f"{PAIRS} -o yaml").out) == document
    rows = tpuctl(f"{PAIRS} -o csv").lines
    assert rows[0] == "replica,logical_core,id,slice,host,ordinal,x,y,z,core"
    assert [row["id"] for row in csv.DictReader(rows)] == expected == tpuctl(f"{PAIRS} -o ids").out.split()
    assert [line.split()[2] for line in tpuctl(PAIRS).lines[2:10]] == expected


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("", [16, 1]),
        ("--replicas 3", [3, 1]),
        ("--cores-per-replica 5", [3, 5]),
        ("--computation-shape 2,2,1,1", [4, 4]),
        ("--mesh data=-1,one=1,model=8", [2, 1, 8]),
        ("--mesh 3,2 --allow-partial", [3, 2]),
        ("--within-host 2", [4, 1]),
        ("--slices 2 --mesh -1,4", [8, 4]),
    ],
)
def test_what_is_left_out_is_filled_in(tpuctl, options, sizes):
    assert [axis["size"] for axis in tpuctl(f"assign -t v5p-32 {options} -o json").json["axes"]] == sizes


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--replicas 5 --cores-per-replica 4", 8, "has 16.*4 replicas of 4 cores"),
        ("--replicas 99999999999999", 8, "has 16"),
        ("--mesh data=3,model=4", 8, "data=4,model=4.*--allow-partial"),
        ("--mesh data=-1,model=5", 8, "would fit"),
        ("--slices 3 --mesh data=2,model=24", 8, "cannot be cut"),
        ("--slices 2 --mesh data=1,model=32", 8, "last axis"),
        ("--within-host 1 --replicas 5", 8, "host 1 has 4"),
        ("--computation-shape 4,1,1,1", 8, "2,2,4,1"),
        ("--mesh a=-1,b=-1", 2, "more than one"),
        ("--mesh a=4,a=4", 2, "two axes"),
        ("--mesh a=0", 2, "positive"),
        ("--mesh 16 --replicas 2", 2, "combined"),
        ("--replicas 0", 2, "from 1 up"),
        ("--weight model=2", 2, "not an axis"),
        ("--weight core=nan", 2, "weight"),
        ("--strategy xla --computation-shape 1,1,1,1", 2, "tensorflow"),
        ("--only-replica 16", 2, "0 to 15"),
        ("--only-host 4", 2, "0 to 3"),
        ("--only-replica 0 -o xla-text", 2, "whole"),
        ("--slices 2 -o tpu-replicate", 2, "one slice"),
        ("--slices 999999999999", 2, "limit"),
        ("-o tpu-replicate-2017", 2, "2D"),
        ("--replicas 4 --batch-size 10 -o inputs", 2, "8 or 12"),
        ("--batch-size 16", 2, "inputs"),
        ("--job-name a/b", 2, "job name"),
        ("--draw x -o svg", 2, "not an axis"),
        ("--compare -o ids", 2, "json"),
    ],
)
def test_refusals(tpuctl, options, code, said):
    assert re.search(said, tpuctl.fails(code, f"assign -t v5p-32 {options}"), re.DOTALL)


def test_xlas_placer(tpuctl):
    assert ids(tpuctl, "-t v3-8 --strategy xla --replicas 3 --cores-per-replica 2") == [[0, 3], [1, 4], [2, 5]]
    assert ids(tpuctl, "-t v6e-16 --strategy xla --within-host 1 --cores-per-replica 2") == [[2, 6], [3, 7]]


def test_one_device_and_one_host(tpuctl):
    whole = ids(tpuctl, "-t v5p-32 --cores-per-replica 2")
    assert ids(tpuctl, "-t v5p-32 --cores-per-replica 2 --only-replica 5 --only-logical-core 1") == [[whole[5][1]]]
    cut = tpuctl("assign -t v5p-32 --cores-per-replica 2 --only-host 3 -o json").json
    assert cut["partial"] and sorted(device["id"] for device in cut["devices"]) == [12, 13, 14, 15]


def test_input_feeding(tpuctl):
    result = tpuctl("assign -t v5p-16 --computation-shape 2,2,1,1 --batch-size 64 --job-name tpu -o inputs")
    devices = [f"/job:tpu/task:1/device:TPU:{ordinal}" for ordinal in (0, 1, 3, 2)]
    fed = {"replica": 1, "batch": {"start": 32, "stop": 64}, "devices": devices}
    host = {"slice": 0, "host": 1, "task": 1, "input_device": "/job:tpu/task:1/device:CPU:0", "replicas": [fed]}
    assert result.json["hosts"][1] == host
    assert "assumed" in result.err and tpuctl("assign -t v6e-8 -o inputs").err == ""


def test_several_names_are_a_multislice(tpuctl, cloud):
    for name in "ab":
        cloud.add(node(name))
    document = tpuctl("assign a b --mesh data=4,model=4 -o json").json
    assert [device["slice"] for device in document["devices"]] == [0] * 8 + [1] * 8
    assert sorted(device["id"] for device in document["devices"][8:]) == list(range(8))
    assert document["devices"][8]["host_device"] == "/job:worker/task:2/device:CPU:0"
    assert [(axis["slices"], axis["optimal"]) for axis in document["axes"]] == [(2, False), (1, True)]


def test_a_real_nodes_shape_and_workers_win(tpuctl):
    tpuctl.write("n.json", node("a", kind="v5litepod-8"))
    assert tpuctl("assign --from n.json -o json").json["slice"]["hosts"] == 2
    addresses = [f"10.0.0.{number}" for number in range(32)]
    tpuctl.write("n.json", node("a", addresses, kind="v4-256", acceleratorConfig={"topology": "8x4x4"}))
    assert tpuctl("assign --from n.json -o json").json["slice"]["topology"] == "8x4x4"
    assert "not a v4-8" in tpuctl.fails(2, "assign --from n.json -t v4-8")


def test_weights_and_preference_change_the_choice(tpuctl):
    def axes(options):
        return tpuctl(f"assign -t v5e-64 --mesh data=8,model=8 {options} -o json").json["axes"]

    plain, weighted = axes(""), axes("--weight data=100")
    assert weighted[0]["gather"] == plain[1]["gather"] < plain[0]["gather"]
    assert [axis["load"] for axis in axes("--weight data=1 --prefer shift")] == [1, 1]


def test_a_twist_is_assumed_only_aloud_and_optimal_says_what_for(tpuctl):
    request = "assign -t v5p-256 --mesh fsdp=32,tensor=4"
    unknown = tpuctl(request, "-o summary")
    assert "assumed not to be; say which with --topology 4x4x8_untwisted or 4x4x8_twisted" in unknown.err
    assert unknown.lines[3].endswith("optimal for gather and shift, if not twisted")
    regular = tpuctl(request, "--topology 4x4x8_untwisted -o summary")
    assert regular.lines[3].endswith("optimal for gather and shift") and not regular.err
    for options, is_assumed in (("", True), ("--topology 4x4x8_untwisted", False), ("--topology 4x4x8_twisted", False)):
        placed = tpuctl(request, options, "-o json")
        report = tpuctl("verify - -o json", stdin=placed.raw).json
        assert report["slice"] == placed.json["slice"] and report["axes"][0]["gather"] == 0.242188
        assert report["slice"]["twist_assumed"] == bool(report["notes"]) == is_assumed


@pytest.mark.parametrize(("said", "topology"), [("true", "4x4x8_twisted"), ("false", "4x4x8")])
def test_a_workers_variables_settle_the_twist(tpuctl, said, topology):
    hosts = ",".join(f"w{number}" for number in range(32))
    env = {"TPU_WORKER_HOSTNAMES": hosts, "TPU_WORKER_ID": "0", "TPU_ACCELERATOR_TYPE": "v5p-256"}
    result = tpuctl("assign --mesh 32,4 -o json", env=env | {"TPU_TOPOLOGY": "4x4x8", "TPU_TOPOLOGY_ALT": said})
    assert (result.json["slice"]["topology"], result.err) == (topology, "")


def test_the_summary_says_what_keep_hosts_would_mend(tpuctl):
    request = "assign -t v5p-128 --cores-per-replica 4"
    for name in ("summary", "table"):
        assert "could hold each: 16 of 16 replicas; see --keep-hosts" in tpuctl(request, "-o", name).out
        assert "--keep-hosts" not in tpuctl(request, "--keep-hosts -o", name).out
    assert "not in a box of the mesh" in tpuctl("assign -t v5p-32 --mesh 16 -o summary").lines[-1]
    assert tpuctl(request, "-o json").json["host_fit"]["split_replicas"] == 16
    devices = tpuctl(request, "--keep-hosts -o json").json["devices"]
    assert len({(row["index"][0], row["host"]) for row in devices}) == 16
    assert "--keep-hosts cannot be combined" in tpuctl.fails(2, request, "--keep-hosts --strategy xla")


def test_compare(tpuctl):
    rows = tpuctl("assign -t v5e-64 --mesh 4,16 --compare -o json").json["strategies"]
    assert [row["strategy"] for row in rows] == ["auto", "tensorflow", "xla"]
    assert rows[0]["overall"] == tpuctl("assign -t v5e-64 --mesh 4,16 -o json").json["overall"]
    assert "tensorflow refuses" in tpuctl("assign -t v6e-16 --cores-per-replica 5 --compare").out


@pytest.mark.parametrize("kind", ["xla-proto", "topology-proto"])
def test_binary_is_never_written_to_a_terminal(tpuctl, kind):
    code, seen = tpuctl.on_terminal(f"assign -t v6e-4 -o {kind}")
    assert code == 2 and "is binary" in seen and seen.count("\n") == 2


def test_the_same_bytes_on_every_run(tpuctl):
    options = "assign -t v5p-256 --mesh 3,5,7 --allow-partial -o json"
    assert len({tpuctl(options, env={"PYTHONHASHSEED": seed}).raw for seed in "123"}) == 1
