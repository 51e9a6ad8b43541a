"""The figures of a logical axis, in closed form from its digits.

`cost/traffic.py` defines the figures by counting messages on every link, which takes milliseconds. The search weighs
250,000 choices, so it uses this shortcut, and a property test holds the two to the same answers.

The derivation. A group is a product of one set of chips on each line, so each line can be judged by itself, by three
numbers:

- `step`, the distance between successive members. For a plain digit that is its stride.
- `overlap`, the groups that use one link. Between two members lie `stride - 1` chips, each in another group that runs
  along the same line, so this is the stride too.
- `links`, those that the least connected member can use: 2 if the members go evenly round a ring, and otherwise 1.

Groups on the other cores of the same chips use the same links, which multiplies the overlap. Then:

    load   = the largest overlap
    hops   = the largest step, or one double step if the members' grid has no ring of unit steps
    gather = (chips - 1) / chips * max(largest step, load) / links

where `links` is the sum over the lines if the group is made of whole physical axes, and otherwise at most 2, because
the compiler then runs it as one ring. All groups look alike, except under some mirrors, where the slowest counts.

A worked example: on an open 8x8 slice, take all of x and every other chip of y. That is 32 chips, with a step and an
overlap of 2 along y, and one link on each line. So gather is 31/32 * 2 / 2.

>>> lines = [Line(8, is_whole=True, wraps=False)] * 2 + [Line(1, is_whole=True, wraps=False)] * 2
>>> digit_figures((Digit(radix=8, stride=1), Digit(radix=4, stride=2), Digit(1), Digit(1)), lines)
Figures(gather=0.96875, load=2, hops=2)
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.placement.cost.figures import FREE, GATHER_DECIMALS, Figures
from tpuctl.core.placement.strategies.auto.digits import CORE, AxisDigits, Digit, Line, member_grid, tightest_axis
from tpuctl.core.placement.strategies.rings import has_unit_ring


class _LineUse(NamedTuple):
    """How one kind of group uses one line."""

    step: int
    overlap: int
    links: int


def digit_figures(digits: AxisDigits, lines: Sequence[Line]) -> Figures:
    used = [(digit, line) for digit, line in zip(digits[:CORE], lines[:CORE], strict=True) if digit.radix > 1]
    if not used:
        return FREE
    chips = math.prod(digit.radix for digit, _ in used)
    is_whole_axes = all(line.is_whole and digit.radix == line.length for digit, line in used)
    own_cores = digits[CORE].radix
    groups_per_chip = lines[CORE].length // own_cores
    gather, load, hops = 0.0, 0, 0
    for kind_of_group in itertools.product(*(_line_uses(digit, line) for digit, line in used)):
        steps, overlaps, links = zip(*kind_of_group, strict=True)
        step, sharing = max(steps), max(overlaps) * groups_per_chip
        usable_links = sum(links) if is_whole_axes else min(sum(links), 2)
        gather = max(gather, (chips - 1) / chips * max(step, sharing) / usable_links)
        load, hops = max(load, sharing), max(hops, step)
    # With two cores, a ring can go out on one and come back on the other.
    if own_cores == 1 and not has_unit_ring(*member_grid(digits, lines)):
        hops = max(hops, 2 * digits[tightest_axis(digits)].stride)
    return Figures(round(gather, GATHER_DECIMALS), load, hops)


def _line_uses(digit: Digit, line: Line) -> list[_LineUse]:
    if digit.mirror:
        return _mirrored_uses(digit)
    return [_LineUse(step=digit.stride, overlap=digit.stride, links=2 if digit.closes(line) else 1)]


def _mirrored_uses(digit: Digit) -> list[_LineUse]:
    """A mirror pairs the first block of a ring with the last, the second with the last but one, and so on.

    The outer pairs meet across the wraparound link, and the inner ones across the middle, so half of them share each of
    those two links. They are 1, 3, 5, ... blocks apart. On a ring of 8, they are {0,7} {1,6} and {2,5} {3,4}:

    >>> _mirrored_uses(Digit(radix=2, stride=4, mirror=1))
    [_LineUse(step=3, overlap=2, links=1)]

    With an odd count of pairs, the middle one stands on opposite sides of the ring. It is the farthest apart, but it
    can send both ways round, so it is a kind of its own. On a ring of 12 in blocks of 2, that is {2,8} and {3,9}:

    >>> _mirrored_uses(Digit(radix=2, stride=6, mirror=2))
    [_LineUse(step=2, overlap=4, links=1), _LineUse(step=6, overlap=4, links=2)]
    """
    block = digit.mirror
    pairs_on_each_side, opposite_pairs = divmod(digit.stride // block, 2)
    overlap = (pairs_on_each_side + opposite_pairs) * block
    uses = [_LineUse(step=(2 * pairs_on_each_side - 1) * block, overlap=overlap, links=1)]
    if opposite_pairs:
        uses.append(_LineUse(step=digit.stride, overlap=overlap, links=2))
    return uses
