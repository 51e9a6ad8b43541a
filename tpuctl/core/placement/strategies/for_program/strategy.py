"""The entry to the search for a program: the best layouts on each block, with axes in ring order where that pays."""

import math
from collections.abc import Sequence

from tpuctl.core.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, rank
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.auto.blocks import Block, candidate_blocks, devices_at
from tpuctl.core.placement.strategies.for_program.climb import best_layouts
from tpuctl.core.placement.strategies.for_program.estimate import Estimator, Traffic
from tpuctl.core.placement.strategies.for_program.layouts import Layout, line_coordinates
from tpuctl.core.placement.strategies.reordering import in_ring_order

WORK_LIMIT = 400_000  # as `Estimator` counts it, shared among the blocks
_FINALISTS = 2


def place(
    tpu_slice: Slice, mesh: Mesh, request: PlacementRequest, limits: Sequence[Limit] | None = None
) -> tuple[list[Device], list[str]]:
    assert request.program
    traffic = Traffic(request.program, tpu_slice, mesh, limits, keep_hosts=request.keep_hosts)
    blocks = candidate_blocks(tpu_slice, mesh.size)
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
        _with_rings(
            Assignment((tpu_slice,), mesh, _devices(tpu_slice, block, layout), "", program=request.program), request
        )
        for _, block, layout in sorted(found, key=lambda each: each[0])[:_FINALISTS]
    ]
    return list(min(finalists, key=lambda each: rank(each, request.prefer)).devices), []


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
