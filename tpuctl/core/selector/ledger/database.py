"""The ledger's SQLite file: its format, how it is opened safely, and what is said when that fails.

A deleted file is made again from its backup, which is one Python literal: a version, the facts, and the rows.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

from tpuctl.core.base.errors import LedgerError, NotReadyError
from tpuctl.core.base.limits import MAX_SPARE_BYTES
from tpuctl.core.base.messages import warn
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.request_files import RequestFiles
from tpuctl.core.selector.ledger.rows import CHECKSUM, Row, checksum

FORMAT_VERSION = 1
FILE_NAME = "ledger.sqlite"
_APPLICATION_ID = 0x74707563  # "tpuc"
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE requests (
    id INTEGER PRIMARY KEY, cores INT, shared INT, asked_ordinal INT, key TEXT, first_core INT, core_count INT,
    uid INT, label TEXT, boot TEXT, since INT, expires INT, is_job INT, pid INT, started INT, namespace INT);
CREATE TABLE keys (key TEXT PRIMARY KEY, runs INT, nanoseconds INT, last_ordinal INT, last_request INT) WITHOUT ROWID;
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
"""
STORE_ROW = f"REPLACE INTO requests ({', '.join(Row._fields)}) VALUES ({', '.join('?' * len(Row._fields))})"
STORE_FACT = "REPLACE INTO facts VALUES (?, ?)"
# SQLite hears no signal while it waits for a lock, so it waits only this long at a time.
BUSY_SECONDS = 0.1
_BACKUP_NAME = "ledger.spare"
_BACKUP_VERSION = 1


class UnwritableError(LedgerError):
    """The disk is full, or the folder is closed to us."""


def is_busy(error: Exception) -> bool:
    """Whether it only means that another process or thread has the ledger."""
    return isinstance(error, BlockingIOError) or (
        isinstance(error, sqlite3.OperationalError) and "locked" in str(error)
    )


def damaged(folder: StateFolder, detail: str, *, can_repair: bool = False) -> LedgerError:
    hint = "Nothing was granted. When no job is running on this host's chips, delete that file."
    if can_repair:
        repair = folder.command_line("cores", "--repair")
        hint += f" Or keep its leases with `{repair}`, and check them against the running jobs."
    return LedgerError(f"the ledger {_path(folder)} is damaged: {detail}", hint)


@contextmanager
def explaining_errors(folder: StateFolder) -> Iterator[None]:
    """Turn the errors of SQLite and of the system into ours."""
    try:
        yield
    except (sqlite3.OperationalError, BlockingIOError) as error:
        if is_busy(error):
            cause = f"another process keeps the ledger {_path(folder)} locked"
            raise NotReadyError(cause, "Try again; if it lasts, look for a stopped tpuctl.") from None
        if "no such" in str(error) or "decode" in str(error) or "unsupported" in str(error):
            raise damaged(folder, str(error)) from None
        raise _unwritable(folder, str(error)) from None
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise damaged(folder, str(error)) from None
    except OSError as error:
        raise _unwritable(folder, error.strerror or str(error)) from None


