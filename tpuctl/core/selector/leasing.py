"""Taking a lease: at once, or after a turn in the queue."""

import math
import os
import time

from tpuctl.core.errors import InputError, NotReadyError, TpuctlError
from tpuctl.core.host import processes
from tpuctl.core.host.chips import Host
from tpuctl.core.selector import policy
from tpuctl.core.selector.confinement import confinement
from tpuctl.core.selector.ledger.folder import JOB, KEEPER, WAITER
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.store import Transaction
from tpuctl.core.selector.model import CoreRequest, Lease
from tpuctl.core.selector.occupancy import Outlook
from tpuctl.core.selector.pool import PATIENCE_SECONDS, Pool
from tpuctl.core.settings import Log, ignore

_SHORTEST_PATIENCE = 5.0  # even a request that will not wait for cores waits for others' transactions


def preview(pool: Pool, request: CoreRequest) -> Lease:
    """What would be granted now. Takes nothing, and writes nothing."""
    with pool.living(write=False) as transaction:
        outlook = _outlook(pool, transaction, request.demand, None)
        if not outlook.free:
            raise _busy(outlook, "", "Try again later.")
        return _lease(pool, outlook.host, request.demand, _choose(outlook, transaction), None)


def acquire(pool: Pool, request: CoreRequest, on_wait: Log = ignore, *, for_job: bool = False) -> Lease:
    """`for_job` ties the lease to this process and to whatever it executes or starts next."""
    attempt = _Attempt(pool, request, for_job)
    try:
        return attempt.run(on_wait)
    finally:
        attempt.leave_queue()


class _Attempt:
    def __init__(self, pool: Pool, request: CoreRequest, for_job: bool) -> None:
        self._pool = pool
        self._request = request
        self._demand = request.demand
        self._for_job = for_job
        self._until = time.monotonic() + (math.inf if request.timeout is None else request.timeout)
        self._patience = PATIENCE_SECONDS * 10 if request.timeout is None else max(request.timeout, _SHORTEST_PATIENCE)
        self._holder = processes.identify(os.getpid()) if for_job else _owner(request.owner)
        self._waiter: Entry | None = None
        self._locks: dict[str, int] = {}
        self._checksum = 0

    def run(self, on_wait: Log) -> Lease:
        outcome = self._try()
        if isinstance(outcome, Outlook):
            on_wait(f"waiting for {outcome.wanted()}: {outcome.obstacles()}")
        while isinstance(outcome, Outlook):
            from tpuctl.core.selector.waiting import pause

            pause(outcome, self._pool.folder, self._pool.clock, self._until, self._has_changed, self._is_cancelled)
            outcome = self._try()
        if self._for_job and self._holder and self._pool.folder:
            from tpuctl.core.selector.keeper import hand_to_job

            self._pool.ledger.close()  # SQLite's locks must not cross a fork
            hand_to_job(self._holder, self._locks.pop(JOB), self._locks.pop(KEEPER))
        return outcome

    def leave_queue(self) -> None:
        """Without its lock a waiter is dead to the others, and the next transaction clears its row."""
        for descriptor in self._locks.values():
            os.close(descriptor)

    def _try(self) -> Lease | Outlook:
        pool = self._pool
        create = self._waiter is None and pool.stated_host is not None
        with pool.living(write=True, create=create, patience=min(self._patience, 86_400)) as transaction:
            if self._waiter and self._waiter.id not in transaction.entries:
                raise NotReadyError(f"request {self._waiter.id} was released while it waited", "Ask again.")
            if self._holder and processes.is_running(self._holder) is False:
                raise InputError(f"the owner, pid {self._holder.pid}, has ended", "Give a process that is running.")
            outlook = _outlook(pool, transaction, self._demand, self._waiter)
            if outlook.free:
                return self._grant(transaction, outlook)
            if refusal := self._refusal(transaction, outlook):
                raise refusal
            if self._waiter is None:
                self._waiter = self._entry(pool.new_id(transaction), None, processes.identify(os.getpid()))
                self._record(transaction, self._waiter, WAITER)
            self._checksum = transaction.checksum()
            return outlook

    def _grant(self, transaction: Transaction, outlook: Outlook) -> Lease:
        cores = _choose(outlook, transaction)
        entry = self._entry(self._waiter.id if self._waiter else self._pool.new_id(transaction), cores, self._holder)
        self._record(transaction, entry, *((JOB, KEEPER) if self._for_job else ()))
        transaction.count("granted")
        for chip in outlook.host.chips_of(cores):
            transaction.count(f"granted on chip {chip}")
        if self._demand.shared:
            transaction.note_choice(entry, cores[0])
        return _lease(self._pool, outlook.host, self._demand, cores, entry.id)

    def _entry(self, request_id: int, cores: range | None, process: processes.Process | None) -> Entry:
        now, ttl = self._pool.clock(), self._request.ttl
        expires = now + int(ttl * 1e9) if ttl and cores else None
        label = self._request.label and self._request.label.encode(errors="backslashreplace").decode()
        boot = processes.boot_id()
        return Entry(request_id, self._demand, cores, os.getuid(), label, boot, now, expires, self._for_job, process)

    def _record(self, transaction: Transaction, entry: Entry, *lock_kinds: str) -> None:
        """The locks are held before the row can be seen, so nobody takes it for dead."""
        if folder := self._pool.folder:
            self._locks |= {kind: folder.lock(entry.id, kind) for kind in lock_kinds}
        transaction.put(entry)

    def _refusal(self, transaction: Transaction, outlook: Outlook) -> TpuctlError | None:
        if self._request.timeout == 0 or self._pool.folder is None:
            return _busy(outlook, "", "Try again later, or allow a wait; `tpuctl cores` shows the holders.")
        if time.monotonic() >= self._until:
            return _busy(outlook, f" after {self._request.timeout:g} s", "Try again, or raise --timeout.")
        if self._waiter is None and (outer := self._enclosing(transaction)):
            hint = f"This job holds request {outer.id} and might wait for itself: ask for all its cores at once."
            return _busy(outlook, "", hint)
        return None

    def _enclosing(self, transaction: Transaction) -> Entry | None:
        """The lease of the job that this process runs in. Its variables may have been cleared, or its pids hidden."""
        assert self._pool.folder
        variable, lineage = self._pool.settings.variable, set(processes.lineage())
        here = variable("TPUCTL_LEDGER") in (None, self._pool.folder.real_path)
        for entry in transaction.entries.values():
            named = here and variable("TPUCTL_REQUEST_ID") == str(entry.id)
            if entry.cores and (named or (entry.is_job and entry.process in lineage)):
                return entry
        return None

    def _has_changed(self) -> bool:
        return self._pool.ledger.checksum() != self._checksum

    def _is_cancelled(self) -> bool:
        assert self._waiter and self._pool.folder
        owner_ended = not self._for_job and self._holder is not None and not processes.is_running(self._holder)
        return owner_ended or not self._pool.folder.has_lock(self._waiter.id, WAITER)


