"""The record of who holds and who awaits which cores. Only live requests have a row, so it stays small."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tpuctl.core.limits import MAX_LEDGER_KEYS
from tpuctl.core.selector import database
from tpuctl.core.selector.folder import StateFolder
from tpuctl.core.selector.policy import Demand, History, KeyHistory
from tpuctl.core.selector.processes import Process
from tpuctl.core.selector.stopping import ctrl_z_deferred


class Entry(NamedTuple):
    """A request, which waits until it has `cores`. Times are nanoseconds on the monotonic clock of its `boot`."""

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


class Transaction:
    """The ledger at one moment. A checksum covers the requests, since SQLite notices no damage within a row."""

    def __init__(self, connection: sqlite3.Connection, folder: StateFolder | None) -> None:
        self._connection = connection
        self.facts: dict[str, Any] = dict(connection.execute("SELECT name, value FROM facts"))
        self._saved_facts = dict(self.facts)
        self._rows = {row[0]: row for row in connection.execute("SELECT * FROM requests ORDER BY id")}
        if (self.facts or self._rows) and self.facts.get("checksum") != self.checksum():
            raise database.damaged(folder, "its checksum does not match")
        self.entries = {request_id: _entry(row) for request_id, row in self._rows.items()}

    def count(self, name: str) -> int:
        self.facts[name] = self.facts.get(name, 0) + 1
        return int(self.facts[name])

    def put(self, entry: Entry) -> None:
        cores = (entry.cores.start, len(entry.cores)) if entry.cores else (None, None)
        count, shared, ordinal, key = entry.demand
        holder = (entry.uid, entry.label, entry.boot, entry.since, entry.expires, int(entry.is_job))
        row = (entry.id, count, int(shared), ordinal, key, *cores, *holder, *(entry.process or (None,) * 3))
        self._connection.execute(f"REPLACE INTO requests VALUES ({','.join('?' * len(row))})", row)
        self._rows[entry.id], self.entries[entry.id] = row, entry

    def remove(self, entry: Entry) -> None:
        self._connection.execute("DELETE FROM requests WHERE id = ?", (entry.id,))
        del self._rows[entry.id], self.entries[entry.id]

    def history(self) -> History:
        rows = self._connection.execute("SELECT key, runs, nanoseconds, last_ordinal FROM keys")
        return History({key: KeyHistory(*rest) for key, *rest in rows}, self.facts.get("last_ordinal", -1))

    def note_choice(self, entry: Entry, ordinal: int) -> None:
        """Past the limit, the key that was used longest ago is forgotten."""
        self.facts["last_ordinal"] = ordinal
        execute, key = self._connection.execute, entry.demand.key
        if execute("INSERT OR IGNORE INTO keys VALUES (?, 0, 0, NULL, ?)", (key, entry.id)).rowcount:
            oldest = "SELECT key FROM keys ORDER BY last_request DESC LIMIT -1 OFFSET ?"
            execute(f"DELETE FROM keys WHERE key IN ({oldest})", (MAX_LEDGER_KEYS,))
        execute("UPDATE keys SET last_ordinal = ?, last_request = ? WHERE key = ?", (ordinal, entry.id, key))

    def note_run(self, key: str, nanoseconds: int) -> None:
        self._connection.execute(
            "UPDATE keys SET runs = runs + 1, nanoseconds = nanoseconds + ? WHERE key = ?", (nanoseconds, key)
        )

    def finish(self) -> None:
        self.facts["checksum"] = self.checksum()
        changed = [fact for fact in self.facts.items() if fact not in self._saved_facts.items()]
        self._connection.executemany("REPLACE INTO facts VALUES (?, ?)", changed)

    def checksum(self) -> int:
        facts = sorted((str(name), value) for name, value in self.facts.items() if name != "checksum")
        return zlib.crc32(ascii((facts, list(self._rows.values()))).encode())


class Ledger:
    """In `folder`, or in memory with none. The file is made by the first transaction that needs it."""

    def __init__(self, folder: StateFolder | None) -> None:
        self._folder = folder
        self._connection = None if folder else database.in_memory()
        self._lock = threading.RLock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def checksum(self) -> int | None:
        """That of the last commit by anyone: a cheap way to notice a change."""
        with self._lock, ctrl_z_deferred(), database.explained(self._folder):
            query = "SELECT value FROM facts WHERE name = 'checksum'"
            rows = self._connection.execute(query).fetchall() if self._connection else []
            return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, patience: float, *, write: bool, create: bool = False) -> Iterator[Transaction]:
        """A ledger that does not exist reads as an empty one. An error rolls everything back."""
        with self._lock, ctrl_z_deferred(), database.explained(self._folder):
            if self._folder:
                # Opened afresh each time, in case the file was replaced or damaged.
                self.close()
                self._connection = database.open_file(self._folder, patience, create=create)
            connection = self._connection = self._connection or database.in_memory()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                transaction = Transaction(connection, self._folder)
                yield transaction
                if write:
                    transaction.finish()
                    connection.commit()
            finally:
                connection.rollback()


def _entry(row: tuple[Any, ...]) -> Entry:
    request_id, count, shared, ordinal, key, first, length, uid, label, boot, since, expires, is_job, *process = row
    return Entry(
        request_id,
        Demand(count, bool(shared), ordinal, key),
        None if first is None else range(first, first + length),
        uid,
        label,
        boot,
        since,
        expires,
        bool(is_job),
        None if process[0] is None else Process(*process),
    )
