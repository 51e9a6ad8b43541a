"""JAX and torch_xla inside a lease, on a single VM, on a worker of a pod slice, and in a GKE pod."""

import math

import pytest

from tests.peers.judges import IN_JAX, LOAD_TORCH_XLA
from tests.support.cloud import as_metadata_server
from tests.support.peers import OFFLINE, python_of
from tests.support.situations import IN_MULTISLICE, JOB, attributes, evaluated, megascale, pod, tpu_env, tpu_vm
from tests.support.sysfs import add_chips

# What `xmp.spawn` does: it counts its processes, from sysfs and the variables, and each then configures itself.
SPAWNING = f"""{LOAD_TORCH_XLA}
import glob
real_glob = glob.glob
glob.glob = lambda pattern: real_glob(os.environ["TPUCTL_SYSROOT"] + pattern)
results = []
for environment in given:
    with mock.patch.dict(os.environ, environment, clear=True):
        count = tpu.num_local_processes()
    results.append([])
    for rank in range(count):
        with mock.patch.dict(os.environ, environment, clear=True):
            tpu.configure_topology(rank, count)
            results[-1].append(dict(os.environ, workers=tpu.num_tpu_workers(), master=tpu.get_worker_ips()[0]))
print(json.dumps(results))
"""
INITIALIZE = """
import sys, jax
jax.distributed.initialize()
state = jax._src.distributed.global_state
print(jax.process_count(), jax.process_index(), state.coordinator_address, flush=True)
sys.stdin.read()
"""
PER_PROCESS = (
    "TPU_VISIBLE_CHIPS",
    "TPU_PROCESS_PORT",
    "CLOUD_TPU_TASK_ID",
    "TPU_PROCESS_ADDRESSES",
    "TPU_PROCESS_BOUNDS",
    "TPU_CHIPS_PER_PROCESS_BOUNDS",
)


def single_vm(kind, bounds):
    entries = {"ACCELERATOR_TYPE": kind, "WORKER_ID": 0, "TPU_PROCESS_BOUNDS": "1,1,1"}
    return attributes(
        agent_worker_number="0",
        worker_network_endpoints="unknown:unknown:10.0.0.9",
        tpu_env=tpu_env(**entries, TPU_CHIPS_PER_PROCESS_BOUNDS=bounds),
    )


SINGLE_POD = {"TPU_ACCELERATOR_TYPE": "v6e-8", "TPU_TOPOLOGY": "2x4", "TPU_HOST_BOUNDS": "1,1,1"}
# The chips' PCI ids and number, the metadata, and the variables. Only a single host ever has eight chips.
PLACES = {
    "a v6e-8 VM": (("0x006f", range(8)), single_vm("v6e-8", "2,4,1"), {}),
    "a v5e-8 VM": (("0x0063", range(8)), single_vm("v5litepod-8", "2,4,1"), {}),
    "a v3-8 VM": (("0x0027", range(4), "0x004f"), single_vm("v3-8", "2,2,1"), {}),
    "a worker of a pod slice": (("0x0062", range(4)), tpu_vm(), {}),
    "a worker of a multislice": (("0x0062", range(4)), IN_MULTISLICE, {}),
    "a GKE pod of one host": (
        ("0x006f", range(8)),
        single_vm("v6e-8", "2,4,1"),
        pod(["localhost"], 0, **SINGLE_POD, TPU_CHIPS_PER_HOST_BOUNDS="2,4,1"),
    ),
    "a GKE pod of a multislice": (("0x006f", range(4)), tpu_vm(), pod(JOB, 3, **megascale(2, 1, JOB[0]))),
}


def chips_in(bounds):
    return math.prod(map(int, bounds.split(",")))


@pytest.mark.parametrize("format_name", ["env", "dotenv"])
@pytest.mark.parametrize("place", PLACES)
def test_every_size_of_lease(tpuctl, cloud, peer, place, format_name):
    chips, metadata, variables = PLACES[place]
    add_chips(tpuctl.folder / "sysroot", *chips)
    here, host = as_metadata_server(cloud, metadata), len(chips[1])
    outside = tpuctl.env | here | variables
    sizes, started = [size for size in (1, 2, 4, 8) if size <= host], []
    cores = [chip["cores"][0] for chip in tpuctl("cores -o json").json["chips"]]
    for size in sizes:  # each on the host's last chips
        shown = tpuctl(f"select-core --dry-run --chips {size} --ordinal {cores[-size]} -o {format_name}", env=outside)
        started.append(evaluated(tpuctl, shown.out, **outside) if format_name == "env" else outside | shown.variables)
    in_jax = peer("jax", IN_JAX, started, here)
    assert [job[:2] for job in in_jax] == [[1, 0]] * len(sizes)
    assert len({job[2] for job in in_jax}) == len({each["TPUCTL_CHIPS"][0] for each in started}) > 1
    *in_torch, without_tpuctl = peer("torch_xla", SPAWNING, [*started, outside], here)
    for size, lease, processes in zip(sizes, started, in_torch, strict=True):
        assert ",".join(each["TPU_VISIBLE_CHIPS"] for each in processes) == lease["TPUCTL_CHIPS"]
        addresses = ",".join(f"localhost:{each['TPU_PROCESS_PORT']}" for each in processes)
        for rank, each in enumerate(processes):
            assert (each["CLOUD_TPU_TASK_ID"], each["TPU_PROCESS_ADDRESSES"]) == (str(rank), addresses)
            assert (each["workers"], each["master"]) == (1, "localhost")
            assert chips_in(each["TPU_PROCESS_BOUNDS"]) == len(processes)
            assert chips_in(each["TPU_CHIPS_PER_PROCESS_BOUNDS"]) * len(processes) == size
        if size == 8:
            ours, theirs = (
                [[each[name] for name in PER_PROCESS] for each in run] for run in (processes, without_tpuctl)
            )
            assert ours == theirs and len(ours) == 8


def test_two_real_jax_processes_in_two_leases_at_once(tpuctl):
    env = pod(JOB, 3) | OFFLINE | {"JAX_FORCE_TPU_INIT": "1", "https_proxy": None}
    jobs = [tpuctl.start("select-core -t v6e-16 --", [python_of("jax"), "-c", INITIALIZE], env=env) for _ in range(2)]
    said = {job.stdout.readline() for job in jobs}
    assert said == {"1 0 localhost:8682\n", "1 0 localhost:8683\n"} and [job.poll() for job in jobs] == [None, None]
    for job in jobs:
        job.stdin.close()
    assert [job.wait(60) for job in jobs] == [0, 0]
