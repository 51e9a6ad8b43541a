"""Gather in closed form, for groups that are products of one set of chips on each physical line.

Each line can then be judged by itself, by the three numbers of a `LineUse`. Groups on the other cores of the same chips
use the same links, which multiplies the overlap. So:

    gather = (chips - 1) / chips * max(largest step, largest overlap) / links

where `links` is the sum over the lines if the group is made of whole physical axes, and otherwise at most 2, because
the compiler then runs it as one ring. Where groups use a line in several ways, the slowest counts.

A worked example: on an open 8x8 slice, take all of x and every other chip of y. That is 32 chips, with a step and an
overlap of 2 along y, and one link on each line. So gather is 31/32 * 2 / 2.

>>> along_x, along_y = LineUse(step=1, overlap=1, links=1), LineUse(step=2, overlap=2, links=1)
>>> product_gather([[along_x], [along_y]], chips=32, groups_per_chip=1, is_whole_axes=False)
0.96875
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple


class LineUse(NamedTuple):
    """How one kind of group uses one line."""

    step: int  # the longest distance between successive members
    overlap: int  # the most groups on one of its links
    links: int  # those that its least connected member can use


def product_gather(
    uses_by_line: Iterable[Iterable[LineUse]], *, chips: int, groups_per_chip: int, is_whole_axes: bool
) -> float:
    """`uses_by_line` has each line along which a group has several chips, and there is at least one."""
    gather = 0.0
    for kind_of_group in itertools.product(*uses_by_line):
        steps, overlaps, links = zip(*kind_of_group, strict=True)
        usable_links = sum(links) if is_whole_axes else min(sum(links), 2)
        gather = max(gather, (chips - 1) / chips * max(*steps, max(overlaps) * groups_per_chip) / usable_links)
    return gather
