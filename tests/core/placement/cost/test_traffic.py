"""The product's figures against the independent scorer's, on placements that no strategy would make."""

import math

import pytest
from hypothesis import given, settings, strategies

from tests.support import scorer
from tests.support.command import recorded
from tpuctl.core import Assignment, find_slices
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.mesh import make_mesh

KINDS = ["v2-32", "v4-64", "v5e-8", "v5e-128", "v5p-128", "v5p-384", "tpu7x-128"]


@strategies.composite
def any_placements(draw):
    slices = find_slices(draw(strategies.sampled_from(KINDS)))
    devices = slices[0].devices
    sizes = draw(strategies.lists(strategies.integers(1, 6), min_size=1, max_size=3))
    while math.prod(sizes) > len(devices):
        sizes.pop()
    # From a short stretch of the slice as often as from all of it, or groups would seldom hang together.
    stretch = draw(strategies.sampled_from([math.prod(sizes), 2 * math.prod(sizes), len(devices)]))
    chosen = draw(strategies.permutations(devices[:stretch]))[: math.prod(sizes)]
    return Assignment(slices, make_mesh([f"axis{axis}" for axis in range(len(sizes))], sizes), tuple(chosen), "any")


@settings(max_examples=300)
@given(any_placements())
def test_any_placement_gets_the_scorers_figures(assignment):
    theirs = scorer.score_assignment(assignment)
    ours = [cost.figures for cost in assignment.costs if cost.size > 1]
    assert ours == [pytest.approx([axis[name] for name in scorer.FIGURES], abs=2e-6) for axis in theirs["axes"]]
    assert overall(assignment.costs) == pytest.approx([theirs[name] for name in scorer.FIGURES], abs=2e-5)


def test_the_scorer_gives_the_recorded_figures():
    for row in (row for row in recorded("meshes.jsonl") if len(row["jax_ids"]) <= 256):
        (tpu_slice,) = find_slices(row["type"])
        chips = [tpu_slice.devices[number].coords for number in row["jax_ids"]]
        assert scorer.score(row["mesh"], chips, tpu_slice.topology.shape, tpu_slice.topology.wrap) == row["jax"]
