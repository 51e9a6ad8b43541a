"""The pool: one host's cores on one ledger. It opens the transactions in which requests are granted and ended."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import AccessError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.messages import warn
from tpuctl.core.host.chips import Host, described_host, find_host, no_host_error, with_config
from tpuctl.core.host.processes import user_name
from tpuctl.core.selector import DEFAULT_STATE_DIR
from tpuctl.core.selector.ledger.database import UnwritableError, explaining_errors
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.liveness import is_alive
from tpuctl.core.selector.ledger.locks import ledger_mutex
from tpuctl.core.selector.ledger.own_leases import OwnLeases
from tpuctl.core.selector.ledger.request_files import RELEASED, RequestFiles
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.store import Ledger
from tpuctl.core.selector.ledger.transaction import Transaction
from tpuctl.core.selector.model import never_issued, wrong_pair
from tpuctl.core.settings import Settings

LOCK_SECONDS = 30.0  # how long to wait for another process's transaction, which should take a millisecond
SHORTEST_LOCK_SECONDS = 5.0  # for a caller who is in a hurry


class Pool:
    """It keeps nothing open. `clock` gives monotonic nanoseconds."""

    def __init__(
        self,
        accelerator_type: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        *,
        clock: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self.settings = arguments.instance_or_default("settings", settings, Settings)
        self._clock = arguments.function("clock", clock)
        self._accelerator_type = arguments.optional(arguments.text)("accelerator_type", accelerator_type)
        path = self.settings.get("state_dir", arguments.optional(arguments.path)("state_dir", state_dir))
        self.folder = StateFolder(os.path.expanduser(path or DEFAULT_STATE_DIR))
        self.settings.log(f"ledger: in {self.folder.path}")
        self.ledger = Ledger(self.folder)
        self.files = RequestFiles(self.folder)
        self.own_leases = OwnLeases(self.folder)

    def now(self) -> int:
        return int(self._clock())

    @property
    def known_host(self) -> Host | None:
        if "_stated_host" in vars(self):
            return self._stated_host
        with ledger_mutex:  # a cached property has a lock of its own, which a forked child would find taken
            return self._stated_host

    @cached_property
    def _stated_host(self) -> Host | None:
        return find_host(self._accelerator_type, self.settings)

    @contextmanager
    def transaction(
        self, *, write: bool, create: bool = False, lock_seconds: float = LOCK_SECONDS
    ) -> Iterator[Transaction]:
        """A transaction that holds only the requests which are still alive. A write clears the others away."""
        with self.ledger.transaction(lock_seconds, write=write, create=create) as transaction:
            now = self.now()
            for entry in [entry for entry in transaction.entries.values() if not is_alive(entry, self.files, now)]:
                _end(transaction, entry, "released" if self.files.has(entry.id, RELEASED) else "ended")
            self.own_leases.forget_ended(transaction.entries, transaction.total("requests"))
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
                raise no_host_error(self.settings)
            host = described_host(remembered)
        if host.kind != remembered:
            if transaction.entries:
                raise InputError(
                    f"the ledger has live leases for a {remembered}, not a {host}",
                    "Describe the same host, release those leases, or give another `state_dir`.",
                )
            transaction.set_host_kind(host.kind)
        return with_config(host, self.settings)

    def release(
        self, request_id: int | None = None, ordinal: int | None = None, *, force: bool = False
    ) -> Entry | None:
        """End a request, or the lease on a core, and return it. None if it had already ended."""
        request_id = arguments.optional(arguments.whole_number)("request_id", request_id)
        ordinal = arguments.optional(arguments.whole_number)("ordinal", ordinal)
        force = arguments.flag("force", force)
        try:
            with self.transaction(write=True) as transaction:
                if entry := self._to_release(transaction, request_id, ordinal, force):
                    self._release(transaction, entry)
        except UnwritableError:
            with self.transaction(write=False) as transaction:
                if entry := self._to_release(transaction, request_id, ordinal, force):
                    self.files.mark_released(entry.id)
        if entry:
            self.own_leases.forget([entry.id])
        return entry

    def release_own(self, request_ids: Sequence[int]) -> None:
        """End this process's own leases, together, whatever state the ledger is in. A forked child has none."""
        entries = [entry for entry in map(self.own_leases.get, request_ids) if entry]
        if not entries:
            return
        try:
            with self.transaction(write=True, lock_seconds=SHORTEST_LOCK_SECONDS) as transaction:
                for entry in entries:
                    if entry.is_in(transaction.entries):
                        self._release(transaction, entry)
        except (TpuctlError, KeyboardInterrupt) as error:
            with explaining_errors(self.folder):
                for entry in entries:
                    self.files.mark_released(entry.id)
            if isinstance(error, KeyboardInterrupt):
                raise
            warn(f"{error}; the lease has ended all the same")
        finally:
            self.own_leases.forget(request_ids)

    def _release(self, transaction: Transaction, entry: Entry) -> None:
        if entry.demand.shared and entry.cores:
            transaction.note_run(entry.demand.key, self.now() - entry.since)
        _end(transaction, entry, "released")

    def _to_release(
        self, transaction: Transaction, request_id: int | None, ordinal: int | None, force: bool
    ) -> Entry | None:
        if self._accelerator_type and self.known_host and transaction.entries:
            self.host(transaction)  # which refuses a caller who has another host in mind
        if request_id is not None:
            entry = self._find_request(transaction, request_id, ordinal)
        elif ordinal is not None:
            entry = self._find_holder(transaction, ordinal)
        else:
            raise InputError("nothing is named to release", "Give `request_id` or `ordinal`.")
        if entry and entry.uid != os.getuid() and not force:
            raise AccessError(
                f"request {entry.id} belongs to {user_name(entry.uid)}",
                "Ask them, or add `force=True`; that ends the lease and not the job.",
            )
        return entry

    def _find_request(self, transaction: Transaction, request_id: int, ordinal: int | None) -> Entry | None:
        own = self.own_leases.get(request_id)
        if own and not own.is_in(transaction.entries):  # it went with its folder, and its id may be a newcomer's
            self.own_leases.forget([request_id])
            return None
        if not 0 < request_id <= transaction.total("requests"):
            raise never_issued(request_id, f"Give an id that was granted; {self._how_to_list()}")
        entry = transaction.entries.get(request_id)
        if entry and ordinal is not None and ordinal not in (entry.cores or ()):
            raise wrong_pair(request_id, ordinal)
        return entry

    def _how_to_list(self) -> str:
        return f"`{self.folder.command_line('cores')}` lists the leases."

    def _find_holder(self, transaction: Transaction, ordinal: int) -> Entry | None:
        """Of several holders, the caller's own oldest. A lease that is divided comes after its parts."""
        if not transaction.total("requests") or not 0 <= ordinal < self.host(transaction).cores:
            raise NotFoundError(f"this ledger never leased a core {ordinal}", self._how_to_list())
        holders = [entry for entry in transaction.entries.values() if ordinal in (entry.cores or ())]
        divided = {entry.demand.within for entry in holders}
        return min(holders, key=lambda entry: (entry.uid != os.getuid(), entry.id in divided), default=None)


def _end(transaction: Transaction, entry: Entry, how: Literal["released", "ended"]) -> None:
    transaction.remove(entry)
    transaction.add_one(how if entry.cores else "abandoned")
