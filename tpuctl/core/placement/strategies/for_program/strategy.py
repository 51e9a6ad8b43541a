"""The search for a program: hill climbing among the layouts of each block, and then ring order where that pays.

A climb takes any step to a neighbour that lowers the time, until there is none. It can stop short of the best, so there
are many climbs, from layouts that a seeded generator draws. They use the rough time, which is quick. The best few then
climb on with the fine time.

A worked example: on an open line of 4, a program gathers 100 bytes over the high digit of a partition's number, and 10
over the low one. A digit whose pairs are neighbours costs 0.5 a byte, and one whose pairs interleave costs 1.

    layout                       partitions along the line   high   low    time
    the start                    0 1 2 3                     1      0.5    105
    the digits change places     0 2 1 3                     0.5    1      60     lower, so the step is taken
    they change back             0 1 2 3                     1      0.5    105    no step is lower, so the climb ends

The search is limited by work and never by the clock, so that every process of a job finds the same layout.
"""

import math
import random
from collections.abc import Callable, Sequence

from tpuctl.core.base.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, rank
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.auto.blocks import Block, candidate_blocks, devices_at
from tpuctl.core.placement.strategies.auto.digits import Line
from tpuctl.core.placement.strategies.for_program.estimate import Estimate, Estimator, Traffic
from tpuctl.core.placement.strategies.for_program.layouts import (
    Layout,
    MeshDigit,
    line_coordinates,
    neighbours,
    random_layout,
)
from tpuctl.core.placement.strategies.reordering import in_ring_order

WORK_LIMIT = 400_000  # as `Estimator` counts it, shared among the blocks
_TIMED_IN_FULL = 2
_MOST_CLIMBS = 60
_FINE_CLIMBS = 4
_WORST = Estimate(math.inf, math.inf)
_NOISE = 1e-12  # a gain of this share may come from rounding alone


def place(
    tpu_slice: Slice, mesh: Mesh, request: PlacementRequest, limits: Sequence[Limit] | None = None
) -> tuple[list[Device], list[str]]:
    assert request.program
    traffic = Traffic(request.program, tpu_slice, mesh, limits, keep_hosts=request.keep_hosts)
    blocks = candidate_blocks(tpu_slice, mesh.size)
    found = [
        (estimate, block, layout)
        for block in blocks
        for estimate, layout in _best_layouts(
            Estimator(traffic, block.lines, tpu_slice.topology), traffic.digits, block.lines, WORK_LIMIT // len(blocks)
        )
        if not estimate.excess
    ]
    if not found:
        raise PlacementError("no regular placement fits")
    best = [
        _with_rings(
            Assignment((tpu_slice,), mesh, _devices(tpu_slice, block, layout), "", program=request.program), request
        )
        for _, block, layout in sorted(found, key=lambda each: each[0])[:_TIMED_IN_FULL]
    ]
    return list(min(best, key=lambda each: rank(each, request.prefer)).devices), []


def _devices(tpu_slice: Slice, block: Block, layout: Layout) -> tuple[Device, ...]:
    count = math.prod(line.length for line in block.lines)
    return tuple(devices_at(tpu_slice, block, zip(*(line_coordinates(slots, count) for slots in layout), strict=True)))


def _with_rings(assignment: Assignment, request: PlacementRequest) -> Assignment:
    """Each axis in turn, unless that costs time: it changes the groups over parts of the axis, and permutes."""
    mesh = assignment.mesh
    for axis in sorted(range(len(mesh.sizes)), key=lambda axis: -mesh.weights[axis]):
        if mesh.sizes[axis] > 2 and (ringed := in_ring_order(assignment, axis, keep_hosts=request.keep_hosts)):
            assignment = min(assignment, ringed, key=lambda each: rank(each, request.prefer))
    return assignment


def _best_layouts(
    estimator: Estimator, digits: Sequence[MeshDigit], lines: Sequence[Line], work_limit: int
) -> list[tuple[Estimate, Layout]]:
    """A few, with their fine times. Half of the work goes to each kind of climb."""
    rng, tops = random.Random(0), {}
    for _ in range(_MOST_CLIMBS):
        start = random_layout(digits, lines, rng)
        time, top = _hill_climb(start, lines, lambda layout, _: estimator.rough(layout), lambda: False)
        tops[top] = time
        if estimator.work > work_limit // 2:
            break
    # The first of each rough time, since those that tie are mostly the same layout turned round.
    distinct = {time: top for top, time in reversed(tops.items())}
    starts = [distinct[time] for time in sorted(distinct)[:_FINE_CLIMBS]]
    return [_hill_climb(start, lines, estimator.fine, lambda: estimator.work > work_limit) for start in starts]


def _hill_climb(
    layout: Layout,
    lines: Sequence[Line],
    estimate: Callable[[Layout, Estimate], Estimate],
    is_out_of_work: Callable[[], bool],
) -> tuple[Estimate, Layout]:
    best = estimate(layout, _WORST)
    while True:
        start = layout
        for near in neighbours(start, lines):
            if is_out_of_work():
                break
            to_beat = Estimate(best.excess, best.time * (1 - _NOISE))
            if (found := estimate(near, to_beat)) < to_beat:
                best, layout = found, near
        if layout is start:
            return best, layout
