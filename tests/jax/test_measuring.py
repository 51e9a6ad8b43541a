"""`python -m tpuctl.jax --measure`."""

import sys

import pytest

from tests.support import tuning
from tests.support.peers import OFFLINE, OURS

# The CPU devices pass for a v6e-8 to tpuctl and to JAX's mesh code, and still run the collectives.
AS_A_TPU = """
import jax, runpy
from tests.support.fake_devices import fake_devices
real, Mesh = jax.devices(), jax.sharding.Mesh
jax.devices = lambda: fake_devices("v6e-8")
import numpy, tpuctl.jax.measuring
jax.sharding.Mesh = lambda devices, names: Mesh(numpy.vectorize(lambda each: real[each.id])(devices), names)
runpy.run_module("tpuctl.jax", run_name="__main__")
"""


def run(tpuctl, *words, devices=1):
    return tpuctl.program(sys.executable, *words, env=OFFLINE | OURS | {"JAX_NUM_CPU_DEVICES": str(devices)})


def test_real_processes_give_one_document(tpuctl):
    tuning.check_measuring(tpuctl, sys.executable, processes=2)


def test_on_a_tpu_the_models_seconds_stand_beside_both_meshes(tpuctl):
    result = run(tpuctl, "-c", AS_A_TPU, "--measure", "--bytes", 2**21, devices=8)
    title, heading, *rows = result.lines
    assert title.startswith("all=8 on TPU v6 lite, 1 process:") and "JAX MODEL" in heading, result.err
    by_kind = {kind: [float(cell) for cell in cells] for _, _, kind, _, _, *cells in map(str.split, rows)}
    assert list(by_kind) == tuning.KINDS and by_kind["all-gather"][1:4:2] == [9.175e-06, 9.175e-06]
    assert by_kind["collective-permute"][3] == 2.097e-05
    assert all(gain == pytest.approx(jaxs / ours, rel=0.01) for jaxs, _, ours, _, gain in by_kind.values())


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--measure", "--mesh", "a=3"], "has 3 devices, but JAX has 1"),
        (["--measure", "train.py"], "runs no program"),
        (["--mesh", "a=3", "train.py"], "no effect without --measure"),
    ],
)
def test_wrong_usage(tpuctl, words, said):
    result = run(tpuctl, "-m", "tpuctl.jax", *words)
    assert (result.code, result.out) == (2, "") and said in result.err
