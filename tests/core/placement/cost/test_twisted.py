"""A twisted torus, against a bare graph of its links."""

import math
import random

import pytest

from tests.support import scorer
from tests.support.programs import collective, module
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices, read_program
from tpuctl.core.placement.cost.all_to_all import all_to_all_load
from tpuctl.core.placement.cost.traffic import figures_and_penalty, gather_time
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.strategies.auto.blocks import candidate_blocks
from tpuctl.core.placement.strategies.auto.digit_choices import all_free, digit_choices
from tpuctl.core.placement.strategies.auto.digit_costs import digit_figures
from tpuctl.core.placement.strategies.auto.digits import Digit, lay_out, ring_cells

SHAPES = ["4x4x8", "4x8x8", "8x4x4"]


def twisted(shape):
    return find_slices("v5p", f"{shape}_twisted")[0]


@pytest.mark.parametrize("shape", SHAPES)
def test_hops_are_those_of_the_shortest_route(shape):
    topology = twisted(shape).topology
    for start in ((0, 0, 0), (3, 1, 2)):
        routes = scorer.TwistedGrid(topology.shape).routes_from(start)
        assert len(routes) == topology.chips
        assert all(topology.distance(start, end) == len(found[0]) for end, found in routes.items())


@pytest.mark.parametrize(("shape", "gain"), [("4x4x8", 1.75), ("4x8x8", 1.39)])
def test_the_gain_of_an_all_to_all_among_all(shape, gain):
    regular, own = (
        assign(find_slices("v4", f"{shape}_{suffix}"), PlacementRequest(mesh="expert=-1")).costs[0].all_to_all
        for suffix in ("untwisted", "twisted")
    )
    assert regular / own == pytest.approx(gain, abs=0.006)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("size", "stride", "is_shuffled"), [(4, 1, False), (4, 4, False), (8, 16, False), (16, 2, False), (4, 1, True)]
)
def test_an_all_to_all_gets_the_graphs_load(shape, size, stride, is_shuffled):
    tpu_slice = twisted(shape)
    chips = [device.coords for device in tpu_slice.devices]
    chips = random.Random(0).sample(chips, len(chips)) if is_shuffled else chips
    groups = make_mesh("abc", [len(chips) // size // stride, size, stride]).groups(1, chips)
    expected = scorer.TwistedGrid(tpu_slice.topology.shape).all_to_all(groups)
    assert all_to_all_load(groups, tpu_slice.topology) == pytest.approx(expected)


def test_a_gather_has_the_twisted_links_that_join_its_members():
    tpu_slice = twisted("4x4x8")
    topology, chips = tpu_slice.topology, [device.coords for device in tpu_slice.devices]

    def gather(key):
        return gather_time([[chip for chip in chips if key(chip) == each] for each in set(map(key, chips))], topology)

    assert gather(lambda chip: chip[0]) == 31 / 32 / 4  # planes of y and z
    assert gather(lambda chip: chip[2]) == 15 / 16 / 2  # planes of x and y, which their twisted links leave
    assert gather(lambda chip: chip[1:]) == 3 / 4  # lines along x
    walk = [(at % 4, 0, at // 4 * 4) for at in range(8)]
    assert figures_and_penalty([walk], topology)[0] == (7 / 8 / 2, 1, 1)
    assert figures_and_penalty([walk[3:5]], topology)[0] == (0.5, 1, 1)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_searchs_gather_is_the_models(shape):
    tpu_slice, chance, checked = twisted(shape), random.Random(0), 0
    count = len(tpu_slice.devices)
    ((_, lines),) = candidate_blocks(tpu_slice, count)
    for size in (2, 4, 16, 32):
        first = digit_choices(size, tuple(map(all_free, lines)), lines, later_axes=1)
        for digits, leftovers in chance.sample(first, min(len(first), 8)):
            axes = [digits, chance.choice(digit_choices(count // size, leftovers, lines, later_axes=0))[0]]
            chips = [position[:3] for position in lay_out(axes, [ring_cells(each, lines) for each in axes], lines)]
            for axis, each in enumerate(axes):
                if math.isfinite(closed_form := digit_figures(each, lines).gather):
                    groups = make_mesh("ab", [size, count // size]).groups(axis, chips)
                    assert closed_form == pytest.approx(gather_time(groups, tpu_slice.topology), abs=1e-5), axes
                    checked += 1
    assert checked > 30


def test_the_search_can_go_round_a_short_axis():
    tpu_slice = twisted("4x4x8")
    ((_, lines),) = candidate_blocks(tpu_slice, 128)
    walk = (Digit(1), Digit(4), Digit(2, stride=4), Digit(1))
    chips = [position[:3] for position in lay_out([walk], [ring_cells(walk, lines)], lines)]
    assert digit_figures(walk, lines) == figures_and_penalty([chips], tpu_slice.topology)[0] == (0.4375, 1, 1)


def test_the_search_gives_the_busy_axis_the_planes_that_keep_their_links():
    program = read_program(module(128, collective("all-gather", "[4,32]<=[32,4]T(1,0)", 10**11)))
    for traffic in ({}, {"weights": {"fsdp": 10}}, {"program": program}):
        placed = assign(twisted("4x4x8"), PlacementRequest(mesh="fsdp=32,tensor=4", **traffic))
        assert placed.costs[0].figures.gather == round(31 / 32 / 4, 6) and not placed.notes
    assert placed.step.seconds == 31 / 32 / 4


def test_a_program_finds_the_line_that_still_closes():
    """The conventional placement gives `tensor` the x axis, which a twist leaves open."""
    program = read_program(module(128, collective("all-gather", "[32,4]<=[128]", 10**11)))
    placed = assign(twisted("4x4x8"), PlacementRequest(mesh="fsdp=32,tensor=4", program=program))
    assert (placed.step.seconds, placed.baseline.step.seconds) == (0.375, 0.75)


def test_a_permute_goes_over_a_twisted_link():
    slices = (twisted("4x4x8"),)
    ends = [slices[0].at[position].id for position in ((3, 0, 0, 0), (0, 0, 4, 0), (2, 0, 0, 0), (1, 0, 4, 0))]
    program = read_program(module(128, collective("collective-permute", [ends[:2], ends[2:]], 10**11)))
    placed = Assignment(slices, make_mesh(["all"], [128]), slices[0].devices, "any", program=program)
    assert placed.step.seconds == pytest.approx(2)
