"""Regular placements: each physical axis is read as a mixed-radix number whose digits belong to logical axes.

On a line of 8 chips, a digit of radix 2 and stride 1 makes the groups {0,1} {2,3} ..., and one of radix 4 and stride 2
makes {0,2,4,6} {1,3,5,7}. A logical axis has a digit in each of x, y, z and core, so its groups are products of sets,
and its figures follow from its own four digits alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.hardware.slices import Position
from tpuctl.core.placement.strategies.rings import Cell, grid_ring, has_unit_ring, snake


class Line(NamedTuple):
    """One physical axis of the block that is being filled."""

    length: int
    whole: bool  # the block spans the slice along it
    wraps: bool


class Digit(NamedTuple):
    """`mirror` is for a top digit of radix 2 on a ring: its upper half is reflected, in blocks of that many chips.

    On a ring of 4 this is the Gray code: {0,3} and {1,2} are neighbours where {0,2} and {1,3} are not.
    """

    radix: int
    stride: int = 1
    mirror: int = 0

    def closes(self, line: Line) -> bool:
        """Whether its members are spread evenly round a ring."""
        return line.wraps and self.radix > 1 and self.radix * self.stride == line.length and not self.mirror


UNUSED = Digit(1)


def figures(digits: Sequence[Digit], lines: Sequence[Line]) -> tuple[float, int, int]:
    """(gather, load, hops) of the axis with these digits, in closed form."""
    cores = digits[3].radix
    sharers = lines[3].length // cores  # groups on the other cores of the same chips use the same links
    chips, links, overlap, step, whole = 1, 0, 0, 0, True
    for (radix, stride, mirror), line in zip(digits[:3], lines, strict=False):
        if radix > 1:
            chips *= radix
            whole = whole and line.whole and radix == line.length
            if mirror:
                blocks = stride // mirror
                links += 1
                overlap = max(overlap, (blocks + 1) // 2 * mirror)
                step = max(step, (blocks - 1 + blocks % 2) * mirror)
            else:
                links += 2 if line.wraps and radix * stride == line.length else 1
                overlap, step = max(overlap, stride), max(step, stride)
    if chips == 1:
        return 0.0, 0, 0
    gather = (chips - 1) / chips * max(step, overlap * sharers) / (links if whole else min(links, 2))
    if cores == 1 and not has_unit_ring(*_grid(digits, lines)):
        step = max(step, 2 * digits[_cheapest(digits)].stride)
    return round(gather, 6), overlap * sharers, step


def lay_out(axes: Sequence[Sequence[Digit]], lines: Sequence[Line]) -> list[Position]:
    """The positions of a mesh in row-major order, given each logical axis's digits."""
    columns = []
    rings = [_ring(digits, lines) for digits in axes]
    for physical, line in enumerate(lines):
        column = [0]
        for digits, ring in zip(axes, rings, strict=True):
            offsets = [cell[physical] * digits[physical].stride for cell in ring]
            column = [base + offset for base in column for offset in offsets]
        if block := max((digits[physical].mirror for digits in axes), default=0):
            half = line.length // 2
            reflected = [line.length - block - at // block * block + at % block for at in range(half)]
            column = [at if at < half else reflected[at - half] for at in column]
        columns.append(column)
    return list(zip(*columns, strict=True))


def _grid(digits: Sequence[Digit], lines: Sequence[Line]) -> tuple[list[int], list[bool]]:
    return [digit.radix for digit in digits[:3]], [digits[axis].closes(lines[axis]) for axis in range(3)]


def _cheapest(digits: Sequence[Digit]) -> int:
    return min(range(3), key=lambda axis: digits[axis].stride if digits[axis].radix > 1 else math.inf)


def _ring(digits: Sequence[Digit], lines: Sequence[Line]) -> list[Cell]:
    sides, closed = _grid(digits, lines)
    cores = range(digits[3].radix)
    if len(cores) == 1 or has_unit_ring(sides, closed):
        return [(*chip, core) for chip in grid_ring(sides, closed, _cheapest(digits)) for core in cores]
    # Out on one core and back on the other closes any path without a long step.
    path = snake(sides)
    return [(*chip, 0) for chip in path] + [(*chip, core) for chip in path[::-1] for core in cores[1:]]
