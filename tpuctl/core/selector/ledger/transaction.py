"""A transaction: the ledger's content at one moment, and the changes that can be made to it.

There are three tables. `requests` has a row for each live request, and no others, so it stays small. `keys` has the
history of shared requests. `facts` has the host, the running totals, the checksum, and the requests' details.
"""

import itertools
import sqlite3
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from tpuctl.core.base.limits import MAX_LEDGER_ENTRIES, MAX_LEDGER_KEYS
from tpuctl.core.hardware.generations import find_generation
from tpuctl.core.host.chips import HostKind
from tpuctl.core.selector.ledger import database
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.rows import (
    CHECKSUM,
    DETAIL,
    Entry,
    Row,
    checksum,
    details,
    outer_ids,
    to_entry,
    to_row,
)
from tpuctl.core.selector.model import History, KeyHistory, can_overlap, overlap, too_many_requests

Total = Literal["requests", "granted", "released", "ended", "abandoned"]
TOTALS: tuple[Total, ...] = get_args(Total)
_COLUMNS = ", ".join(Row._fields)
# The columns that the first release filled straight from a caller's arguments.
_UNCHECKED_COLUMNS = ("cores", "asked_ordinal", "pid", "since")


class Transaction:
    """`entries` are by request id, oldest first. Unless it `is_write`, changes last only as long as this object.

    With `repair`, which is for a write, a wrong checksum is passed over if all else is consistent.
    """

    def __init__(
        self, connection: sqlite3.Connection, folder: StateFolder, *, is_write: bool, repair: bool = False
    ) -> None:
        self.is_write = is_write
        self._connection = connection
        self._facts: dict[str, Any] = dict(connection.execute("SELECT name, value FROM facts"))
        self._stored_facts = dict(self._facts)
        self._rows = {row.id: row for row in self._select("ORDER BY id")}
        if (self._facts or self._rows) and self._facts.get(CHECKSUM) != checksum(self._facts, self._rows.values()):
            self._recover(folder, repair)
        self.entries = {request_id: to_entry(row, self._facts) for request_id, row in self._rows.items()}

    def write_facts(self) -> tuple[dict[str, Any], Iterable[Row]]:
        """Write the facts that changed, with the checksum, as the last step before a commit. Returns the content."""
        self._facts = {name: value for name, value in self._facts.items() if not name.startswith(DETAIL)}
        for entry in self.entries.values():
            self._facts |= details(entry)
        self._facts[CHECKSUM] = checksum(self._facts, self._rows.values())
        changed = [fact for fact in self._facts.items() if fact not in self._stored_facts.items()]
        gone = [(name,) for name in self._stored_facts.keys() - self._facts.keys()]
        self._connection.executemany(database.STORE_FACT, changed)
        self._connection.executemany("DELETE FROM facts WHERE name = ?", gone)
        return self._facts, self._rows.values()

    def new_id(self) -> int:
        if len(self.entries) >= MAX_LEDGER_ENTRIES:
            raise too_many_requests()
        self.add_one("requests")
        return self.total("requests")

    def put(self, entry: Entry) -> None:
        self._store(to_row(entry))
        self.entries[entry.id] = entry

    def remove(self, entry: Entry) -> None:
        if self.is_write:
            self._connection.execute("DELETE FROM requests WHERE id = ?", (entry.id,))
        del self._rows[entry.id], self.entries[entry.id]

    def host_kind(self) -> HostKind | None:
        generation = find_generation(self._facts.get("generation", ""))
        return HostKind(generation, self._facts["chips"]) if generation else None

    def set_host_kind(self, kind: HostKind) -> None:
        self._facts |= {"generation": kind.generation.name, "chips": kind.chips, "last_ordinal": -1}

    def total(self, name: Total) -> int:
        return int(self._facts.get(name, 0))

    def add_one(self, name: Total) -> None:
        self._facts[name] = self.total(name) + 1

    def grants_on(self, chip: int) -> int:
        return int(self._facts.get(f"granted on chip {chip}", 0))

    def note_grant(self, chips: Iterable[int]) -> None:
        self.add_one("granted")
        for chip in chips:
            self._facts[f"granted on chip {chip}"] = self.grants_on(chip) + 1

    def history(self) -> History:
        rows = self._connection.execute("SELECT key, runs, nanoseconds, last_ordinal FROM keys")
        return History({key: KeyHistory(*rest) for key, *rest in rows}, self._facts.get("last_ordinal", -1))

    def note_choice(self, entry: Entry, ordinal: int) -> None:
        """Remember where a shared request went. Past the limit, the key that was used longest ago is forgotten."""
        self._facts["last_ordinal"] = ordinal
        execute, key = self._connection.execute, entry.demand.key
        add_key = "INSERT OR IGNORE INTO keys (key, runs, nanoseconds, last_request) VALUES (?, 0, 0, ?)"
        if execute(add_key, (key, entry.id)).rowcount:
            past_limit = "SELECT key FROM keys ORDER BY last_request DESC LIMIT -1 OFFSET ?"
            execute(f"DELETE FROM keys WHERE key IN ({past_limit})", (MAX_LEDGER_KEYS,))
        execute("UPDATE keys SET last_ordinal = ?, last_request = ? WHERE key = ?", (ordinal, entry.id, key))

    def note_run(self, key: str, nanoseconds: int) -> None:
        """Remember how long a shared request took."""
        self._connection.execute(
            "UPDATE keys SET runs = runs + 1, nanoseconds = nanoseconds + ? WHERE key = ?", (nanoseconds, key)
        )

    def _select(self, clause: str, *values: object) -> list[Row]:
        return list(map(Row._make, self._connection.execute(f"SELECT {_COLUMNS} FROM requests {clause}", values)))

    def _store(self, row: Row) -> None:
        self._connection.execute(database.STORE_ROW, row)
        # Read back, so that the checksum covers what the next reader will see, whatever SQLite made of the values.
        (self._rows[row.id],) = self._select("WHERE id = ?", row.id)

    def _recover(self, folder: StateFolder, repair: bool) -> None:
        plain = [with_plain_numbers(row) for row in self._rows.values()]
        if not is_consistent(self._facts, plain):
            raise database.damaged(folder, "its checksum does not match, and its requests contradict each other")
        if not repair:
            raise database.damaged(folder, "its checksum does not match", can_repair=True)
        for row in plain:
            self._store(row)


