"""A short-stepped ring through any set of chips."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.traffic import shift_traffic
from tpuctl.core.placement.strategies.rings import fold

_DIRECTIONS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


def ring_order(chips: Sequence[Coords], topology: Topology) -> list[int]:
    """Indexes into `chips`, which may repeat, in the best ring order of the few that are tried."""
    given = list(range(len(chips)))
    if len(chips) < 4:
        return given
    # Closing the gaps between rows lets a strided group be treated as a dense one.
    ranks = [{at: rank for rank, at in enumerate(sorted(set(column)))} for column in zip(*chips, strict=True)]
    cells = defaultdict(list)
    for index, (x, y, z) in enumerate(chips):
        cells[ranks[0][x], ranks[1][y], ranks[2][z]].append(index)
    grown = [index for cell in _grow(list(cells)) for index in cells[cell]]
    return min(given, grown, fold(given), key=lambda order: shift_traffic([[chips[i] for i in order]], topology))


def _moved(cell: Coords, by: Coords) -> Coords:
    return cell[0] + by[0], cell[1] + by[1], cell[2] + by[2]


def _square(cell: Coords) -> list[Coords]:
    """The aligned 2x2 square that holds a cell, in ring order."""
    x, y, z = cell[0] & ~1, cell[1] & ~1, cell[2]
    return [(x, y, z), (x + 1, y, z), (x + 1, y + 1, z), (x, y + 1, z)]


def _detours(start: Coords, end: Coords, whole_squares: bool) -> Iterator[list[Coords]]:
    """Ways from `start` to `end` through the cells beside that step."""
    for direction in _DIRECTIONS:
        first, last = _moved(start, direction), _moved(end, direction)
        square = _square(first)
        if not whole_squares:
            yield [first, last]
        elif last in square:
            way = -1 if square[(square.index(first) + 1) % 4] == last else 1
            yield [square[(square.index(first) + way * step) % 4] for step in range(4)]


def _grow(cells: list[Coords]) -> list[Coords]:
    """Grow a ring by detours: through whole squares (hosts) first, then pairs, and last through single cells."""
    free = set(cells)
    seed = next((square for square in map(_square, cells) if free.issuperset(square)), cells[:2])
    after = dict(zip(seed, seed[1:] + seed[:1], strict=True))
    free -= set(seed)

    def insert(start: Coords, detour: list[Coords]) -> None:
        after.update(zip([start, *detour], [*detour, after[start]], strict=True))
        free.difference_update(detour)

    for whole_squares in (True, False):
        todo = deque(after)
        while todo and free:
            start = todo.popleft()
            detour = next((way for way in _detours(start, after[start], whole_squares) if free.issuperset(way)), None)
            if detour and start != after[start]:
                insert(start, detour)
                todo += [start, *detour]
    latest = seed[0]
    for cell in cells:
        if cell in free:
            near = [other for direction in _DIRECTIONS if (other := _moved(cell, direction)) in after]
            insert(min(near, key=lambda other: _apart(cell, after[other]), default=latest), [cell])
        latest = cell
    ring = [seed[0]]
    while len(ring) < len(cells):
        ring.append(after[ring[-1]])
    return ring


def _apart(first: Coords, second: Coords) -> int:
    return sum(abs(a - b) for a, b in zip(first, second, strict=True))
