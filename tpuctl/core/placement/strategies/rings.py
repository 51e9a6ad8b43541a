"""Paths and rings through every cell of a grid."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")
Cell = tuple[int, ...]


def snake(sides: Sequence[int]) -> list[Cell]:
    """A path of unit steps, the first axis moving fastest."""
    path: list[Cell] = [()]
    for side in sides:
        path = [(*cell, at) for at in range(side) for cell in (path[::-1] if at % 2 else path)]
    return path


def fold(path: Sequence[T]) -> list[T]:
    """A path as a ring with no step longer than two: 0, 2, 4, ..., 5, 3, 1."""
    return [*path[::2], *path[1::2][::-1]]


def has_unit_ring(sides: Sequence[int], closed: Sequence[bool]) -> bool:
    """Whether a grid has a ring of unit steps. A `closed` axis also steps from its last cell to its first."""
    long = [side for side in sides if side > 1]
    if any(closed) or len(long) == 0:
        return True
    return long[0] == 2 if len(long) == 1 else any(side % 2 == 0 for side in long)


def grid_ring(sides: Sequence[int], closed: Sequence[bool], cheapest: int) -> list[Cell]:
    """A ring through a grid, of unit steps if there is one; else its double steps run along axis `cheapest`."""
    long = [axis for axis, side in enumerate(sides) if side > 1]
    if len(long) < 2:
        return snake(sides) if has_unit_ring(sides, closed) else fold(snake(sides))
    even = [axis for axis in long if sides[axis] % 2 == 0]
    # One axis against a snake through the others makes a two-dimensional grid.
    apart = even[-1] if even else closed.index(True) if any(closed) else cheapest
    rest = snake([1 if axis == apart else side for axis, side in enumerate(sides)])
    if even:
        pairs = comb(sides[apart], len(rest))
    else:
        ring = comb if any(closed) else _odd_comb
        pairs = [(at, other) for other, at in ring(len(rest), sides[apart])]
    return [(*rest[other][:apart], at, *rest[other][apart + 1 :]) for at, other in pairs]


def comb(rows: int, columns: int) -> list[tuple[int, int]]:
    """Sweep the rows, leaving column 0 as the way home. An odd count of rows gets there by wrapping."""
    sweep = [(row, column + 1) for column, row in snake((columns - 1, rows))]
    return [(0, 0), *sweep, *((row, 0) for row in range(rows - 1, 0, -1))]


def _odd_comb(rows: int, columns: int) -> list[tuple[int, int]]:
    """Comb all rows but the last, and pick that up in pairs; the cell left over costs one double step."""
    last = rows - 1
    ring = []
    for row, column in comb(last, columns):
        ring.append((row, column))
        if row == last - 1 and column == 1:
            ring += [(last, 1), (last, 2), (last, 0)]
        elif row == last - 1 and column > 2 and column % 2 == 0:
            ring += [(last, column), (last, column - 1)]
    return ring
