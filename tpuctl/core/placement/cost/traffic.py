"""The figures of any rings of chips, from the traffic that they put on each link. This is the model's definition.

Load and hops come from a *shift*, in which every device sends one message to the next in its ring.

Gather depends only on who is in a group. Members that follow one another on a physical line are joined by a *span* of
links. A chip can use as many links at once as it has spans, and those are slowed down by the longest span, or by the
most groups that share one link.

Take two groups on an open line of four chips, {0, 2} and {1, 3}. Each has one span of two links, and both spans cover
the link from 1 to 2. So a chip has one link at half speed, and sends half of the array over it: a gather of 1.

>>> figures_and_penalty([[(0, 0, 0), (2, 0, 0)], [(1, 0, 0), (3, 0, 0)]], Topology((4, 1, 1), 2))
(Figures(gather=1.0, load=2, hops=2), 0.0)

All of this works one physical line at a time, because a regular placement repeats a few patterns on thousands of lines.

A *scattered* group is one that cannot be joined up along physical lines, such as a diagonal. It has one link, which it
shares with as many messages as its load. A compiler may refuse such groups, so the searches steer clear of them by
multiplying that gather by the hops. No reported figure has this term.

Order does not count toward gather, because the compiler reorders the rings of an all-gather itself.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.figures import FREE, GATHER_DECIMALS, Figures
from tpuctl.core.placement.cost.products import LineUse
from tpuctl.core.placement.cost.samples import Rings, sample_of

_OTHER_AXES = ((1, 2), (0, 2), (0, 1))  # for each physical axis, the two whose coordinates say which line it is


class _Span(NamedTuple):
    start: int
    length: int


def figures_and_penalty(rings: Rings, topology: Topology) -> tuple[Figures, float]:
    """For all the groups of one axis. A chip appears in a ring once for each of its devices that is in the group.

    The penalty is what the gather would gain if that of a scattered group were multiplied by its hops. A longer route
    adds delay and takes no bandwidth, so it is no part of any figure. But a compiler may refuse scattered groups, so
    searches add it to steer clear of them.
    """
    rings = sample_of(rings, topology)
    load, hops = shift_traffic(rings, topology)
    if hops == 0:
        return FREE, 0.0
    connected, scattered = _gather_times(rings, topology)
    gather = max(connected, scattered * load)
    return Figures(round(gather, GATHER_DECIMALS), load, hops), max(0.0, scattered * load * hops - gather)


def gather_time(rings: Rings, topology: Topology) -> float:
    """The gather alone, and not rounded."""
    rings = sample_of(rings, topology)
    connected, scattered = _gather_times(rings, topology)
    return max(connected, scattered and scattered * shift_traffic(rings, topology)[0])


def shift_traffic(rings: Rings, topology: Topology) -> tuple[int, int]:
    """The load and hops of a shift."""
    return message_traffic(((ring[at - 1], chip) for ring in rings for at, chip in enumerate(ring)), topology)


def message_traffic(messages: Iterable[Sequence[Coords]], topology: Topology) -> tuple[int, int]:
    """The load and hops of messages from one chip to another. Each goes along x, then y, then z."""
    if topology.twisted:
        from tpuctl.core.placement.cost.twisted import twisted_traffic

        return twisted_traffic(messages, topology)
    steps_by_line: dict[tuple[int, int, int], list[tuple[int, int]]] = defaultdict(list)  # by axis, and which line
    offsets = {(0, 0, 0)}
    for (from_x, from_y, from_z), (x, y, z) in messages:
        if from_x != x:
            steps_by_line[0, from_y, from_z].append((from_x, x))
        if from_y != y:
            steps_by_line[1, x, from_z].append((from_y, y))
        if from_z != z:
            steps_by_line[2, x, y].append((from_z, z))
        offsets.add((abs(from_x - x), abs(from_y - y), abs(from_z - z)))
    patterns = {(axis, tuple(steps)) for (axis, _, _), steps in steps_by_line.items()}
    load = max((_line_load(steps, topology.shape[axis], topology.wrap[axis]) for axis, steps in patterns), default=0)
    return load, max(topology.distance(offset, (0, 0, 0)) for offset in offsets)


def _line_load(steps: Sequence[tuple[int, int]], side: int, wraps: bool) -> int:
    """The most messages on one link in one direction. Each goes the shorter way round, and upward on a tie."""
    upward, downward = [0] * side, [0] * side  # link n joins chips n and n + 1
    for start, end in steps:
        ahead = (end - start) % side
        goes_up = 2 * ahead <= side if wraps else end > start
        if goes_up:
            for link in range(start, start + ahead):
                upward[link % side] += 1
        else:
            for link in range(end, end + side - ahead):
                downward[link % side] += 1
    return max(*upward, *downward)


def _gather_times(rings: Rings, topology: Topology) -> tuple[float, float]:
    """That of the slowest group that its spans hold together, and that of the slowest *scattered* one for each load.

    A scattered group goes round its ring over one link, which it shares with as many messages as the ring's load.
    """
    groups = [frozenset(ring) for ring in rings]
    if topology.twisted:
        from tpuctl.core.placement.cost.twisted import is_twisted_ring, plain_topology

        if groups and all(is_twisted_ring(chips, topology) for chips in groups):
            return (1 - 1 / len(groups[0])) * max(Counter(groups).values()) / 2, 0.0
        topology = plain_topology(groups, topology)
    links_by_outline: dict[frozenset[Coords], int] = {}
    connected = scattered = 0.0
    for chips, slowdown in zip(groups, _slowdowns(groups, topology), strict=True):
        if len(chips) == 1:
            continue
        left, front, bottom = min(chips)
        outline = frozenset((x - left, y - front, z - bottom) for x, y, z in chips)
        if outline not in links_by_outline:
            links_by_outline[outline] = _usable_links(chips, topology)
        share = (len(chips) - 1) / len(chips)
        if links := links_by_outline[outline]:
            connected = max(connected, share / (links / slowdown))
        else:
            scattered = max(scattered, share)
    return connected, scattered


@lru_cache(maxsize=4096)
def _spans(members: int, side: int, wraps: bool) -> list[_Span]:
    """The spans between successive members of a line. Bit n of `members` stands for chip n."""
    chips = [at for at in range(side) if members >> at & 1]
    spans = [_Span(start, (end - start) % side) for start, end in zip(chips, chips[1:] + chips[:1], strict=True)]
    if not wraps or len(chips) == 1:
        return spans[:-1]
    # Members that sit together on a ring leave its far side unused. Evenly spread ones go all the way round.
    longest = max(span.length for span in spans)
    shorter = [span for span in spans if span.length < longest]
    return shorter if len(shorter) == len(spans) - 1 else spans


def _slowdowns(groups: Sequence[frozenset[Coords]], topology: Topology) -> list[int]:
    """For each group, its longest span or the most groups on one of its links, whichever is more."""
    slowdowns = [0] * len(groups)
    for axis, (first, second) in enumerate(_OTHER_AXES):
        members_by_line: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)  # and then by group, as bits
        for number, chips in enumerate(groups):
            if len({chip[axis] for chip in chips}) > 1:
                for chip in chips:
                    members = members_by_line[chip[first], chip[second]]
                    members[number] = members.get(number, 0) | 1 << chip[axis]
        for members in members_by_line.values():
            on_this_line = line_uses(tuple(members.values()), topology.shape[axis], topology.wrap[axis])
            for number, use in zip(members, on_this_line, strict=True):
                slowdowns[number] = max(slowdowns[number], use.step, use.overlap)
    return slowdowns


@lru_cache(maxsize=1024)
def line_uses(groups: tuple[int, ...], side: int, wraps: bool) -> list[LineUse]:
    """How each of the groups on one line uses it. A group is given as the bits of its members."""

    def links_of(spans: Sequence[_Span]) -> list[int]:
        return [link % side for span in spans for link in range(span.start, span.start + span.length)]

    spans_by_group = [_spans(members, side, wraps) for members in groups]
    groups_on_link = Counter(link for spans in spans_by_group for link in links_of(spans))
    uses = []
    for members, spans in zip(groups, spans_by_group, strict=True):
        longest_span = max((span.length for span in spans), default=0)
        most_sharing = max((groups_on_link[link] for link in links_of(spans)), default=0)
        goes_round = len(spans) == members.bit_count()
        uses.append(LineUse(step=longest_span, overlap=most_sharing, links=2 if goes_round else 1))
    return uses


def _usable_links(chips: frozenset[Coords], topology: Topology) -> int:
    """How many links each chip can use at once; 0 where the group's spans do not hold it together."""
    neighbours = _neighbours(chips, topology)
    reached, frontier = {min(chips)}, {min(chips)}
    while frontier := {near for chip in frontier for near in neighbours[chip]} - reached:
        reached |= frontier
    if len(reached) < len(chips):
        return 0
    fewest_spans = min(map(len, neighbours.values()))
    sides_spanned = [side for axis, side in enumerate(topology.shape) if len({chip[axis] for chip in chips}) > 1]
    is_whole_axes = math.prod(sides_spanned) == len(chips)
    return fewest_spans if is_whole_axes else min(fewest_spans, 2)  # else the compiler builds one ring


def _neighbours(chips: frozenset[Coords], topology: Topology) -> dict[Coords, list[Coords]]:
    """For each chip, the chip at the other end of each of its spans."""
    neighbours: dict[Coords, list[Coords]] = {chip: [] for chip in chips}
    for axis, (first, second) in enumerate(_OTHER_AXES):
        side = topology.shape[axis]
        lines: dict[tuple[int, int], dict[int, Coords]] = defaultdict(dict)
        for chip in chips:
            lines[chip[first], chip[second]][chip[axis]] = chip
        for line in lines.values():
            for span in _spans(sum(1 << at for at in line), side, topology.wrap[axis]):
                start, end = line[span.start], line[(span.start + span.length) % side]
                neighbours[start].append(end)
                neighbours[end].append(start)
    return neighbours
