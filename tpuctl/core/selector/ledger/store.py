"""The record of who holds and who awaits which cores. Only live requests have a row, so it stays small."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tpuctl.core.limits import MAX_LEDGER_KEYS
from tpuctl.core.selector.ledger import database
from tpuctl.core.selector.ledger.ctrl_z import ctrl_z_deferred
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.rows import CHECKSUM, Entry, Row, checksum, to_entry, to_row
from tpuctl.core.selector.policy import History, KeyHistory

_COLUMNS = ", ".join(Row._fields)


class Transaction:
    """The ledger at one moment. With `repair`, a wrong checksum is passed over if all else is consistent."""

    def __init__(self, connection: sqlite3.Connection, folder: StateFolder | None, *, repair: bool = False) -> None:
        self._connection = connection
        self.facts: dict[str, Any] = dict(connection.execute("SELECT name, value FROM facts"))
        self._saved_facts = dict(self.facts)
        self._rows = {row.id: row for row in self._select("ORDER BY id")}
        self._recovered: list[Row] = []
        if (self.facts or self._rows) and self.facts.get(CHECKSUM) != self.checksum():
            self._recover(folder, repair)
        self.entries = {request_id: to_entry(row) for request_id, row in self._rows.items()}

    def _recover(self, folder: StateFolder | None, repair: bool) -> None:
        from tpuctl.core.selector.ledger import recovery

        stored = list(self._rows.values())
        plain = [recovery.with_plain_numbers(row) for row in stored]
        if not recovery.was_summed_in_another_spelling(self.facts, stored):
            if not recovery.is_consistent(self.facts, plain):
                raise database.damaged(folder, "its checksum does not match, and its requests contradict each other")
            if not repair:
                raise database.damaged(folder, "its checksum does not match", can_repair=True)
        self._recovered = [row for row in plain if row != self._rows[row.id]]
        self._rows = {row.id: row for row in plain}

    def _select(self, clause: str, *values: object) -> list[Row]:
        return [Row(*row) for row in self._connection.execute(f"SELECT {_COLUMNS} FROM requests {clause}", values)]

    def _store(self, row: Row) -> None:
        self._connection.execute(f"REPLACE INTO requests ({_COLUMNS}) VALUES ({', '.join('?' * len(row))})", row)
        # Read back, so that the checksum covers what the next reader will see, whatever SQLite made of the values.
        (self._rows[row.id],) = self._select("WHERE id = ?", row.id)

    def count(self, name: str) -> int:
        self.facts[name] = self.facts.get(name, 0) + 1
        return int(self.facts[name])

    def put(self, entry: Entry) -> None:
        self._store(to_row(entry))
        self.entries[entry.id] = entry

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
        for row in self._recovered:
            if self._rows.get(row.id) is row:
                self._store(row)
        self.facts[CHECKSUM] = self.checksum()
        changed = [fact for fact in self.facts.items() if fact not in self._saved_facts.items()]
        self._connection.executemany("REPLACE INTO facts VALUES (?, ?)", changed)

    def checksum(self) -> int:
        return checksum(self.facts, self._rows.values())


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
    def transaction(
        self, patience: float, *, write: bool, create: bool = False, repair: bool = False
    ) -> Iterator[Transaction]:
        """A ledger that does not exist reads as an empty one. An error rolls everything back."""
        with self._lock, ctrl_z_deferred(), database.explained(self._folder):
            if self._folder:
                # Opened afresh each time, in case the file was replaced or damaged.
                self.close()
                self._connection = database.open_file(self._folder, patience, create=create)
            connection = self._connection = self._connection or database.in_memory()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                transaction = Transaction(connection, self._folder, repair=repair)
                yield transaction
                if write:
                    transaction.finish()
                    connection.commit()
            finally:
                connection.rollback()
