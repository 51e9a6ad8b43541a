"""The library's two ways to take cores: balancing inside one server, and exclusive leases between processes."""

import hashlib  # noqa: F401
import logging  # noqa: F401
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import Listener, listening
from tpuctl.core.base.threads import fork_safe_lock
from tpuctl.core.hardware import stated  # noqa: F401
from tpuctl.core.host.chips import find_host, no_host_error, with_config
from tpuctl.core.host.share import withheld_chips
from tpuctl.core.selector import DEFERRED_ORDINAL, waiting  # noqa: F401
from tpuctl.core.selector.balancer import Balancer
from tpuctl.core.selector.leasing import acquire, leased, preview
from tpuctl.core.selector.model import CoreRequest, Key, Lease, check_key, check_ordinal, digest
from tpuctl.core.selector.pool import Pool
from tpuctl.core.selector.status import HostStatus, host_status
from tpuctl.core.settings import Settings

# Four modules are imported above only for the sake of forks. A child that is forked while another thread imports a
# module can never import it. And `logging`, being first, takes its own lock last, so it cannot hold up a warning.
_memory_lock = fork_safe_lock()


class Selection(NamedTuple):
    """The first core for a piece of work, and the request to dequeue when it is done."""

    ordinal: int
    request_id: int


class OrdinalSelector:
    """Spreads one server's work over a host's cores. It never blocks, and threads may share it.

    It works in memory, or on the ledger in `state_dir`, where its requests end with this process. `clock` gives
    nanoseconds. Up to 4,096 requests may be in flight. In memory it keeps within `TPU_VISIBLE_CHIPS`, whoever set it.
    Ordinals are always the host's own numbers.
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
        self._accelerator_type = arguments.optional(arguments.text)("accelerator_type", accelerator_type)
        self._settings = arguments.instance_or_default("settings", settings, Settings)
        self._clock = arguments.function("clock", clock)
        self._pool = None if state_dir is None else Pool(accelerator_type, state_dir, settings, clock=clock)
        self._balancer: Balancer | None = None
        self._is_closed = False

    def get_ordinal(self, key: Key | None = None, ordinal: int = DEFERRED_ORDINAL) -> Selection:
        """`key` names a kind of work. An `ordinal` other than the deferred one is used as given."""
        if self._pool:
            lease = acquire(self._pool, replace(self._request, key=key, ordinal=ordinal, owner=os.getpid()))
            assert lease.request_id
            return Selection(lease.ordinal, lease.request_id)
        key_digest = digest(None if key is None else check_key("key", key))
        ordinal = check_ordinal("ordinal", ordinal)
        with _memory_lock:
            return Selection(*self._in_memory().take(key_digest, None if ordinal == DEFERRED_ORDINAL else ordinal))

    def dequeue(self, ordinal: int, request_id: int) -> None:
        """End a request, after success or failure. Ending it twice is harmless."""
        if self._pool:
            self._pool.release(request_id, ordinal)
            return
        request_id = arguments.whole_number("request_id", request_id)
        core = None if ordinal is None else arguments.whole_number("ordinal", ordinal)
        with _memory_lock:
            self._in_memory().end(request_id, core)

    @contextmanager
    def select(self, key: Key | None = None, ordinal: int = DEFERRED_ORDINAL) -> Iterator[Selection]:
        """`get_ordinal`, with a `dequeue` at the end of the block."""
        selection = self.get_ordinal(key, ordinal)
        try:
            yield selection
        finally:
            if self._pool:
                self._pool.release_own([selection.request_id])
            elif not self._is_closed:
                self.dequeue(*selection)

    def close(self) -> None:
        """In memory, forget all requests and refuse further use. On a ledger this changes nothing."""
        with _memory_lock:
            self._is_closed, self._balancer = True, None

    def _in_memory(self) -> Balancer:
        if self._balancer:
            return self._balancer
        if self._is_closed:
            raise InputError("this selector is closed, and its requests are forgotten", "Make a new one.")
        settings = self._settings
        if (host := find_host(self._accelerator_type, settings)) is None:
            raise no_host_error(settings)
        host = with_config(host, settings)
        why_withheld = withheld_chips(host, settings, past_own_lease=False)
        self._balancer = Balancer(host, self._request.cores_per_replica, why_withheld, self._clock)
        return self._balancer


class Cores:
    """`select-core`, `release-core` and `cores` as calls, on the ledger that those commands use.

    Threads may share one, and it keeps working in a forked child, which has none of its parent's leases. A block never
    waits for the one around it, but other threads do. Leases that a process owns itself share two descriptors, which
    must stay open for other containers to see that it lives.
    """

    def __init__(
        self,
        accelerator_type: str | None = None,
        state_dir: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._pool = Pool(accelerator_type, state_dir, settings)

    def acquire(self, request: CoreRequest | None = None, on_wait: Listener | None = None) -> Lease:
        """Take cores, waiting as long as the request allows. `on_wait` is told once what it is waiting for."""
        request = arguments.instance_or_default("request", request, CoreRequest)
        with listening(waiting=arguments.optional(arguments.function)("on_wait", on_wait)):
            return acquire(self._pool, request)

    def preview(self, request: CoreRequest | None = None) -> Lease:
        """What `acquire` would grant now. It takes nothing."""
        request = arguments.instance_or_default("request", request, CoreRequest)
        return preview(self._pool, request)

    def release(self, request_id: int | None = None, ordinal: int | None = None, *, force: bool = False) -> bool:
        """End a request, or the lease on a core. False if it had already ended. `force` ends another user's."""
        return self._pool.release(request_id, ordinal, force=force) is not None

    def status(self) -> HostStatus:
        """Each chip's holders, the queue and the counts."""
        return host_status(self._pool)

    def repair(self) -> None:
        """Accept a ledger whose only fault is its checksum, as `tpuctl cores --repair` does."""
        self._pool.repair()

    @contextmanager
    def lease(self, request: CoreRequest | None = None, on_wait: Listener | None = None) -> Iterator[Lease]:
        """A lease that ends with the block, or with this process unless the request names another owner."""
        request = arguments.instance_or_default("request", request, CoreRequest)
        with ExitStack() as held:
            with listening(waiting=arguments.optional(arguments.function)("on_wait", on_wait)):
                (lease,) = held.enter_context(leased(self._pool, request))
            yield lease
