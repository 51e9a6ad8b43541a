"""Traffic on a twisted torus, whose wraparound links do not close its short axes into lines of their own.

A message still goes along x, then y, then z, by one of the shortest moves, but a line's traffic is no longer its own
affair. So here each message is followed link by link.

A gather can use the twisted links only if they join members of one group. Moving half way along every long axis must
then take the group onto itself. On 4x4x8, the plane of x and z is such a group, and the plane of x and y is not:

>>> torus = Topology((4, 4, 8), 3, (False, False, True), twisted=True)
>>> upright, flat = ([(x, 0, z) for x in range(4) for z in range(8)], [(x, y, 0) for x in range(4) for y in range(4)])
>>> plain_topology([upright], torus).wrap, plain_topology([flat], torus).wrap
((True, True, True), (False, False, True))
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.topology import Topology, in_bounds
from tpuctl.core.placement.cost.samples import Rings
from tpuctl.core.placement.factors import divisors

Leg = tuple[Coords, int, int]  # where it starts, its physical axis, and its hops, which are negative downward
_PARTS = 5040  # of a message; the count of moves that tie always divides it, so loads add up exactly


def plain_topology(groups: Iterable[Iterable[Coords]], topology: Topology) -> Topology:
    """The untwisted one on which these groups have the same links among their members."""
    axis, side = topology.twisted_axes[0], min(topology.shape)
    is_closed = all(topology.moved(chip, axis, side) in chips for chips in map(frozenset, groups) for chip in chips)
    return replace(topology, twisted=False, wrap=(True,) * 3 if is_closed else topology.wrap)


def is_twisted_ring(chips: frozenset[Coords], topology: Topology) -> bool:
    """Whether they are the walk along a short axis, which closes after twice its length."""
    start, length = min(chips), max(topology.shape)
    return len(chips) == length and any(
        chips == {topology.moved(start, axis, hops) for hops in range(length)} for axis in topology.twisted_axes
    )


def twisted_traffic(messages: Iterable[Sequence[Coords]], topology: Topology) -> tuple[int, int]:
    """The load and hops of messages, each of which takes the first of its shortest moves."""
    legs: Counter[Leg] = Counter()
    hops = 0
    for start, end in messages:
        move = topology.shortest_moves(start, end)[0]
        hops = max(hops, sum(map(abs, move)))
        legs.update(_legs(start, move, topology))
    return _busiest_link(legs, topology, topology.shape), hops


def twisted_all_to_all_load(groups: Rings, topology: Topology) -> float:
    """As `all_to_all_load`. A message is shared evenly among its shortest moves.

    Where the groups repeat every few chips, so does the traffic. Only the senders in one such box are followed, and
    each link counts for the one at its place in the box. For one group of everyone, the box is a single chip.
    """
    box = _repeating_box(groups, topology)
    busiest_group = max(map(len, groups), default=1)
    legs: dict[Leg, int] = defaultdict(int)
    for group in groups:
        for start in (chip for chip in group if in_bounds(chip, box)):
            for end in group:
                moves = topology.shortest_moves(start, end)
                for move in moves:
                    for leg in _legs(start, move, topology):
                        legs[leg] += _PARTS * busiest_group // len(moves) // len(group)
    return _busiest_link(legs, topology, box) / _PARTS / busiest_group


def _legs(chip: Coords, move: Coords, topology: Topology) -> Iterator[Leg]:
    for axis, hops in enumerate(move):
        if hops:
            yield chip, axis, hops
            chip = topology.moved(chip, axis, hops)


def _busiest_link(legs: dict[Leg, int], topology: Topology, box: Sequence[int]) -> int:
    wide, deep, high = box
    loads: Counter[tuple[int, ...]] = Counter()
    for (start, axis, hops), sent in legs.items():
        way = 1 if hops > 0 else -1
        for done in range(0, hops, way):
            x, y, z = topology.moved(start, axis, done)
            loads[x % wide, y % deep, z % high, axis, way] += sent
    return max(loads.values(), default=0)


def _repeating_box(groups: Rings, topology: Topology) -> list[int]:
    """Along each axis, the least move that takes every group onto a group."""
    shapes = Counter(tuple(sorted(group)) for group in groups)

    def period(axis: int) -> int:
        for hops in divisors(topology.shape[axis])[:-1]:
            if shapes == Counter(tuple(sorted(topology.moved(chip, axis, hops) for chip in each)) for each in groups):
                return hops
        return topology.shape[axis]

    box = [side if axis in topology.twisted_axes else period(axis) for axis, side in enumerate(topology.shape)]
    # Going round a short axis moves half way along the long ones, so that must be a whole number of their periods.
    if all(min(topology.shape) % side == 0 for side in box):
        return [period(axis) if axis in topology.twisted_axes else side for axis, side in enumerate(box)]
    return box
