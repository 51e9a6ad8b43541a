"""Availability: a host as one demand sees it at one moment, with what is free for it and what stands in its way."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from tpuctl.core.base.errors import PlacementError, counted
from tpuctl.core.host.chips import Host
from tpuctl.core.host.share import withheld_chips
from tpuctl.core.selector import policy
from tpuctl.core.selector.ledger.liveness import is_stopped_waiter
from tpuctl.core.selector.ledger.rows import Entry, outer_ids
from tpuctl.core.selector.ledger.transaction import Transaction
from tpuctl.core.selector.model import CoreRequest, Demand, can_overlap
from tpuctl.core.selector.pool import Pool

if TYPE_CHECKING:
    from tpuctl.core.host.openers import Opener

_HOLDERS_NAMED = 8


class Availability:
    """`ahead` are the holders, and the waiters that came earlier. `openers` are by chip, with or without a lease.

    `needed` is the number of groups that it must have at once.
    """

    def __init__(
        self, host: Host, demand: Demand, ahead: Sequence[Entry], openers: "Mapping[int, Opener]", needed: int
    ) -> None:
        self.needed = needed
        self.host = host
        self.demand = demand
        self.ahead = ahead
        self.grants = [policy.Grant(entry.demand, entry.cores) for entry in ahead if entry.cores]
        self.waiters = [entry for entry in ahead if not entry.cores and not is_stopped_waiter(entry)]
        blocked_in_ledger = policy.blocked_chips(host, demand, self.grants, (entry.demand for entry in self.waiters))
        self.openers = {
            chip: opener for chip, opener in openers.items() if chip not in blocked_in_ledger | demand.withheld
        }
        self.blocked = blocked_in_ledger | set(openers) | demand.withheld
        self.free = policy.free_groups(host, demand, self.blocked)
        self.has_room = len(self.free) >= needed

    def choose(self, transaction: Transaction, at_most: int = 1) -> list[range]:
        if self.demand.shared:
            return [policy.balance(self.demand, self.free, self.grants, transaction.history())]
        chosen: list[range] = []
        blocked = set(self.blocked)
        while len(chosen) < at_most and (free := policy.free_groups(self.host, self.demand, blocked)):
            chosen.append(policy.pack(self.host, free, blocked))
            blocked.update(self.host.chips_of(chosen[-1]))
        return chosen

    def has_room_without(self, chips: Collection[int]) -> bool:
        """Whether it could be served if only these chips were taken."""
        return len(policy.free_groups(self.host, self.demand, chips)) >= self.needed

    def predecessor(self) -> Entry | None:
        """The latest waiter that by itself keeps this demand from being served. Nothing can change until it leaves."""
        for waiter in reversed(self.waiters):
            if not self.has_room_without(policy.reserved_chips(self.host, waiter.demand, self.demand)):
                return waiter
        return None

    def describe_demand(self) -> str:
        if self.demand.ordinal is not None:
            return f"core {self.demand.ordinal}"
        if self.demand.shared:
            return counted(self.demand.cores, "shared core")
        first_group = policy.groups_for(self.host, self.demand)[0]
        chips = counted(len(self.host.chips_of(first_group)), "chip")
        return chips if self.needed == 1 else f"{self.needed} leases of {chips}"

    def describe_obstacles(self) -> str:
        obstacles = []
        if holders := self._holders_in_the_way():
            named = (f"{each.id} ({each.label})" if each.label else str(each.id) for each in holders[:_HOLDERS_NAMED])
            more = " and more" if len(holders) > _HOLDERS_NAMED else ""
            obstacles.append(f"held by request {', '.join(named)}{more}")
        obstacles += [f"chip {chip} is open in pid {each.pid} ({each.name})" for chip, each in self.openers.items()]
        if self.waiters:
            obstacles.append(f"{counted(len(self.waiters), 'earlier request')} waiting")
        return "; ".join(obstacles)

    def _holders_in_the_way(self) -> list[Entry]:
        usable = policy.usable_chips(self.host, self.demand)
        return [
            entry
            for entry in self.ahead
            if entry.cores
            and not can_overlap(entry.demand, self.demand)
            and usable.intersection(self.host.chips_of(entry.cores))
        ]


def find_availability(
    pool: Pool, transaction: Transaction, request: CoreRequest, outer: Entry | None, waiter_id: int | None, needed: int
) -> Availability:
    """`outer` is the lease that the request divides. Raises if it could never be served."""
    host = pool.host(transaction)
    why_withheld = withheld_chips(host, pool.settings)
    if outer and outer.cores:
        outside = set(range(host.chips)).difference(host.chips_of(outer.cores))
        why_withheld |= dict.fromkeys(outside, f"outside the lease that it divides, request {outer.id}")
    within = outer.id if outer else None
    demand = _demand_on(host, request)._replace(withheld=frozenset(why_withheld), within=within)
    policy.check_fits(host, demand, why_withheld, needed)
    around = outer_ids(within, transaction.entries)

    def is_ahead(entry: Entry) -> bool:
        if entry.cores:
            return entry.id not in around
        # Each lease that is divided has a queue of its own: those outside it wait for it to end, parts and all.
        return entry.demand.within == within and (waiter_id is None or entry.id < waiter_id)

    ahead = list(filter(is_ahead, transaction.entries.values()))
    availability = Availability(host, demand, ahead, {}, needed)
    # Looking for open chips is slow, so it is done only when a grant depends on it. A server's shared requests are for
    # chips that it has open itself.
    if availability.has_room and not demand.shared and host.device_files:
        from tpuctl.core.host.openers import find_openers

        return Availability(host, demand, ahead, find_openers(host), needed)
    return availability


def _demand_on(host: Host, request: CoreRequest) -> Demand:
    """A demand is in cores. One for whole chips begins at a chip's first."""
    demand, per_chip = request.demand, host.generation.devices_per_chip
    if request.chips is None:
        return demand
    if request.chips > host.chips:
        raise PlacementError(
            f"{request.chips} chips can never fit on this {host}", f"Ask for at most {counted(host.chips, 'chip')}."
        )
    ordinal = demand.ordinal and demand.ordinal - demand.ordinal % per_chip
    return demand._replace(cores=request.chips * per_chip, ordinal=ordinal)
