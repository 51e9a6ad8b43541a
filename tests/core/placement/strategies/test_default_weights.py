"""The default placement, for which nothing says what the traffic is."""

import statistics

import pytest

from tests.support.command import recorded
from tests.support.programs import recorded_steps
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.strategies import convention


def placed(kind, mesh=None, **options):
    return assign(find_slices(kind), PlacementRequest(mesh=mesh, **options))


def sides(assignment, axis):
    """The boxes that the groups of an axis span, each with its sides in order."""
    groups = assignment.mesh.groups(axis, [device.coords for device in assignment.devices])
    return {tuple(sorted(max(column) - min(column) + 1 for column in zip(*group, strict=True))) for group in groups}


def has_both_cores(assignment, axis):
    groups = assignment.mesh.groups(axis, assignment.devices)
    return all(2 * len({device.coords for device in group}) == len(group) for group in groups)


@pytest.mark.parametrize(("which_set", "mean"), [(1, 1.15), (2, 1.05)])
def test_it_is_behind_jax_on_no_real_step(which_set, mean):
    gains = {step.name: step.jax_seconds / step.seconds(step.placed()) for step in recorded_steps(which_set)}
    assert {name: gain for name, gain in gains.items() if gain < 0.99} == {}
    assert statistics.geometric_mean(gains.values()) >= mean


def test_the_convention_is_jaxs_order():
    for step in [*recorded_steps(), *recorded_steps(2)]:
        devices, _ = convention.place(step.jaxs.slices[0], step.jaxs.mesh, PlacementRequest())
        assert tuple(devices) == step.jaxs.devices, step.name


def test_it_ranks_behind_jax_on_no_mesh_and_on_a_3d_slice_no_axis_costs_more():
    for row in recorded("meshes.jsonl"):
        ours = placed(row["type"], row["mesh"])
        jaxs = Assignment(ours.slices, ours.mesh, tuple(ours.slices[0].devices[at] for at in row["jax_ids"]), "jax")
        assert overall(ours.costs) <= overall(jaxs.costs), (row["type"], row["mesh"])
        if ours.slices[0].topology.dimensions == 3:
            assert all(
                cost.figures.gather <= axis["gather"] for cost, axis in zip(ours.costs, row["jax"]["axes"], strict=True)
            )


def test_the_layouts_that_others_measured_to_be_faster():
    assert placed("v6e-8", "8").costs[0].figures.hops == 1
    rings = placed("v6e-256", "64,4")
    assert sides(rings, 1) == {(1, 2, 2)} and rings.costs[1].figures.hops == 1
    blocks = placed("v6e-128", "tensor=8,expert=16")
    assert sides(blocks, 0) == {(1, 2, 4)} and blocks.costs[0].figures.hops == 1
    assert has_both_cores(placed("tpu7x-64", "data=2,fsdp=32"), axis=1)


def test_it_is_the_all_to_all_that_gives_the_blocks_and_not_the_names():
    blocks, lines = placed("v6e-128", "a=8,b=16", all_to_all=["b"]), placed("v6e-128", "a=8,b=16")
    assert blocks.devices == placed("v6e-128", "tensor=8,expert=16").devices and sides(lines, 0) == {(1, 1, 8)}
    as_measured = Assignment(lines.slices, blocks.mesh, lines.devices, "lines")
    assert as_measured.costs[1].all_to_all == blocks.costs[1].all_to_all == 2
    assert overall(blocks.costs) < overall(as_measured.costs)


def test_for_an_axis_that_splits_the_batch_an_experts_gather_is_risked_only_if_asked():
    assert sides(placed("v6e-128", "fsdp=8,expert=16"), 0) == {(1, 1, 8)}
    assert sides(placed("v6e-128", "fsdp=8,expert=16", all_to_all="expert"), 0) == {(1, 2, 4)}


def test_with_weights_an_all_to_all_axis_is_ranked_by_that():
    def expert(name):
        return placed("v6e-256", {"a": 16, name: 16}, weights={name: 100})

    assert (sides(expert("b"), 1), sides(expert("expert"), 1)) == ({(1, 1, 16)}, {(1, 4, 4)})


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("tpu7x-64", {"mesh": "a=2,b=32"}),
        ("tpu7x-32", {"mesh": "a=2,b=16"}),
        ("tpu7x-256", {"mesh": "a=2,b=2,c=64"}),
        ("tpu7x-64", {"replicas": 2, "cores_per_replica": 32}),
        ("tpu7x-128", {"mesh": "a=2,b=8", "allow_partial": True}),
    ],
)
def test_a_chips_cores_stay_in_the_busy_axis(kind, options):
    assert has_both_cores(placed(kind, **options), axis=len(options.get("mesh", ",").split(",")) - 1)


def test_two_axes_are_both_rings_and_of_three_only_the_last():
    assert [cost.figures.hops for cost in placed("v5p-128", "8,8").costs] == [1, 1]
    assert [cost.figures.hops for cost in placed("v5p-512", "16,2,8").costs][::2] == [2, 1]


def test_stated_weights_lift_the_bound():
    assert has_both_cores(placed("tpu7x-64", "a=2,b=32", weights={"b": 4}), axis=0)
