"""The frameworks are the judge: JAX's cluster detection and torch_xla's environment code, run on our output."""

import math

import pytest

from tests.peers.judges import IN_JAX, LOAD_TORCH_XLA
from tests.support.cloud import as_metadata_server, node
from tests.support.situations import (
    AGAINST_METADATA,
    CASES,
    FIRST,
    IN_MULTISLICE,
    SECOND,
    cells,
    evaluated,
    expected_job,
    megascale,
    tpu_vm,
)
from tpuctl.core import TpuQuery, resolve
from tpuctl.core.cluster.launch import host_alone

# It is asked as the last of a host's four processes would ask.
IN_TORCH_XLA = f"""{LOAD_TORCH_XLA}
results = []
for environment in given:
    with mock.patch.dict(os.environ, environment, clear=True):
        tpu.configure_topology(local_rank=3, local_world_size=4)
        results.append(dict(os.environ))
print(json.dumps(results))
"""


@pytest.mark.parametrize(("situation", "leftover"), CASES)
def test_every_cell(tpuctl, cloud, peer, situation, leftover):
    job = expected_job(situation, leftover)
    started = {"jax": [], "torch-xla": []}
    for cell in cells(tpuctl, cloud, situation, leftover):
        if cell.environment:  # the default tests say which cells are refused, and why
            started[cell.framework].append(cell.environment)
    here = as_metadata_server(cloud, cloud.metadata)
    assert peer("jax", IN_JAX, started["jax"], here) == [list(job[:3])] * len(started["jax"]) != []
    assert started["torch-xla"] or "two containers" in situation
    for configured in peer("torch_xla", IN_TORCH_XLA, started["torch-xla"], here):
        addresses = configured["TPU_PROCESS_ADDRESSES"].split(",")
        assert addresses == [f"{host}:{port}" for host in job.hosts for port in range(8476, 8480)]
        assert math.prod(map(int, configured["TPU_PROCESS_BOUNDS"].split(","))) == len(addresses)
        own = [configured[name] for name in ("CLOUD_TPU_TASK_ID", "TPU_VISIBLE_CHIPS", "TPU_PROCESS_PORT")]
        assert own == [str(4 * job.host + 3), "3", "8479"]


@pytest.mark.parametrize(("variables", "job"), AGAINST_METADATA.values(), ids=AGAINST_METADATA)
def test_jax_follows_variables_that_differ_from_the_metadata(tpuctl, cloud, peer, variables, job):
    before = as_metadata_server(cloud, tpu_vm()) | variables
    after = evaluated(tpuctl, tpuctl("resolve -o env", env=before).out, **before)
    assert peer("jax", IN_JAX, [after], as_metadata_server(cloud, tpu_vm())) == [job]


def test_the_judge_can_disagree(tpuctl, cloud, peer):
    """With the count of slices unset, JAX takes it from the VM. Without the VM, an empty list counts as one."""
    here = as_metadata_server(cloud, IN_MULTISLICE)
    alone = here | {"TPU_WORKER_HOSTNAMES": ",".join(SECOND), "TPU_WORKER_ID": "1", "JAX_COORDINATOR_ADDRESS": "a:1"}
    emptied = (
        alone | megascale(1, 0, "") | {"TPU_SKIP_MDS_QUERY": "1", "TPU_PROCESS_ADDRESSES": "", "TPU_WORKER_ID": "0"}
    )
    assert peer("jax", IN_JAX, [alone, emptied], here) == [[4, 3, "a:1"], [1, 0, "a:1"]]


def test_an_independent_host_is_a_whole_tpu_whatever_its_metadata_says(tpuctl, cloud, peer):
    cloud.add(node("train", FIRST))
    cluster, here = resolve(TpuQuery(names="train"), tpuctl.settings()), as_metadata_server(cloud, IN_MULTISLICE)
    for_jax, for_torch_xla = (
        here | {name: value for name, value in host_alone(cluster, 1, framework).items() if value is not None}
        for framework in ("jax", "torch-xla")
    )
    assert peer("jax", IN_JAX, [for_jax], here) == [[1, 0, f"{FIRST[1]}:8482"]]
    (configured,) = peer("torch_xla", IN_TORCH_XLA, [for_torch_xla], here)
    assert configured["TPU_PROCESS_ADDRESSES"].split(",") == [f"localhost:{port}" for port in range(8476, 8480)]
    assert (configured["TPU_PROCESS_BOUNDS"], configured["CLOUD_TPU_TASK_ID"]) == ("2,2,1", "3")
