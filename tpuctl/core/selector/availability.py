"""Availability: a host as one demand sees it at one moment, with what is free for it and what stands in its way."""

from collections.abc import Mapping, Sequence

from tpuctl.core.errors import counted
from tpuctl.core.host.chips import Host
from tpuctl.core.host.openers import Opener
from tpuctl.core.selector import policy
from tpuctl.core.selector.ledger.liveness import is_stopped_waiter
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.model import Demand, can_overlap

_HOLDERS_NAMED = 8


class Availability:
    """`ahead` are the holders, and the waiters that came earlier. `openers` are by chip, with or without a lease."""

    def __init__(self, host: Host, demand: Demand, ahead: Sequence[Entry], openers: Mapping[int, Opener]) -> None:
        self.host = host
        self.demand = demand
        self.ahead = ahead
        self.grants = [policy.Grant(entry.demand, entry.cores) for entry in ahead if entry.cores]
        self.waiters = [entry for entry in ahead if not entry.cores and not is_stopped_waiter(entry)]
        blocked_in_ledger = policy.blocked_chips(host, demand, self.grants, (entry.demand for entry in self.waiters))
        self.openers = {chip: opener for chip, opener in openers.items() if chip not in blocked_in_ledger}
        self.blocked = blocked_in_ledger | set(openers)
        self.free = policy.free_groups(host, demand, self.blocked)

    def predecessor(self) -> Entry | None:
        """The latest waiter that by itself keeps this demand from every group. Nothing can change until it leaves."""
        for waiter in reversed(self.waiters):
            claimed = policy.claimed_chips(self.host, waiter.demand, self.demand)
            if not policy.free_groups(self.host, self.demand, claimed):
                return waiter
        return None

    def describe_demand(self) -> str:
        if self.demand.ordinal is not None:
            return f"core {self.demand.ordinal}"
        if self.demand.shared:
            return counted(self.demand.cores, "shared core")
        first_group = policy.groups_for(self.host, self.demand)[0]
        return counted(len(self.host.chips_of(first_group)), "chip")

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
