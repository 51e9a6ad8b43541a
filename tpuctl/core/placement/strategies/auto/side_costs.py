"""Side costs: the gathers over parts of an axis and over several axes, which a layout's own figures do not show.

A compiler gathers over such groups too, as when it moves an array from one sharding to another. A placement that must
not fall behind a baseline therefore takes two precautions, neither of which changes any axis's gather.

It *counts* through each axis, as JAX does, in place of going round a ring. A shift then takes more hops, but every
part of the axis is a grid again. Here is an axis of 8 on 4x2 chips, and its even members:

    as a ring    0 1 2 3    0 . 2 .        counted    0 1 2 3    0 . 2 .
                 7 6 5 4    . 6 . 4                   4 5 6 7    4 . 6 .

>>> lines = [Line(4, True, False), Line(2, True, False), *[Line(1, True, False)] * 2]
>>> [cell[:2] for cell in counted_cells((Digit(4), Digit(2), UNUSED, UNUSED), tuple(lines))][::2]
[(0, 0), (2, 0), (0, 1), (2, 1)]

And of the layouts that are as cheap on every axis, it takes the one whose side costs are least.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from tpuctl.core.placement.cost.products import LineUse, product_gather
from tpuctl.core.placement.cost.traffic import line_uses
from tpuctl.core.placement.factors import divisors
from tpuctl.core.placement.strategies.auto.digit_choices import Leftovers, all_free, digit_choices
from tpuctl.core.placement.strategies.auto.digit_costs import digit_figures
from tpuctl.core.placement.strategies.auto.digits import CORE, UNUSED, AxisDigits, Digit, Line, mirrored_line
from tpuctl.core.placement.strategies.auto.rules import Rule
from tpuctl.core.placement.strategies.rings import Cell

Axes = tuple[AxisDigits, ...]
Lines = tuple[Line, ...]
_MOST_STEPS = 200  # of the walk through layouts that are as cheap


def with_least_side_costs(axes: Axes, lines: Lines, rules: Sequence[Rule]) -> Axes:
    return min([axes, *_as_cheap(axes, lines, rules)], key=lambda each: _side_cost(each, lines))


def counted_cells(digits: AxisDigits, lines: Lines) -> list[Cell]:
    """An axis's cells in the order of counting that makes its parts cheapest."""
    _, order = _best_order(digits, lines)
    counted = itertools.product(*(range(digits[physical].radix) for physical in order))
    return [tuple(values[order.index(physical)] for physical in range(len(lines))) for values in counted]


def _as_cheap(axes: Axes, lines: Lines, rules: Sequence[Rule]) -> Iterator[Axes]:
    """Depth first, through the choices that keep the rules and make no axis cost more."""
    rules = [rule.as_cheap_as(digits, lines) for rule, digits in zip(rules, axes, strict=True)]
    stack: list[tuple[Axes, Leftovers]] = [((), tuple(map(all_free, lines)))]
    for _ in range(_MOST_STEPS):
        if not stack:
            return
        taken, free = stack.pop()
        if len(taken) == len(axes):
            yield taken
            continue
        size, rule = math.prod(digit.radix for digit in axes[-1 - len(taken)]), rules[-1 - len(taken)]
        for digits, leftovers in digit_choices(size, free, lines, later_axes=len(axes) - len(taken) - 1):
            if _gather(digits, lines) <= rule.limit.gather and rule.ranked_figures(digits, lines):
                stack.append(((digits, *taken), leftovers))


@lru_cache(maxsize=4096)
def _gather(digits: AxisDigits, lines: Lines) -> float:
    return digit_figures(digits, lines).gather


def union_gathers(axes: Axes, lines: Lines) -> list[float]:
    """Over each two axes together."""
    return [union_gather(axes, pair, lines) for pair in itertools.combinations(range(len(axes)), 2)]


def _side_cost(axes: Axes, lines: Lines) -> float:
    return round(math.fsum([*union_gathers(axes, lines), *(_best_order(digits, lines)[0] for digits in axes)]), 9)


@lru_cache(maxsize=1024)
def _best_order(digits: AxisDigits, lines: Lines) -> tuple[float, tuple[int, ...]]:
    """The mean gather of an axis's parts, and its lines from the slowest to the fastest. A chip's cores come last."""
    choices = []
    unused = [physical for physical in range(CORE) if digits[physical].radix == 1]
    for used in itertools.permutations(physical for physical in range(CORE) if physical not in unused):
        order = (*unused, *used, CORE)
        gathers = [_gather(part, lines) for part in _parts(digits, order)]
        choices.append((round(math.fsum(gathers) / (len(gathers) or 1), 9), order))
    return min(choices)


def _parts(digits: AxisDigits, order: Sequence[int]) -> Iterator[AxisDigits]:
    """The leading and the trailing part, for each place at which the axis can be cut in two."""
    for at, physical in enumerate(order):
        digit = digits[physical]
        for low in divisors(digit.radix)[1:]:
            leading = {line: digits[line] for line in order[:at]} | {
                physical: Digit(digit.radix // low, digit.stride * low)
            }
            trailing = {line: digits[line] for line in order[at + 1 :]} | {physical: digit._replace(radix=low)}
            if any(each.radix > 1 for each in leading.values()):
                yield from (
                    tuple(part.get(line, UNUSED) for line in range(len(digits))) for part in (leading, trailing)
                )


def union_gather(axes: Axes, chosen: Sequence[int], lines: Lines) -> float:
    """Over the `chosen` axes together. Another axis's mirror moves their chips too."""
    mirrors = [max(digit.mirror for digit in column) for column in zip(*axes, strict=True)]
    columns = list(zip(*(axes[axis] for axis in chosen), strict=True))
    members = [math.prod(digit.radix for digit in column) for column in columns]
    used = [physical for physical in range(CORE) if members[physical] > 1]
    if not used:
        return 0
    return product_gather(
        [_uses(columns[physical], mirrors[physical], lines[physical]) for physical in used],
        chips=math.prod(members[:CORE]),
        groups_per_chip=lines[CORE].length // members[CORE],
        is_whole_axes=all(
            lines[physical].is_whole and members[physical] == lines[physical].length for physical in used
        ),
    )


@lru_cache(maxsize=1024)
def _uses(digits: tuple[Digit, ...], mirror: int, line: Line) -> set[LineUse]:
    """How the groups over several digits of a line use it."""
    chips = mirrored_line(line.length, mirror) if mirror else range(line.length)
    groups: dict[int, int] = defaultdict(int)  # by the number of their first member, as bits
    for number, chip in enumerate(chips):
        groups[number - sum(number // digit.stride % digit.radix * digit.stride for digit in digits)] |= 1 << chip
    return set(line_uses(tuple(groups.values()), line.length, line.wraps))
