"""The store: it opens transactions on a ledger, in a state folder or in memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tpuctl.core.selector.ledger import database
from tpuctl.core.selector.ledger.ctrl_z import ctrl_z_deferred
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.rows import CHECKSUM
from tpuctl.core.selector.ledger.transaction import Transaction


class Ledger:
    """In `folder`, or in memory with none. Threads may share it."""

    def __init__(self, folder: StateFolder | None) -> None:
        self._folder = folder
        self._connection = None if folder else database.in_memory()
        self._thread_lock = threading.RLock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def checksum(self) -> int | None:
        """That of the last commit by anyone: a cheap way to notice a change."""
        with self._thread_lock, ctrl_z_deferred(), database.explaining_errors(self._folder):
            query = "SELECT value FROM facts WHERE name = ?"
            rows = self._connection.execute(query, (CHECKSUM,)).fetchall() if self._connection else []
            return rows[0][0] if rows else None

    @contextmanager
    def transaction(
        self, lock_seconds: float, *, write: bool, create: bool = False, repair: bool = False
    ) -> Iterator[Transaction]:
        """Waits up to `lock_seconds` for other processes' transactions. An error rolls everything back.

        A ledger that does not exist is made only with `create`, and otherwise reads as an empty one.
        """
        with self._thread_lock, ctrl_z_deferred(), database.explaining_errors(self._folder):
            if self._folder:
                # Opened afresh each time, in case the file was replaced or damaged.
                self.close()
                self._connection = database.open_file(self._folder, lock_seconds, create=create)
            connection = self._connection = self._connection or database.in_memory()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                transaction = Transaction(connection, self._folder, is_write=write, repair=repair)
                yield transaction
                if write:
                    transaction.seal()
                    connection.commit()
            finally:
                connection.rollback()
