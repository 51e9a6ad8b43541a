"""The figures of a logical axis, in closed form from its digits.

`cost/traffic.py` defines the figures by counting messages on every link, which takes milliseconds. The search weighs
250,000 choices, so it uses this shortcut, and a property test holds the two to the same answers.

The derivation. A group is a product of one set of chips on each line, and all groups look alike. So each line can be
judged by itself, by three numbers:

- `step`, the distance between successive members. For a plain digit that is its stride.
- `overlap`, the groups that use one link. Between two members lie `stride - 1` chips, each in another group that runs
  along the same line, so this is the stride too.
- `links`, those that the least connected member can use: 2 if the members go evenly round a ring, and otherwise 1.

Groups on the other cores of the same chips use the same links, which multiplies the overlap. Then:

    load   = the largest overlap
    hops   = the largest step, or one double step if the members' grid has no ring of unit steps
    gather = (chips - 1) / chips * max(largest step, load) / links

where `links` is the sum over the lines if the group is made of whole physical axes, and otherwise at most 2, because
the compiler then runs it as one ring.

A worked example: on an open 8x8 slice, take all of x and every other chip of y. That is 32 chips, with a step and an
overlap of 2 along y, and one link on each line. So gather is 31/32 * 2 / 2.

>>> lines = [Line(8, is_whole=True, wraps=False)] * 2 + [Line(1, is_whole=True, wraps=False)] * 2
>>> digit_figures((Digit(radix=8, stride=1), Digit(radix=4, stride=2), Digit(1), Digit(1)), lines)
Figures(gather=0.96875, load=2, hops=2)
"""

from collections.abc import Sequence

from tpuctl.core.placement.cost.figures import FREE, GATHER_DECIMALS, Figures
from tpuctl.core.placement.strategies.auto.digits import CORE, AxisDigits, Digit, Line, member_grid, tightest_axis
from tpuctl.core.placement.strategies.rings import has_unit_ring


def digit_figures(digits: AxisDigits, lines: Sequence[Line]) -> Figures:
    chips, links, overlap, step = 1, 0, 0, 0
    is_whole_axes = True
    for digit, line in zip(digits[:CORE], lines[:CORE], strict=True):
        if digit.radix == 1:
            continue
        chips *= digit.radix
        links += 2 if digit.closes(line) else 1
        is_whole_axes = is_whole_axes and line.is_whole and digit.radix == line.length
        line_step, line_overlap = _mirrored_step_and_overlap(digit) if digit.mirror else (digit.stride, digit.stride)
        step, overlap = max(step, line_step), max(overlap, line_overlap)
    if chips == 1:
        return FREE
    own_cores = digits[CORE].radix
    load = overlap * (lines[CORE].length // own_cores)
    usable_links = links if is_whole_axes else min(links, 2)
    gather = (chips - 1) / chips * max(step, load) / usable_links
    hops = step
    # With two cores, a ring can go out on one and come back on the other.
    if own_cores == 1 and not has_unit_ring(*member_grid(digits, lines)):
        hops = max(step, 2 * digits[tightest_axis(digits)].stride)
    return Figures(round(gather, GATHER_DECIMALS), load, hops)


def _mirrored_step_and_overlap(digit: Digit) -> tuple[int, int]:
    """A mirror pairs the first block of a ring with the last, the second with the last but one, and so on.

    The outer pairs meet across the wraparound link, and the inner ones across the middle, so half of them share each of
    those two links. Their distances are 1, 3, 5, ... blocks, up to the pairs that are a quarter of the way round.

    On a ring of 8, in blocks of one chip, the pairs are {0,7} {1,6} and {2,5} {3,4}:

    >>> _mirrored_step_and_overlap(Digit(radix=2, stride=4, mirror=1))
    (3, 2)
    """
    pairs_of_blocks = digit.stride // digit.mirror
    pairs_on_one_link = (pairs_of_blocks + 1) // 2
    farthest = 2 * pairs_on_one_link - 1
    return farthest * digit.mirror, pairs_on_one_link * digit.mirror
