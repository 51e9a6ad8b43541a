"""The ways in which one logical axis can take a digit from each line, out of what other axes have left.

A line starts as one free *run* of digits: a line of 8 is a run of radix 8 at stride 1. Taking a digit of radix 2 at
stride 2 from its middle leaves two runs, each of radix 2, at strides 1 and 4. Later axes take from those.

>>> line = Line(8, is_whole=True, wraps=False)
>>> for digit, left in _line_choices(all_free(line), line)[2]:
...     print(digit.stride, [tuple(run) for run in left.runs])
1 [(2, 4)]
2 [(1, 2), (4, 2)]
4 [(1, 4)]
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.placement.factors import divisors
from tpuctl.core.placement.strategies.auto.digits import UNUSED, AxisDigits, Digit, Line


class Run(NamedTuple):
    """Successive digits of a line that no axis has yet. It can still be split by any factors of its radix."""

    stride: int
    radix: int

    @property
    def end(self) -> int:
        """The stride of the digit above it."""
        return self.stride * self.radix


class FreeDigits(NamedTuple):
    """What is left of one line.

    `boundaries` are the strides at which digits that are already taken begin or end. Only a mirror needs them, so they
    are dropped once none is possible, which lets the search see more states as the same.
    """

    runs: tuple[Run, ...]
    boundaries: tuple[int, ...]


Leftovers = tuple[FreeDigits, ...]  # of x, y, z and core


def all_free(line: Line) -> FreeDigits:
    return _free_digits([Run(stride=1, radix=line.length)], (), line)


def digit_choices(
    size: int, free: Leftovers, lines: Sequence[Line], later_axes: int
) -> list[tuple[AxisDigits, Leftovers]]:
    """Each way to take digits whose radixes multiply to `size`, with what it leaves for the `later_axes`."""
    capacities = [math.prod(run.radix for run in each.runs) for each in free]
    # Choices that cover the lines so far: the factor of `size` that is still wanted, the digits, and the leftovers.
    started: list[tuple[int, AxisDigits, Leftovers]] = [(size, (), ())]
    for physical, line in enumerate(lines):
        capacity_of_later_lines = math.prod(capacities[physical + 1 :])
        choices = _line_choices(free[physical], line)
        extended = []
        for wanted, digits, leftovers in started:
            for radix, options in choices.items():
                if wanted % radix or capacity_of_later_lines % (wanted // radix):
                    continue
                for digit, left in options:
                    # An axis takes one digit at most from a line, so each run that is left needs an axis of its own.
                    if len(left.runs) <= later_axes:
                        extended.append((wanted // radix, (*digits, digit), (*leftovers, left)))
        started = extended
    return [(digits, leftovers) for _, digits, leftovers in started]


@lru_cache(maxsize=4096)
def _line_choices(free: FreeDigits, line: Line) -> dict[int, list[tuple[Digit, FreeDigits]]]:
    """By radix, each digit that can be taken from a line, and what it leaves."""
    choices = {1: [(UNUSED, free)]}
    for run in free.runs:
        other_runs = [other for other in free.runs if other != run]
        for radix in divisors(run.radix)[1:]:
            options = choices.setdefault(radix, [])
            for radix_below in divisors(run.radix // radix):
                stride = run.stride * radix_below
                below = Run(run.stride, radix_below)
                above = Run(stride * radix, run.radix // radix_below // radix)
                runs = [*other_runs, below, above]
                left = _free_digits(runs, (*free.boundaries, stride, above.stride), line)
                options.append((Digit(radix, stride), left))
                if line.wraps and radix == 2 and above.stride == line.length:
                    options += _mirrored(stride, runs, free.boundaries, line)
    return choices


def _mirrored(
    stride: int, runs: Sequence[Run], boundaries: Sequence[int], line: Line
) -> Iterator[tuple[Digit, FreeDigits]]:
    """The top digit with each size of block that it could be mirrored in.

    A block must end between two digits, or the mirror would reorder the inside of one. So it ends at the boundary of a
    digit that is taken, or within a free run, which is then split there for good.
    """
    for block in divisors(stride)[:-1]:
        holding = [run for run in runs if block % run.stride == 0 and run.end % block == 0]
        if holding or block in boundaries:
            left = [run for run in runs if run not in holding]
            for run in holding:
                left += [Run(run.stride, block // run.stride), Run(block, run.end // block)]
            yield Digit(radix=2, stride=stride, mirror=block), _free_digits(left, (), line)


def _free_digits(runs: Sequence[Run], boundaries: Sequence[int], line: Line) -> FreeDigits:
    """In one standard form, so that equal leftovers compare equal."""
    kept = tuple(sorted(run for run in runs if run.radix > 1))
    can_mirror = line.wraps and any(run.end == line.length and run.radix % 2 == 0 for run in kept)
    return FreeDigits(kept, tuple(sorted({1, *boundaries})) if can_mirror else ())
