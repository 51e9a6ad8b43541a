"""Captures of running slices as input."""

import base64
import json

import pytest

from tests.support.captures import dump, topology_bytes
from tests.support.command import recorded

STRATEGIES = ["auto", "tensorflow", "xla"]


def test_a_proto_has_no_wraparound_unless_the_type_is_given(tpuctl):
    proto = tpuctl("assign -t v4-128 -o topology-proto").raw
    bare = tpuctl("assign --from - -o json", stdin=proto)
    assert (bare.json["slice"]["wrap"], bare.json["slice"]["host_order"]) == ([False] * 3, "measured")
    assert "wraparound" in bare.err
    assert tpuctl("assign --from - -t v4-128 -o json", stdin=proto).json["slice"]["wrap"] == [True] * 3
    assert "not a v4-8" in tpuctl.fails(2, "assign --from - -t v4-8", stdin=proto)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "devices",
    [
        dump("v5e-64", hosts=lambda host: host * 7 % 16),
        dump("v3-32", keep=lambda device: device.host != 1),
        dump("v4-128", keep=lambda device: min(device.coords) >= 2),
    ],
    ids=["shuffled hosts", "a missing host", "away from the origin"],
)
def test_device_dumps(tpuctl, devices, strategy):
    saved = tpuctl(f"assign --from - --strategy {strategy} --cores-per-replica 4 -o json", stdin=json.dumps(devices))
    placed = {(row["id"], row["host"], *row["coords"], row["core"]) for row in saved.json["devices"]}
    assert placed == {(row["id"], row["process_index"], *row["coords"], row["core_on_chip"]) for row in devices}
    assert tpuctl("verify - -o json", stdin=saved.raw).json["axes"] == saved.json["axes"]


def test_a_multislice_dump(tpuctl):
    devices = [
        row
        | {"id": row["id"] + 100_000 * index, "process_index": row["process_index"] + 2 * index, "slice_index": index}
        for index in (0, 1)
        for row in dump("v5p-16")
    ]
    saved = tpuctl("assign --from - --mesh 2,8 -o json", stdin=json.dumps(devices))
    assert {(row["slice"], row["host"], row["host_device"][17]) for row in saved.json["devices"][8:]} == {
        (1, 0, "2"),
        (1, 1, "3"),
    }
    tpuctl("verify -", stdin=saved.raw)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (topology_bytes([2, 1, 1, 1], 1, 2, [0, 0, 0, 0, 1, 0, 0, 0])[:-3], "cut short"),
        (topology_bytes([2, 1], 1, 2, [0, 0, 1, 0]), "rank 2"),
        (topology_bytes([2, 1, 1, 1], -1, 2, []), "-1 tasks"),
        (topology_bytes([2, 1, 1, 1], 2**30, 2**30, []), "tasks"),
        (topology_bytes([2**30, 2**30, 1, 1], 1, 1, [0] * 4), "limit"),
        (topology_bytes([2, 1, 1, 1], 1, 2, [0] * 8), "2 devices the position"),
        (topology_bytes([2, 1, 1, 1], 1, 1, [5, 0, 0, 0]), "outside"),
        (base64.b64decode(recorded("wire.jsonl")[0]["xla_proto"]), "TopologyProto"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01", "TopologyProto"),
        (json.dumps([{"id": 0, "process_index": 0, "coords": [10**9, 0, 0], "core_on_chip": 0}]), "coords[0]"),
        (json.dumps([{"id": 0, "process_index": 0, "core_on_chip": 0}]), "coords"),
    ],
    ids=range(11),
)
def test_bad_topologies(tpuctl, content, named):
    assert named in tpuctl.fails(2, "assign --from -", stdin=content)


@pytest.mark.parametrize(
    ("kind", "device_kind"),
    [
        ("v6e-256", "TPU v6 lite"),
        ("v5litepod-128", "TPU v5 lite"),
        ("v5p-128", "TPU v5"),
        ("v4-128", "TPU\xa0v4"),
        ("v3-32", "TPU v3"),
        ("tpu7x-128", "TPU7x"),
    ],
)
def test_device_kind_names_the_generation(tpuctl, kind, device_kind):
    stated = tpuctl(f"assign --from - -t {kind} --mesh -1,8 -o json", stdin=json.dumps(dump(kind)))
    in_each = [row | {"device_kind": device_kind} for row in dump(kind)]
    for document in (in_each, {"device_kind": device_kind, "devices": dump(kind)}):
        named = tpuctl("assign --from - --mesh -1,8 -o json", stdin=json.dumps(document))
        assert (named.raw, named.err) == (stated.raw, "")
    assert "and not of v2" in tpuctl.fails(2, "assign --from - -t v2-512", stdin=json.dumps(in_each))


@pytest.mark.parametrize("changes", [{"device_kind": "TPU8t"}, {"device_kind": "TPU v4"}], ids=["new", "no real size"])
def test_a_device_kind_that_settles_nothing(tpuctl, changes):
    devices = [row | changes for row in dump("v4-32", keep=lambda device: device.coords[2] < 3)]
    assert "no wraparound is assumed" in tpuctl("assign --from -", stdin=json.dumps(devices)).err


@pytest.mark.parametrize("options", ["-t v5e-8", "--topology 4x2", "-t v5e --topology 4x2", "-t v6e", "-t v6e-4x2"])
def test_a_capture_outranks_the_catalog(tpuctl, options):
    host = [{"id": at, "process_index": 0, "coords": [at % 4, at // 4, 0], "core_on_chip": 0} for at in range(8)]
    saved = tpuctl(f"assign --from - {options} -o json", stdin=json.dumps(host))
    assert [saved.json["slice"][key] for key in ("topology", "hosts", "devices")] == ["4x2", 1, 8]
    tpuctl("verify -", stdin=saved.raw)
    assert "4x2x1" in tpuctl.fails(2, "assign --from - -t v5e --topology 2x4", stdin=json.dumps(host))
