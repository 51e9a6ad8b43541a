"""Agreement with TensorFlow's and XLA's recorded answers, and real topologies as input."""

import base64
import json

import pytest

from tests.support.captures import topology_bytes
from tests.support.command import recorded
from tpuctl.core import PlacementError, PlacementRequest, assign, find_slices

STRATEGIES = ["auto", "tensorflow", "xla"]


def dump(kind, keep=lambda device: True, hosts=lambda host: host):
    return [
        {"id": d.id, "process_index": hosts(d.host), "coords": d.coords, "core_on_chip": d.core}
        for d in find_slices(kind)[0].devices
        if keep(d)
    ]


def test_every_recorded_assignment_and_refusal():
    for row in recorded("tensorflow_assignments.jsonl"):
        blocks = {name: tuple(row[name]) for name in ("computation_shape", "computation_stride")}
        request = PlacementRequest(replicas=row["replicas"], order=row["order"], **blocks)
        try:
            ids = [[device.id for device in replica] for replica in assign(find_slices(row["type"]), request).replicas]
        except PlacementError:
            ids = None
        assert ids == row.get("ids"), row


@pytest.mark.parametrize("row", recorded("wire.jsonl"), ids=lambda row: f"{row['type']} {row['layout']}")
def test_exports_byte_for_byte(tpuctl, row):
    proto = base64.b64decode(row["topology_proto"])
    source = f"-t {row['type']}" if row["layout"] == "catalog" else f"--from {tpuctl.write('topology.pb', proto)}"
    shape, stride = (",".join(map(str, row[name])) for name in ("computation_shape", "computation_stride"))
    command = f"assign {source} --replicas {row['replicas']} --computation-shape {shape} --computation-stride {stride}"
    command += f" --order {row['order']}"
    assert tpuctl(f"{command} -o topology-proto").raw == proto
    assert tpuctl(f"{command} -o xla-proto").raw == base64.b64decode(row["xla_proto"])
    assert tpuctl(f"{command} -o tpu-replicate").json == {
        "num_replicas": row["replicas"],
        "num_cores_per_replica": len(row["ids"][0]),
        "topology": row["topology_proto"],
        "device_assignment": row["device_assignment"],
    }
    devices = tpuctl(f"{command} -o json").json["devices"]
    assert [device["tpu_device"] for device in devices] == row["tpu_devices"]
    assert [device["host_device"] for device in devices if device["index"][1] == 0] == row["host_devices"]


def test_xla_text(tpuctl):
    assert tpuctl("assign -t v3-8 --strategy xla --cores-per-replica 2 -o xla-text").out == (
        "DeviceAssignment{replica_count=4, computation_count=2, Computation0{0 1 2 3} Computation1{4 5 6 7}}\n"
    )


def test_the_2017_layout(tpuctl):
    old = tpuctl("assign -t v2-8 --computation-shape 1,2,1,2 -o tpu-replicate-2017").json
    assert (old["num_replicas"], old["computation_shape"]) == (2, [1, 2, 2])
    assert old["device_assignment"][:12] == [0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1, 1]
    converted = tpuctl("assign --from - -o topology-proto", stdin=old["topology"]).raw
    assert converted == tpuctl("assign -t v2-8 -o topology-proto").raw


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