def empty() -> sqlite3.Connection:
    """What stands in for a ledger that does not exist."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.executescript(_SCHEMA)
    return connection


def open_file(folder: StateFolder, *, create: bool) -> sqlite3.Connection | None:
    """None if there is no ledger yet. One that was deleted is made again, whatever `create` says."""
    if not folder.exists():
        if not create:
            return None
        folder.create()
    if not folder.has(FILE_NAME):
        if not (create or folder.has(_BACKUP_NAME) or RequestFiles(folder).locked_ids()):
            return None
        with folder.exclusively():
            if not folder.has(FILE_NAME):
                _create(folder)
    for suffix in ("-journal", "-wal", "-shm"):
        folder.has(FILE_NAME + suffix)  # which refuses a link that SQLite would write through
    connection = _connect(folder, FILE_NAME)
    try:
        _check(connection, folder)
    except BaseException:
        connection.close()
        raise
    return connection


def _create(folder: StateFolder) -> None:
    """The file appears whole or not at all, so an empty one is always damage."""
    facts, rows = _read_backup(folder)
    if RequestFiles(folder).locked_ids() - {row.id for row in rows}:
        raise LedgerError(
            f"the ledger {_path(folder)} was deleted while jobs held leases in it",
            "Nothing was granted. A new ledger is made once those jobs have ended.",
        )
    draft = f"{FILE_NAME}.new"
    os.close(folder.new_file(draft))
    with closing(_connect(folder, draft)) as connection:
        connection.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {_SCHEMA}")
        connection.executemany(STORE_FACT, facts.items())
        connection.executemany(STORE_ROW, rows)
        connection.commit()
    folder.remove(f"{FILE_NAME}-journal")
    folder.rename(draft, FILE_NAME)
    if facts:
        warn(f"the ledger {_path(folder)} was deleted, and has been made again from its copy")


def _connect(folder: StateFolder, name: str) -> sqlite3.Connection:
    path = os.path.join(folder.real_path, name)
    # With that mode SQLite never makes the file by itself. Every byte is escaped, since urllib is slow to import.
    uri = f"file:%{os.fsencode(path).hex('%')}?mode=rw"
    connection = sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, uri=True)
    # SQLite resolves links before it opens a file, so this catches one planted since the folder was checked.
    connection.text_factory = os.fsdecode
    if connection.execute("PRAGMA database_list").fetchone()[2] != path:
        connection.close()
        raise LedgerError(
            f"{path} leads elsewhere through a symbolic link", "Find out who put it there, and remove it."
        )
    connection.text_factory = str  # labels are UTF-8 in every locale
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _check(connection: sqlite3.Connection, folder: StateFolder) -> None:
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application != _APPLICATION_ID:
        raise damaged(folder, "it is empty, or not a ledger")
    if version != FORMAT_VERSION:
        raise LedgerError(
            f"the ledger {_path(folder)} has format version {version}, and this tpuctl reads {FORMAT_VERSION}",
            "Upgrade tpuctl.",
        )
    if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise damaged(folder, verdict.splitlines()[-1])


def _path(folder: StateFolder) -> str:
    return os.path.join(folder.path, FILE_NAME)


def _unwritable(folder: StateFolder, detail: str) -> UnwritableError:
    return UnwritableError(
        f"the ledger {_path(folder)} cannot be used: {detail}",
        "Nothing was granted. Check for a full disk and the folder's permissions, or give `state_dir`.",
    )


def write_backup(folder: StateFolder, facts: Mapping[str, Any], rows: Iterable[Row]) -> None:
    draft = f"{_BACKUP_NAME}.new"
    with open(folder.new_file(draft), "wb") as stream:
        stream.write(ascii((_BACKUP_VERSION, dict(facts), [tuple(row) for row in rows])).encode())
    try:
        folder.rename(draft, _BACKUP_NAME)
    except PermissionError:  # in a sticky folder only its first writer can replace it
        folder.remove(draft)


def _read_backup(folder: StateFolder) -> tuple[dict[str, Any], list[Row]]:
    """The facts and the rows, which are empty where there is no backup."""
    descriptor = folder.open_to_read(_BACKUP_NAME) if folder.has(_BACKUP_NAME) else None
    if descriptor is None:
        return {}, []
    import ast

    with open(descriptor, "rb") as stream, suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        version, facts, rows = ast.literal_eval(stream.read(MAX_SPARE_BYTES).decode())
        if version == _BACKUP_VERSION and dict(facts).get(CHECKSUM) == checksum(dict(facts), rows):
            return dict(facts), [Row(*row) for row in rows]
    path = os.path.join(folder.path, _BACKUP_NAME)
    raise LedgerError(
        f"the ledger was deleted, and its copy {path} is damaged or of a later format",
        "Nothing was granted. When no job is running on this host's chips, delete that file too.",
    )
