"""A host's status: who holds each chip, and who waits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tpuctl.core.frozen import FrozenDict
from tpuctl.core.host.chips import Host
from tpuctl.core.host.openers import Opener, find_openers
from tpuctl.core.host.processes import user_name
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.transaction import TOTALS
from tpuctl.core.selector.pool import Pool

ChipState = Literal["free", "leased", "shared", "in-use", "out-of-service"]  # in-use is open without a lease
_NANOSECONDS = 10**9


@dataclass(frozen=True)
class RequestStatus:
    """A holder or a waiter. A waiter has no `cores` yet, and its `ordinal` is the one that it asked for, if any."""

    request_id: int
    ordinal: int | None
    cores: tuple[int, ...]
    cores_per_replica: int
    shared: bool
    user: str
    pid: int | None
    label: str | None
    age_seconds: int
    expires_in_seconds: int | None


@dataclass(frozen=True)
class ChipStatus:
    """One chip. `chip` is its place in PCI order, `id` the runtime's name for it, and `granted` a total."""

    chip: int
    id: int
    cores: tuple[int, ...]
    state: ChipState
    holders: tuple[RequestStatus, ...]
    opened_by: Opener | None
    granted: int


@dataclass(frozen=True)
class HostStatus:
    """What `tpuctl cores` shows. `detected` is False for a host that was only described."""

    generation: str
    detected: bool
    chips: tuple[ChipStatus, ...]
    queue: tuple[RequestStatus, ...]
    counts: Mapping[str, int]


def host_status(pool: Pool) -> HostStatus:
    with pool.transaction(write=False) as transaction:
        host = pool.host(transaction)
    requests = [_request_status(entry, pool.now()) for entry in transaction.entries.values()]
    openers = find_openers(host)
    chips = [
        _chip_status(host, chip, requests, openers.get(chip), granted=transaction.grants_on(chip))
        for chip in range(host.chips)
    ]
    queue = [request for request in requests if not request.cores]
    counts = {"held": len(requests) - len(queue), "waiting": len(queue)}
    return HostStatus(
        generation=host.generation.name,
        detected=bool(host.device_files),
        chips=tuple(chips),
        queue=tuple(queue),
        counts=FrozenDict(counts | {name: transaction.total(name) for name in TOTALS}),
    )


def _request_status(entry: Entry, now: int) -> RequestStatus:
    return RequestStatus(
        request_id=entry.id,
        ordinal=entry.cores[0] if entry.cores else entry.demand.ordinal,
        cores=tuple(entry.cores or ()),
        cores_per_replica=entry.demand.cores,
        shared=entry.demand.shared,
        user=user_name(entry.uid),
        pid=entry.process.pid if entry.process else None,
        label=entry.label,
        age_seconds=max(0, now - entry.since) // _NANOSECONDS,
        expires_in_seconds=None if entry.expires is None else max(0, entry.expires - now) // _NANOSECONDS,
    )


def _chip_status(
    host: Host, chip: int, requests: Sequence[RequestStatus], opener: Opener | None, *, granted: int
) -> ChipStatus:
    cores = tuple(host.cores_of(chip))
    holders = tuple(request for request in requests if set(cores) & set(request.cores))
    state: ChipState
    if holders:
        state = "shared" if holders[0].shared else "leased"
    elif chip in host.out_of_service:
        state = "out-of-service"
    else:
        state = "in-use" if opener else "free"
    return ChipStatus(
        chip=chip, id=host.ids[chip], cores=cores, state=state, holders=holders, opened_by=opener, granted=granted
    )
