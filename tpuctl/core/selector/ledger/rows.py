"""A request as the ledger's `requests` table stores it, and the checksum that covers those rows."""

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tpuctl.core.host.processes import Process
from tpuctl.core.selector.model import Demand

CHECKSUM = "checksum"  # its name among the facts
# What the columns have no room for is kept among the facts, under names that begin with this scheme's version.
DETAIL = "detail 1: "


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

    def is_in(self, entries: Mapping[int, "Entry"]) -> bool:
        """Its id alone would not do, since ids start again in a folder that has been replaced."""
        found = entries.get(self.id)
        return found is not None and (found.since, found.process) == (self.since, self.process)


def outer_ids(request_id: int | None, entries: Mapping[int, Entry]) -> set[int]:
    """That of a lease, that of the lease which it divides, and so on."""
    ids: set[int] = set()
    while request_id and request_id in entries and request_id not in ids:
        ids.add(request_id)
        request_id = entries[request_id].demand.within
    return ids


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


def details(entry: Entry) -> dict[str, int]:
    """The facts that go with its row. Only a waiter's withheld chips matter to others, as a bit each."""
    withheld = 0 if entry.cores else sum(1 << chip for chip in entry.demand.withheld)
    values = {"within": entry.demand.within, "withheld": withheld}
    return {_detail_name(entry.id, name): value for name, value in values.items() if value}


def _detail_name(request_id: int, name: str) -> str:
    return f"{DETAIL}{request_id} {name}"


def to_entry(row: Row, facts: Mapping[str, Any]) -> Entry:
    cores = None if row.first_core is None else range(row.first_core, row.first_core + (row.core_count or 0))
    process = None if row.pid is None else Process(row.pid, row.started or 0, row.namespace or 0)
    bits = int(facts.get(_detail_name(row.id, "withheld"), 0))
    withheld = frozenset(chip for chip in range(bits.bit_length()) if bits >> chip & 1)
    within = facts.get(_detail_name(row.id, "within"))
    # The first release granted a request for 1.5 cores, and stored it so.
    demand = Demand(math.ceil(row.cores), bool(row.shared), row.asked_ordinal, row.key, withheld, within)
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
