"""Scripts that run the frameworks' own code for reading their environment."""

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
# Only its pure modules are loaded from the wheel.
LOAD_TORCH_XLA = """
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
"""
