"""Leasing: taking cores at once, or after a turn in the queue."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from tpuctl.core.base.deadline import LONGEST_WAIT, Deadline
from tpuctl.core.base.errors import InputError, NotReadyError
from tpuctl.core.base.messages import waiting
from tpuctl.core.host import processes
from tpuctl.core.selector.availability import Availability, find_availability
from tpuctl.core.selector.confinement import lease_for
from tpuctl.core.selector.ledger.liveness import is_alive
from tpuctl.core.selector.ledger.locks import HeldLock
from tpuctl.core.selector.ledger.request_files import JOB, PIPE, WAITER, WATCHER
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.transaction import Transaction
from tpuctl.core.selector.model import CoreRequest, Demand, Lease
from tpuctl.core.selector.pool import LOCK_SECONDS, SHORTEST_LOCK_SECONDS, Pool

# Whom a lease is for: the job that this process is about to become, a `with` block, or the caller to release.
Purpose = Literal["job", "block", "caller"]
_ONE = range(1, 2)
_LOCK_SECONDS_WITHOUT_TIMEOUT = 10 * LOCK_SECONDS


def preview(pool: Pool, request: CoreRequest) -> Lease:
    """What would be granted now. Takes nothing."""
    with pool.transaction(write=False) as transaction:
        availability = _find_availability(pool, transaction, request, waiter=None, needed=1)
        if not availability.has_room:
            raise _busy(availability, "Try again later.")
        return lease_for(pool, availability, availability.choose(transaction)[0], request_id=None)


def acquire(pool: Pool, request: CoreRequest, *, for_job: bool = False) -> Lease:
    """`for_job` ties the lease to this process and to whatever it executes or starts next."""
    return Acquisition(pool, request, "job" if for_job else "caller").run()[0]


@contextmanager
def leased(pool: Pool, request: CoreRequest, count: range = _ONE) -> Iterator[list[Lease]]:
    """Leases that end with the block, or with this process unless the request names another owner.

    It waits until the least `count` of them can be had at once, and takes as many as it then can. Taken one by one, two
    callers' halves would wait for each other.
    """
    leases = Acquisition(pool, replace(request, owner=request.owner or os.getpid()), "block", count).run()
    try:
        yield leases
    finally:
        pool.release_own([lease.request_id for lease in leases if lease.request_id])


class Acquisition:
    """One request, from its first try until it is granted or gives up."""

    def __init__(self, pool: Pool, request: CoreRequest, purpose: Purpose, count: range = _ONE) -> None:
        self._pool = pool
        self._request = request
        self._purpose = purpose
        self._count = count
        if request.timeout is None:
            self._deadline, self._lock_seconds = Deadline(math.inf), _LOCK_SECONDS_WITHOUT_TIMEOUT
        else:
            self._deadline = Deadline(request.timeout)
            self._lock_seconds = min(max(request.timeout, SHORTEST_LOCK_SECONDS), LONGEST_WAIT)
        # The process whose end also ends the lease: the job that this one will become, or the owner.
        self._holder = processes.find_process(os.getpid()) if purpose == "job" else _find_owner(request.owner)
        self._waiter: Entry | None = None  # its entry, once it has joined the queue
        self._locks: dict[str, HeldLock] = {}  # by kind
        self._granted_ids: list[int] = []

    def run(self) -> list[Lease]:
        try:
            outcome, stamp = self.try_once(), None
            if isinstance(outcome, Availability):
                waiting(f"waiting for {outcome.describe_demand()}: {outcome.describe_obstacles()}")
            while isinstance(outcome, Availability):
                from tpuctl.core.selector.waiting import sleep_until_worth_trying

                sleep_until_worth_trying(
                    self._pool, outcome, self._deadline, stamp=stamp, is_cancelled=self._is_cancelled
                )
                stamp = self._pool.ledger.stamp()  # before the try, so that no later commit is missed
                outcome = self.try_once()
            if self._purpose == "job" and self._holder:
                from tpuctl.core.selector.watcher import hand_to_job

                hand_to_job(self._holder, self._locks[JOB].detach(), self._locks[WATCHER].detach())
            return outcome
        finally:
            self.drop_locks()

    def drop_locks(self) -> None:
        """Without its lock a waiter is dead to the others, and the next transaction clears its row."""
        for lock in self._locks.values():
            lock.drop()

    def try_once(self) -> list[Lease] | Availability:
        """One transaction: the leases, or else a place in the queue and what there is to wait for."""
        pool = self._pool
        may_create = self._waiter is None and not self._request.within_lease and pool.known_host is not None
        try:
            with pool.transaction(write=True, create=may_create, lock_seconds=self._lock_seconds) as transaction:
                self._check_still_wanted(transaction)
                availability = _find_availability(pool, transaction, self._request, self._waiter, self._count.start)
                if availability.has_room:
                    groups = availability.choose(transaction, at_most=self._count[-1])
                    return [self._grant(transaction, availability, cores) for cores in groups]
                self._check_may_wait(transaction, availability)
                if self._waiter is None:
                    self._join_queue(transaction, availability.demand)
                return availability
        except BaseException:
            pool.own_leases.forget(self._granted_ids)
            raise

    def _grant(self, transaction: Transaction, availability: Availability, cores: range) -> Lease:
        """Here and in the queue, the locks are held before the row can be seen, so nobody takes it for dead."""
        request_id = self._waiter.id if self._waiter and not self._granted_ids else self._new_id(transaction)
        self._granted_ids.append(request_id)
        entry = self._entry(request_id, availability.demand, cores, self._holder)
        if self._purpose == "job":
            for kind in (JOB, WATCHER):
                self._locks[kind] = self._pool.files.lock(entry.id, kind)
        else:
            self._pool.own_leases.add(entry, is_for_block=self._purpose == "block")
        transaction.put(entry)
        transaction.note_grant(availability.host.chips_of(cores))
        if entry.demand.shared:
            transaction.note_choice(entry, cores[0])
        return lease_for(self._pool, availability, cores, request_id)

    def _join_queue(self, transaction: Transaction, demand: Demand) -> None:
        self._waiter = self._entry(self._new_id(transaction), demand, None, processes.find_process(os.getpid()))
        self._locks[WAITER] = self._pool.files.lock(self._waiter.id, WAITER)
        self._locks[PIPE] = self._pool.files.make_pipe(self._waiter.id)
        transaction.put(self._waiter)

    def _new_id(self, transaction: Transaction) -> int:
        """Never one that this process still holds from a folder that has been replaced."""
        while self._pool.own_leases.get(request_id := transaction.new_id()):
            transaction.add_one("abandoned")
        self._pool.files.clear(request_id)
        return request_id

    def _entry(self, request_id: int, demand: Demand, cores: range | None, process: processes.Process | None) -> Entry:
        now, ttl, label = self._pool.now(), self._request.ttl, self._request.label
        return Entry(
            id=request_id,
            demand=demand,
            cores=cores,
            uid=os.getuid(),
            label=label and label.encode(errors="backslashreplace").decode(),  # an argument may hold any bytes
            boot=processes.boot_id(),
            since=now,
            expires=now + int(ttl * 1e9) if ttl and cores else None,
            is_job=self._purpose == "job",
            process=process,
        )

    def _check_still_wanted(self, transaction: Transaction) -> None:
        if self._waiter and not self._waiter.is_in(transaction.entries):
            raise NotReadyError(f"request {self._waiter.id} was released while it waited", "Ask again.")
        if self._holder and processes.is_running(self._holder) is False:
            raise InputError(f"the owner, pid {self._holder.pid}, has ended", "Give a process that is running.")

    def _check_may_wait(self, transaction: Transaction, availability: Availability) -> None:
        from tpuctl.core.selector import nesting

        timeout = self._request.timeout
        if timeout == 0:
            cores = self._pool.folder.command_line("cores")
            raise _busy(availability, f"Try again later, or allow a wait; `{cores}` shows the holders.")
        if self._deadline.has_passed:
            raise _busy(availability, "Try again, or raise `timeout`.", when=f" after {timeout:g} s")
        if nesting.has_them_open_itself(availability):
            raise _busy(availability, "It would wait for itself: take the lease before anything starts the runtime.")
        if self._waiter is None and (
            hint := nesting.why_it_might_wait_for_itself(self._pool, transaction, availability, self._holder)
        ):
            raise _busy(availability, hint)

    def _is_cancelled(self) -> bool:
        """Whether its owner has ended, or `release-core` has taken it out of the queue."""
        assert self._waiter
        has_owner_ended = self._purpose != "job" and self._holder is not None and not processes.is_running(self._holder)
        return has_owner_ended or not is_alive(self._waiter, self._pool.files, self._pool.now())


def _find_owner(pid: int | None) -> processes.Process | None:
    if pid is None:
        return None
    owner = processes.find_process(pid) if pid > 0 else None
    if owner is None:
        raise InputError(
            f"`owner`: there is no process {pid} to own the lease", "Give a running process; a shell's own is $$."
        )
    return owner


def _find_availability(
    pool: Pool, transaction: Transaction, request: CoreRequest, waiter: Entry | None, needed: int
) -> Availability:
    outer = None
    if waiter and waiter.demand.within:
        if (outer := transaction.entries.get(waiter.demand.within)) is None:
            raise NotReadyError(f"request {waiter.demand.within} ended while a part of it was awaited", "Ask again.")
    elif request.within_lease:
        from tpuctl.core.selector.nesting import lease_to_divide

        outer = lease_to_divide(pool, transaction)
    return find_availability(pool, transaction, request, outer, waiter.id if waiter else None, needed)


def _busy(availability: Availability, hint: str, when: str = "") -> NotReadyError:
    cause = f"no room for {availability.describe_demand()}{when}: {availability.describe_obstacles()}"
    return NotReadyError(cause, hint)