def with_plain_numbers(row: Row) -> Row:
    """The first release let SQLite store a NumPy integer as the bytes of its buffer."""
    columns: dict[str, Any] = row._asdict()
    for name in _UNCHECKED_COLUMNS:
        if isinstance(columns[name], bytes):
            columns[name] = int.from_bytes(columns[name], sys.byteorder)
    return Row(**columns)


def is_consistent(facts: Mapping[str, Any], rows: Sequence[Row]) -> bool:
    """Whether the requests agree with the ledger's counts, and no leases collide."""
    try:
        entries = {row.id: to_entry(row, facts) for row in rows}
        finished = facts.get("released", 0) + facts.get("ended", 0)
        expected_holders = facts.get("granted", 0) - finished
        expected_entries = facts.get("requests", 0) - finished - facts.get("abandoned", 0)
    except (TypeError, ValueError):  # text where a number should be
        return False
    holders = [(entry, entry.cores) for entry in entries.values() if entry.cores]
    if (len(holders), len(entries)) != (expected_holders, expected_entries):
        return False
    if any(len(cores) < entry.demand.cores for entry, cores in holders):
        return False
    for (older, older_cores), (newer, newer_cores) in itertools.combinations(holders, 2):
        may_overlap = can_overlap(older.demand, newer.demand) or older.id in outer_ids(newer.id, entries)
        if overlap(older_cores, newer_cores) and not may_overlap:
            return False
    return True
