"""The policy: which cores a request gets. Pure functions of the host, the other requests, and what earlier ones took.

A *group* is a run of cores that could serve a demand. An exclusive demand takes whole chips, in an aligned group of 1,
2, 4 or 8. A shared demand takes just its cores, and may lie on top of other shared ones.

A chip is *blocked* for a demand if a holder has it, or if an earlier waiter could use it. So on four chips with chip 0
held, a waiter for all four blocks a later request for one, although three stand idle. That is the price of never
starving a large request.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tpuctl.core.errors import PlacementError, counted
from tpuctl.core.host.chips import Host
from tpuctl.core.selector.model import NO_KEY, Demand, History, KeyHistory, can_overlap, overlap

LEASE_SIZES = (1, 2, 4, 8)  # in chips


class Grant(NamedTuple):
    """A demand that holds its cores."""

    demand: Demand
    cores: range


def groups_for(host: Host, demand: Demand) -> list[range]:
    """Every group that could ever serve the demand; raises if there is none."""
    size = _group_size(host, demand)
    groups = [range(first, first + size) for first in range(0, host.cores - size + 1, size)]
    if demand.ordinal is not None:
        groups = [_group_at(demand.ordinal, host, demand, groups)]
    usable = [group for group in groups if host.out_of_service.isdisjoint(host.chips_of(group))]
    if not usable:
        raise PlacementError(
            f"the request can never fit with chips out of service: {', '.join(map(str, sorted(host.out_of_service)))}",
            "Ask for fewer or other cores, or change host.out_of_service in the config.",
        )
    return usable


def _group_size(host: Host, demand: Demand) -> int:
    """In cores: the smallest size on offer that is enough."""
    if demand.shared:
        sizes = list(range(1, host.cores + 1))
    else:
        sizes = [chips * host.generation.devices_per_chip for chips in LEASE_SIZES if chips <= host.chips]
    if demand.cores > sizes[-1]:
        raise PlacementError(
            f"{counted(demand.cores, 'core')} can never fit on this {host}",
            f"Ask for at most {counted(sizes[-1], 'core')}.",
        )
    return next(size for size in sizes if size >= demand.cores)


def _group_at(ordinal: int, host: Host, demand: Demand, aligned: Sequence[range]) -> range:
    """A shared demand starts at the very core that it asks for. An exclusive one gets the aligned group around it."""
    asked = range(ordinal, ordinal + demand.cores)
    if demand.shared:
        if asked.stop <= host.cores:
            return asked
    else:
        for group in aligned:
            if asked[0] in group and asked[-1] in group:
                return group
    raise PlacementError(
        f"{counted(demand.cores, 'core')} from ordinal {ordinal} can never fit on this {host}",
        f"These ordinals would: {', '.join(str(group[0]) for group in aligned)}.",
    )


def usable_chips(host: Host, demand: Demand) -> set[int]:
    return {chip for group in groups_for(host, demand) for chip in host.chips_of(group)}


def claimed_chips(host: Host, waiter: Demand, demand: Demand) -> set[int]:
    """The chips that an earlier `waiter` keeps from `demand`: all that it could use, so that it is never starved."""
    if can_overlap(waiter, demand):
        return set()
    try:
        return usable_chips(host, waiter)
    except PlacementError:
        return set(range(host.chips))  # it runs under another config, so nothing is known of what it could use


def blocked_chips(host: Host, demand: Demand, grants: Iterable[Grant], earlier: Iterable[Demand]) -> set[int]:
    blocked: set[int] = set()
    for grant in grants:
        if not can_overlap(grant.demand, demand):
            blocked.update(host.chips_of(grant.cores))
    for waiter in set(earlier):
        blocked |= claimed_chips(host, waiter, demand)
    return blocked


def free_groups(host: Host, demand: Demand, blocked: Collection[int]) -> list[range]:
    return [group for group in groups_for(host, demand) if not any(chip in blocked for chip in host.chips_of(group))]


def pack(host: Host, free: Sequence[range], blocked: Collection[int]) -> range:
    """For an exclusive demand: the group inside the smallest free block, which leaves the larger blocks whole.

    On eight chips with chip 6 held, one chip goes to 7, and then two go to 4 and 5. Chips 0 to 3 stay free for four.
    """
    free_chips = set(range(host.chips)) - set(blocked) - host.out_of_service

    def largest_free_block_around(group: range) -> int:
        chip = host.chips_of(group)[0]
        blocks = (range(chip - chip % size, chip - chip % size + size) for size in LEASE_SIZES)
        return max(len(block) for block in blocks if free_chips.issuperset(block))

    return min(free, key=largest_free_block_around)


def balance(demand: Demand, free: Sequence[range], grants: Iterable[Grant], history: History) -> range:
    """For a shared demand: the group with the least outstanding work, counting each request as its key's mean time.

    A tie goes to the group that last served the key, which may still have its program loaded; then round robin.
    """
    mean_by_key = {key: known.nanoseconds // known.runs for key, known in history.keys.items() if known.runs}
    mean_of_new_key = sum(mean_by_key.values()) // len(mean_by_key) if mean_by_key else 1
    work_by_cores: dict[range, int] = {}
    for grant in grants:
        expected = max(1, mean_by_key.get(grant.demand.key, mean_of_new_key))
        work_by_cores[grant.cores] = work_by_cores.get(grant.cores, 0) + expected
    last_for_key = None if demand.key == NO_KEY else history.keys.get(demand.key, KeyHistory()).last_ordinal

    def preference(group: range) -> tuple[int, bool, bool]:
        outstanding = sum(work for cores, work in work_by_cores.items() if overlap(cores, group))
        is_new_to_key = group[0] != last_for_key
        has_had_its_turn = group[0] <= history.last_ordinal
        return outstanding, is_new_to_key, has_had_its_turn

    return min(free, key=preference)
