import base64
import json
import random

from tests.support.cloud import ZONE, as_metadata_server, node
from tests.support.generated import recipe
from tpuctl.core import PlacementError, PlacementRequest, assign, find_slices, topology_proto
from tpuctl.core.placement.verify.signature import merge_shapes

RESOLVE = """
import tensorflow as tf
resolvers = tf.distribute.cluster_resolver
named, configured = resolvers.TPUClusterResolver("a", **given), resolvers.TFConfigClusterResolver()
listed = resolvers.TPUClusterResolver()
specs = [each.cluster_spec().as_dict() for each in (named, configured, listed)]
print(json.dumps([specs, named.master(), configured.task_type, configured.task_id]))
"""
BUILD = """
import base64, tensorflow as tf
from tensorflow.python.tpu.device_assignment import DeviceOrderMode
def build(proto, shape, stride, replicas, order):
    topology = tf.tpu.experimental.Topology(serialized=base64.b64decode(proto))
    mode = DeviceOrderMode[order.upper()]
    try:
        built = tf.tpu.experimental.DeviceAssignment.build(topology, shape, stride, replicas, mode)
    except (ValueError, AssertionError):
        return None
    return built.core_assignment.reshape(-1, 4).tolist()
print(json.dumps([build(*case) for case in given]))
"""
MERGE = """
import re, tensorflow as tf
def merge(shapes):
    with tf.Graph().as_default():
        try:
            shape = tf.raw_ops.TPUReplicatedInput(inputs=[tf.compat.v1.placeholder("float32", s) for s in shapes]).shape
        except ValueError as error:
            return int(re.search(r"From merging shape (\\d+)", str(error))[1])
        return None if shape.rank is None else shape.as_list()
print(json.dumps([merge(shapes) for shapes in given]))
"""


def test_its_resolvers_agree(tpuctl, cloud, peer):
    endpoints = [{"ipAddress": address, "port": 8470} for address in ("10.0.0.9", "10.0.0.2")]
    cloud.add(node("a", networkEndpoints=endpoints, metadata=None))
    account = "instance/service-accounts/default/"
    values = {
        account: json.dumps({"email": "default", "scopes": []}),
        f"{account}token": json.dumps({"access_token": "made-up", "expires_in": 3600}),
    }
    env = as_metadata_server(cloud, values) | {"GCE_METADATA_ROOT": cloud.address}
    env |= tpuctl("resolve a --rank 1 --framework tensorflow --self-contained -o dotenv").variables
    env["TF_CONFIG"] = tpuctl("resolve a --rank 1 -o tf-config").out
    given = {"project": "demo", "zone": ZONE, "discovery_url": f"{cloud.url}/discovery/tpu/v1"}
    spec, master = tpuctl("resolve a -o cluster-spec").json, tpuctl("resolve a -o json").json["master"]
    assert peer("tensorflow", RESOLVE, given, env) == [[spec] * 3, master, "worker", 1]


def test_the_recipe_builds_a_device_assignment(tpuctl, peer):
    command = "assign -t v3-128 --mesh 8,16"
    tpuctl.write("attributes.json", tpuctl(f"{command} -o tpu-replicate").raw)
    report = """
places = [(replica, core, "worker") for replica in range(8) for core in range(16)]
print(json.dumps([[assignment.tpu_device(*place), assignment.host_device(*place)] for place in places]))
"""
    ours = [[row["tpu_device"], row["host_device"]] for row in tpuctl(f"{command} -o json").json["devices"]]
    assert peer("tensorflow", recipe("guides/placing-a-mesh.md", "Use it in TensorFlow") + report) == ours


def test_fresh_random_requests(peer):
    chance, cases, ours = random.Random(20), [], []
    kinds = [
        "v2-32",
        "v3-8",
        "v3-256",
        "v4-16",
        "v4-384",
        "v5e-8",
        "v5p-64",
        "v5p-1152",
        "v6e-128",
        "tpu7x-2",
        "tpu7x-384",
    ]
    for _ in range(3000):
        (part,) = find_slices(chance.choice(kinds))
        if len(part.hosts) > 1 and chance.random() < 0.1:
            part = part.with_devices(device for device in part.devices if device.host != len(part.hosts) - 1)
        shape = tuple(chance.choice([1, 1, min(2, side), side, chance.randint(1, side)]) for side in part.bounds)
        stride = tuple(chance.choice([1] * 12 + [2, 3]) for _ in shape)
        full = max(1, len(part.devices) // (shape[0] * shape[1] * shape[2] * shape[3]))
        replicas, order = chance.choice([full, chance.randint(1, full + 1)]), chance.choice(["auto", "ring", "mesh"])
        cases.append(
            [
                base64.b64encode(topology_proto(assign(part, PlacementRequest(strategy="xla")))).decode(),
                shape,
                stride,
                replicas,
                order,
            ]
        )
        request = PlacementRequest(computation_shape=shape, computation_stride=stride, replicas=replicas, order=order)
        try:
            ours.append([list(device.position) for device in assign(part, request).devices])
        except PlacementError:
            ours.append(None)
    theirs = peer("tensorflow", BUILD, cases)
    assert [case[1:] for case, mine, other in zip(cases, ours, theirs, strict=True) if mine != other] == []
    assert 300 < ours.count(None) < 2000


def test_shape_merging(peer):
    chance = random.Random(21)

    def shape():
        sides = [chance.choice([None, None, 4, 4, 4, 0]) for _ in range(chance.choice([2] * 10 + [0, 1]))]
        return None if chance.random() < 0.2 else sides

    cases = [[shape() for _ in range(chance.randint(1, 5))] for _ in range(500)]
    merged = [merge_shapes([None if sides is None else tuple(sides) for sides in shapes]) for shapes in cases]
    ours = [conflicts[0][0] if conflicts else None if result is None else list(result) for result, conflicts in merged]
    assert peer("tensorflow", MERGE, cases) == ours


def test_a_topology_that_tensorflow_prints_is_read(tpuctl, peer):
    script = """
import base64
from tensorflow.core.protobuf.tpu import topology_pb2
proto = topology_pb2.TopologyProto.FromString(base64.b64decode(given))
proto.tpu_hardware_feature.embedding_feature = 2
print(json.dumps([str(proto), base64.b64encode(proto.SerializeToString()).decode()]))
"""
    ours = base64.b64encode(tpuctl("assign -t v4-32 -o topology-proto").raw).decode()
    text, binary = peer("tensorflow", script, ours)
    assert tpuctl("assign --from - -o topology-proto", stdin=text).raw == base64.b64decode(binary)
