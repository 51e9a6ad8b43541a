"""Who holds each chip, and who waits."""

from collections.abc import Mapping
from dataclasses import dataclass

from tpuctl.core.host import processes
from tpuctl.core.host.chips import Host
from tpuctl.core.selector.ledger.rows import Entry
from tpuctl.core.selector.pool import Pool, user_name

COUNTS = ("requests", "granted", "released", "ended", "abandoned")


@dataclass(frozen=True)
class RequestStatus:
    """A waiter has no `cores` yet, and its `ordinal` is the one that it asked for, if any."""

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
class OpenedBy:
    pid: int
    user: str
    name: str


@dataclass(frozen=True)
class ChipStatus:
    """`state` is free, leased, shared, in-use (open without a lease) or out-of-service. `granted` is a total."""

    chip: int
    id: int
    cores: tuple[int, ...]
    state: str
    holders: tuple[RequestStatus, ...]
    opened_by: OpenedBy | None
    granted: int


@dataclass(frozen=True)
class HostStatus:
    generation: str
    detected: bool
    chips: tuple[ChipStatus, ...]
    queue: tuple[RequestStatus, ...]
    counts: Mapping[str, int]


def host_status(pool: Pool) -> HostStatus:
    with pool.living(write=False) as transaction:
        host, facts, entries = pool.host(transaction), transaction.facts, list(transaction.entries.values())
    requests = [_request(entry, pool.clock()) for entry in entries]
    opened = processes.openers(host.nodes)
    chips = tuple(
        _chip(host, chip, requests, opened.get(chip), facts.get(f"granted on chip {chip}", 0))
        for chip in range(host.chips)
    )
    queue = tuple(request for request in requests if not request.cores)
    counts = {"held": len(requests) - len(queue), "waiting": len(queue)} | {name: facts.get(name, 0) for name in COUNTS}
    return HostStatus(host.generation.name, bool(host.nodes), chips, queue, counts)


def _request(entry: Entry, now: int) -> RequestStatus:
    return RequestStatus(
        entry.id,
        entry.cores[0] if entry.cores else entry.demand.ordinal,
        tuple(entry.cores or ()),
        entry.demand.cores,
        entry.demand.shared,
        user_name(entry.uid),
        entry.process.pid if entry.process else None,
        entry.label,
        max(0, now - entry.since) // 10**9,
        None if entry.expires is None else max(0, entry.expires - now) // 10**9,
    )


def _chip(
    host: Host, chip: int, requests: list[RequestStatus], opener: processes.Opener | None, granted: int
) -> ChipStatus:
    per_chip = host.generation.devices_per_chip
    cores = tuple(range(chip * per_chip, (chip + 1) * per_chip))
    holders = tuple(request for request in requests if set(cores) & set(request.cores))
    if holders:
        state = "shared" if holders[0].shared else "leased"
    else:
        state = "out-of-service" if chip in host.out_of_service else "in-use" if opener else "free"
    opened_by = OpenedBy(opener.pid, user_name(opener.uid), opener.name) if opener else None
    return ChipStatus(chip, host.ids[chip], cores, state, holders, opened_by, granted)
