"""Layouts: regular placements in which each prime digit of a partition's number goes its own way.

The search for weights gives a whole axis its digits. A program's groups also run over parts of an axis and over several
axes, so here a partition's number is cut into prime digits, and each digit gets a *slot* on one physical line. A line's
coordinate is then the mixed-radix number of its slots.

A slot may be *reflected*: it counts backward whenever the slots above it hold an odd number. With every slot reflected,
a line of 2x2 is in Gray code, 0 1 3 2, and on a ring of 4 each digit then steps between neighbours.

Here the low digit of eight partitions goes to y, and the other two are Gray-coded along x:

>>> digits = prime_digits(8, cuts=[])
>>> layout = ((Slot(digits[1], True), Slot(digits[2], False)), (Slot(digits[0], False),))
>>> list(zip(*(line_coordinates(slots, 8) for slots in layout)))
[(0, 0), (0, 1), (1, 0), (1, 1), (3, 0), (3, 1), (2, 0), (2, 1)]
"""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.placement.factors import prime_factors
from tpuctl.core.placement.strategies.auto.digits import Line


class MeshDigit(NamedTuple):
    """One digit of a partition's number."""

    radix: int
    stride: int


class Slot(NamedTuple):
    digit: MeshDigit
    is_reflected: bool


Slots = tuple[Slot, ...]  # of one line, the lowest first
Layout = tuple[Slots, ...]  # of x, y, z and core


def prime_digits(count: int, cuts: Iterable[int]) -> list[MeshDigit]:
    """The digits of the numbers below `count`, the lowest first, with a boundary at each of `cuts` that can have one.

    Boundaries must divide one another, so an earlier cut may rule out a later one.

    >>> [digit.radix for digit in prime_digits(12, cuts=[3, 4])]
    [3, 2, 2]
    """
    boundaries = {1, count}
    for cut in cuts:
        if all(max(cut, other) % min(cut, other) == 0 for other in boundaries) and cut < count:
            boundaries.add(cut)
    digits = []
    for stride, end in itertools.pairwise(sorted(boundaries)):
        for radix in prime_factors(end // stride):
            digits.append(MeshDigit(radix, stride))
            stride *= radix
    return digits


def values_along(radixes: Sequence[int], reflections: Sequence[bool]) -> list[tuple[int, ...]]:
    """For each chip of a line, the value of each slot.

    >>> values_along([3, 2], [True, False])
    [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (0, 1)]
    """
    chips = []
    for above in range(math.prod(radixes)):
        values = []
        for radix, is_reflected in zip(radixes, reflections, strict=True):
            above, value = divmod(above, radix)
            values.append(radix - 1 - value if is_reflected and above % 2 else value)
        chips.append(tuple(values))
    return chips


@lru_cache(maxsize=256)
def line_coordinates(slots: Slots, count: int) -> list[int]:
    """Each partition's coordinate on one line."""
    along = values_along([slot.digit.radix for slot in slots], [slot.is_reflected for slot in slots])
    chip_with = {values: chip for chip, values in enumerate(along)}
    columns = [[number // stride % radix for number in range(count)] for (radix, stride), _ in slots]
    return [chip_with[values] for values in zip(*columns, strict=True)] if slots else [0] * count


def random_layout(digits: Sequence[MeshDigit], lines: Sequence[Line], rng: random.Random) -> Layout:
    """Each line takes digits with the radixes that it needs. A ring is plain or Gray-coded as a whole."""
    # Only `random()` is promised to give the same numbers in every version of Python.
    left = sorted(digits, key=lambda _: rng.random())
    layout = []
    for line in lines:
        taken = []
        for radix in sorted(prime_factors(line.length), key=lambda _: rng.random()):
            taken.append(left.pop([digit.radix for digit in left].index(radix)))
        layout.append(_slots(taken, [line.wraps and rng.random() < 0.5] * len(taken)))
    return tuple(layout)


def neighbours(layout: Layout, lines: Sequence[Line]) -> Iterator[Layout]:
    """The layouts that are one step away: two digits change places, or the reflections of one ring change."""
    places = [(physical, at) for physical, slots in enumerate(layout) for at in range(len(slots))]
    for (one_line, one), (other_line, other) in itertools.combinations(places, 2):
        first, second = layout[one_line][one], layout[other_line][other]
        if one_line == other_line or first.digit.radix == second.digit.radix:
            swapped = list(map(list, layout))
            swapped[one_line][one] = Slot(second.digit, first.is_reflected)
            swapped[other_line][other] = Slot(first.digit, second.is_reflected)
            yield tuple(map(tuple, swapped))
    for physical, (slots, line) in enumerate(zip(layout, lines, strict=True)):
        if line.wraps:
            for reflections in itertools.product((False, True), repeat=len(slots) - 1):
                changed = _slots([slot.digit for slot in slots], [*reflections, False])
                yield (*layout[:physical], changed, *layout[physical + 1 :])


def _slots(digits: Sequence[MeshDigit], reflections: Sequence[bool]) -> Slots:
    """Nothing is above the top slot, so it is never reflected."""
    return tuple(
        Slot(digit, is_reflected and digit != digits[-1])
        for digit, is_reflected in zip(digits, reflections, strict=True)
    )
