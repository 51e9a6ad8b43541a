"""The three functions, with the installed JAX, on objects that pass for TPUs."""

import inspect
import logging
import random
from dataclasses import replace

import jax
import pytest
from jax.experimental import mesh_utils

import tpuctl.jax as ours
from tests.support.command import ROOT
from tests.support.fake_devices import fake_devices, ids, placed_ids
from tpuctl.core import InputError, PlacementRequest, assign, find_slices, read_program

PROGRAM = ROOT / "examples/step.hlo"
PREDATES_TPU7X = jax.__version_info__ < (0, 7, 1)


def assigned(kind, mesh, slices=1, **options):
    return assign(find_slices(kind, count=slices), PlacementRequest(mesh=mesh, **options))


def jaxs(shape, devices, **options):
    return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True, **options)


@pytest.mark.parametrize(
    ("function", "original"),
    [
        (ours.make_mesh, jax.make_mesh),
        (ours.create_device_mesh, mesh_utils.create_device_mesh),
        (ours.create_hybrid_device_mesh, mesh_utils.create_hybrid_device_mesh),
    ],
)
def test_the_signatures_are_jaxs_and_three_more(function, original):
    *shared, weights, program, keep_hosts = inspect.signature(function).parameters.values()
    assert shared == list(inspect.signature(original).parameters.values())
    assert (weights.name, program.name, str(keep_hosts)) == ("weights", "program", "keep_hosts=True")


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("v6e-64", (1, 16, 1, 4)),
        ("v5p-512", (16, 8, 2)),
        pytest.param("tpu7x-128", (2, 8, 8), marks=pytest.mark.skipif(PREDATES_TPU7X, reason="this JAX refuses TPU7x")),
        ("v3-64", (4, 16)),
        ("v5e-32", (8, 4)),
    ],
)
def test_the_order_is_that_of_assign_with_jax_as_the_baseline(kind, shape):
    devices, expected = fake_devices(kind), assigned(kind, shape, baseline="jax")
    mesh = ours.create_device_mesh(shape, devices)
    assert (mesh.shape, mesh.dtype, set(mesh.flat)) == (shape, object, set(devices))
    assert ids(mesh) == placed_ids(expected) and ids(jaxs(shape, devices)) == placed_ids(expected.baseline)


def test_make_mesh_places_what_jax_refuses_and_is_otherwise_alike():
    devices, names = fake_devices("v6e-64"), ("fsdp", "tensor")
    with pytest.raises(NotImplementedError):
        jax.make_mesh((16, 4), names, devices=devices)
    mesh, model = ours.make_mesh((16, 4), names, devices=devices), jax.make_mesh((8, 8), names, devices=devices)
    assert (type(mesh), mesh.axis_names, mesh.axis_types) == (type(model), names, model.axis_types)
    assert ids(mesh.devices) == placed_ids(assigned("v6e-64", (16, 4), baseline="jax")) != ids(jaxs((16, 4), devices))
    automatic = (jax.sharding.AxisType.Auto,) * 2
    assert ours.make_mesh((16, 4), names, axis_types=automatic, devices=devices).axis_types == automatic
    assert set(ours.make_mesh((2, 4), names, devices=devices).devices.flat) == set(devices[:8])


def test_equal_devices_may_be_given_again_while_jax_remembers_their_mesh():
    kinds = (jax.sharding.AxisType.Auto,) * 2
    jaxs = jax.make_mesh((4, 4), ("0", "1"), axis_types=kinds, devices=fake_devices("v6e-16"))
    assert ours.make_mesh((4, 4), ("0", "1"), axis_types=kinds, devices=fake_devices("v6e-16")) == jaxs


def test_devices_that_form_no_box_are_placed():
    devices = [each for each in fake_devices("v6e-16") if each.process_index != 1]
    with pytest.raises(AssertionError):
        jaxs((3, 4), devices)
    mesh = ours.create_device_mesh((3, 4), devices)
    assert [len({each.process_index for each in row}) for row in mesh] == [1, 1, 1]


def test_a_mesh_that_jax_fails_to_split_is_placed():
    assert len(set(ours.create_device_mesh((10, 8), fake_devices("v5p-256")[:80]).flat)) == 80


def test_tpu7x_is_placed_whether_or_not_jax_knows_it():
    mesh = ours.create_device_mesh((64, 2), fake_devices("tpu7x-128"))
    assert [len({each.coords for each in row}) for row in mesh] == [1] * 64


def test_the_order_of_the_list_and_the_numbers_of_processes_do_not_matter():
    devices = fake_devices("v6e-64")
    shuffled = random.Random(0).sample([replace(each, process_index=15 - each.process_index) for each in devices], 64)
    assert ids(ours.create_device_mesh((16, 4), shuffled)) == ids(ours.create_device_mesh((16, 4), devices))


