"""The figures of a logical axis, in closed form from its digits.

`cost/traffic.py` defines the figures by counting messages on every link, which takes milliseconds. The search weighs
250,000 choices, so it uses this shortcut, and a property test holds the two to the same answers.

The derivation. A group is a product of one set of chips on each line, so `cost/products.py` gives its gather from three
numbers for each line:

- `step`, the distance between successive members. For a plain digit that is its stride.
- `overlap`, the groups that use one link. Between two members lie `stride - 1` chips, each in another group that runs
  along the same line, so this is the stride too.
- `links`, those that the least connected member can use: 2 if the members go evenly round a ring, and otherwise 1.

The load is the largest overlap, times the groups on one chip. The hops are the largest step, or one double step if the
members' grid has no ring of unit steps. All groups look alike, except under some mirrors, where the slowest counts.

On a twisted torus, a short line wraps only for a group that has the top digit of every long one. The gather is exact
there. The load and hops are those of a ring that mostly does without the twisted links.

For all of x and every other chip of y, on an open 8x8 slice:

>>> lines = [Line(8, is_whole=True, wraps=False)] * 2 + [Line(1, is_whole=True, wraps=False)] * 2
>>> digit_figures((Digit(radix=8, stride=1), Digit(radix=4, stride=2), Digit(1), Digit(1)), lines)
Figures(gather=0.96875, load=2, hops=2)
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from tpuctl.core.placement.cost.figures import FREE, GATHER_DECIMALS, Figures
from tpuctl.core.placement.cost.products import LineUse, product_gather
from tpuctl.core.placement.strategies.auto.digits import (
    CORE,
    AxisDigits,
    Digit,
    Line,
    is_twisted_walk,
    member_grid,
    mirrored_line,
    tightest_axis,
)
from tpuctl.core.placement.strategies.rings import has_unit_ring


def digit_figures(digits: AxisDigits, lines: Sequence[Line]) -> Figures:
    """They are infinite for a mirror that would pair chips over a twisted link that their group does not have."""
    used = _used_lines(digits, lines)
    if not used:
        return FREE
    if any(digit.mirror and not line.wraps for digit, line in used):
        return Figures(math.inf, math.inf, math.inf)
    chips = math.prod(digit.radix for digit, _ in used)
    is_whole_axes = all(line.is_whole and digit.radix == line.length for digit, line in used)
    own_cores = digits[CORE].radix
    groups_per_chip = lines[CORE].length // own_cores
    if len(used) == 2 and is_twisted_walk(digits, lines):
        return Figures(round((chips - 1) / chips * groups_per_chip / 2, GATHER_DECIMALS), groups_per_chip, 1)
    uses = [_line_uses(digit, line) for digit, line in used]
    gather = product_gather(uses, chips=chips, groups_per_chip=groups_per_chip, is_whole_axes=is_whole_axes)
    load = max(use.overlap for on_line in uses for use in on_line) * groups_per_chip
    hops = max(use.step for on_line in uses for use in on_line)
    # With two cores, a ring can go out on one and come back on the other.
    if own_cores == 1 and not has_unit_ring(*member_grid(digits, lines)):
        hops = max(hops, 2 * digits[tightest_axis(digits)].stride)
    hops = max([hops, *(line.length - 1 for digit, line in used if digit.mirror and line.is_twisted)])
    return Figures(round(gather, GATHER_DECIMALS), load, hops)


def digit_all_to_all(digits: AxisDigits, lines: Sequence[Line]) -> float:
    """The time of an all-to-all. Every core of a chip sends its bytes over the same links."""
    busiest = max((_line_all_to_all(digit, line) for digit, line in _used_lines(digits, lines)), default=0.0)
    return round(lines[CORE].length * busiest, GATHER_DECIMALS)


def _used_lines(digits: AxisDigits, lines: Sequence[Line]) -> list[tuple[Digit, Line]]:
    """Those along which a group has several chips, as that group finds them."""
    pairs = list(zip(digits[:CORE], lines[:CORE], strict=True))
    if (lines[0].is_twisted or lines[1].is_twisted or lines[2].is_twisted) and not all(
        digit.closes(line) and digit.radix % 2 == 0 for digit, line in pairs if line.wraps and not line.is_twisted
    ):
        pairs = [(digit, line._replace(wraps=False) if line.is_twisted else line) for digit, line in pairs]
    return [(digit, line) for digit, line in pairs if digit.radix > 1]


@lru_cache(maxsize=1024)
def _line_all_to_all(digit: Digit, line: Line) -> float:
    from tpuctl.core.placement.cost.all_to_all import line_all_to_all_among

    chips = mirrored_line(line.length, digit.mirror) if digit.mirror else range(line.length)
    span = digit.stride * digit.radix
    starts = (start + offset for start in range(0, line.length, span) for offset in range(digit.stride))
    return line_all_to_all_among((chips[at : at + span : digit.stride] for at in starts), line.length, line.wraps)


def _line_uses(digit: Digit, line: Line) -> list[LineUse]:
    if digit.mirror:
        return _mirrored_uses(digit)
    return [LineUse(step=digit.stride, overlap=digit.stride, links=2 if digit.closes(line) else 1)]


def _mirrored_uses(digit: Digit) -> list[LineUse]:
    """A mirror pairs the first block of a ring with the last, the second with the last but one, and so on.

    The outer pairs meet across the wraparound link, and the inner ones across the middle, so half of them share each of
    those two links. They are 1, 3, 5, ... blocks apart. On a ring of 8, they are {0,7} {1,6} and {2,5} {3,4}:

    >>> _mirrored_uses(Digit(radix=2, stride=4, mirror=1))
    [LineUse(step=3, overlap=2, links=1)]

    With an odd count of pairs, the middle one stands on opposite sides of the ring. It is the farthest apart, but it
    can send both ways round, so it is a kind of its own. On a ring of 12 in blocks of 2, that is {2,8} and {3,9}:

    >>> _mirrored_uses(Digit(radix=2, stride=6, mirror=2))
    [LineUse(step=2, overlap=4, links=1), LineUse(step=6, overlap=4, links=2)]
    """
    block = digit.mirror
    pairs_on_each_side, opposite_pairs = divmod(digit.stride // block, 2)
    overlap = (pairs_on_each_side + opposite_pairs) * block
    uses = [LineUse(step=(2 * pairs_on_each_side - 1) * block, overlap=overlap, links=1)]
    if opposite_pairs:
        uses.append(LineUse(step=digit.stride, overlap=overlap, links=2))
    return uses
