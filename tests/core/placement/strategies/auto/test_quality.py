"""The quality of `auto` where its weights are right, against an independent scorer's figures for JAX's placements."""

import itertools
import math
import statistics
from functools import cache

import pytest

from tests.support.command import recorded
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.factors import boxes
from tpuctl.core.placement.mesh import make_mesh

FIGURES = ("gather", "load", "hops")


def placed(kind, sizes, **options):
    """With the default weights stated, so that nothing bounds the search."""
    weights = {f"axis{axis}": 4**axis for axis in range(len(sizes))}
    return assign(find_slices(kind), PlacementRequest(mesh=sizes, weights=weights, **options))


@cache
def references():
    return [(row, placed(row["type"], row["mesh"])) for row in recorded("meshes.jsonl")]


def rounded(figures):
    return [round(figures[name], 4) for name in FIGURES]


def test_our_figures_for_jaxs_placements_are_the_scorers():
    for row, ours in references():
        devices = tuple(ours.slices[0].devices[number] for number in row["jax_ids"])
        theirs = Assignment(ours.slices, ours.mesh, devices, "jax")
        assert overall(theirs.costs) == pytest.approx([row["jax"][name] for name in FIGURES], abs=1e-4), row["mesh"]


def test_never_behind_jax_or_the_best_known():
    for row, ours in references():
        figures = rounded(overall(ours.costs)._asdict())
        assert figures <= rounded(row["jax"]) and figures <= rounded(row["best_known"]), (row["type"], row["mesh"])


def test_the_margin_over_jax():
    for name, margin in (("gather", 1.09), ("load", 1.0), ("hops", 1.8)):
        ratios = [row["jax"][name] / getattr(overall(ours.costs), name) for row, ours in references()]
        assert statistics.geometric_mean(ratios) >= margin
    assert statistics.mean(ours.costs[-1].figures.hops <= 1 for _, ours in references()) >= 0.94


def test_groups_are_products_of_sets():
    for _, ours in references():
        for axis in range(len(ours.mesh.sizes)):
            for group in ours.mesh.groups(axis, [device.position for device in ours.devices]):
                assert math.prod(len(set(column)) for column in zip(*group, strict=True)) == len(group)


def test_one_hop_rings_on_every_axis_of_a_cube():
    for sizes in (sizes for axes in range(1, 7) for sizes in boxes(64, [64] * axes) if min(sizes) > 1):
        assert {cost.figures.hops for cost in placed("v5p-128", sizes).costs} == {1}, sizes


@pytest.mark.parametrize(
    ("kind", "size"), [("v6e-8", 3), ("v6e-8", 4), ("v6e-8", 5), ("v5p-16", 6), ("v3-8", 3), ("v3-8", 5)]
)
def test_no_ring_at_all_beats_a_lower_bound(kind, size):
    slices, mesh = find_slices(kind), make_mesh(["ring"], [size], {})
    for ring in itertools.permutations(slices[0].devices, size):
        if ring[0].id == min(device.id for device in ring):
            (cost,) = Assignment(slices, mesh, ring, "any").costs
            assert all(figure >= bound for figure, bound in zip(cost.figures, cost.lower_bound, strict=True)), ring


@pytest.mark.parametrize(
    ("sizes", "hosts"), [((2, 2), 1), ((2, 8), 4), ((3, 4), 3), ((7,), 2), ((5, 7), 9), ((11, 11), 31)]
)
def test_a_small_request_takes_the_fewest_hosts(sizes, hosts):
    assert len({device.host for device in placed("v5e-256", sizes, allow_partial=True).devices}) == hosts
