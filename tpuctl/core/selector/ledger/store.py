"""The store: it opens transactions on the ledger of a state folder."""

import os
import signal
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import TypeVar

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.selector.ledger import database
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.locks import ledger_mutex
from tpuctl.core.selector.ledger.request_files import RequestFiles
from tpuctl.core.selector.ledger.transaction import Transaction

T = TypeVar("T")
_HEADER_BYTES = 100
_SECONDS_BETWEEN_TRIES = 0.002  # in which another thread can have its turn


class Ledger:
    """The file is opened afresh for each use, in case it was replaced or damaged, and nothing stays open between."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder

    def stamp(self) -> tuple[int, bytes] | None:
        """A cheap way to notice a commit by anyone: the file's inode, and its header, in which SQLite counts them.

        None if it cannot be read just now.
        """
        # Closing the file drops every lock that SQLite has on it in this process, so no thread may be using it.
        with suppress(OSError), _holding_mutex():
            if (descriptor := self._folder.open_to_read(database.FILE_NAME)) is not None:
                with open(descriptor, "rb", buffering=0) as file:
                    return os.fstat(descriptor).st_ino, file.read(_HEADER_BYTES)
        return None

    @contextmanager
    def transaction(
        self, lock_seconds: float, *, write: bool, create: bool = False, repair: bool = False
    ) -> Iterator[Transaction]:
        """Waits up to `lock_seconds` for other processes' transactions. An error rolls everything back.

        A ledger that does not exist is made only with `create`, and otherwise reads as an empty one.
        """
        deadline = Deadline(lock_seconds)

        def begin() -> tuple[sqlite3.Connection | None, Transaction]:
            with ExitStack() as attempt:
                attempt.enter_context(_holding_mutex())
                file = database.open_file(self._folder, create=create)
                connection = attempt.enter_context(closing(file or database.empty()))  # closing rolls back
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                transaction = Transaction(connection, self._folder, is_write=write, repair=repair)
                cleanup.push(attempt.pop_all())
            return file, transaction

        with _ctrl_z_deferred(), database.explaining_errors(self._folder), ExitStack() as cleanup:
            file, transaction = _when_not_busy(begin, deadline)
            yield transaction
            if write and file:
                database.write_backup(self._folder, *transaction.write_facts())
                _when_not_busy(file.commit, deadline)
                with suppress(OSError):  # what is committed must not be reported as a failure
                    RequestFiles(self._folder).sweep(transaction.entries, transaction.total("requests"))


@contextmanager
def _holding_mutex() -> Iterator[None]:
    if not ledger_mutex.acquire(timeout=database.BUSY_SECONDS):
        raise BlockingIOError
    try:
        yield
    finally:
        ledger_mutex.release()


def _when_not_busy(step: Callable[[], T], deadline: Deadline) -> T:
    while True:
        try:
            return step()
        except (sqlite3.Error, OSError) as error:
            if not database.is_busy(error) or deadline.has_passed:
                raise
        deadline.sleep(_SECONDS_BETWEEN_TRIES)


@contextmanager
def _ctrl_z_deferred() -> Iterator[None]:
    """For this thread only. A process stopped with the ledger's lock would hold up every user of the host."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
