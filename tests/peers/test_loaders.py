"""JAX's own data loaders, `tune_mesh` and `--measure`, with one real process for each host."""

import pytest

from tests.support import tuning
from tests.support.jax_cluster import answers
from tests.support.peers import needs_recorded_jax, python_of
from tpuctl.core import find_slices

# Each process's CPU devices play the TPU devices of its host.
LOAD = """
import itertools, tpuctl.jax
from jax.experimental import mesh_utils, multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from tests.support.fake_devices import fake_devices

tpus = fake_devices(KIND)
real = dict(zip(tpus, sorted(jax.devices(), key=lambda each: (each.process_index, each.id))))
assert all(tpu.process_index == cpu.process_index for tpu, cpu in real.items())
rows = numpy.arange(8 * len(tpus), dtype="float32") + 1000 * me

def loaded(order):
    mesh, seen = Mesh(numpy.vectorize(real.get)(order), ("a", "b")), []
    for axes in (("a",), ("b",), ("a", "b"), ("b", "a")):
        spec = PartitionSpec(axes)
        for load in (
            lambda: jax.make_array_from_process_local_data(NamedSharding(mesh, spec), rows),
            lambda: multihost_utils.host_local_array_to_global_array(rows, mesh, spec),
        ):
            try:
                array = load()
                shards = {(each.index[0].start, tuple(each.data.tolist())) for each in array.addressable_shards}
                seen.append([array.shape, sorted(shards)])
            except ValueError as error:
                seen.append(str(error)[:40])
    return seen

traffic = [{}, {"weights": [100, 1]}, {"weights": [1, 100]}]
answer = {
    "jax": loaded(mesh_utils.create_device_mesh(SHAPE, tpus)),
    "kept": [loaded(tpuctl.jax.create_device_mesh(SHAPE, tpus, **each)) for each in traffic],
    "free": [loaded(tpuctl.jax.create_device_mesh(SHAPE, tpus, keep_hosts=False, **each)) for each in traffic],
}
"""


@needs_recorded_jax
@pytest.mark.parametrize(
    ("kind", "shape"),
    [("v6e-16", (4, 4)), ("v5p-16", (4, 2)), ("tpu7x-16", (4, 4)), ("tpu7x-32", (8, 4)), ("tpu7x-32", (2, 16))],
)
def test_both_loaders_give_the_same_arrays_as_on_jaxs_mesh(tpuctl, kind, shape):
    hosts = find_slices(kind)[0].hosts
    script = f"KIND, SHAPE = {kind!r}, {shape}\n{LOAD}"
    seen = answers(tpuctl, python_of("jax"), script, processes=len(hosts), devices_each=len(hosts[0]))
    assert all(each["kept"] == [each["jax"]] * 3 and isinstance(each["jax"][1], list) for each in seen)
    assert any(free != each["jax"] for each in seen for free in each["free"])


def test_tuning_gives_one_answer(tpuctl):
    tuning.check_one_answer(tpuctl, python_of("jax"), processes=4)


def test_a_stuck_step_is_an_error_everywhere(tpuctl):
    tuning.check_stuck_step(tpuctl, python_of("jax"))


def test_measuring(tpuctl):
    tuning.check_measuring(tpuctl, python_of("jax"), processes=4)
