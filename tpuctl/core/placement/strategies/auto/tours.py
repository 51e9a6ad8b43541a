"""Tours: a ring with short steps through any set of chips.

The ring is grown from a 2x2 square by *detours*. Where two free cells lie beside one of its steps, the ring can go out
through one and back through the other, and every step is still one hop:

    A - B   .   becomes   A - B - E
    |   |                 |       |
    D - C   .             D - C - F

Whole squares are taken in first, then pairs. A cell that is left over is put in beside a neighbour, at the price of one
longer step.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from tpuctl.core.hardware.capture import renumbered
from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.traffic import shift_traffic
from tpuctl.core.placement.strategies.rings import fold

_DIRECTIONS = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


def ring_order(chips: Sequence[Coords], topology: Topology) -> list[int]:
    """Indexes into `chips`, which may repeat: as given, grown or folded, whichever has the least load and then hops."""
    given = list(range(len(chips)))
    if len(chips) < 4:  # every order is the same ring
        return given
    indexes_by_cell = defaultdict(list)
    for index, cell in enumerate(without_gaps(chips)):
        indexes_by_cell[cell].append(index)
    grown = [index for cell in _grow(list(indexes_by_cell)) for index in indexes_by_cell[cell]]
    return min(given, grown, fold(given), key=lambda order: shift_traffic([[chips[at] for at in order]], topology))


def without_gaps(chips: Sequence[Coords]) -> list[Coords]:
    """The chips with the empty rows between them closed up, so that a strided set can be treated as a dense one."""
    new_x, new_y, new_z = map(renumbered, zip(*chips, strict=True))
    return [(new_x[x], new_y[y], new_z[z]) for x, y, z in chips]


class _GrowingRing:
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
