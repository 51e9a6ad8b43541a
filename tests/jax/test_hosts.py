"""Wherever JAX accepts a call, each host holds the same rows of our mesh as of JAX's."""

import math
import random
from dataclasses import replace

import jax
import pytest
from jax.experimental import mesh_utils

import tpuctl.jax as ours
from tests.support import loaders, scorer
from tests.support.fake_devices import fake_devices, ids
from tests.support.programs import collective, module
from tpuctl.core import find_slices
from tpuctl.core.placement.factors import divisors
from tpuctl.core.placement.mesh import make_mesh

KINDS = ["v2-32", "v3-64", "v4-32", "v4-128", "v5e-8", "v5e-32", "v5p-16", "v5p-64", "v5p-256", "v6e-16", "v6e-128"]
KINDS += ["tpu7x-16", "tpu7x-32", "tpu7x-128"] * (jax.__version_info__ >= (0, 7, 1))


def random_shape(chance, count):
    sizes = []
    for _ in range(chance.randint(0, 3)):
        sizes.append(chance.choice(divisors(count // math.prod(sizes))))
    return (*sizes, count // math.prod(sizes))


def random_traffic(chance, shape):
    mesh = make_mesh(list(map(str, range(len(shape)))), shape)
    groups = [mesh.groups(axis, range(mesh.size)) for axis in mesh.long_axes]
    sent = (
        collective(chance.choice(["all-gather", "all-to-all"]), each, 10 ** chance.randint(7, 11)) for each in groups
    )
    weights = [chance.choice([1, 5, 100]) for _ in shape]
    return chance.choice([{}, {}, {"weights": weights}, {"program": module(mesh.size, *sent)}])


def random_call(chance):
    """The name of a function, and its arguments. Processes have any numbers, and may hold one device each."""
    slices = chance.choice([1, 1, 1, 2])
    devices = fake_devices(chance.choice(KINDS), slices=slices)
    if chance.random() < 0.1:
        devices = [replace(each, process_index=each.id) for each in devices]
    numbers = chance.sample(range(1000), 1000)
    devices = [replace(each, process_index=numbers[each.process_index]) for each in devices]
    share = whole = random_shape(chance, len(devices) // slices)
    options = {"allow_split_physical_axes": chance.random() < 0.5}
    if slices > 1:
        dcn = [1] * len(share)
        dcn[chance.randrange(len(share))] = slices
        whole = [size * factor for size, factor in zip(share, dcn, strict=True)]
        return "create_hybrid_device_mesh", (share, dcn, devices), options, random_traffic(chance, whole)
    if chance.random() < 0.3:
        return "make_mesh", (share, tuple("abcd"[: len(share)])), {"devices": devices}, random_traffic(chance, whole)
    return "create_device_mesh", (share, devices), options, random_traffic(chance, whole)


def test_on_any_generation_and_shape_and_with_any_traffic():
    chance, accepted, moved = random.Random(0), 0, 0
    for _ in range(200):
        name, args, options, traffic = random_call(chance)
        try:
            jaxs = getattr(jax if name == "make_mesh" else mesh_utils, name)(*args, **options)
        except NotImplementedError:
            continue
        mesh = getattr(ours, name)(*args, **options, **traffic)
        jaxs, mesh = (getattr(each, "devices", each) for each in (jaxs, mesh))
        theirs, own = loaders.processes_of(jaxs), loaders.processes_of(mesh)
        assert loaders.rows_by_process(own) == loaders.rows_by_process(theirs), (name, args[0], jaxs.flat[0])
        assert loaders.scattered(own) == loaders.scattered(theirs) and sorted(ids(mesh)) == sorted(ids(jaxs))
        accepted, moved = accepted + 1, moved + (ids(mesh) != ids(jaxs))
    assert accepted > 120 and moved > 15


@pytest.mark.parametrize(("kind", "shape"), [("v6e-16", (4, 4)), ("v5p-64", (4, 8))])
def test_only_the_caller_can_give_the_hosts_up(kind, shape):
    devices = fake_devices(kind)

    def rows(function, **options):
        return loaders.rows_by_process(loaders.processes_of(function(shape, devices, **options)))

    jaxs, weights = rows(mesh_utils.create_device_mesh), [1, 100]
    assert rows(ours.create_device_mesh) == rows(ours.create_device_mesh, weights=weights) == jaxs
    assert rows(ours.create_device_mesh, weights=weights, keep_hosts=False) != jaxs


def gathers(kind, mesh):
    topology = find_slices(kind)[0].topology
    figures = scorer.score(mesh.shape, [each.coords for each in mesh.flat], topology.shape, topology.wrap)
    return [axis["gather"] for axis in figures["axes"]]


def test_there_is_still_a_gain_where_the_hosts_leave_room():
    jaxs, mesh = (
        each.create_device_mesh((32, 2), fake_devices("v5p-128"), allow_split_physical_axes=True)
        for each in (mesh_utils, ours)
    )
    assert (loaders.processes_of(mesh) == loaders.processes_of(jaxs)).all()
    assert (gathers("v5p-128", jaxs), gathers("v5p-128", mesh)) == ([0.96875, 0.5], [0.484375, 0.5])


def test_a_call_that_jax_refuses_has_nothing_to_keep():
    devices = fake_devices("v6e-64")
    assert gathers("v6e-64", ours.create_device_mesh((16, 4), devices)) == [0.9375, 0.375]
    split = ours.create_device_mesh((16, 4), devices, allow_split_physical_axes=True)
    assert gathers("v6e-64", split)[1] == 0.75


def test_one_process_with_every_device_may_have_any_order():
    devices = [replace(each, process_index=0) for each in fake_devices("v6e-64")]
    mesh = ours.create_device_mesh((16, 4), devices, allow_split_physical_axes=True)
    assert gathers("v6e-64", mesh) == [0.9375, 0.375]


@pytest.mark.parametrize(
    ("kind", "shape"),
    [("v6e-8", (8,)), ("v5e-8", (1, 8, 1)), ("v5p-16", (2, 4)), ("v6e-64", (16, 4)), ("v4-32", (4, 4))],
)
def test_the_last_axis_is_a_ring_of_single_hops(kind, shape):
    topology, mesh = find_slices(kind)[0].topology, ours.create_device_mesh(shape, fake_devices(kind))
    figures = scorer.score(shape, [each.coords for each in mesh.flat], topology.shape, topology.wrap)
    assert figures["axes"][-1]["hops"] == 1


def test_a_ring_is_not_worth_other_rows():
    """JAX's order goes round the four hosts four times, and no ring of single hops does that."""
    devices = fake_devices("v5p-32")
    mesh, jaxs = (each.create_device_mesh((16,), devices) for each in (ours, mesh_utils))
    assert ids(mesh) == ids(jaxs) != ids(ours.create_device_mesh((16,), devices, keep_hosts=False))
