"""Leasing: taking cores at once, or after a turn in the queue."""

import math
import os

from tpuctl.core.deadline import LONGEST_WAIT, Deadline
from tpuctl.core.errors import InputError, NotReadyError
from tpuctl.core.host import processes
from tpuctl.core.host.openers import find_openers
from tpuctl.core.messages import Listener, ignore
from tpuctl.core.selector import policy
from tpuctl.core.selector.availability import Availability
from tpuctl.core.selector.confinement import confinement
from tpuctl.core.selector.ledger.folder import JOB, KEEPER, WAITER
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.transaction import Transaction
from tpuctl.core.selector.model import (
    LEDGER_VARIABLE,
    ORDINAL_VARIABLE,
    REQUEST_VARIABLE,
    CoreRequest,
    Demand,
    Lease,
)
from tpuctl.core.selector.pool import LOCK_SECONDS, Pool

_SHORTEST_LOCK_SECONDS = 5.0  # even a request that will not wait for cores waits for others' transactions
_LOCK_SECONDS_WITHOUT_TIMEOUT = 10 * LOCK_SECONDS


def preview(pool: Pool, request: CoreRequest) -> Lease:
    """What would be granted now. Takes nothing, and writes nothing."""
    with pool.transaction(write=False) as transaction:
        availability = _availability(pool, transaction, request.demand, waiter=None)
        if not availability.free:
            raise _busy(availability, "Try again later.")
        return _lease(pool, availability, _choose(availability, transaction), request_id=None)


def acquire(pool: Pool, request: CoreRequest, progress: Listener = ignore, *, for_job: bool = False) -> Lease:
    """`for_job` ties the lease to this process and to whatever it executes or starts next."""
    acquisition = Acquisition(pool, request, for_job)
    try:
        return acquisition.run(progress)
    finally:
        acquisition.drop_locks()


class Acquisition:
    """One request, from its first try until it is granted or gives up."""

    def __init__(self, pool: Pool, request: CoreRequest, for_job: bool) -> None:
        self._pool = pool
        self._request = request
        self._demand = request.demand
        self._for_job = for_job
        if request.timeout is None:
            self._deadline, self._lock_seconds = Deadline(math.inf), _LOCK_SECONDS_WITHOUT_TIMEOUT
        else:
            self._deadline = Deadline(request.timeout)
            self._lock_seconds = min(max(request.timeout, _SHORTEST_LOCK_SECONDS), LONGEST_WAIT)
        # The process whose end also ends the lease: the job that this one will become, or the owner.
        self._holder = processes.find_process(os.getpid()) if for_job else _find_owner(request.owner)
        self._waiter: Entry | None = None  # its entry, once it has joined the queue
        self._locks: dict[str, int] = {}  # descriptors, by kind of lock
        self._checksum_seen = 0

    def run(self, progress: Listener) -> Lease:
        outcome = self.try_once()
        if isinstance(outcome, Availability):
            progress(f"waiting for {outcome.describe_demand()}: {outcome.describe_obstacles()}")
        while isinstance(outcome, Availability):
            from tpuctl.core.selector.waiting import sleep_until_worth_trying

            sleep_until_worth_trying(
                self._pool, outcome, self._deadline, checksum=self._checksum_seen, is_cancelled=self._is_cancelled
            )
            outcome = self.try_once()
        if self._for_job and self._holder and self._pool.folder:
            from tpuctl.core.selector.keeper import hand_to_job

            self._pool.ledger.close()  # SQLite's locks must not cross a fork
            hand_to_job(self._holder, self._locks.pop(JOB), self._locks.pop(KEEPER))
        return outcome

    def drop_locks(self) -> None:
        """Without its lock a waiter is dead to the others, and the next transaction clears its row."""
        for descriptor in self._locks.values():
            os.close(descriptor)

    def try_once(self) -> Lease | Availability:
        """One transaction: a lease, or else a place in the queue and what there is to wait for."""
        pool = self._pool
        may_create = self._waiter is None and pool.known_host is not None
        with pool.transaction(write=True, create=may_create, lock_seconds=self._lock_seconds) as transaction:
            if self._waiter and self._waiter.id not in transaction.entries:
                raise NotReadyError(f"request {self._waiter.id} was released while it waited", "Ask again.")
            if self._holder and processes.is_running(self._holder) is False:
                raise InputError(f"the owner, pid {self._holder.pid}, has ended", "Give a process that is running.")
            availability = _availability(pool, transaction, self._demand, self._waiter)
            if availability.free:
                return self._grant(transaction, availability)
            self._check_may_wait(transaction, availability)
            if self._waiter is None:
                self._waiter = self._entry(transaction.new_id(), None, processes.find_process(os.getpid()))
                self._record(transaction, self._waiter, [WAITER])
            self._checksum_seen = transaction.checksum()
            return availability

    def _grant(self, transaction: Transaction, availability: Availability) -> Lease:
        cores = _choose(availability, transaction)
        request_id = self._waiter.id if self._waiter else transaction.new_id()
        entry = self._entry(request_id, cores, self._holder)
        self._record(transaction, entry, [JOB, KEEPER] if self._for_job else [])
        transaction.note_grant(availability.host.chips_of(cores))
        if self._demand.shared:
            transaction.note_choice(entry, cores[0])
        return _lease(self._pool, availability, cores, request_id)

    def _entry(self, request_id: int, cores: range | None, process: processes.Process | None) -> Entry:
        now, ttl, label = self._pool.now(), self._request.ttl, self._request.label
        return Entry(
            id=request_id,
            demand=self._demand,
            cores=cores,
            uid=os.getuid(),
            label=label and label.encode(errors="backslashreplace").decode(),  # an argument may hold any bytes
            boot=processes.boot_id(),
            since=now,
            expires=now + int(ttl * 1e9) if ttl and cores else None,
            is_job=self._for_job,
            process=process,
        )

    def _record(self, transaction: Transaction, entry: Entry, lock_kinds: list[str]) -> None:
        """The locks are held before the row can be seen, so nobody takes it for dead."""
        if folder := self._pool.folder:
            for kind in lock_kinds:
                self._locks[kind] = folder.lock(entry.id, kind)
        transaction.put(entry)

    def _check_may_wait(self, transaction: Transaction, availability: Availability) -> None:
        timeout = self._request.timeout
        if timeout == 0 or self._pool.folder is None:
            raise _busy(availability, "Try again later, or allow a wait; `tpuctl cores` shows the holders.")
        if self._deadline.has_passed:
            raise _busy(availability, "Try again, or raise `timeout`.", when=f" after {timeout:g} s")
        if self._waiter is None and (outer := self._enclosing_lease(transaction)):
            hint = f"This job holds request {outer.id} and might wait for itself: ask for all its cores at once."
            raise _busy(availability, hint)

    def _enclosing_lease(self, transaction: Transaction) -> Entry | None:
        """That of the job which this process runs in. Its variables may have been cleared, or its pids hidden."""
        assert self._pool.folder
        variable, lineage = self._pool.settings.variable, set(processes.lineage())
        is_this_ledger = variable(LEDGER_VARIABLE) in (None, self._pool.folder.real_path)
        for entry in transaction.entries.values():
            is_named = is_this_ledger and variable(REQUEST_VARIABLE) == str(entry.id)
            is_ancestor = entry.is_job and entry.process in lineage
            if entry.cores and (is_named or is_ancestor):
                return entry
        return None

    def _is_cancelled(self) -> bool:
        """Whether its owner has ended, or `release-core` has taken it out of the queue."""
        assert self._waiter and self._pool.folder
        has_owner_ended = not self._for_job and self._holder is not None and not processes.is_running(self._holder)
        return has_owner_ended or not self._pool.folder.has_lock_file(self._waiter.id, WAITER)


