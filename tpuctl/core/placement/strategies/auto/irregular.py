"""Placing a mesh where no block of its size exists: walk the hosts tile by tile, and cut the walk into groups."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.axes import axis_costs, overall, rank
from tpuctl.core.placement.mesh import Mesh, boxes
from tpuctl.core.placement.strategies.auto.tours import ring_order

# Devices, summed over candidates and axes, that may be scored. Work, not time, so that results repeat.
WORK_LIMIT = 90_000


def place_irregularly(part: Slice, mesh: Mesh, prefer: str) -> list[Device]:
    affordable = max(1, WORK_LIMIT // (mesh.size * sum(size > 1 for size in mesh.sizes) + 500))
    regions = _regions(part, mesh.size)
    walks = (_walk(region, tile)[: mesh.size] for tile in _tiles(part, mesh) for region in regions)
    candidates = [_in_ring_order(walk, mesh, part) for walk in itertools.islice(walks, affordable)]
    if len(candidates) == 1:
        return candidates[0]
    slices = [part] * (part.devices[0].slice + 1)
    return min(candidates, key=lambda devices: rank(overall(axis_costs(slices, mesh, devices)), prefer))


def _snake_key(cell: Sequence[int]) -> tuple[int, int, int]:
    """Sorts cells along a path that turns back at the end of each row and layer."""
    x, y, z = cell
    return z, -y if z % 2 else y, -x if (y + z) % 2 else x


def _regions(part: Slice, size: int) -> list[list[Device]]:
    """A few sets of just enough hosts, from compact to long."""
    corners = {host: min(device.coords for device in devices) for host, devices in part.hosts.items()}
    rows = [sorted(set(column)) for column in zip(*corners.values(), strict=True)]
    cells = {host: [row.index(at) for row, at in zip(rows, corner, strict=True)] for host, corner in corners.items()}
    side = math.ceil(round((size / len(next(iter(part.hosts.values())))) ** (1 / part.topology.dimensions), 6))
    regions: dict[frozenset[int], list[Device]] = {}
    for wide, deep in ((side, side), (len(rows[0]), len(rows[1])), (2, 2), (1, len(rows[1])), (1, 1)):
        keys = {
            host: (-len(part.hosts[host]), y // deep, x // wide, _snake_key((x, y, z)))
            for host, (x, y, z) in cells.items()
        }
        devices: list[Device] = []
        for host in sorted(keys, key=keys.__getitem__):
            if len(devices) < size:
                devices += part.hosts[host]
        regions.setdefault(frozenset(device.host for device in devices), devices)
    return list(regions.values())


def _tiles(part: Slice, mesh: Mesh) -> Iterator[tuple[int, ...]]:
    """Blocks of chips that the busiest axis fills exactly, the most compact first; then some that suit any mesh."""
    chips, spare = divmod(mesh.sizes[_axis_order(mesh)[-1]], part.devices_per_chip)
    exact = [] if spare else sorted(boxes(chips, part.topology.shape), key=lambda box: (sum(box), box[2]))
    yield from dict.fromkeys([*exact[:4], (2, 2, 1), (1, 2, 1), (2, 1, 1), (1, 1, 1)])


def _walk(region: list[Device], tile: Sequence[int]) -> list[Device]:
    """The devices of whole tiles along a snake, and then those of broken tiles."""
    wide, deep, high = tile
    tiles: dict[Coords, list[Device]] = defaultdict(list)
    for device in sorted(region, key=lambda device: _snake_key(device.coords)):
        x, y, z = device.coords
        tiles[x // wide, y // deep, z // high].append(device)
    full = max(map(len, tiles.values()))
    order = sorted(tiles, key=lambda cell: (len(tiles[cell]) < full, _snake_key(cell)))
    return [device for cell in order for device in tiles[cell]]


def _axis_order(mesh: Mesh) -> list[int]:
    return sorted(range(len(mesh.sizes)), key=lambda axis: (mesh.sizes[axis] > 1, mesh.weights[axis]))


def _in_ring_order(walk: list[Device], mesh: Mesh, part: Slice) -> list[Device]:
    """Give each run of the walk to the busiest axis as a ring, then renumber the other axes to shorten their steps."""
    *others, busiest = _axis_order(mesh)
    size = mesh.sizes[busiest]
    orders: dict[tuple[Coords, ...], list[int]] = {}
    ringed: list[Device] = []
    for start in range(0, len(walk), size):
        group = sorted(walk[start : start + size], key=lambda device: _snake_key(device.coords))
        left, front, bottom = group[0].coords
        outline = tuple((x - left, y - front, z - bottom) for x, y, z in (device.coords for device in group))
        if outline not in orders:
            orders[outline] = ring_order([device.coords for device in group], part.topology)
        ringed += [group[index] for index in orders[outline]]
    offsets = {busiest: list(range(size))}
    step = size
    for axis in reversed(others):
        line = [ringed[index * step].coords for index in range(mesh.sizes[axis])]
        offsets[axis] = [index * step for index in ring_order(line, part.topology)]
        step *= mesh.sizes[axis]
    return [ringed[sum(place)] for place in itertools.product(*(offsets[axis] for axis in sorted(offsets)))]
