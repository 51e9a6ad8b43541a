"""The search's shortcuts lose nothing."""

import pytest

from tpuctl.core import PlacementRequest, assign, find_slices
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.cost.figures import score, weighted_mean
from tpuctl.core.placement.strategies.auto import search
from tpuctl.core.placement.strategies.auto.blocks import candidate_blocks
from tpuctl.core.placement.strategies.auto.digit_choices import all_free, digit_choices
from tpuctl.core.placement.strategies.auto.digit_costs import digit_figures


def placed(kind, sizes, weights=None, **options):
    """With the default weights stated, so that nothing bounds the search."""
    weights = weights or {f"axis{axis}": 4**axis for axis in range(len(sizes))}
    return assign(find_slices(kind), PlacementRequest(mesh=sizes, allow_partial=True, weights=weights, **options))


def every_layout(sizes, free, lines):
    """The figures of each axis, for every choice there is, with nothing cut."""
    if not sizes:
        yield []
        return
    for digits, leftovers in digit_choices(sizes[0], free, lines, later_axes=len(sizes) - 1):
        for rest in every_layout(sizes[1:], leftovers, lines):
            yield [digit_figures(digits, lines), *rest]


@pytest.mark.parametrize("prefer", ["gather", "shift"])
@pytest.mark.parametrize(
    ("kind", "sizes", "weights"),
    [
        ("v6e-64", (4, 2, 8), {}),
        ("v6e-256", (4, 8), {"axis0": 3}),
        ("v5p-384", (6, 2, 16), {}),
        ("tpu7x-128", (8, 4, 4), {"axis1": 9}),
        # So lopsided that a worse gather on the first axis ties, and then wins on load.
        ("v5p-1024", (2, 256), {"axis1": 10_000}),
    ],
)
def test_it_finds_what_trying_everything_finds(kind, sizes, weights, prefer):
    found = placed(kind, sizes, weights=weights, prefer=prefer)
    means = [
        weighted_mean(layout, found.mesh.weights)
        for block in candidate_blocks(found.slices[0], found.mesh.size)
        for layout in every_layout(sizes, tuple(map(all_free, block.lines)), block.lines)
    ]
    assert score(overall(found.costs), prefer).coarse == min(score(mean, prefer).coarse for mean in means)


@pytest.mark.parametrize(
    ("kind", "sizes"), [("v6e-64", (8, 8)), ("v6e-256", (4, 8, 8)), ("v5p-384", (6, 4, 8)), ("tpu7x-128", (4, 4, 8))]
)
def test_under_a_baseline_it_finds_the_best_that_keeps_every_limit(kind, sizes):
    """The baseline favours the first axis, so the best without it is out of bounds."""
    baseline, free = placed(kind, sizes, weights={"axis0": 100, "axis1": 10}), placed(kind, sizes)
    limits = [cost.figures.gather for cost in baseline.costs]

    def keeps_limits(layout):
        return all(figures.gather <= limit for figures, limit in zip(layout, limits, strict=True))

    found = placed(kind, sizes, baseline=baseline)
    (block,) = candidate_blocks(found.slices[0], found.mesh.size)
    allowed = filter(keeps_limits, every_layout(sizes, tuple(map(all_free, block.lines)), block.lines))
    assert keeps_limits(cost.figures for cost in found.costs)
    assert not keeps_limits(cost.figures for cost in free.costs)
    assert overall(found.costs).gather == min(weighted_mean(each, found.mesh.weights).gather for each in allowed)


def test_a_top_digit_can_be_mirrored_after_the_rest_of_its_line_is_taken():
    """The busiest axis takes y in fours. Without a mirror over those, the gather would be 0.55."""
    assert overall(placed("v5p-1024", (8, 2, 32)).costs).gather < 0.53


def test_every_block_gets_a_look_before_the_work_runs_out(monkeypatch):
    """The first block is the compact 4x4x4, but the best is a whole layer, whose axes wrap."""
    monkeypatch.setattr(search, "WORK_LIMIT", 0)
    assert len({device.coords[2] for device in placed("v5p-1024", (64,)).devices}) == 1
