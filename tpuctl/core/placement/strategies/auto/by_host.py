"""Placements in which each host fills a box of the mesh, for `keep_hosts`.

Where the search has chosen digits, only the order is left to choose: each axis goes through one host's members before
the next host's. Here is an axis of 8 on 4x2 chips, where a host holds 2x2:

    as a plain ring    0 1 | 2 3        by host    0 1 | 4 5
                       7 6 | 5 4                   2 3 | 6 7

>>> lines = [Line(4, True, False), Line(2, True, False), *[Line(1, True, False)] * 2]
>>> [cell[:2] for cell in cells_by_host((Digit(4), Digit(2), Digit(1), Digit(1)), lines, (2, 2, 1, 1))][:5]
[(0, 0), (1, 0), (0, 1), (1, 1), (2, 0)]

Where it has not, the mesh is cut into *tiles* that a host can hold, and each tile gets a host of its own. Three cores
for each replica make tiles of 1x3 on hosts of four chips, and leave a chip idle on each.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tpuctl.core.base.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.hosts import fits_in_a_host
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, rank
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.auto.digits import CORE, AxisDigits, Digit, Line, member_grid, tightest_axis
from tpuctl.core.placement.strategies.auto.irregular import along_snake, host_grid
from tpuctl.core.placement.strategies.rings import Cell, grid_ring

_WORK_LIMIT = 30_000  # in devices, summed over the tiles that are tried


def cells_by_host(digits: AxisDigits, lines: Sequence[Line], host: Sequence[int]) -> list[Cell]:
    """An axis's cells, with its hosts in ring order."""
    in_host = [_members_in_host(digit, side) for digit, side in zip(digits, host, strict=True)]
    sides = [math.ceil(digit.radix / members) for digit, members in zip(digits, in_host, strict=True)]
    closed = [closes and side > 2 for closes, side in zip(member_grid(digits, lines)[1], sides, strict=False)]
    cells: list[Cell] = []
    for chip in grid_ring(sides[:CORE], closed, tightest_axis(digits)):
        for core in range(sides[CORE]):
            xs, ys, zs, cores = (
                range(at * members, min((at + 1) * members, digit.radix))
                for at, members, digit in zip((*chip, core), in_host, digits, strict=True)
            )
            cells += [(x, y, z, each) for z in zs for y in ys for x in xs for each in cores]
    return cells


def most_replicas_by_host(tpu_slice: Slice, cores: int) -> int:
    sizes = list(map(len, tpu_slice.hosts.values()))
    widths = [cores] if fits_in_a_host(cores, tpu_slice) else range(1, max(sizes) + 1)
    return max(
        sum(size >= rows * width for size in sizes) // math.ceil(cores / width) * rows
        for width in widths
        for rows in range(1, max(sizes) // width + 1)
    )


def place_in_tiles(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> list[Device]:
    """The cheapest of the ways that take the fewest hosts."""
    cells = host_grid(tpu_slice)
    hosts = [tpu_slice.hosts[host] for host in sorted(cells, key=lambda host: along_snake(cells[host]))]
    whole_axes = mesh.sizes[1:] if fits_in_a_host(mesh.cores_per_replica, tpu_slice) else ()
    tiles_by_hosts_needed = defaultdict(list)
    for tile in _tiles(mesh.sizes, max(map(len, hosts))):
        needed = math.prod(math.ceil(size / side) for size, side in zip(mesh.sizes, tile, strict=True))
        if whole_axes in ((), tile[1:]) and needed <= sum(len(each) >= math.prod(tile) for each in hosts):
            tiles_by_hosts_needed[needed].append(tile)
    if not tiles_by_hosts_needed:
        raise PlacementError("no tiles fit")
    tiles = tiles_by_hosts_needed[min(tiles_by_hosts_needed)][: max(1, _WORK_LIMIT // mesh.size)]
    made = (Assignment((tpu_slice,), mesh, _tiled(mesh, each, hosts), "", program=request.program) for each in tiles)
    return list(min(made, key=lambda each: rank(each, request.prefer)).devices)


def _members_in_host(digit: Digit, side: int) -> int:
    return min(digit.radix, max(1, side // digit.stride))


def _tiles(sizes: Sequence[int], room: int) -> Iterator[tuple[int, ...]]:
    """Every box of the mesh that has at most `room` places, those that lie along the last axes first."""
    if not sizes:
        yield ()
        return
    for side in range(min(sizes[-1], room), 0, -1):
        for rest in _tiles(sizes[:-1], room // side):
            yield (*rest, side)


def _tiled(mesh: Mesh, tile: Sequence[int], hosts: Sequence[Sequence[Device]]) -> tuple[Device, ...]:
    roomy = (sorted(each, key=lambda one: along_snake(one.coords)) for each in hosts if len(each) >= math.prod(tile))
    free: dict[tuple[int, ...], Iterator[Device]] = defaultdict(lambda: iter(next(roomy)))
    indexes = itertools.product(*map(range, mesh.sizes))
    return tuple(next(free[tuple(at // side for at, side in zip(index, tile, strict=True))]) for index in indexes)
