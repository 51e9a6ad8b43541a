"""A request as the ledger's `requests` table stores it, and the checksum that covers those rows."""

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tpuctl.core.host.processes import Process
from tpuctl.core.selector.model import Demand

CHECKSUM = "checksum"  # its name among the facts


class Entry(NamedTuple):
    """One live request. It is a waiter until it has `cores`, and a holder from then on.

    Times are nanoseconds on the monotonic clock of its `boot`.
    """

    id: int
    demand: Demand
    cores: range | None
    uid: int
    label: str | None
    boot: str
    since: int
    expires: int | None
    is_job: bool
    process: Process | None  # the waiter; once granted, the job or the owner


class Row(NamedTuple):
    """The table's columns. The checksum depends on their order, which is therefore part of the format."""

    id: int
    cores: int
    shared: int
    asked_ordinal: int | None
    key: str
    first_core: int | None
    core_count: int | None
    uid: int
    label: str | None
    boot: str
    since: int
    expires: int | None
    is_job: int
    pid: int | None
    started: int | None
    namespace: int | None


def to_row(entry: Entry) -> Row:
    demand, cores, process = entry.demand, entry.cores, entry.process
    return Row(
        id=entry.id,
        cores=demand.cores,
        shared=int(demand.shared),
        asked_ordinal=demand.ordinal,
        key=demand.key,
        first_core=cores.start if cores else None,
        core_count=len(cores) if cores else None,
        uid=entry.uid,
        label=entry.label,
        boot=entry.boot,
        since=entry.since,
        expires=entry.expires,
        is_job=int(entry.is_job),
        pid=process.pid if process else None,
        started=process.started if process else None,
        namespace=process.namespace if process else None,
    )


def to_entry(row: Row) -> Entry:
    cores = None if row.first_core is None else range(row.first_core, row.first_core + (row.core_count or 0))
    process = None if row.pid is None else Process(row.pid, row.started or 0, row.namespace or 0)
    # The first release granted a request for 1.5 cores, and stored it so.
    demand = Demand(math.ceil(row.cores), bool(row.shared), row.asked_ordinal, row.key)
    return Entry(
        id=row.id,
        demand=demand,
        cores=cores,
        uid=row.uid,
        label=row.label,
        boot=row.boot,
        since=row.since,
        expires=row.expires,
        is_job=bool(row.is_job),
        process=process,
    )


def checksum(facts: Mapping[str, Any], rows: Iterable[Iterable[object]]) -> int:
    """The CRC-32 of the facts and the rows, written as Python literals. SQLite notices no damage within a row."""
    covered = sorted((str(name), value) for name, value in facts.items() if name != CHECKSUM)
    return zlib.crc32(ascii((covered, [tuple(row) for row in rows])).encode())
