"""Nesting: a request from somebody who already holds a lease. It may divide that lease, and must not wait for it.

With no room, these requests fail at once:

- A job, or a shell that has a lease's variables, without `--within-lease`: Always.
- The `--owner` of a lease, or a thread inside a `lease()` block: If it needs chips that it holds, or a waiter could use
  them. Otherwise it waits.
- Any other command of a shell that owns a lease: If it is behind a waiter that needs those chips, or needs them itself
  and is not in a script's background.
- A process that has a chip open, or with `--within-lease` its descendant: If it needs that chip.
"""

import os
import signal
from collections.abc import Mapping

from tpuctl.core.base.errors import InputError, PlacementError
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.host import processes
from tpuctl.core.host.chips import Host
from tpuctl.core.selector import policy
from tpuctl.core.selector.availability import Availability
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.transaction import Transaction
from tpuctl.core.selector.model import Demand, can_overlap
from tpuctl.core.selector.pool import Pool


def ledger_of_job(environ: Mapping[str, str]) -> str | None:
    """The state folder of the lease that this process runs in, which may have been named by a flag."""
    return environ.get(runtime_vars.LEASE_LEDGER) or None


def runs_in_a_lease(pool: Pool) -> bool:
    with pool.transaction(write=False) as transaction:
        return _innermost_lease(pool, transaction) is not None


def lease_to_divide(pool: Pool, transaction: Transaction) -> Entry:
    if entry := _innermost_lease(pool, transaction):
        return entry
    raise InputError(
        "`within_lease` is given, but this process does not run in a lease",
        "Run it under `tpuctl select-core -- COMMAND`, or leave out `within_lease`.",
    )


def _innermost_lease(pool: Pool, transaction: Transaction) -> Entry | None:
    """That of this thread's innermost block, or else of the job. A shared one has no chips of its own to divide."""
    around = filter(None, [*reversed(pool.own_leases.of_this_threads_blocks()), _enclosing_job(pool, transaction)])
    return next((entry for entry in around if not entry.demand.shared and entry.is_in(transaction.entries)), None)


def _enclosing_job(pool: Pool, transaction: Transaction) -> Entry | None:
    """The lease that this process runs in. Its variables may have been cleared, or its pids hidden."""
    holders = [entry for entry in transaction.entries.values() if entry.cores]
    variable = pool.settings.variable
    if variable(runtime_vars.LEASE_LEDGER) in (None, pool.folder.real_path):
        for entry in holders:
            if variable(runtime_vars.LEASE_REQUEST) == str(entry.id):
                return entry
    job_by_process = {entry.process: entry for entry in holders if entry.is_job}
    return next(
        (job_by_process[process] for process in processes.self_and_ancestors() if process in job_by_process), None
    )


def why_it_might_wait_for_itself(
    pool: Pool, transaction: Transaction, availability: Availability, owner: processes.Process | None
) -> str | None:
    """A hint, if the request must not join the queue.

    A holder may wait for other people's chips, unless it needs its own too, or a waiter could use those. Any ring of
    holders that wait for each other is closed by a request of one of those two kinds.
    """
    host, demand = availability.host, availability.demand
    if demand.within is None and (job := _enclosing_job(pool, transaction)):
        return (
            f"This job holds request {job.id} and might wait for itself: "
            "ask for all its cores at once, or divide them with `within_lease=True`."
        )
    in_blocks = {entry.id for entry in pool.own_leases.of_this_threads_blocks() if entry.is_in(transaction.entries)}

    def is_own(entry: Entry) -> bool:
        # What this process took itself may be in the hands of another thread, which will release it.
        is_same_owner = owner is not None and entry.process == owner and not pool.own_leases.get(entry.id)
        return is_same_owner or entry.id in in_blocks

    own = {entry: host.chips_of(entry.cores) for entry in availability.ahead if entry.cores and is_own(entry)}
    in_its_way = {chip for entry, chips in own.items() if not can_overlap(entry.demand, demand) for chip in chips}
    is_awaited = any(
        policy.reserved_chips(host, waiter.demand, entry.demand).intersection(chips)
        for entry, chips in own.items()
        for waiter in availability.waiters
    )
    if is_awaited or not availability.has_room_without(in_its_way):
        return (
            f"The same owner holds request {next(iter(own)).id} and might wait for itself: "
            "release that first, or ask for all the cores at once."
        )
    if held := _held_by_its_script(availability):
        return f"This script holds request {held.id} and might wait for itself: release that first."
    return None


def _held_by_its_script(availability: Availability) -> Entry | None:
    """A lease of a shell around this process, if that has to end before this request can be served.

    A shell waits for its commands. Any other program may release its lease while its child waits, and so may a script
    that started this in the background, which it does with SIGINT ignored.
    """
    host, demand = availability.host, availability.demand
    shells = {process for process in processes.self_and_ancestors() if processes.is_shell(process.pid)}
    held = {entry: entry.cores for entry in availability.ahead if entry.cores and entry.process in shells}
    if not held:
        return None
    grants = [policy.Grant(entry.demand, cores) for entry, cores in held.items()]
    stuck: list[Demand] = []
    for waiter in availability.waiters:
        if not _could_be_served(host, waiter.demand, grants, stuck):
            stuck.append(waiter.demand)
    is_in_background = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    blocked = policy.blocked_chips(host, demand, () if is_in_background else grants, stuck)
    return None if availability.has_room_without(blocked) else next(iter(held))


def _could_be_served(host: Host, demand: Demand, grants: list[policy.Grant], earlier: list[Demand]) -> bool:
    try:
        return bool(policy.free_groups(host, demand, policy.blocked_chips(host, demand, grants, earlier)))
    except PlacementError:
        return True  # it runs under another config


def has_them_open_itself(availability: Availability) -> bool:
    """Whether it needs chips that are open in this process, or in the job whose lease it divides."""
    ancestors = processes.self_and_ancestors() if availability.demand.within else ()
    own_pids = {os.getpid(), *(process.pid for process in ancestors)}
    own_chips = [chip for chip, opener in availability.openers.items() if opener.pid in own_pids]
    return not availability.has_room_without(own_chips)
