"""A host's cores on a ledger: the transactions that grant, queue and release them."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from tpuctl.core.errors import AccessError, InputError, NotFoundError, NotReadyError
from tpuctl.core.hardware.generations import find_generation
from tpuctl.core.host.chips import Host, configured, find_host, plain_host
from tpuctl.core.limits import MAX_LEDGER_ENTRIES
from tpuctl.core.selector import DEFAULT_STATE_DIR
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.store import Ledger, Transaction
from tpuctl.core.selector.occupancy import is_alive
from tpuctl.core.settings import Settings

PATIENCE_SECONDS = 30.0


class Pool:
    """With `in_memory`, nothing is shared with other processes. `clock` gives monotonic nanoseconds."""

    def __init__(
        self,
        accelerator_type: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        *,
        in_memory: bool = False,
        clock: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self.settings = settings or Settings()
        self.clock = clock
        self._accelerator_type = accelerator_type
        self.folder = None
        if not in_memory:
            path = self.settings.get("state_dir", None if state_dir is None else os.fspath(state_dir))
            self.folder = StateFolder(os.path.expanduser(path or DEFAULT_STATE_DIR))
            self.settings.log(f"ledger: in {self.folder.path}")
        self.ledger = Ledger(self.folder)

    def close(self) -> None:
        self.ledger.close()
        if self.folder:
            self.folder.close()

    @cached_property
    def stated_host(self) -> Host | None:
        return find_host(self._accelerator_type, self.settings)

    @contextmanager
    def living(self, *, write: bool, create: bool = False, patience: float = PATIENCE_SECONDS) -> Iterator[Transaction]:
        """A transaction that holds only the requests which are still alive."""
        with self.ledger.transaction(patience, write=write, create=create) as transaction:
            now = self.clock()
            for entry in [entry for entry in transaction.entries.values() if not is_alive(entry, self.folder, now)]:
                if write:
                    self.end(transaction, entry, "ended")
                else:
                    del transaction.entries[entry.id]
                    transaction.count("ended" if entry.cores else "abandoned")
            yield transaction

    def repair(self) -> None:
        """Give the ledger a new checksum, if nothing else is wrong with it."""
        with self.ledger.transaction(PATIENCE_SECONDS, write=True, repair=True):
            pass

    def host(self, transaction: Transaction) -> Host:
        """The stated host, which the ledger then remembers; else the one that it remembers."""
        generation = find_generation(transaction.facts.get("generation", ""))
        remembered = plain_host(generation, transaction.facts["chips"]) if generation else None
        host = self.stated_host or remembered
        if host is None:
            raise NotFoundError("this machine has no TPU chips", "Describe a host with -t, as in -t v6e-8.")
        if str(host) != str(remembered):
            if transaction.entries:
                raise InputError(
                    f"the ledger has live leases for a {remembered}, not a {host}",
                    "Describe the same host, release those leases, or give another --state-dir.",
                )
            transaction.facts |= {"generation": host.generation.name, "chips": host.chips, "last_ordinal": -1}
        return configured(host, self.settings)

    def new_id(self, transaction: Transaction) -> int:
        if len(transaction.entries) >= MAX_LEDGER_ENTRIES:
            raise NotReadyError(
                f"the ledger is at its limit of {MAX_LEDGER_ENTRIES:,} live requests",
                "Release the requests that are done.",
            )
        return transaction.count("requests")

    def end(self, transaction: Transaction, entry: Entry, how: str) -> None:
        transaction.remove(entry)
        transaction.count(how if entry.cores else "abandoned")
        if self.folder:
            self.folder.remove_locks(entry.id)

    def release(self, request_id: int | None = None, ordinal: int | None = None, *, force: bool = False) -> bool:
        """End a request, or the lease on a core. False if it had already ended."""
        stated = self.stated_host if self._accelerator_type else None
        with self.living(write=True) as transaction:
            if stated and transaction.entries:
                self.host(transaction)
            entry = self._find(transaction, request_id, ordinal)
            if entry is None:
                return False
            if entry.uid != os.getuid() and not force:
                raise AccessError(
                    f"request {entry.id} belongs to {user_name(entry.uid)}",
                    "Ask them, or add --force; that ends the lease and not the job.",
                )
            if entry.demand.shared and entry.cores:
                transaction.note_run(entry.demand.key, self.clock() - entry.since)
            self.end(transaction, entry, "released")
            return True

    def _find(self, transaction: Transaction, request_id: int | None, ordinal: int | None) -> Entry | None:
        if request_id is not None:
            if not 0 < request_id <= transaction.facts.get("requests", 0):
                raise NotFoundError(f"this ledger never had a request {request_id}", "`tpuctl cores` lists the leases.")
            entry = transaction.entries.get(request_id)
            if entry and ordinal is not None and ordinal not in (entry.cores or ()):
                raise InputError(
                    f"request {request_id} does not hold core {ordinal}", "Give the pair that was granted."
                )
            return entry
        if ordinal is None:
            raise InputError("nothing is named to release", "Give --request ID or --ordinal N.")
        if not transaction.facts.get("requests") or not 0 <= ordinal < self.host(transaction).cores:
            raise NotFoundError(f"this ledger never leased a core {ordinal}", "`tpuctl cores` lists the leases.")
        holders = [entry for entry in transaction.entries.values() if ordinal in (entry.cores or ())]
        return min(holders, key=lambda entry: entry.uid != os.getuid(), default=None)


def user_name(uid: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
