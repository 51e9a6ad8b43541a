"""The library's two ways to take cores: balancing inside one server, and exclusive leases between processes."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.selector import DEFERRED_ORDINAL
from tpuctl.core.selector.leasing import acquire, preview
from tpuctl.core.selector.model import CoreRequest, Lease
from tpuctl.core.selector.pool import Pool
from tpuctl.core.selector.status import HostStatus, host_status
from tpuctl.core.settings import Log, Settings, ignore


class Selection(NamedTuple):
    ordinal: int
    request_id: int


class OrdinalSelector:
    """Spreads one server's work over a host's cores. It never blocks, and threads may share it.

    It works in memory, or on the ledger in `state_dir`, where its requests end with this process.
    """

    def __init__(
        self,
        cores_per_replica: int = 1,
        *,
        accelerator_type: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        clock: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self._request = CoreRequest(cores_per_replica=cores_per_replica, shared=True, timeout=0)
        self._pool = Pool(accelerator_type, state_dir, settings, in_memory=state_dir is None, clock=clock)

    def get_ordinal(self, key: str | int | None = None, ordinal: int = DEFERRED_ORDINAL) -> Selection:
        """`key` names a kind of work. An `ordinal` other than the deferred one is used as given."""
        owner = os.getpid() if self._pool.folder else None
        lease = acquire(self._pool, replace(self._request, key=key, ordinal=ordinal, owner=owner))
        assert lease.request_id
        return Selection(lease.ordinal, lease.request_id)

    def dequeue(self, ordinal: int, request_id: int) -> None:
        """End a request, after success or failure. Ending it twice is harmless."""
        self._pool.release(request_id, ordinal)

    @contextmanager
    def select(self, key: str | int | None = None, ordinal: int = DEFERRED_ORDINAL) -> Iterator[Selection]:
        selection = self.get_ordinal(key, ordinal)
        try:
            yield selection
        finally:
            self.dequeue(*selection)

    def close(self) -> None:
        self._pool.close()


class Cores:
    """`select-core`, `release-core` and `cores` as calls, on the ledger that those commands use."""

    def __init__(
        self,
        accelerator_type: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._pool = Pool(accelerator_type, state_dir, settings)

    def acquire(self, request: CoreRequest | None = None, on_wait: Log = ignore) -> Lease:
        return acquire(self._pool, request or CoreRequest(), on_wait)

    def preview(self, request: CoreRequest | None = None) -> Lease:
        return preview(self._pool, request or CoreRequest())

    def release(self, request_id: int | None = None, ordinal: int | None = None, *, force: bool = False) -> bool:
        """False if the lease had already ended."""
        return self._pool.release(request_id, ordinal, force=force)

    def status(self) -> HostStatus:
        return host_status(self._pool)

    def repair(self) -> None:
        """Accept a ledger whose only fault is its checksum, as `tpuctl cores --repair` does."""
        self._pool.repair()

    @contextmanager
    def lease(self, request: CoreRequest | None = None, on_wait: Log = ignore) -> Iterator[Lease]:
        """A lease that ends with the block, or with this process unless the request names another owner."""
        request = request or CoreRequest()
        lease = self.acquire(replace(request, owner=request.owner or os.getpid()), on_wait)
        try:
            yield lease
        finally:
            self.release(lease.request_id)

    def close(self) -> None:
        self._pool.close()
