"""Meshes that no block can hold."""

import pytest

from tests.support import scorer
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices
from tpuctl.core.placement.model import rank
from tpuctl.core.placement.strategies.auto.irregular import candidates, place_irregularly

AWKWARD = [("v6e-16", (5, 2)), ("v6e-16", (2, 5)), ("v6e-64", (11, 4)), ("v5p-128", (7, 8)), ("v3-128", (3, 22))]


def placed(kind, sizes, **options):
    assignment = assign(find_slices(kind), PlacementRequest(mesh=sizes, allow_partial=True, **options))
    assert "regular groups were given up" in assignment.notes[0]
    return assignment


def scored(assignment):
    figures = scorer.score_assignment(assignment)
    return [round(figures[name], 4) for name in scorer.FIGURES]


@pytest.mark.parametrize(("kind", "sizes"), AWKWARD)
@pytest.mark.parametrize("prefer", ["gather", "shift"])
def test_the_best_candidate_is_taken(kind, sizes, prefer):
    slices, mesh = find_slices(kind), placed(kind, sizes).mesh
    best = place_irregularly(slices[0], mesh, PlacementRequest(prefer=prefer))
    chosen, *others = (
        rank(Assignment(slices, mesh, tuple(each), ""), prefer) for each in [best, *candidates(slices[0], mesh)]
    )
    assert chosen == min(others) < max(others)


@pytest.mark.parametrize(("kind", "size"), [("v6e-64", 44), ("v6e-64", 52), ("v5e-256", 124), ("v5p-128", 28)])
def test_whole_hosts_make_a_ring_of_single_hops(kind, size):
    assert scored(placed(kind, (size,)))[1:] == [1, 1]


@pytest.mark.parametrize(("kind", "sizes"), [("v6e-64", (11, 4)), ("v5p-128", (7, 8)), ("v6e-256", (17, 8))])
def test_the_busiest_axis_gets_tiles_of_its_own(kind, sizes):
    assert placed(kind, sizes).costs[-1].figures[1:] == (1, 1)


def test_a_weight_says_which_axis_that_is():
    assert placed("v6e-64", (4, 11), weights={"axis0": 10}).costs[0].figures[1:] == (1, 1)


def test_the_other_axes_are_in_ring_order_too():
    """Eleven hosts in the order of the walk would end with a step back across the slice."""
    assert placed("v6e-64", (11, 4)).costs[0].figures.hops <= 4


def test_hosts_with_devices_missing_are_used_last():
    (whole,) = find_slices("v6e-64")
    holed = whole.with_devices(device for device in whole.devices if device.host > 2 or device.ordinal == 0)
    assignment = assign(holed, PlacementRequest(replicas=11, cores_per_replica=4))
    assert len({device.host for device in assignment.devices}) == 11


def test_a_broken_tile_pushes_no_group_out_of_its_tile():
    """Taken in the order of the snake, the broken tiles of this region would raise the gather to 2.8."""
    assert scored(placed("v5p-128", (7, 9)))[0] < 2.1
