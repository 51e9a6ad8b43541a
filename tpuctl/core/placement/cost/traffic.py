"""What a set of rings sends over the links.

Both measures work a physical line at a time, because a regular placement repeats a few patterns on thousands of lines.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.topology import Topology

Rings = Sequence[Sequence[Coords]]
_OTHER_AXES = ((1, 2), (0, 2), (0, 1))


def shift_traffic(rings: Rings, topology: Topology) -> tuple[int, int]:
    """(load, hops) when each device sends to its successor, routed along x, then y, then z."""
    lines: dict[tuple[int, int, int], list[tuple[int, int]]] = defaultdict(list)
    offsets = set()
    for ring in rings:
        ax, ay, az = ring[-1]
        for bx, by, bz in ring:
            if ax != bx:
                lines[0, ay, az].append((ax, bx))
            if ay != by:
                lines[1, bx, az].append((ay, by))
            if az != bz:
                lines[2, bx, by].append((az, bz))
            offsets.add((ax - bx, ay - by, az - bz))
            ax, ay, az = bx, by, bz
    patterns = {(line[0], tuple(steps)) for line, steps in lines.items()}
    load = max((_line_load(steps, topology.shape[axis], topology.wrap[axis]) for axis, steps in patterns), default=0)
    return load, max(topology.distance(offset, (0, 0, 0)) for offset in offsets)


def _line_load(steps: Sequence[tuple[int, int]], side: int, wraps: bool) -> int:
    upward, downward = [0] * side, [0] * side
    for start, end in steps:
        ahead = (end - start) % side
        goes_up = 2 * ahead <= side if wraps else end > start
        links, low, length = (upward, start, ahead) if goes_up else (downward, end, side - ahead)
        for link in range(low, low + length):
            links[link % side] += 1
    return max(*upward, *downward)


def gather_time(rings: Rings, topology: Topology, load: int, hops: int) -> float:
    """The slowest group's all-gather, in array bytes over one link's bandwidth."""
    groups = [frozenset(ring) for ring in rings]
    slowdown = _slowdowns(groups, topology)
    usable: dict[frozenset[Coords], int] = {}
    worst = 0.0
    for chips, slowed in zip(groups, slowdown, strict=True):
        if len(chips) > 1:
            left, front, bottom = min(chips)
            outline = frozenset((x - left, y - front, z - bottom) for x, y, z in chips)
            if outline not in usable:
                usable[outline] = _usable_links(chips, topology)
            links = usable[outline] / slowed if usable[outline] else 1 / (load * hops)
            worst = max(worst, (len(chips) - 1) / len(chips) / links)
    return worst


@lru_cache(maxsize=4096)
def _spans(members: int, side: int, wraps: bool) -> list[tuple[int, int]]:
    """(start, length) between successive members of a line, which are given as a bit mask."""
    places = [at for at in range(side) if members >> at & 1]
    spans = [(start, (end - start) % side) for start, end in zip(places, places[1:] + places[:1], strict=True)]
    if not wraps or len(places) == 1:
        return spans[:-1]
    longest = max(length for _, length in spans)
    shorter = [span for span in spans if span[1] < longest]
    return shorter if len(shorter) == len(spans) - 1 else spans  # evenly spread members go all the way round


def _slowdowns(groups: Sequence[frozenset[Coords]], topology: Topology) -> list[int]:
    """For each group, its longest span or the most groups on one of its links, whichever is more."""
    result = [0] * len(groups)
    for axis, (first, second) in enumerate(_OTHER_AXES):
        lines: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for number, chips in enumerate(groups):
            if len({chip[axis] for chip in chips}) > 1:
                for chip in chips:
                    masks = lines[chip[first], chip[second]]
                    masks[number] = masks.get(number, 0) | 1 << chip[axis]
        for masks in lines.values():
            slowed = _line_slowdowns(tuple(masks.values()), topology.shape[axis], topology.wrap[axis])
            for number, value in zip(masks, slowed, strict=True):
                result[number] = max(result[number], value)
    return result


@lru_cache(maxsize=1024)
def _line_slowdowns(masks: tuple[int, ...], side: int, wraps: bool) -> list[int]:
    paths = [
        [[link % side for link in range(start, start + length)] for start, length in _spans(mask, side, wraps)]
        for mask in masks
    ]
    sharing = Counter(link for group in paths for path in group for link in path)
    return [max((max(len(path), sharing[link]) for path in group for link in path), default=0) for group in paths]


def _usable_links(chips: frozenset[Coords], topology: Topology) -> int:
    """How many links a chip can use at once; 0 where the group does not hang together along physical lines."""
    neighbours: dict[Coords, list[Coords]] = {chip: [] for chip in chips}
    for axis, (first, second) in enumerate(_OTHER_AXES):
        side = topology.shape[axis]
        lines: dict[tuple[int, int], dict[int, Coords]] = defaultdict(dict)
        for chip in chips:
            lines[chip[first], chip[second]][chip[axis]] = chip
        for line in lines.values():
            for start, length in _spans(sum(1 << at for at in line), side, topology.wrap[axis]):
                a, b = line[start], line[(start + length) % side]
                neighbours[a].append(b)
                neighbours[b].append(a)
    reached = frontier = {min(chips)}
    while frontier := {near for chip in frontier for near in neighbours[chip]} - reached:
        reached |= frontier
    if len(reached) < len(chips):
        return 0
    degree = min(map(len, neighbours.values()))
    spanned = [side for axis, side in enumerate(topology.shape) if len({chip[axis] for chip in chips}) > 1]
    return degree if math.prod(spanned) == len(chips) else min(degree, 2)  # else the compiler builds one ring
