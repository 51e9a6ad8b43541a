"""The frameworks are the judge: JAX's cluster detection and torch_xla's environment code, run on our output."""

import math

import pytest

from tests.support.cloud import as_metadata_server
from tests.support.situations import (
    AGAINST_METADATA,
    CASES,
    IN_MULTISLICE,
    SECOND,
    cells,
    evaluated,
    expected_job,
    megascale,
    tpu_vm,
)

# All of `jax.distributed.initialize()` runs, but for the service and the client that it would start.
IN_JAX = """
import os, time
from unittest import mock
from jax._src import distributed
from jax._src.clusters import cloud_tpu_cluster
cloud_tpu_cluster.running_in_cloud_tpu_vm = True
time.sleep = lambda seconds: None  # between its six tries at a missing key
jobs = []
for environment in given:
    with mock.patch.dict(os.environ, environment, clear=True), mock.patch.object(distributed, "_jax"):
        state = distributed.State()
        state.initialize()
        jobs.append([state.num_processes, state.process_id, state.coordinator_address])
print(json.dumps(jobs))
"""
# Only its pure modules are loaded from the wheel. It is asked as the last of a host's four processes would ask.
IN_TORCH_XLA = """
import importlib.util, os
from unittest import mock
root = importlib.util.find_spec("torch_xla").submodule_search_locations[0]
package = mock.MagicMock()
package.experimental.plugins.DevicePlugin = object
sys.modules.update({"torch": mock.MagicMock(), "torch_xla": package, "torch_xla.version": mock.Mock(__version__="")})
sys.modules.update({f"torch_xla.{name}": getattr(package, name) for name in ("utils", "core", "experimental")})
sys.modules["torch_xla.core.xla_model"] = package.core.xla_model
def load(folder, name):
    spec = importlib.util.spec_from_file_location(f"torch_xla.{folder}.{name}", f"{root}/{folder}/{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    setattr(getattr(package, folder), name, module)
    return module
load("utils", "utils"), load("core", "xla_env_vars")
tpu = load("_internal", "tpu")
tpu._GCE_METADATA_ROOT_URL = f"http://{os.environ['GCE_METADATA_IP']}/computeMetadata/v1"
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
