"""Agreement with TensorFlow's and XLA's recorded bytes."""

import base64

import pytest

from tests.support.command import recorded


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
