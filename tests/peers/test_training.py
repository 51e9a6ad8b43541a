"""tpuctl.jax under real MaxText, on the recorded JAX, and in a step that really runs."""

import statistics
import sys

import pytest

from tests.support.fake_devices import placed_ids
from tests.support.peers import OFFLINE, OURS, installed_version, needs_recorded_jax, python_of
from tests.support.programs import recorded_steps
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices

# It knows nothing of tpuctl, but for the objects that pass for TPUs.
MAXTEXT = """
import json, sys, types
from maxtext.utils.maxtext_utils import create_device_mesh
from tests.support.fake_devices import ids, fake_devices
slices = int(sys.argv[1])
config = types.SimpleNamespace(
    num_slices=slices,
    ici_parallelism=[1, 1, 1, -1, 1, 1, 1, 1, 4, 1, 1, 1],
    dcn_parallelism=[1, -1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
    allow_split_physical_axes=True,
    subslice_shape="",
    enable_single_controller=False,
    custom_mesh="",
    optimize_mesh_for_tpu_v6e=False,
)
print(json.dumps(ids(create_device_mesh(config, fake_devices("v6e-64", slices=slices)))))
"""
MESHES = """
import tpuctl.jax
from tests.support.fake_devices import ids, fake_devices
print(json.dumps([ids(tpuctl.jax.create_device_mesh(sizes, fake_devices(kind), **own)) for kind, sizes, own in given]))
"""
# Each CPU device plays the TPU device with its id.
STEP = """
import jax, numpy, tpuctl.jax
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tests.support.fake_devices import ids, fake_devices
jax.config.update("jax_num_cpu_devices", 64)

@jax.jit
def step(weights, tokens):
    def loss(weights):
        return jax.numpy.mean((jax.nn.relu(tokens @ weights[0]) @ weights[1] - tokens) ** 2)
    value, gradients = jax.value_and_grad(loss)(weights)
    return value, [weight - 0.1 * gradient for weight, gradient in zip(weights, gradients)]

def train(create_device_mesh, **options):
    order = ids(create_device_mesh((16, 4), fake_devices("v6e-64"), **options))
    mesh = Mesh(numpy.array(jax.devices())[order].reshape(16, 4), ("fsdp", "tensor"))
    chance = numpy.random.default_rng(0)
    *weights, tokens = (
        jax.device_put(chance.normal(size=(64, 64)).astype("float32") / 8, NamedSharding(mesh, PartitionSpec(*axes)))
        for axes in (("fsdp", "tensor"), ("tensor", "fsdp"), ("fsdp", None))
    )
    losses = []
    for _ in range(3):
        value, weights = step(weights, tokens)
        losses.append(float(value))
    return {"order": order, "losses": losses, "weights": numpy.array(weights).ravel().tolist()}

jaxs = train(mesh_utils.create_device_mesh, allow_split_physical_axes=True)
print(json.dumps([train(tpuctl.jax.create_device_mesh), jaxs]))
"""


@pytest.mark.skipif(not installed_version("maxtext", "maxtext"), reason="MaxText needs Python 3.12")
@pytest.mark.parametrize("slices", [1, 2])
def test_maxtext_makes_its_mesh_in_our_order(tpuctl, slices):
    tpuctl.write("mesh_of_maxtext.py", MAXTEXT)
    env = OFFLINE | OURS | {"DECOUPLE_GCLOUD": "TRUE", "HF_HUB_OFFLINE": "1"}
    plain, run = (
        tpuctl.program(python_of("maxtext"), *runner, "-m", "mesh_of_maxtext", slices, env=env, timeout=600)
        for runner in ([], ["-m", "tpuctl.jax", "--no-keep-hosts"])
    )
    assert (plain.code, run.code) == (0, 0), plain.err + run.err
    request = PlacementRequest(mesh={"data": slices, "fsdp": 16, "tensor": 4}, baseline="jax")
    ours = assign(find_slices("v6e-64", count=slices), request)
    assert run.lines[-1] == str(placed_ids(ours)) != plain.lines[-1] == str(placed_ids(ours.baseline))
    assert run.err.count("tpuctl.jax: ") == run.err.count("tpuctl.jax: moved ") == 1


def test_a_jitted_step_gives_the_same_numbers_in_either_order(peer):
    ours, jaxs = peer("jax", STEP, env=OURS)
    assert ours["order"] != jaxs["order"] and ours["losses"][-1] < ours["losses"][0]
    assert (ours["losses"], ours["weights"]) == (jaxs["losses"], jaxs["weights"])


@needs_recorded_jax
def test_the_drop_in_on_real_steps(peer):
    steps = recorded_steps()
    questions = [(step.jaxs.slices[0].accelerator_type, step.jaxs.mesh.sizes, {}) for step in steps]
    gains = []
    for step, order in zip(steps, peer("jax", MESHES, questions, OURS), strict=True):
        assert order == placed_ids(step.dropped_in()), step.name
        devices = tuple(step.jaxs.slices[0].devices[number] for number in order)
        gains.append(step.jax_seconds / step.seconds(Assignment(step.jaxs.slices, step.jaxs.mesh, devices, "ours")))
    assert min(gains) > 0.99 and statistics.geometric_mean(gains) >= 1.12


def test_another_python_and_hash_seed_give_the_same_meshes(tpuctl, peer):
    """JAX's releases agree on these generations."""
    program = {"program": OURS["PYTHONPATH"] + "/examples/step.hlo"}
    questions = [
        (kind, sizes, ours)
        for kind in ("v5p-128", "v6e-64")
        for sizes, ours in (((16, 4), program), ((2, 8, 4), {}), ((4, 2, 8), {"weights": [0.3, 0.1, 0.2]}))
    ]
    script = f"import json\ngiven = {questions}\n{MESHES}"
    here = tpuctl.program(sys.executable, "-c", script, env=OFFLINE | OURS | {"PYTHONHASHSEED": "1"}).json
    assert here == peer("jax", MESHES, questions, OURS | {"PYTHONHASHSEED": "2"})
