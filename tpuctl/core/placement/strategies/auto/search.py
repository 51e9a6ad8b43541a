"""Branch and bound over regular placements: the busiest axis picks its digits first, from what is left."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.axes import rank
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.mesh import Mesh, divisors
from tpuctl.core.placement.strategies.auto.digits import UNUSED, Digit, Line, figures

# Choices that may be weighed before the best so far is returned. Work, not time, so that results repeat.
WORK_LIMIT = 250_000
_RANK_RESOLUTION = 2e-4

Cost = tuple[float, float, float]
Digits = tuple[Digit, ...]


class Room(NamedTuple):
    """What is left of a physical axis."""

    gaps: tuple[tuple[int, int], ...]  # (stride, radix) of each run of digits that no axis has yet
    cuts: tuple[int, ...]  # the strides between digits, where a mirror can start; kept while one still can


class Layout(NamedTuple):
    block: int  # which of the candidate blocks
    axes: tuple[Digits, ...]


@lru_cache(maxsize=4096)
def _choices(room: Room, line: Line) -> dict[int, list[tuple[Digit, Room]]]:
    """By radix, each digit that can be taken from `room`, and what it leaves."""
    choices = {1: [(UNUSED, room)]}
    for gap in room.gaps:
        low, span = gap
        others = [other for other in room.gaps if other != gap]
        for radix in divisors(span)[1:]:
            for below in divisors(span // radix):
                stride = low * below
                gaps = [*others, (low, below), (stride * radix, span // below // radix)]
                found = choices.setdefault(radix, [])
                found.append((Digit(radix, stride), _room(gaps, (*room.cuts, stride, stride * radix), line)))
                if line.wraps and radix == 2 and stride * 2 == line.length:
                    found += _mirrored(stride, gaps, room.cuts, line)
    return choices


def _mirrored(
    stride: int, gaps: list[tuple[int, int]], cuts: tuple[int, ...], line: Line
) -> Iterator[tuple[Digit, Room]]:
    """A mirror starts between two digits, or it would reorder the inside of one."""
    for block in divisors(stride)[:-1]:
        inside = [(low, span) for low, span in gaps if block % low == 0 and low * span % block == 0]
        if inside or block in cuts:
            split = [part for low, span in inside for part in ((low, block // low), (block, low * span // block))]
            yield Digit(2, stride, block), _room([gap for gap in gaps if gap not in inside] + split, (), line)


def _room(gaps: Sequence[tuple[int, int]], cuts: Sequence[int], line: Line) -> Room:
    free = tuple(sorted(gap for gap in gaps if gap[1] > 1))
    can_mirror = line.wraps and any(low * span == line.length and span % 2 == 0 for low, span in free)
    return Room(free, tuple(sorted({1, *cuts})) if can_mirror else ())


def _deals(
    size: int, rooms: Sequence[Room], lines: Sequence[Line], axes_left: int
) -> list[tuple[Digits, tuple[Room, ...]]]:
    """Each way to take a digit from every physical axis, with radixes that multiply to `size`."""
    partial: list[tuple[int, Digits, tuple[Room, ...]]] = [(size, (), ())]
    capacity = [math.prod(span for _, span in room.gaps) for room in rooms]
    for physical, (room, line) in enumerate(zip(rooms, lines, strict=True)):
        later = math.prod(capacity[physical + 1 :])
        choices = _choices(room, line).items()
        partial = [
            (left // radix, (*digits, digit), (*kept, rest))
            for left, digits, kept in partial
            for radix, options in choices
            if left % radix == 0 and later % (left // radix) == 0
            for digit, rest in options
            if len(rest.gaps) <= axes_left  # an axis takes one digit at most from each physical axis
        ]
    return [(digits, kept) for _, digits, kept in partial]


class _Search:
    def __init__(self, mesh: Mesh, topology: Topology, devices_per_chip: int, prefer: str) -> None:
        self.prefer = prefer
        long = [axis for axis, size in enumerate(mesh.sizes) if size > 1]
        self.order = sorted(long, key=lambda axis: (-mesh.weights[axis], -axis))
        self.sizes = [mesh.sizes[axis] for axis in self.order]
        self.weights = [mesh.weights[axis] / (sum(mesh.weights) or 1) for axis in self.order]
        self.floors: list[Cost] = [(0.0, 0.0, 0.0)]  # the least that the axes from each depth on can add
        for size, weight in zip(self.sizes[::-1], self.weights[::-1], strict=True):
            self.floors.insert(0, _plus(self.floors[0], weight, lower_bounds(size, topology, devices_per_chip)))
        self.work = 0
        self.best_rank: tuple[float, ...] = (math.inf,)
        self.best: tuple[int, tuple[Digits, ...]] | None = None
        self.figures: dict[tuple[int, Digits], Cost] = {}
        self.reached: dict[tuple[int, int, tuple[Room, ...]], Cost] = {}

    def explore(
        self,
        block: int,
        lines: Sequence[Line],
        rooms: tuple[Room, ...],
        cost: Cost,
        taken: tuple[Digits, ...],
        limit: int,
    ) -> None:
        depth = len(taken)
        if depth == len(self.order):
            if rank(cost, self.prefer) < self.best_rank:
                self.best_rank, self.best = rank(cost, self.prefer), (block, taken)
            return
        deals = _deals(self.sizes[depth], rooms, lines, len(self.order) - depth - 1)
        self.work += len(deals) + 5
        scored = []
        for digits, left in deals:
            own = self.figures.get((block, digits))
            if own is None:
                own = self.figures[block, digits] = figures(digits, lines)
            scored.append(
                (own if self.prefer == "gather" else (own[1], own[2], own[0]), _host_spread(digits), own, digits, left)
            )
        scored.sort(key=lambda option: option[:2])
        for _, _, own, digits, left in scored:
            if self.work > limit and self.best:
                return
            total = _plus(cost, self.weights[depth], own)
            bound = rank(_plus(total, 1, self.floors[depth + 1]), self.prefer)
            if bound[0] > self.best_rank[0]:
                return
            if bound < self.best_rank and self._is_new((block, depth, left), total):
                self.explore(block, lines, left, total, (*taken, digits), limit)

    def _is_new(self, state: tuple[int, int, tuple[Room, ...]], cost: Cost) -> bool:
        """False if the same room was left before at a cost that this one cannot overtake."""
        known = self.reached.get(state)
        if known is None or rank(cost, self.prefer)[3:] < rank(known, self.prefer)[3:]:
            self.reached[state] = cost
            return True
        return self.prefer == "gather" and cost[0] - known[0] < _RANK_RESOLUTION and cost[1:] < known[1:]


def _plus(cost: Cost, weight: float, more: Cost) -> Cost:
    return cost[0] + weight * more[0], cost[1] + weight * more[1], cost[2] + weight * more[2]


def _host_spread(digits: Digits) -> tuple[int, int, int]:
    """Breaks ties toward groups on few hosts, which hold 2x2x1 chips, and then toward x."""
    x, y, z, _ = (digit.radix * digit.stride for digit in digits)
    return (x + 1) // 2 * ((y + 1) // 2) * z, z, y


def best_layout(
    mesh: Mesh, blocks: Sequence[Sequence[Line]], topology: Topology, devices_per_chip: int, prefer: str
) -> Layout:
    """The best regular placement of `mesh` on any of `blocks`, each of which has exactly its size."""
    search = _Search(mesh, topology, devices_per_chip, prefer)
    # A short look at every block comes first, so that the full search prunes against a good placement.
    for allowance in (0, WORK_LIMIT) if len(blocks) > 1 else (WORK_LIMIT,):
        search.reached.clear()
        for block, lines in enumerate(blocks):
            rooms = tuple(_room([(1, line.length)], (), line) for line in lines)
            limit = allowance or search.work + WORK_LIMIT // (4 * len(blocks))
            search.explore(block, lines, rooms, (0.0, 0.0, 0.0), (), limit)
    assert search.best  # any factors of the block can be dealt
    block, taken = search.best
    chosen = dict(zip(search.order, taken, strict=True))
    return Layout(block, tuple(chosen[axis] for axis in sorted(chosen)))
