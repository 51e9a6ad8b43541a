"""Regular placements: each physical axis is read as a mixed-radix number whose digits belong to logical axes.

On a line of 8 chips, a digit of radix 2 and stride 1 makes the groups {0,1} {2,3} ..., and one of radix 4 and stride 2
makes {0,2,4,6} {1,3,5,7}. A logical axis has a digit in each of x, y, z and core, so its groups are products of sets,
and its figures follow from its own four digits alone.

Here those two digits go to two logical axes. The first axis's four members are folded into a ring, 0, 4, 6, 2:

>>> lines = [Line(8, is_whole=True, wraps=False), *[Line(1, is_whole=True, wraps=False)] * 3]
>>> axes = [(Digit(radix=4, stride=2), *[UNUSED] * 3), (Digit(radix=2, stride=1), *[UNUSED] * 3)]
>>> [x for x, _, _, _ in lay_out(axes, [ring_cells(digits, lines) for digits in axes], lines)]
[0, 1, 4, 5, 6, 7, 2, 3]
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.hardware.slices import Position
from tpuctl.core.placement.strategies.rings import Cell, grid_ring, has_unit_ring, snake

CORE = 3  # the physical axis after x, y and z: a chip's devices


class Line(NamedTuple):
    """One physical axis of the block that is being filled."""

    length: int
    is_whole: bool  # the block spans the slice along it
    wraps: bool
    is_twisted: bool = False  # it wraps, but only for groups that hold the chips half way along the long axes too


class Digit(NamedTuple):
    """A share of a line: `radix` members, `stride` apart.

    `mirror` is for a top digit of radix 2 on a ring. The ring's upper half is then reflected, in blocks of that many
    chips, which brings the digit's pairs closer and leaves the lower digits as they were. On a ring of 4 this is the
    Gray code: {0,3} and {1,2} are neighbours where {0,2} and {1,3} are not.
    """

    radix: int
    stride: int = 1
    mirror: int = 0

    def closes(self, line: Line) -> bool:
        """Whether its members are spread evenly round a ring."""
        return line.wraps and self.radix > 1 and self.radix * self.stride == line.length and not self.mirror


UNUSED = Digit(1)
AxisDigits = tuple[Digit, ...]  # one logical axis's digit in each of x, y, z and core


def lay_out(axes: Sequence[AxisDigits], orders: Sequence[Sequence[Cell]], lines: Sequence[Line]) -> list[Position]:
    """The positions of a mesh within its block, in row-major order.

    `orders` has each logical axis's own cells. A device's coordinate on a line is the sum, over the logical axes, of
    its cell's value of that digit times the digit's stride.
    """
    columns = []
    for physical, line in enumerate(lines):
        column = [0]
        for digits, cells in zip(axes, orders, strict=True):
            offsets = [cell[physical] * digits[physical].stride for cell in cells]
            column = [base + offset for base in column for offset in offsets]
        if mirror := max((digits[physical].mirror for digits in axes), default=0):
            moved_to = mirrored_line(line.length, mirror)
            column = [moved_to[at] for at in column]
        columns.append(column)
    return list(zip(*columns, strict=True))


def ring_cells(digits: AxisDigits, lines: Sequence[Line]) -> list[Cell]:
    """An axis's cells in ring order."""
    if is_twisted_walk(digits, lines):
        cells = itertools.product(*(range(digit.radix) for digit in digits))
        long = next(physical for physical in range(CORE) if not lines[physical].is_twisted)
        return sorted(cells, key=lambda cell: cell[long])
    return ring_of_cells(*member_grid(digits, lines), digits[CORE].radix, tightest_axis(digits))


def is_twisted_walk(digits: AxisDigits, lines: Sequence[Line]) -> bool:
    """Whether a group is two short lines of a twisted torus that lead into each other, and so make one ring."""
    if sum(line.is_twisted for line in lines) != 2:  # with two long axes, such a pair is no product of sets
        return False
    (long, line), *short = sorted(zip(digits[:CORE], lines, strict=False), key=lambda pair: pair[1].is_twisted)
    return long == Digit(2, line.length // 2) and sorted(digit.radix for digit, _ in short) == [1, line.length // 2]


def member_grid(digits: AxisDigits, lines: Sequence[Line]) -> tuple[list[int], list[bool]]:
    """The grid that a group's chips form: its sides, and which of them are closed."""
    closed = [digits[axis].closes(lines[axis]) and not lines[axis].is_twisted for axis in range(CORE)]
    return [digit.radix for digit in digits[:CORE]], closed


def tightest_axis(digits: AxisDigits) -> int:
    """The physical axis along which a group's members are closest, where a double step costs least."""
    return min(range(CORE), key=lambda axis: digits[axis].stride if digits[axis].radix > 1 else math.inf)


def mirrored_line(length: int, block: int) -> list[int]:
    """Where each chip of a ring goes when the blocks of its upper half are put in reverse order.

    >>> mirrored_line(8, block=2)
    [0, 1, 2, 3, 6, 7, 4, 5]
    """
    half = length // 2
    upper = [start + offset for start in reversed(range(half, length, block)) for offset in range(block)]
    return [*range(half), *upper]


def ring_of_cells(sides: Sequence[int], closed: Sequence[bool], cores: int, cheapest: int) -> list[Cell]:
    """The cells of a group whose chips form a grid, in ring order, with a chip's cores side by side."""
    if cores == 1 or has_unit_ring(sides, closed):
        return [(*chip, core) for chip in grid_ring(sides, closed, cheapest) for core in range(cores)]
    # Out on one core and back on the other closes any path without a long step.
    path = snake(sides)
    return [(*chip, 0) for chip in path] + [(*chip, core) for chip in path[::-1] for core in range(1, cores)]
