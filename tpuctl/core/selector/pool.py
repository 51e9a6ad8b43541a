"""The pool: one host's cores on one ledger. It opens the transactions in which requests are granted and ended."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

from tpuctl.core import arguments
from tpuctl.core.errors import AccessError, InputError, NotFoundError
from tpuctl.core.hardware.stated import stated_hardware
from tpuctl.core.host.chips import Host, described_host, find_host, with_config
from tpuctl.core.host.processes import user_name
from tpuctl.core.selector import DEFAULT_STATE_DIR
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.liveness import is_alive
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.store import Ledger
from tpuctl.core.selector.ledger.transaction import Transaction
from tpuctl.core.settings import Settings

LOCK_SECONDS = 30.0  # how long to wait for another process's transaction, which should take a millisecond
_SEE_CORES = "`tpuctl cores` lists the leases."


class Pool:
    """With `in_memory` there is no `folder`, and nothing is shared. `clock` gives monotonic nanoseconds."""

    def __init__(
        self,
        accelerator_type: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        *,
        in_memory: bool = False,
        clock: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self.settings = arguments.instance_or_default("settings", settings, Settings)
        self._clock = arguments.function("clock", clock)
        self._accelerator_type = arguments.optional(arguments.text)("accelerator_type", accelerator_type)
        self.folder = None
        if not in_memory:
            path = self.settings.get("state_dir", arguments.optional(arguments.path)("state_dir", state_dir))
            self.folder = StateFolder(os.path.expanduser(path or DEFAULT_STATE_DIR))
            self.settings.log(f"ledger: in {self.folder.path}")
        self.ledger = Ledger(self.folder)

    def close(self) -> None:
        self.ledger.close()
        if self.folder:
            self.folder.close()

    def now(self) -> int:
        return int(self._clock())

    @cached_property
    def known_host(self) -> Host | None:
        """The host as far as it is known without the ledger: detected, or described by the caller."""
        stated = stated_hardware(self._accelerator_type)
        return find_host(stated.accelerator if stated else None, self.settings)

    @contextmanager
    def transaction(
        self, *, write: bool, create: bool = False, lock_seconds: float = LOCK_SECONDS
    ) -> Iterator[Transaction]:
        """A transaction that holds only the requests which are still alive. A write clears the others away."""
        with self.ledger.transaction(lock_seconds, write=write, create=create) as transaction:
            now = self.now()
            for entry in [entry for entry in transaction.entries.values() if not is_alive(entry, self.folder, now)]:
                self._end(transaction, entry, "ended")
            yield transaction

    def repair(self) -> None:
        """Give the ledger a new checksum, if nothing else is wrong with it."""
        with self.ledger.transaction(LOCK_SECONDS, write=True, repair=True):
            pass

    def host(self, transaction: Transaction) -> Host:
        """The known host, which the ledger then remembers; else the one that it remembers."""
        remembered, host = transaction.host_kind(), self.known_host
        if host is None:
            if remembered is None:
                hint = "Describe a host, as in `accelerator_type='v6e-8'`."
                raise NotFoundError("this machine has no TPU chips", hint)
            host = described_host(remembered)
        if host.kind != remembered:
            if transaction.entries:
                raise InputError(
                    f"the ledger has live leases for a {remembered}, not a {host}",
                    "Describe the same host, release those leases, or give another `state_dir`.",
                )
            transaction.set_host_kind(host.kind)
        return with_config(host, self.settings)

    def release(self, request_id: int | None = None, ordinal: int | None = None, *, force: bool = False) -> bool:
        """End a request, or the lease on a core. False if it had already ended."""
        request_id = arguments.optional(arguments.whole_number)("request_id", request_id)
        ordinal = arguments.optional(arguments.whole_number)("ordinal", ordinal)
        force = arguments.flag("force", force)
        is_host_described = bool(self._accelerator_type and self.known_host)
        with self.transaction(write=True) as transaction:
            if is_host_described and transaction.entries:
                self.host(transaction)  # which refuses a caller who has another host in mind
            if request_id is not None:
                entry = _find_request(transaction, request_id, ordinal)
            elif ordinal is not None:
                entry = self._find_holder(transaction, ordinal)
            else:
                raise InputError("nothing is named to release", "Give `request_id` or `ordinal`.")
            if entry is None:
                return False
            if entry.uid != os.getuid() and not force:
                raise AccessError(
                    f"request {entry.id} belongs to {user_name(entry.uid)}",
                    "Ask them, or add `force=True`; that ends the lease and not the job.",
                )
            if entry.demand.shared and entry.cores:
                transaction.note_run(entry.demand.key, self.now() - entry.since)
            self._end(transaction, entry, "released")
            return True

    def _end(self, transaction: Transaction, entry: Entry, how: Literal["released", "ended"]) -> None:
        transaction.remove(entry)
        transaction.add_one(how if entry.cores else "abandoned")
        if self.folder and transaction.is_write:
            self.folder.remove_locks(entry.id)

    def _find_holder(self, transaction: Transaction, ordinal: int) -> Entry | None:
        """Of several shared holders, the caller's own oldest."""
        if not transaction.total("requests") or not 0 <= ordinal < self.host(transaction).cores:
            raise NotFoundError(f"this ledger never leased a core {ordinal}", _SEE_CORES)
        holders = [entry for entry in transaction.entries.values() if ordinal in (entry.cores or ())]
        own = [entry for entry in holders if entry.uid == os.getuid()]
        return next(iter(own or holders), None)


def _find_request(transaction: Transaction, request_id: int, ordinal: int | None) -> Entry | None:
    if not 0 < request_id <= transaction.total("requests"):
        raise NotFoundError(f"this ledger never had a request {request_id}", _SEE_CORES)
    entry = transaction.entries.get(request_id)
    if entry and ordinal is not None and ordinal not in (entry.cores or ()):
        raise InputError(
            f"`ordinal`: request {request_id} does not hold core {ordinal}", "Give the pair that was granted."
        )
    return entry
