"""A host's status: who holds each chip, and who waits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.host.chips import Host
from tpuctl.core.host.openers import Opener, find_openers, openers_of
from tpuctl.core.host.processes import command_name, is_running, user_name
from tpuctl.core.host.share import withheld_chips
from tpuctl.core.selector.ledger.request_files import JOB
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.ledger.transaction import TOTALS
from tpuctl.core.selector.pool import Pool

# A chip that is in-use is open without a lease. One that is unavailable is not this process's to take.
ChipState = Literal["free", "leased", "shared", "in-use", "out-of-service", "unavailable"]
_NANOSECONDS = 10**9


@dataclass(frozen=True)
class RequestStatus:
    """A holder or a waiter. A waiter has no `cores` yet, and its `ordinal` is the one that it asked for, if any.

    `pid` and `command` are those of a process that keeps it alive. `within` is the id of the lease that it divides.
    """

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
    command: str | None = None
    within: int | None = None


@dataclass(frozen=True)
class ChipStatus:
    """One chip. `chip` is its place in PCI order, `id` the runtime's name for it, and `granted` a total.

    `reason` says why it would not be granted here even if it were free.
    """

    chip: int
    id: int
    cores: tuple[int, ...]
    state: ChipState
    holders: tuple[RequestStatus, ...]
    opened_by: Opener | None
    granted: int
    reason: str | None = None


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
    lock_holders = _lock_holders(pool, transaction.entries.values())
    requests = [
        _request_status(entry, lock_holders.get(entry.id), pool.now()) for entry in transaction.entries.values()
    ]
    openers = find_openers(host)
    reasons = withheld_chips(host, pool.settings) | dict.fromkeys(host.out_of_service, "out of service in the config")
    chips = [
        _chip_status(host, chip, requests, openers.get(chip), reasons.get(chip), granted=transaction.grants_on(chip))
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


def _lock_holders(pool: Pool, entries: Iterable[Entry]) -> dict[int, Opener]:
    """By request, a process that has the lock of a job which has ended, or whose pid is another container's."""
    unseen = (entry for entry in entries if entry.is_job and entry.process and not is_running(entry.process))
    return openers_of({pool.files.path(entry.id, JOB): entry.id for entry in unseen if entry.cores})


def _request_status(entry: Entry, lock_holder: Opener | None, now: int) -> RequestStatus:
    pid, command = (lock_holder.pid, lock_holder.name) if lock_holder else _own_process(entry)
    return RequestStatus(
        request_id=entry.id,
        ordinal=entry.cores[0] if entry.cores else entry.demand.ordinal,
        cores=tuple(entry.cores or ()),
        cores_per_replica=entry.demand.cores,
        shared=entry.demand.shared,
        user=user_name(entry.uid),
        pid=pid,
        label=entry.label,
        age_seconds=max(0, now - entry.since) // _NANOSECONDS,
        expires_in_seconds=None if entry.expires is None else max(0, entry.expires - now) // _NANOSECONDS,
        command=command,
        within=entry.demand.within,
    )


def _own_process(entry: Entry) -> tuple[int | None, str | None]:
    """Its pid, unless it has ended, and its command's name, where it can be seen."""
    if entry.process is None or (is_seen := is_running(entry.process)) is False:
        return None, None
    return entry.process.pid, command_name(entry.process.pid) if is_seen else None


def _chip_status(
    host: Host, chip: int, requests: Sequence[RequestStatus], opener: Opener | None, reason: str | None, *, granted: int
) -> ChipStatus:
    cores = tuple(host.cores_of(chip))
    holders = tuple(request for request in requests if set(cores) & set(request.cores))
    state: ChipState
    if holders:
        state = "shared" if holders[0].shared else "leased"
    elif chip in host.out_of_service:
        state = "out-of-service"
    elif reason:
        state = "unavailable"
    else:
        state = "in-use" if opener else "free"
    return ChipStatus(
        chip=chip,
        id=host.ids[chip],
        cores=cores,
        state=state,
        holders=holders,
        opened_by=opener,
        granted=granted,
        reason=reason,
    )
