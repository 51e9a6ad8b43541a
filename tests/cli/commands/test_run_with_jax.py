"""`run --place` and `run --independent`."""

import json
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.fake_devices import fake_devices, placed_ids
from tests.support.peers import OFFLINE
from tests.support.workers import bash, by_rank
from tpuctl.core import PlacementRequest, assign, find_slices

TRAIN = """
import collections, json, sys
was_imported = "jax" in sys.modules
from jax.experimental.mesh_utils import create_device_mesh
described = json.load(open("devices.json"))
Device = type("Device", (), {"__init__": lambda self, fields: vars(self).update(fields)})
mesh = create_device_mesh((16, 4), [Device(each | {"coords": tuple(each["coords"])}) for each in described])
import tpuctl.core.backends.this_machine.own_slice, tpuctl.core.host.chips  # which a slice that may be twisted needs
print(json.dumps([was_imported, sys.customized, [device.id for device in mesh.flat]]))
"""


def environment_with_only_jax(tpuctl, folder):
    assert tpuctl.program(sys.executable, "-m", "venv", "--without-pip", folder).code == 0
    (packages,) = folder.glob("lib/*/site-packages")
    for name in ("jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "opt_einsum"):
        for path in Path(sysconfig.get_path("purelib")).glob(f"{name}*"):
            if not (packages / path.name).exists():
                (packages / path.name).symlink_to(path)
    (packages / "sitecustomize.py").write_text("import sys; sys.customized = True")


def test_an_unchanged_program_gets_our_placement_with_only_jax_installed(tpuctl, pod):
    environment_with_only_jax(tpuctl, pod.workers[1].home / "venv")
    fields = ("id", "process_index", "coords", "core_on_chip", "device_kind", "platform", "slice_index")
    tpuctl.write(
        "code/devices.json", [{name: getattr(each, name) for name in fields} for each in fake_devices("v6e-64")]
    )
    tpuctl.write("code/train.py", TRAIN)
    line = f"export {' '.join(map('='.join, OFFLINE.items()))}; . ~/venv/bin/activate; python train.py"
    result = tpuctl("run train --workers 1 --sync code --place", bash(line))
    wanted = placed_ids(assign(find_slices("v6e-64"), PlacementRequest(mesh=(16, 4), baseline="jax")))
    assert json.loads(by_rank(result.out)[1][0]) == [False, True, wanted]
    assert "[1] tpuctl.jax: moved " in result.err and "warning" not in result.err


def test_a_job_that_our_placement_did_not_reach_is_named(tpuctl, pod):
    result = tpuctl("run train --place --env PYTHONPATH=mine -- printenv PYTHONPATH")
    assert result.out.count(":mine\n") == 2 and "--place had no effect on ranks 0-1" in result.err
    assert "is for JAX" in tpuctl.fails(2, "run train --place --framework tensorflow -- true")


@pytest.mark.parametrize("framework", ["jax", "torch-xla", "tensorflow"])
def test_each_host_is_a_tpu_of_its_own(tpuctl, make_pod, framework):
    pod = make_pod({"a": 2, "b": 1})
    line = "[ $TPUCTL_RANK = 0 ] && exit 1; sleep 0.3; env"
    result = tpuctl(f"run a b --independent --framework {framework}", bash(line), code=9)
    for rank in (1, 2):
        variables = dict(each.partition("=")[::2] for each in by_rank(result.out)[rank])
        wanted = {
            "TPU_WORKER_ID": "0",
            "TPU_WORKER_HOSTNAMES": pod.workers[rank].address,
            "TPU_SKIP_MDS_QUERY": "true",
            "TPU_ACCELERATOR_TYPE": "v5p-8",
            "TPU_TOPOLOGY": "2x2x1",
            "TPU_TOPOLOGY_WRAP": "false,false,false",
            "TPU_HOST_BOUNDS": "1,1,1",
            "TPU_CHIPS_PER_HOST_BOUNDS": "2,2,1",
            "MEGASCALE_NUM_SLICES": "1",
            "TPUCTL_RANK": str(rank),
            "TPUCTL_WORKERS": "3",
            "MEGASCALE_COORDINATOR_ADDRESS": None,
            "TPU_PROCESS_BOUNDS": None if framework == "torch-xla" else "1,1,1",
            "JAX_COORDINATOR_ADDRESS": f"{pod.workers[rank].address}:8482" if framework == "jax" else None,
        }
        assert {name: variables.get(name) for name in wanted} == wanted
