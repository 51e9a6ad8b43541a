"""The library's two ways to take cores: balancing inside one server, and exclusive leases between processes."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from tpuctl.core import arguments
from tpuctl.core.messages import Listener, ignore, listener_or_ignore
from tpuctl.core.selector import DEFERRED_ORDINAL
from tpuctl.core.selector.leasing import acquire, preview
from tpuctl.core.selector.model import CoreRequest, Key, Lease
from tpuctl.core.selector.pool import Pool
from tpuctl.core.selector.status import HostStatus, host_status
from tpuctl.core.settings import Settings


class Selection(NamedTuple):
    """The first core for a piece of work, and the request to dequeue when it is done."""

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

    def get_ordinal(self, key: Key | None = None, ordinal: int = DEFERRED_ORDINAL) -> Selection:
        """`key` names a kind of work. An `ordinal` other than the deferred one is used as given."""
        owner = os.getpid() if self._pool.folder else None
        lease = acquire(self._pool, replace(self._request, key=key, ordinal=ordinal, owner=owner))
        assert lease.request_id
        return Selection(lease.ordinal, lease.request_id)

    def dequeue(self, ordinal: int, request_id: int) -> None:
        """End a request, after success or failure. Ending it twice is harmless."""
        self._pool.release(request_id, ordinal)

    @contextmanager
    def select(self, key: Key | None = None, ordinal: int = DEFERRED_ORDINAL) -> Iterator[Selection]:
        """`get_ordinal`, with a `dequeue` at the end of the block."""
        selection = self.get_ordinal(key, ordinal)
        try:
            yield selection
        finally:
            self.dequeue(*selection)

    def close(self) -> None:
        """Let go of the ledger's files. This ends no request."""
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

    def acquire(self, request: CoreRequest | None = None, on_wait: Listener = ignore) -> Lease:
        """Take cores, waiting as long as the request allows. `on_wait` is told once what it is waiting for."""
        request = arguments.instance_or_default("request", request, CoreRequest)
        return acquire(self._pool, request, listener_or_ignore("on_wait", on_wait))

    def preview(self, request: CoreRequest | None = None) -> Lease:
        """What `acquire` would grant now. It takes nothing."""
        request = arguments.instance_or_default("request", request, CoreRequest)
        return preview(self._pool, request)

    def release(self, request_id: int | None = None, ordinal: int | None = None, *, force: bool = False) -> bool:
        """End a request, or the lease on a core. False if it had already ended. `force` ends another user's."""
        return self._pool.release(request_id, ordinal, force=force)

    def status(self) -> HostStatus:
        """Each chip's holders, the queue and the counts."""
        return host_status(self._pool)

    def repair(self) -> None:
        """Accept a ledger whose only fault is its checksum, as `tpuctl cores --repair` does."""
        self._pool.repair()

    @contextmanager
    def lease(self, request: CoreRequest | None = None, on_wait: Listener = ignore) -> Iterator[Lease]:
        """A lease that ends with the block, or with this process unless the request names another owner."""
        request = arguments.instance_or_default("request", request, CoreRequest)
        lease = self.acquire(replace(request, owner=request.owner or os.getpid()), on_wait)
        try:
            yield lease
        finally:
            self.release(lease.request_id)

    def close(self) -> None:
        """Let go of the ledger's files. This ends no request."""
        self._pool.close()
