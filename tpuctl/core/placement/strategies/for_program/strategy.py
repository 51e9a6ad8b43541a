"""The entry to the search for a program: the best layouts on each block, with axes in ring order where that pays."""

import itertools
import math
from collections.abc import Sequence

from tpuctl.core.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, rank
from tpuctl.core.placement.request import PlacementRequest, gather_limits
from tpuctl.core.placement.strategies.auto.blocks import Block, candidate_blocks
from tpuctl.core.placement.strategies.auto.digits import CORE, ring_of_cells
from tpuctl.core.placement.strategies.for_program.climb import best_layouts
from tpuctl.core.placement.strategies.for_program.estimate import Estimator, Traffic
from tpuctl.core.placement.strategies.for_program.layouts import Layout, line_coordinates

WORK_LIMIT = 400_000  # as `Estimator` counts it, shared among the blocks
_FINALISTS = 2


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    assert request.program
    traffic, blocks = Traffic(request.program, mesh, gather_limits(request)), candidate_blocks(tpu_slice, mesh.size)
    found = [
        (estimate, block, layout)
        for block in blocks
        for estimate, layout in best_layouts(
            Estimator(traffic, block.lines, tpu_slice.topology), traffic.digits, block.lines, WORK_LIMIT // len(blocks)
        )
        if not estimate.excess
    ]
    if not found:
        raise PlacementError("no regular placement fits")
    finalists = [
        _in_ring_order(
            Assignment((tpu_slice,), mesh, _devices(tpu_slice, block, layout), "", program=request.program), request
        )
        for _, block, layout in sorted(found, key=lambda each: each[0])[:_FINALISTS]
    ]
    return list(min(finalists, key=lambda each: rank(each, request.prefer)).devices), []


def _devices(tpu_slice: Slice, block: Block, layout: Layout) -> tuple[Device, ...]:
    count = math.prod(line.length for line in block.lines)
    left, front, bottom, first_core = block.corner
    positions = zip(*(line_coordinates(slots, count) for slots in layout), strict=True)
    return tuple(tpu_slice.at[left + x, front + y, bottom + z, first_core + core] for x, y, z, core in positions)


def _in_ring_order(assignment: Assignment, request: PlacementRequest) -> Assignment:
    """Each axis in turn, unless that costs time: it changes the groups over parts of the axis, and permutes."""
    mesh, tpu_slice = assignment.mesh, assignment.slices[0]
    for axis in sorted(range(len(mesh.sizes)), key=lambda axis: -mesh.weights[axis]):
        if mesh.sizes[axis] > 2:
            places = mesh.groups(axis, range(mesh.size))
            order = _ring_order([assignment.devices[place] for place in places[0]], tpu_slice)
            moved = {
                group[at]: assignment.devices[group[source]] for group in places for at, source in enumerate(order)
            }
            ringed = Assignment(
                assignment.slices,
                mesh,
                tuple(moved[place] for place in range(mesh.size)),
                "",
                program=assignment.program,
            )
            assignment = min(assignment, ringed, key=lambda each: rank(each, request.prefer))
    return assignment


def _ring_order(group: Sequence[Device], tpu_slice: Slice) -> list[int]:
    """Indexes into a group that is a product of sets, as a ring through the grid of those sets."""
    topology, grid, closed, closest = tpu_slice.topology, [], [], []
    for physical, wraps in enumerate((*topology.wrap, False)):
        members = sorted({device.position[physical] for device in group})
        gaps = [
            (end - start) % tpu_slice.bounds[physical] for start, end in itertools.pairwise([members[-1], *members])
        ]
        first = gaps.index(max(gaps)) if wraps else 0  # members may sit together across the wraparound link
        grid.append(members[first:] + members[:first])
        closed.append(wraps and len(members) > 1 and gaps.count(max(gaps)) > 1)
        closest.append(min(gaps) or math.inf)
    index_at = {device.position: index for index, device in enumerate(group)}
    sides = [len(members) for members in grid]
    cells = ring_of_cells(sides[:CORE], closed[:CORE], sides[CORE], cheapest=closest.index(min(closest[:CORE])))
    return [index_at[grid[0][x], grid[1][y], grid[2][z], grid[3][core]] for x, y, z, core in cells]
