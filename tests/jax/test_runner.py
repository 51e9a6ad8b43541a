"""`python -m tpuctl.jax`, as a real process."""

import sys

import pytest

from tests.support.command import ROOT
from tests.support.fake_devices import placed_ids
from tests.support.peers import OFFLINE
from tpuctl.core import PlacementRequest, assign, find_slices, read_program

TRAIN = """
import json, sys
was_imported = "jax" in sys.modules
from jax.experimental.mesh_utils import create_device_mesh
from tests.support.fake_devices import ids, fake_devices
meshes = [ids(create_device_mesh((16, 4), fake_devices("v6e-64"))) for _ in range(2)]
print(json.dumps([__name__, sys.argv[1:], was_imported, meshes[0]]))
sys.exit(3)
"""
ON_CPUS = """
import os
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
import jax, tpuctl.jax
assert jax.make_mesh is tpuctl.jax.make_mesh
print([device.id for device in jax.make_mesh((2, 2), ("a", "b")).devices.flat])
"""


@pytest.fixture
def run(tpuctl):
    def runner(*words, **variables):
        env = OFFLINE | {"PYTHONPATH": str(ROOT)} | variables
        return tpuctl.program(sys.executable, "-m", "tpuctl.jax", *words, env=env)

    return runner


def expected(**options):
    return assign(find_slices("v6e-64"), PlacementRequest(mesh=(16, 4), **options))


@pytest.mark.parametrize(("words", "seed"), [(["train.py"], "1"), (["-m", "train"], "2")])
def test_an_unchanged_program_gets_our_order_under_any_hash_seed(tpuctl, run, words, seed):
    tpuctl.write("train.py", TRAIN)
    result = run(*words, "--program", "-m", PYTHONHASHSEED=seed)
    assert result.code == 3, result.err
    assert result.json == ["__main__", ["--program", "-m"], False, placed_ids(expected(baseline="jax"))]
    (line,) = result.err.splitlines()
    assert line.startswith("tpuctl.jax: moved ") and "axis1 gather 0.75 -> 0.375" in line


def test_a_program_given_to_the_runner_serves_the_job(tpuctl, run):
    tpuctl.write("train.py", TRAIN)
    result = run("--program", ROOT / "examples/step.hlo", "train.py")
    assert result.json[-1] == placed_ids(expected(program=read_program(ROOT / "examples/step.hlo")))
    assert "the step's communication" in result.err


def test_the_runner_keeps_the_hosts_unless_told(tpuctl, run):
    tpuctl.write("train.py", TRAIN.replace('64"))', '64"), allow_split_physical_axes=True)'))
    free = expected(baseline="jax")
    kept = run("train.py").json[-1]
    assert [free.slices[0].devices[number].host for number in kept] == [each.host for each in free.baseline.devices]
    assert run("--no-keep-hosts", "train.py").json[-1] == placed_ids(free)


def test_cpus_keep_jaxs_order_and_flags_set_before_the_import(tpuctl, run):
    result = run(tpuctl.write("cpus.py", ON_CPUS))
    assert (result.code, result.out) == (0, "[0, 1, 2, 3]\n"), result.err
    assert result.err == "tpuctl.jax: left a mesh of 4 devices to JAX: the platform is cpu, not tpu\n"


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["quiet.py"], 0, "changed nothing"),
        (["absent.py"], 2, "there is no script"),
        (["-m", "absent.too"], 2, "there is no module"),
        (["--program", "quiet.py", "quiet.py"], 2, "is not an XLA module"),
        ([], 2, "Missing argument"),
    ],
)
def test_the_runner_says_what_went_wrong(tpuctl, run, words, code, said):
    tpuctl.write("quiet.py", "pass")
    result = run(*words)
    assert result.code == code and said in result.err and "Traceback" not in result.err


def test_jax_is_optional(tpuctl):
    tpuctl.write("hidden/jax.py", "raise ModuleNotFoundError(\"No module named 'jax'\", name='jax')")
    env = {"PYTHONPATH": str(tpuctl.folder / "hidden")}
    assert "tpuctl[jax]" in tpuctl.fails(2, "assign -t v6e-16 --baseline jax", env=env)
    assert "tpuctl[jax]" in tpuctl.program(sys.executable, "-c", "from tpuctl.jax import make_mesh", env=env).err
    assert tpuctl("assign -t v6e-16 --baseline xla -o json", env=env).json["baseline"]["strategy"] == "xla"
