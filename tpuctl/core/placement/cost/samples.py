"""Samples: the few groups of a regular placement that have the figures of all of them.

A group's *pattern* along x is the list of its members' x coordinates, and likewise along y and z. A placement is
regular if two patterns along one physical axis never have a coordinate in common, and every choice of three patterns
occurs equally often. A group then shares its x links only with the groups that have its y and z patterns, and so on.
Patterns that differ only by a shift meet the same traffic, so one of them can stand for the rest.

The sample is the groups that stand for others, and those that share a physical line with them. For the 2x2 squares of
an 8x8 slice, that is one row and one column of squares:

>>> corners = [(x, y) for x in range(0, 8, 2) for y in range(0, 8, 2)]
>>> squares = [[(x, y, 0), (x + 1, y, 0), (x + 1, y + 1, 0), (x, y + 1, 0)] for x, y in corners]
>>> [ring[0][:2] for ring in sample_of(squares, Topology((8, 8, 1), 2))]
[(0, 0), (0, 2), (0, 4), (0, 6), (2, 0), (4, 0), (6, 0)]
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.topology import Topology

Rings = Sequence[Sequence[Coords]]
Pattern = tuple[int, ...]


def sample_of(rings: Rings, topology: Topology) -> Rings:
    """All of them, unless they are regular."""
    if len(rings) < 4 or topology.twisted:  # none could be left out
        return rings
    patterns = [tuple(zip(*ring, strict=True)) for ring in rings]
    occurrences = Counter(patterns)
    by_axis = [sorted(set(column)) for column in zip(*occurrences, strict=True)]
    has_every_choice = len(occurrences) == math.prod(map(len, by_axis)) and len(set(occurrences.values())) == 1
    if not (has_every_choice and all(map(_are_disjoint, by_axis))):
        return rings
    xs, ys, zs = map(_one_for_each_shape, by_axis)
    return [ring for ring, (x, y, z) in zip(rings, patterns, strict=True) if (x in xs) + (y in ys) + (z in zs) >= 2]


def _are_disjoint(patterns: Sequence[Pattern]) -> bool:
    covered = [at for pattern in patterns for at in set(pattern)]
    return len(covered) == len(set(covered))


def _one_for_each_shape(patterns: Iterable[Pattern]) -> set[Pattern]:
    first_by_shape: dict[Pattern, Pattern] = {}
    for pattern in patterns:
        first_by_shape.setdefault(tuple(at - pattern[0] for at in pattern), pattern)
    return set(first_by_shape.values())
