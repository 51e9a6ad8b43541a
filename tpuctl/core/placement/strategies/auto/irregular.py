"""The irregular placer, for a mesh that no block can hold: a size such as 5x2, or a slice with hosts missing.

There is no neat structure to search, so it builds a few plausible placements, costs each with the real model, and keeps
the best. One candidate is made in four steps:

1. Choose a *region*: just enough hosts, in a compact patch or in rows.
2. Choose a *tile*: a small box of chips, if possible one that a group of the busiest axis fills exactly.
3. *Walk* the region tile by tile along a snake, so that devices which are near in the walk are near on the slice. Cut
   the walk into runs, one for each group of the busiest axis.
4. Put each group in ring order. Then order the groups themselves, so that the other axes also take short steps.

A worked example: 5 replicas of 2 cores on a 4x4 slice. Ten devices need three hosts, and the first region is this L:

     0  1 |  2  3
     4  5 |  6  7
    ------+------
     .  . | 10 11
     .  . | 14 15

With upright tiles of two chips, the walk goes right and comes back: 0 4, 1 5, 2 6, 3 7, 11 15. Each pair is a replica.
The replicas lie along a line, so their ring is folded: first, third, fifth, fourth, second. The mean gather is 0.72.
With flat tiles in the same region, the replicas' own rings are as good but the ring across them is not, for 1.68.

>>> from tpuctl.core import PlacementRequest, assign, find_slices
>>> from tpuctl.core.placement.cost.axes import overall
>>> placed = assign(find_slices("v6e-16"), PlacementRequest(replicas=5, cores_per_replica=2))
>>> [[device.id for device in replica] for replica in placed.replicas], overall(placed.costs).gather
([[0, 4], [2, 6], [11, 15], [3, 7], [1, 5]], 0.72)
"""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from tpuctl.core.hardware.capture import renumbered
from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.cost.figures import Score
from tpuctl.core.placement.cost.traffic import shift_traffic
from tpuctl.core.placement.factors import boxes
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, keeps_limits, rank
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.rings import fold

# Devices, summed over candidates and axes, that may be costed. Work, not time, so that results repeat.
WORK_LIMIT = 90_000
_WORK_PER_CANDIDATE = 500  # what one costs besides its devices
_EXACT_TILES = 4
_SMALL_TILES = ((2, 2, 1), (1, 2, 1), (2, 1, 1), (1, 1, 1))  # which suit any mesh
_DIRECTIONS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


def place_irregularly(
    tpu_slice: Slice, mesh: Mesh, request: PlacementRequest, limits: Sequence[Limit] | None = None
) -> list[Device]:
    """The best of the candidates, within any baseline's limits. On a tie it is the first, which is the more compact."""
    made = candidates(tpu_slice, mesh)
    if len(made) == 1:
        return made[0]

    def cost_key(devices: list[Device]) -> tuple[bool, tuple[float, Score]]:
        placed = Assignment((tpu_slice,), mesh, tuple(devices), "auto", program=request.program)
        return not keeps_limits(placed, limits), rank(placed, request.prefer)

    return min(made, key=cost_key)


