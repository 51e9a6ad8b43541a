"""The load of an all-to-all, in which each member of a group sends an equal share of its bytes to every member.

A message goes along x, then y, then z, and half each way round a ring on a tie. So while it moves along one physical
axis, it already has its receiver's earlier coordinates, and still has its sender's later ones. That names its line.
The traffic on a line follows from how many senders and receivers stand at each of its chips, and no single message has
to be followed.

On an open line of four chips, two senders reach two receivers over the middle link, each with a quarter of its bytes:

>>> all_to_all_load([[(0, 0, 0), (1, 0, 0), (2, 0, 0), (3, 0, 0)]], Topology((4, 1, 1), 2))
1.0
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.samples import Rings, sample_of

Members = tuple[tuple[int, int], ...]  # each chip of a line that stands for some members, and for how many


class Flow(NamedTuple):
    """The messages of one group on one line: one from each sender to each receiver."""

    senders: Members
    receivers: Members
    group_size: int


def all_to_all_load(groups: Rings, topology: Topology) -> float:
    """The bytes on the busiest directed link, as a multiple of one member's bytes."""
    if topology.twisted:
        from tpuctl.core.placement.cost.twisted import twisted_all_to_all_load

        return twisted_all_to_all_load(groups, topology)
    groups, busiest = sample_of(groups, topology), 0.0
    for axis, (side, wraps) in enumerate(zip(topology.shape, topology.wrap, strict=True)):
        flows_by_line: dict[tuple[int, ...], list[Flow]] = defaultdict(list)
        for group in groups:
            senders = _members_by_line((chip[axis + 1 :], chip[axis]) for chip in group)
            receivers = _members_by_line((chip[:axis], chip[axis]) for chip in group)
            for earlier, receiving in receivers.items():
                for later, sending in senders.items():
                    flows_by_line[earlier + later].append(Flow(sending, receiving, len(group)))
        loads = (_line_all_to_all_load(tuple(flows), side, wraps) for flows in flows_by_line.values())
        busiest = max([busiest, *loads])
    return busiest


def line_all_to_all_among(groups: Iterable[Sequence[int]], side: int, wraps: bool) -> float:
    """As `all_to_all_load`, for groups that are products of sets, on a line where those sets are these."""
    members = (tuple((chip, 1) for chip in group) for group in groups)
    return _line_all_to_all_load(tuple(Flow(chips, chips, len(chips)) for chips in members), side, wraps)


@lru_cache(maxsize=4096)
def _line_all_to_all_load(flows: tuple[Flow, ...], side: int, wraps: bool) -> float:
    """As `all_to_all_load`, on one line."""
    # Counted in whole parts of a member's bytes, so that no result depends on the order of additions.
    parts = 2 * math.lcm(*(flow.group_size for flow in flows))
    upward, downward = [0] * side, [0] * side  # link n joins chips n and n + 1
    for flow in flows:
        for start, sending in flow.senders:
            for end, receiving in flow.receivers:
                ahead = (end - start) % side
                ways = [(upward, range(start, start + ahead)), (downward, range(end, end + side - ahead))]
                if not (wraps and 2 * ahead == side):
                    goes_up = 2 * ahead < side if wraps else end >= start
                    del ways[1 if goes_up else 0]
                for loads, links in ways:
                    for link in links:
                        loads[link % side] += sending * receiving * parts // flow.group_size // len(ways)
    return max(*upward, *downward) / parts


def _members_by_line(members: Iterable[tuple[tuple[int, ...], int]]) -> dict[tuple[int, ...], Members]:
    """By the coordinates that they share, how many members stand at each place along the line."""
    by_line = defaultdict(list)
    for (shared, at), count in sorted(Counter(members).items()):
        by_line[shared].append((at, count))
    return {shared: tuple(chips) for shared, chips in by_line.items()}
