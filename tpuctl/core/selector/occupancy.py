"""Which of the ledger's requests are still alive, and what they leave free."""

from tpuctl.core.errors import counted
from tpuctl.core.host import processes
from tpuctl.core.host.chips import Host
from tpuctl.core.selector import policy
from tpuctl.core.selector.ledger.folder import JOB, KEEPER, WAITER, StateFolder
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.policy import Demand


def is_alive(entry: Entry, folder: StateFolder | None, now: int) -> bool:
    """A holder is dead only on evidence: a pid that cannot be seen from here is none."""
    if folder is None:
        return entry.expires is None or now < entry.expires
    if entry.cores is None:
        return folder.is_locked(entry.id, WAITER)
    if entry.is_job and folder.is_locked(entry.id, JOB):
        return True
    this_boot = entry.boot == processes.boot_id()
    running = processes.is_running(entry.process) if entry.process and this_boot else None
    if entry.is_job:
        return folder.is_locked(entry.id, KEEPER) if running is None else running
    return this_boot and running is not False and (entry.expires is None or now < entry.expires)


def is_paused(waiter: Entry) -> bool:
    """A waiter stopped by Ctrl-Z keeps its place, but holds up nobody."""
    return waiter.cores is None and waiter.process is not None and processes.is_stopped(waiter.process)


class Outlook:
    """The host as one demand sees it. `ahead` are the holders, and the waiters that came earlier."""

    def __init__(self, host: Host, demand: Demand, ahead: list[Entry], opened: dict[int, processes.Opener]) -> None:
        self.host = host
        self.demand = demand
        self.ahead = ahead
        self.held = [(entry.demand, entry.cores) for entry in ahead if entry.cores]
        self.waiters = [entry for entry in ahead if not entry.cores and not is_paused(entry)]
        taken = policy.blocked_chips(host, demand, self.held, (entry.demand for entry in self.waiters))
        self.opened = {chip: opener for chip, opener in opened.items() if chip not in taken}
        self.blocked = taken | set(opened)
        self.free = policy.free_groups(host, demand, self.blocked)

    def predecessor(self) -> Entry | None:
        """The latest waiter that by itself keeps this demand from every group."""
        for waiter in reversed(self.waiters):
            if not policy.free_groups(
                self.host, self.demand, policy.claimed_chips(self.host, waiter.demand, self.demand)
            ):
                return waiter
        return None

    def wanted(self) -> str:
        groups = policy.groups_for(self.host, self.demand)
        if self.demand.ordinal is not None:
            return f"core {self.demand.ordinal}"
        size = counted(len(self.host.chips_of(groups[0])), "chip")
        return counted(self.demand.cores, "shared core") if self.demand.shared else size

    def obstacles(self) -> str:
        usable = {chip for group in policy.groups_for(self.host, self.demand) for chip in self.host.chips_of(group)}
        holders = [
            entry
            for entry in self.ahead
            if entry.cores and usable & policy.blocked_chips(self.host, self.demand, [(entry.demand, entry.cores)], ())
        ]
        named = ", ".join(f"{entry.id} ({entry.label})" if entry.label else str(entry.id) for entry in holders[:8])
        reasons = [f"held by request {named}{' and more' if holders[8:] else ''}"] if holders else []
        reasons += [f"chip {chip} is open in pid {opener.pid} ({opener.name})" for chip, opener in self.opened.items()]
        if self.waiters:
            reasons.append(f"{counted(len(self.waiters), 'earlier request')} waiting")
        return "; ".join(reasons)