def _find_owner(pid: int | None) -> processes.Process | None:
    if pid is None:
        return None
    owner = processes.find_process(pid) if pid > 0 else None
    if owner is None:
        raise InputError(
            f"`owner`: there is no process {pid} to own the lease", "Give a running process; a shell's own is $$."
        )
    return owner


def _availability(pool: Pool, transaction: Transaction, demand: Demand, waiter: Entry | None) -> Availability:
    host = pool.host(transaction)
    ahead = [entry for entry in transaction.entries.values() if entry.cores or waiter is None or entry.id < waiter.id]
    availability = Availability(host, demand, ahead, openers={})
    # Looking for open chips is slow, so it is done only when a grant depends on it. A server's shared requests are for
    # chips that it has open itself.
    if availability.free and not demand.shared and (openers := find_openers(host)):
        return Availability(host, demand, ahead, openers)
    return availability


def _choose(availability: Availability, transaction: Transaction) -> range:
    if availability.demand.shared:
        return policy.balance(availability.demand, availability.free, availability.grants, transaction.history())
    return policy.pack(availability.host, availability.free, availability.blocked)


def _lease(pool: Pool, availability: Availability, cores: range, request_id: int | None) -> Lease:
    chips = availability.host.chips_of(cores)
    env = {} if availability.demand.shared else confinement(availability.host, chips, pool.settings)
    env[ORDINAL_VARIABLE] = str(cores[0])
    env[REQUEST_VARIABLE] = str(request_id) if request_id else None
    env[LEDGER_VARIABLE] = pool.folder.real_path if pool.folder and request_id else None
    return Lease(ordinal=cores[0], request_id=request_id, cores=tuple(cores), chips=tuple(chips), env=env)


def _busy(availability: Availability, hint: str, when: str = "") -> NotReadyError:
    cause = f"no room for {availability.describe_demand()}{when}: {availability.describe_obstacles()}"
    return NotReadyError(cause, hint)