def _owner(pid: int | None) -> processes.Process | None:
    owner = processes.identify(pid) if pid is not None and pid > 0 else None
    if pid is not None and owner is None:
        raise InputError(f"there is no process {pid} to own the lease", "Give a running process, as in --owner $$.")
    return owner


def _outlook(pool: Pool, transaction: Transaction, demand: policy.Demand, waiter: Entry | None) -> Outlook:
    host = pool.host(transaction)
    ahead = [entry for entry in transaction.entries.values() if entry.cores or not waiter or entry.id < waiter.id]
    outlook = Outlook(host, demand, ahead, {})
    # A server's shared requests are for chips that it has open itself.
    if outlook.free and not demand.shared and (opened := processes.openers(host.nodes)):
        return Outlook(host, demand, ahead, opened)
    return outlook


def _choose(outlook: Outlook, transaction: Transaction) -> range:
    if outlook.demand.shared:
        return policy.balance(outlook.demand, outlook.free, outlook.held, transaction.history())
    return policy.pack(outlook.host, outlook.free, outlook.blocked)


def _lease(pool: Pool, host: Host, demand: policy.Demand, cores: range, request_id: int | None) -> Lease:
    chips = host.chips_of(cores)
    env = {} if demand.shared else confinement(host, chips, pool.settings)
    env |= {
        "TPUCTL_ORDINAL": str(cores[0]),
        "TPUCTL_REQUEST_ID": str(request_id) if request_id else None,
        "TPUCTL_LEDGER": pool.folder.real_path if pool.folder and request_id else None,
    }
    return Lease(cores[0], request_id, tuple(cores), tuple(chips), env)


def _busy(outlook: Outlook, when: str, hint: str) -> NotReadyError:
    return NotReadyError(f"no room for {outlook.wanted()}{when}: {outlook.obstacles()}", hint)
