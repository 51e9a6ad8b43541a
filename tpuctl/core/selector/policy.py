"""Which cores a request gets. Pure functions of the host, the other requests, and what earlier ones took."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.errors import PlacementError, counted
from tpuctl.core.host.chips import Host

LEASE_SIZES = (1, 2, 4, 8)
NO_KEY = ""


class Demand(NamedTuple):
    """`ordinal` is a core that was asked for."""

    cores: int
    shared: bool = False
    ordinal: int | None = None
    key: str = NO_KEY


class KeyHistory(NamedTuple):
    runs: int = 0
    nanoseconds: int = 0
    last_ordinal: int | None = None


class History(NamedTuple):
    keys: Mapping[str, KeyHistory]
    last_ordinal: int = -1


Holding = tuple[Demand, range]  # a granted request, and its cores


def groups_for(host: Host, demand: Demand) -> list[range]:
    """Every run of cores that could ever serve the demand; raises if there is none."""
    per_chip = host.generation.devices_per_chip
    sizes = [demand.cores] if demand.shared else [chips * per_chip for chips in LEASE_SIZES]
    size = next((size for size in sizes if demand.cores <= size <= host.cores), None)
    if size is None:
        most = host.cores if demand.shared else max(size for size in sizes if size <= host.cores)
        raise PlacementError(
            f"{counted(demand.cores, 'core')} can never fit on this {host}",
            f"Ask for at most {counted(most, 'core')}.",
        )
    aligned = [range(first, first + size) for first in range(0, host.cores - size + 1, size)]
    groups = aligned if demand.ordinal is None else _pinned(host, demand, demand.ordinal, aligned)
    usable = [group for group in groups if host.out_of_service.isdisjoint(host.chips_of(group))]
    if not usable:
        raise PlacementError(
            f"the request can never fit with chips out of service: {', '.join(map(str, sorted(host.out_of_service)))}",
            "Ask for fewer or other cores, or change host.out_of_service in the config.",
        )
    return usable


def _pinned(host: Host, demand: Demand, ordinal: int, aligned: Sequence[range]) -> list[range]:
    asked = range(ordinal, ordinal + demand.cores)
    holders = [range(host.cores)] if demand.shared else aligned
    groups = [asked if demand.shared else group for group in holders if asked[0] in group and asked[-1] in group]
    if not groups:
        raise PlacementError(
            f"{counted(demand.cores, 'core')} from ordinal {ordinal} can never fit on this {host}",
            f"These ordinals would: {', '.join(str(group[0]) for group in aligned)}.",
        )
    return groups


def claimed_chips(host: Host, waiter: Demand, demand: Demand) -> set[int]:
    """The chips that an earlier `waiter` keeps from `demand`: all that it could use, so that it is never starved."""
    if waiter.shared and demand.shared:
        return set()
    try:
        return {chip for group in groups_for(host, waiter) for chip in host.chips_of(group)}
    except PlacementError:
        return set(range(host.chips))  # it runs under another config


def free_groups(host: Host, demand: Demand, blocked: Collection[int]) -> list[range]:
    return [group for group in groups_for(host, demand) if not any(chip in blocked for chip in host.chips_of(group))]


def blocked_chips(host: Host, demand: Demand, held: Iterable[Holding], earlier: Iterable[Demand]) -> set[int]:
    blocked = {chip for other, cores in held if not (other.shared and demand.shared) for chip in host.chips_of(cores)}
    for waiter in set(earlier):
        blocked |= claimed_chips(host, waiter, demand)
    return blocked


def pack(host: Host, free: Sequence[range], blocked: Collection[int]) -> range:
    """The group inside the smallest free block, which leaves the larger blocks whole."""

    def room_around(group: range) -> int:
        chip = host.chips_of(group)[0]
        blocks = (range(chip // size * size, chip // size * size + size) for size in LEASE_SIZES)
        return max(
            len(block)
            for block in blocks
            if all(other < host.chips and other not in blocked and other not in host.out_of_service for other in block)
        )

    return min(free, key=room_around)


def balance(demand: Demand, free: Sequence[range], held: Iterable[Holding], history: History) -> range:
    """The group with the least outstanding work; then the one that last served the key; then round robin."""
    means = {key: known.nanoseconds // known.runs for key, known in history.keys.items() if known.runs}
    typical = sum(means.values()) // len(means) if means else 1
    work: dict[range, int] = {}
    for other, cores in held:
        work[cores] = work.get(cores, 0) + max(1, means.get(other.key, typical))
    familiar = history.keys.get(demand.key, KeyHistory()).last_ordinal if demand.key != NO_KEY else None

    def preference(group: range) -> tuple[int, bool, bool]:
        outstanding = sum(time for cores, time in work.items() if cores.start < group.stop and group.start < cores.stop)
        return outstanding, group[0] != familiar, group[0] <= history.last_ordinal

    return min(free, key=preference)