@pytest.mark.parametrize(("dcn", "named"), [((2, 1, 1), "data=2"), ((1, 2, 1), "fsdp=2")])
def test_several_slices_cross_where_jaxs_do(dcn, named):
    devices = fake_devices("v6e-64", slices=2)
    mesh = ours.create_hybrid_device_mesh((1, 16, 4), dcn, devices)
    theirs = mesh_utils.create_hybrid_device_mesh((1, 16, 4), dcn, devices, allow_split_physical_axes=True)
    assert [each.slice_index for each in mesh.flat] == [each.slice_index for each in theirs.flat]
    whole = dict(zip(("data", "fsdp", "tensor"), theirs.shape, strict=True))
    assert ids(mesh) == placed_ids(assigned("v6e-64", whole, 2, dcn=named, baseline="jax")) != ids(theirs)
    with pytest.raises(ValueError, match="create_hybrid_device_mesh"):
        ours.make_mesh((128,), ("all",), devices=devices)


def test_weights_and_a_program_lift_the_bound():
    devices, names = fake_devices("v6e-64"), ("fsdp", "tensor")
    by_weights = placed_ids(assigned("v6e-64", (16, 4), weights={"axis0": 50}))
    assert by_weights != ids(ours.create_device_mesh((16, 4), devices))
    for weights in ({"fsdp": 50}, {0: 50}, [50, 1]):
        assert ids(ours.make_mesh((16, 4), names, devices=devices, weights=weights).devices) == by_weights
    for program in (PROGRAM, PROGRAM.read_text()):
        mesh = ours.create_device_mesh((16, 4), devices, program=program)
        assert ids(mesh) == placed_ids(assigned("v6e-64", (16, 4), program=read_program(PROGRAM)))
    with pytest.raises(InputError, match="not an axis"):
        ours.make_mesh((16, 4), names, devices=devices, weights={"fsbp": 2})
    with pytest.raises(InputError, match="compiled for 64 devices, but the mesh has 16"):
        ours.create_device_mesh((4, 4), fake_devices("v6e-16"), program=PROGRAM)


@pytest.mark.parametrize(
    ("changes", "variables", "options", "reason"),
    [
        ({"platform": "gpu", "device_kind": "NVIDIA H100"}, {}, {}, "the platform is gpu"),
        ({"device_kind": "TPU v9"}, {}, {}, "does not know the generation"),
        ({}, {"TPU_TOPOLOGY_ALT": "false", "TPU_TOPOLOGY": "4x8x8_twisted"}, {}, "not certain"),
        ({}, {"TPU_TOPOLOGY": "8x8x16_twisted"}, {}, "not certain"),
        ({}, {}, {"contiguous_submeshes": True}, "cannot honour contiguous_submeshes=True"),
    ],
)
def test_what_we_cannot_place_is_left_to_jax(monkeypatch, caplog, changes, variables, options, reason):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    devices = [replace(each, **changes) for each in fake_devices("v5p-512")]
    shape = (64, 4) if options else (16, 8, 2)
    with caplog.at_level(logging.INFO, "tpuctl.jax"):
        mesh = ours.create_device_mesh(shape, devices, allow_split_physical_axes=True, **options)
    assert ids(mesh) == ids(jaxs(shape, devices, **options)) and reason in caplog.text


@pytest.mark.parametrize(
    ("variables", "topology"),
    [
        ({"TPU_TOPOLOGY_ALT": "true"}, "4x4x8_twisted"),
        ({"TPU_TOPOLOGY": "4x4x8_twisted"}, "4x4x8_twisted"),
        ({"TPU_TOPOLOGY_ALT": "False"}, "4x4x8_untwisted"),
        ({"TPU_TOPOLOGY": "4x4x8_untwisted"}, "4x4x8_untwisted"),
        ({}, "4x4x8"),
    ],
)
def test_a_twist_is_placed_for_once_it_is_certain(monkeypatch, caplog, variables, topology):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with caplog.at_level(logging.INFO, "tpuctl.jax"):
        mesh = ours.create_device_mesh((64, 2), fake_devices("v5p-256"))
    assert ("is assumed not to be" in caplog.text) == (not variables)
    assert "moved" in caplog.text and ("(4x4x8_twisted)" in caplog.text) == topology.endswith("_twisted")
    request = PlacementRequest(mesh=(64, 2), baseline="jax")
    assert ids(mesh) == placed_ids(assign(find_slices("v5p-256", topology), request))


@pytest.mark.parametrize("shape", [(4, 8), (-4, -4)])
def test_a_bad_shape_gets_jaxs_own_error(shape):
    errors = []
    for function in (ours.create_device_mesh, mesh_utils.create_device_mesh):
        with pytest.raises(Exception) as raised:
            function(shape, fake_devices("v6e-16"))
        errors.append(repr(raised.value))
    assert errors[0] == errors[1]
