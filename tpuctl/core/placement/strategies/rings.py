"""Paths and rings through every cell of a grid.

A grid here is abstract. Its cells may stand for chips, for the strided members of a group, or for whole replicas, and a
*unit step* goes from a cell to one beside it.
"""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")
Cell = tuple[int, ...]


def snake(sides: Sequence[int]) -> list[Cell]:
    """A path of unit steps, the first axis moving fastest.

    >>> snake([3, 2])
    [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (0, 1)]
    """
    path: list[Cell] = [()]
    for side in sides:
        path = [(*cell, at) for at in range(side) for cell in (path[::-1] if at % 2 else path)]
    return path


def fold(path: Sequence[T]) -> list[T]:
    """A path as a ring with no step longer than two: out on the even cells, and back on the odd ones.

    >>> fold(range(6))
    [0, 2, 4, 5, 3, 1]
    """
    return [*path[::2], *path[1::2][::-1]]


def comb(rows: int, columns: int) -> list[tuple[int, int]]:
    """A ring of (row, column) that sweeps the rows to and fro, and leaves column 0 as the way home.

    In this order, for four rows of three:

         0  1  2
        11  4  3
        10  5  6
         9  8  7

    With an odd count of rows the sweep ends in the last column, so that needs the columns to wrap.
    """
    sweep = [(row, column + 1) for column, row in snake((columns - 1, rows))]
    way_home = [(row, 0) for row in range(rows - 1, 0, -1)]
    return [(0, 0), *sweep, *way_home]


def has_unit_ring(sides: Sequence[int], closed: Sequence[bool]) -> bool:
    """Whether a grid has a ring of unit steps. A `closed` axis also steps from its last cell to its first."""
    long_sides = [side for side in sides if side > 1]
    if any(closed) or not long_sides:
        return True
    if len(long_sides) == 1:
        return long_sides[0] == 2
    # Coloured as a chessboard, a ring alternates, so it needs an even count of cells.
    return any(side % 2 == 0 for side in long_sides)


def grid_ring(sides: Sequence[int], closed: Sequence[bool], cheapest: int) -> list[Cell]:
    """A ring through a grid, of unit steps if there is one; otherwise its double steps run along axis `cheapest`.

    One axis is set apart, and a snake through the others counts as a second. That makes any grid a flat one to comb.
    """
    long_axes = [axis for axis, side in enumerate(sides) if side > 1]
    if len(long_axes) < 2:
        return snake(sides) if has_unit_ring(sides, closed) else fold(snake(sides))
    even_axes = [axis for axis in long_axes if sides[axis] % 2 == 0]
    if even_axes:
        apart = even_axes[-1]
    elif any(closed):
        apart = closed.index(True)
    else:
        apart = cheapest
    others = snake([1 if axis == apart else side for axis, side in enumerate(sides)])
    if even_axes:  # it gives the comb an even count of rows
        steps = comb(sides[apart], len(others))
    else:  # it gives the columns, which wrap or else take the double step
        comb_rows = comb if any(closed) else _odd_comb
        steps = [(at, other) for other, at in comb_rows(len(others), sides[apart])]
    return [(*others[other][:apart], at, *others[other][apart + 1 :]) for at, other in steps]


def _odd_comb(rows: int, columns: int) -> list[tuple[int, int]]:
    """Comb all rows but the last, and dip into that for two cells at a time. The one left over costs a double step.

    In this order, for three rows of five, where the step from 12 to 13 is the double one:

         0  1  2  3  4
        14 10  9  8  5
        13 11 12  7  6
    """
    last = rows - 1
    ring = []
    for row, column in comb(last, columns):
        ring.append((row, column))
        if row == last - 1 and column == 1:
            ring += [(last, 1), (last, 2), (last, 0)]
        elif row == last - 1 and column > 2 and column % 2 == 0:
            ring += [(last, column), (last, column - 1)]
    return ring
