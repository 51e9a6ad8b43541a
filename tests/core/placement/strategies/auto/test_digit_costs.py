"""The closed form that the search ranks by, against the model that the result is then reported in."""

import math

import pytest
from hypothesis import assume, given, settings, strategies

from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.all_to_all import all_to_all_load
from tpuctl.core.placement.cost.traffic import figures_and_penalty, gather_time
from tpuctl.core.placement.factors import divisors
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.strategies.auto.digit_choices import all_free, digit_choices
from tpuctl.core.placement.strategies.auto.digit_costs import digit_all_to_all, digit_figures
from tpuctl.core.placement.strategies.auto.digits import Line, lay_out, ring_cells
from tpuctl.core.placement.strategies.auto.side_costs import counted_cells, union_gather

# A line of a block, and the side of the slice along it. Real rings are multiples of 4.
LINES = strategies.one_of(
    strategies.sampled_from([4, 8, 12, 16, 20, 24]).map(lambda side: (Line(side, True, True), side, True)),
    strategies.integers(1, 9).map(lambda side: (Line(side, True, False), side, False)),
    strategies.integers(1, 6).map(lambda length: (Line(length, False, False), 8, False)),
    strategies.integers(1, 6).map(lambda length: (Line(length, False, False), 16, True)),
)


@strategies.composite
def regular_placements(draw):
    """A block, and any division of all its digits among up to four axes."""
    chosen = draw(strategies.tuples(LINES, LINES, LINES).filter(lambda c: math.prod(e[0].length for e in c) <= 1024))
    lines, shape, wrap = zip(*chosen, strict=True)
    lines = (*lines, Line(draw(strategies.integers(1, 2)), True, False))
    sizes, left = [], math.prod(line.length for line in lines)
    while left > 1:
        sizes.append(left if len(sizes) == 3 else draw(strategies.sampled_from(divisors(left)[1:])))
        left //= sizes[-1]

    def divide(free, sizes):
        if not sizes:
            return []
        options = digit_choices(sizes[0], free, lines, later_axes=len(sizes) - 1)
        mirrored = [option for option in options if any(digit.mirror for digit in option[0])]
        if mirrored and draw(strategies.booleans()):  # which are too few to come up often by themselves
            options = mirrored
        for digits, leftovers in draw(strategies.permutations(options)):
            if (rest := divide(leftovers, sizes[1:])) is not None:
                return [digits, *rest]
        return None

    axes = divide(tuple(map(all_free, lines)), sizes)
    assume(axes)
    return Topology(shape, 3, wrap), lines, sizes, axes


@settings(max_examples=400)
@given(regular_placements())
def test_the_two_cost_models_agree(case):
    topology, lines, sizes, axes = case
    positions = lay_out(axes, [ring_cells(digits, lines) for digits in axes], lines)
    assert len(set(positions)) == math.prod(line.length for line in lines)
    mesh = make_mesh([str(axis) for axis in range(len(sizes))], sizes)
    for axis, digits in enumerate(axes):
        groups = mesh.groups(axis, [position[:3] for position in positions])
        walked = figures_and_penalty(groups, topology)[0]
        assert digit_all_to_all(digits, lines) == pytest.approx(all_to_all_load(groups, topology), abs=2e-6), (
            digits,
            lines,
        )
        assert list(digit_figures(digits, lines)) == pytest.approx(list(walked), abs=2e-6), (digits, lines)


@settings(max_examples=100)
@given(regular_placements())
def test_counting_changes_no_gather_and_side_costs_are_the_models(case):
    topology, lines, sizes, axes = case
    chips = [position[:3] for position in lay_out(axes, [counted_cells(digits, lines) for digits in axes], lines)]
    mesh = make_mesh([str(axis) for axis in range(len(sizes))], sizes)
    for axis, digits in enumerate(axes):
        assert gather_time(mesh.groups(axis, chips), topology) == pytest.approx(digit_figures(digits, lines)[0], 1e-5)
    if len(axes) > 1:
        first_two = make_mesh(["both", "rest"], [sizes[0] * sizes[1], math.prod(sizes[2:])]).groups(0, chips)
        assert union_gather(axes, (0, 1), lines) == pytest.approx(gather_time(first_two, topology))
