"""The policy: which cores a request gets. Pure functions of the host, the other requests, and what earlier ones took.

A *group* is a run of cores that could serve a demand. An exclusive demand takes whole chips, in an aligned group of 1,
2, 4 or 8. A shared demand takes just its cores, and may lie on top of other shared ones.

A chip is *blocked* for a demand if a holder has it, or if an earlier waiter could use it. So on four chips with chip 0
held, a waiter for all four blocks a later request for one, although three stand idle. That is the price of never
starving a large request.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.base.errors import PlacementError, counted
from tpuctl.core.host.chips import Host
from tpuctl.core.selector.model import NO_KEY, Demand, History, KeyHistory, can_overlap, overlap

LEASE_SIZES = (1, 2, 4, 8)  # in chips


class Grant(NamedTuple):
    """A demand that holds its cores."""

    demand: Demand
    cores: range


def groups_for(host: Host, demand: Demand) -> list[range]:
    """Every group that could ever serve the demand. Raises if the host has none, whatever is withheld."""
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
    return [group for group in usable if demand.withheld.isdisjoint(host.chips_of(group))]


def check_fits(host: Host, demand: Demand, why_withheld: Mapping[int, str], count: int = 1) -> None:
    """Raises unless `count` such demands could ever be served at once."""
    room = len(groups_for(host, demand))
    if room >= count:
        return
    chips_by_reason: dict[str, list[str]] = {}
    for chip, reason in sorted(why_withheld.items()):
        chips_by_reason.setdefault(reason, []).append(str(chip))
    left_out = [f"{reason}: chip {', '.join(chips)}" for reason, chips in chips_by_reason.items()]
    asked = f"{count} such requests" if room else "the request"
    cause = f"{asked} can never fit on this {host}{f', which has room for {room}' if room else ''}"
    raise PlacementError(
        f"{cause} ({'; '.join(left_out)})" if left_out else cause,
        "Ask for fewer or other chips. A lease is an aligned group of 1, 2, 4 or 8.",
    )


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


def reserved_chips(host: Host, waiter: Demand, demand: Demand) -> set[int]:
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
        blocked |= reserved_chips(host, waiter, demand)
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
    """For a shared demand: `least_busy`, with the outstanding work added up from scratch."""
    mean_by_key = {key: mean for key, known in history.keys.items() if (mean := mean_time(known)) is not None}
    of_new_key = mean_time_of_new_key(sum(mean_by_key.values()), len(mean_by_key))
    work_by_cores: dict[range, int] = {}
    for grant in grants:
        expected = work_of(mean_by_key.get(grant.demand.key, of_new_key))
        work_by_cores[grant.cores] = work_by_cores.get(grant.cores, 0) + expected
    outstanding = [sum(work for cores, work in work_by_cores.items() if overlap(cores, group)) for group in free]
    return least_busy(free, outstanding, demand.key, history)


def mean_time(known: KeyHistory) -> int | None:
    """None until one of the key's requests has finished."""
    return known.nanoseconds // known.runs if known.runs else None


def mean_time_of_new_key(sum_of_means: int, timed_keys: int) -> int:
    return sum_of_means // timed_keys if timed_keys else 0


def work_of(mean: int) -> int:
    """What a request in flight counts for: its key's mean time, and never nothing."""
    return mean if mean > 0 else 1


def least_busy(free: Sequence[range], outstanding: Sequence[int], key: str, history: History) -> range:
    """The group with the least outstanding work.

    A tie goes to the group that last served the key, which may still have its program loaded; then round robin.
    """
    least = min(outstanding)
    tied = [group for group, work in zip(free, outstanding, strict=True) if work == least]
    known = None if key == NO_KEY else history.keys.get(key)
    for group in tied:
        if known and group.start == known.last_ordinal:
            return group
    for group in tied:
        if group.start > history.last_ordinal:
            return group
    return tied[0]