def candidates(tpu_slice: Slice, mesh: Mesh) -> list[list[Device]]:
    """A placement for each tile and region, as many as the work limit allows and at least one."""
    long_axes = sum(size > 1 for size in mesh.sizes)
    affordable = max(1, WORK_LIMIT // (mesh.size * long_axes + _WORK_PER_CANDIDATE))
    choices = itertools.product(_tiles(tpu_slice, mesh), _regions(tpu_slice, mesh.size))
    walks = (_walk(region, tile)[: mesh.size] for tile, region in itertools.islice(choices, affordable))
    return [_in_mesh_order(walk, mesh, tpu_slice.topology) for walk in walks]


def along_snake(cell: Sequence[int]) -> tuple[int, int, int]:
    """Sorts cells along a path that turns back at the end of each row and layer."""
    x, y, z = cell
    return z, -y if z % 2 else y, -x if (y + z) % 2 else x


def _regions(tpu_slice: Slice, device_count: int) -> list[list[Device]]:
    """A few sets of just enough hosts. Each fills one column of the hosts' grid after another, from the bottom up."""
    cells = host_grid(tpu_slice)
    grid_width = max(x for x, _, _ in cells.values()) + 1
    grid_depth = max(y for _, y, _ in cells.values()) + 1
    hosts_needed = device_count / len(next(iter(tpu_slice.hosts.values())))
    # Rounded first, so that a float error just above a whole root does not add a side.
    cube_side = math.ceil(round(hosts_needed ** (1 / tpu_slice.topology.dimensions), 6))
    # The footprint of a column: of a cube, of whole layers, of a thin tower, of a wall, and of one host.
    footprints = ((cube_side, cube_side), (grid_width, grid_depth), (2, 2), (1, grid_depth), (1, 1))
    regions: dict[frozenset[int], list[Device]] = {}
    for wide, deep in footprints:
        # Hosts with devices missing come last, or more hosts would be needed than the fewest.
        order = {
            host: (-len(tpu_slice.hosts[host]), y // deep, x // wide, along_snake((x, y, z)))
            for host, (x, y, z) in cells.items()
        }
        devices: list[Device] = []
        for host in sorted(order, key=order.__getitem__):
            if len(devices) >= device_count:
                break
            devices += tpu_slice.hosts[host]
        regions.setdefault(frozenset(device.host for device in devices), devices)
    return list(regions.values())


def host_grid(tpu_slice: Slice) -> dict[int, Coords]:
    """Where each host stands among the hosts."""
    corners = [min(device.coords for device in devices) for devices in tpu_slice.hosts.values()]
    return dict(zip(tpu_slice.hosts, _without_gaps(corners), strict=True))


def _tiles(tpu_slice: Slice, mesh: Mesh) -> list[tuple[int, ...]]:
    """Boxes that a group of the busiest axis fills exactly, the most compact and then the flattest first."""
    chips, spare = divmod(mesh.sizes[_lightest_first(mesh)[-1]], tpu_slice.devices_per_chip)
    exact = [] if spare else sorted(boxes(chips, tpu_slice.topology.shape), key=lambda box: (sum(box), box[2]))
    return list(dict.fromkeys([*exact[:_EXACT_TILES], *_SMALL_TILES]))


def _walk(region: list[Device], tile: Sequence[int]) -> list[Device]:
    """The devices of whole tiles along a snake. Broken tiles come last, so that they push no group out of its tile."""
    wide, deep, high = tile
    tiles: dict[Coords, list[Device]] = defaultdict(list)
    for device in sorted(region, key=lambda device: along_snake(device.coords)):
        x, y, z = device.coords
        tiles[x // wide, y // deep, z // high].append(device)
    whole = max(map(len, tiles.values()))
    order = sorted(tiles, key=lambda cell: (len(tiles[cell]) < whole, along_snake(cell)))
    return [device for cell in order for device in tiles[cell]]


def _lightest_first(mesh: Mesh) -> list[int]:
    return sorted(range(len(mesh.sizes)), key=lambda axis: (mesh.sizes[axis] > 1, mesh.weights[axis]))


def _in_mesh_order(walk: list[Device], mesh: Mesh, topology: Topology) -> list[Device]:
    """Read the walk as an array in which the busiest axis moves fastest, and put each axis in ring order."""
    *others, busiest = _lightest_first(mesh)
    size = mesh.sizes[busiest]
    devices = [device for group in _ringed_groups(walk, size, topology) for device in group]
    offsets = {busiest: list(range(size))}  # by axis, how far into `devices` each of its indexes moves
    stride = size
    for axis in reversed(others):
        # An axis has one order for all of its groups, so its first group stands for them.
        first_group = [devices[index * stride].coords for index in range(mesh.sizes[axis])]
        offsets[axis] = [index * stride for index in _ring_order(first_group, topology)]
        stride *= mesh.sizes[axis]
    return [devices[sum(chosen)] for chosen in itertools.product(*(offsets[axis] for axis in sorted(offsets)))]


def _ringed_groups(walk: list[Device], size: int, topology: Topology) -> Iterator[list[Device]]:
    """Each run of the walk in ring order. Groups of one outline share an order, so that they face the same way."""
    order_by_outline: dict[tuple[Coords, ...], list[int]] = {}
    for start in range(0, len(walk), size):
        group = sorted(walk[start : start + size], key=lambda device: along_snake(device.coords))
        chips = [device.coords for device in group]
        left, front, bottom = chips[0]
        outline = tuple((x - left, y - front, z - bottom) for x, y, z in chips)
        if outline not in order_by_outline:
            order_by_outline[outline] = _ring_order(chips, topology)
        yield [group[index] for index in order_by_outline[outline]]


def _ring_order(chips: Sequence[Coords], topology: Topology) -> list[int]:
    """Indexes into `chips`, which may repeat: as given, grown or folded, whichever has the least load and then hops."""
    given = list(range(len(chips)))
    if len(chips) < 4:  # every order is the same ring
        return given
    indexes_by_cell = defaultdict(list)
    for index, cell in enumerate(_without_gaps(chips)):
        indexes_by_cell[cell].append(index)
    grown = [index for cell in _grow(list(indexes_by_cell)) for index in indexes_by_cell[cell]]
    return min(given, grown, fold(given), key=lambda order: shift_traffic([[chips[at] for at in order]], topology))


def _without_gaps(chips: Sequence[Coords]) -> list[Coords]:
    """The chips with the empty rows between them closed up, so that a strided set can be treated as a dense one."""
    new_x, new_y, new_z = map(renumbered, zip(*chips, strict=True))
    return [(new_x[x], new_y[y], new_z[z]) for x, y, z in chips]


class _GrowingRing:
    """A ring with short steps through any set of chips.

    It is grown from a 2x2 square by *detours*. Where two free cells lie beside one of its steps, it can go out
    through one and back through the other, and every step is still one hop:

        A - B   .   becomes   A - B - E
        |   |                 |       |
        D - C   .             D - C - F

    Whole squares are taken in first, then pairs. A cell that is left over is put in beside a neighbour, at the price of
    one longer step.
    """

    def __init__(self, cells: Sequence[Coords]) -> None:
        self.free = set(cells)
        seed = next((square for square in map(_square, cells) if self.free.issuperset(square)), list(cells[:2]))
        self.first = seed[0]
        self.after = dict(zip(seed, seed[1:] + seed[:1], strict=True))  # each cell's successor
        self.free.difference_update(seed)

    def insert(self, start: Coords, detour: Sequence[Coords]) -> None:
        self.after.update(zip([start, *detour], [*detour, self.after[start]], strict=True))
        self.free.difference_update(detour)

    def take_detours(self, *, whole_squares: bool) -> None:
        """Try every step, and every new step that a detour makes, until none has free cells beside it."""
        todo = deque(self.after)
        while todo and self.free:
            start = todo.popleft()
            end = self.after[start]
            detour = next((way for way in _detours(start, end, whole_squares) if self.free.issuperset(way)), None)
            if detour and start != end:
                self.insert(start, detour)
                todo += [start, *detour]

    def take_single(self, cell: Coords, fallback: Coords) -> None:
        """After the neighbour from which the way onward is shortest; with no neighbour, after `fallback`."""
        neighbours = [near for direction in _DIRECTIONS if (near := _moved(cell, direction)) in self.after]
        self.insert(min(neighbours, key=lambda near: _distance(cell, self.after[near]), default=fallback), [cell])

    def in_order(self) -> list[Coords]:
        ring = [self.first]
        while len(ring) < len(self.after):
            ring.append(self.after[ring[-1]])
        return ring


def _grow(cells: Sequence[Coords]) -> list[Coords]:
    ring = _GrowingRing(cells)
    ring.take_detours(whole_squares=True)
    ring.take_detours(whole_squares=False)
    for previous, cell in zip([ring.first, *cells], cells, strict=False):
        if cell in ring.free:
            ring.take_single(cell, fallback=previous)
    return ring.in_order()


def _detours(start: Coords, end: Coords, whole_squares: bool) -> Iterator[list[Coords]]:
    """Ways from `start` to `end` through the two cells beside that step, or through the whole square that has them."""
    for direction in _DIRECTIONS:
        first, last = _moved(start, direction), _moved(end, direction)
        square = _square(first)
        if not whole_squares:
            yield [first, last]
        elif last in square:
            entry = square.index(first)
            turn = -1 if square[(entry + 1) % 4] == last else 1  # the long way round, so that `last` comes last
            yield [square[(entry + turn * step) % 4] for step in range(4)]


def _square(cell: Coords) -> list[Coords]:
    """The aligned 2x2 square that holds a cell, in ring order. Among chips, that is a host."""
    x, y, z = cell[0] // 2 * 2, cell[1] // 2 * 2, cell[2]
    return [(x, y, z), (x + 1, y, z), (x + 1, y + 1, z), (x, y + 1, z)]


def _moved(cell: Coords, direction: Coords) -> Coords:
    return cell[0] + direction[0], cell[1] + direction[1], cell[2] + direction[2]


def _distance(first: Coords, second: Coords) -> int:
    return sum(abs(start - end) for start, end in zip(first, second, strict=True))
