import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cloud import node
from tests.support.command import CLOSED, recorded
from tests.support.generated import recipe
from tests.support.peers import LIBTPU, OFFLINE, OURS, for_libtpu, needs_libtpu, python_of
from tests.support.workers import by_rank

GATHER = """
import jax
from jax.experimental import multihost_utils
jax.distributed.initialize()
print(jax.process_index(), multihost_utils.process_allgather(jax.numpy.array(jax.process_index())).tolist())
"""
# libtpu describes a slice without any hardware, and those devices stand in for a running slice's.
COMPILE_ONLY = """
import jax
from jax.experimental import topologies
described = topologies.get_topology_desc(given["name"], "tpu", **given["options"]).devices
jax.devices = lambda: described
"""
MESH = """
from tpuctl.jax import make_mesh
mesh = make_mesh(given["sizes"], [f"axis{axis}" for axis in range(len(given["sizes"]))], **given["ours"])
"""
COMPILE = """
from jax.sharding import NamedSharding, PartitionSpec
spread = PartitionSpec(mesh.axis_names)
operand = jax.ShapeDtypeStruct((mesh.size * 2048, 2048), "bfloat16", sharding=NamedSharding(mesh, spread))
def text_of(function):
    mapped = jax.shard_map(function, mesh=mesh, in_specs=spread, out_specs=spread, check_vma=False)
    return jax.jit(mapped).lower(operand).compile().as_text()
result = []
for name, size in mesh.shape.items():
    shift = text_of(lambda x: jax.lax.ppermute(x, name, [(at, (at + 1) % size) for at in range(size)]))
    result.append(["all-reduce" in text_of(lambda x: jax.lax.psum(x, name)), "collective-permute-start" in shift])
print(json.dumps(result))
"""
MESHES = [
    (row["type"], ",".join(map(str, row["mesh"])))
    for row in recorded("meshes.jsonl")
    if 16 <= len(row["jax_ids"]) <= 256
]
ASYNCHRONOUS = ("v5litepod-64", "v5litepod-256")


def question(kind, mesh, **ours):
    return for_libtpu(kind) | {"sizes": list(map(int, mesh.split(","))), "ours": ours}


def test_four_processes_form_a_cluster_from_env_alone(tpuctl, cloud):
    for index in (0, 1):
        cloud.add(node(f"s{index}", [f"127.0.0.{2 * index + worker}" for worker in (1, 2)]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def worker(rank):
        settings = tpuctl(f"resolve s0 s1 --rank {rank} --self-contained --coordinator-port {port} -o env").out
        env = OFFLINE | {"JAX_FORCE_TPU_INIT": "1", "https_proxy": None}
        return tpuctl.program("sh", "-c", f'{settings}exec "$@"', "sh", python_of("jax"), "-c", GATHER, env=env)

    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(worker, range(4)))
    assert [result.lines[-1:] for result in results] == [[f"{rank} [0, 1, 2, 3]"] for rank in range(4)], results[0].err


def test_four_processes_started_by_run_form_a_cluster(tpuctl, make_pod):
    make_pod({"s0": 2, "s1": 2})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    tpuctl.write("code/gather.py", GATHER)
    offline = OFFLINE | {"JAX_FORCE_TPU_INIT": "1", "GCE_METADATA_HOST": CLOSED, "GCE_METADATA_IP": CLOSED}
    variables = [f"--env={name}={value}" for name, value in offline.items()]
    options = f"--sync code --self-contained --coordinator-port {port} --time-limit 100"
    result = tpuctl("run s0 s1", options, variables, "--", python_of("jax"), "gather.py")
    assert {rank: lines[-1] for rank, lines in by_rank(result.out).items()} == {
        rank: f"{rank} [0, 1, 2, 3]" for rank in range(4)
    }


@needs_libtpu
@pytest.mark.parametrize(
    ("kind", "mesh"), [("v3-32", "4,8"), ("v5e-64", "4,16"), ("v5p-128", "2,4,8"), ("tpu7x-32", "8,4")]
)
def test_the_recipes_capture_devices_and_make_a_mesh(tpuctl, peer, kind, mesh):
    capture = COMPILE_ONLY + recipe("concepts/placement.md", "Capturing devices in JAX")
    tpuctl.write("devices.json", peer("jax", capture, for_libtpu(kind), LIBTPU))
    placement = tpuctl(f"assign --from devices.json -t {kind} --mesh {mesh} -o json").json
    assert placement["devices"] == tpuctl(f"assign -t {kind} --mesh {mesh} -o json").json["devices"]
    placement = tpuctl(f"assign -t {kind} --mesh {mesh} --weight axis0=2 -o json").json
    script = capture + MESH + recipe("concepts/placement.md", "A JAX mesh")
    dump = peer("jax", script, question(kind, mesh, weights={"axis0": 2}), LIBTPU | OURS)
    report = tpuctl(f"verify - -t {kind} --weight axis0=2 -o json", stdin=json.dumps(dump)).json
    assert report["axes"] == placement["axes"]


@needs_libtpu
@pytest.mark.parametrize(
    ("kind", "mesh"), [case for at, case in enumerate(MESHES) if at % 6 == 0 or case[0] in ASYNCHRONOUS]
)
def test_collectives_compile(peer, kind, mesh):
    weights = [4**axis for axis in range(mesh.count(",") + 1)]
    axes = peer("jax", COMPILE_ONLY + MESH + COMPILE, question(kind, mesh, weights=weights), LIBTPU | OURS)
    assert all(reduces and (is_asynchronous or kind not in ASYNCHRONOUS) for reduces, is_asynchronous in axes)
