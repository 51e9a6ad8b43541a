"""The ledger's SQLite file: its format, how it is opened safely, and what is said when that fails."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote_from_bytes

from tpuctl.core.errors import LedgerError, NotReadyError
from tpuctl.core.selector.ledger.folder import StateFolder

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


def damaged(folder: StateFolder | None, detail: str, *, can_repair: bool = False) -> LedgerError:
    hint = "Nothing was granted. When no job is running on this host's chips, delete that file."
    if can_repair:
        hint += " Or keep its leases with `tpuctl cores --repair`, and check them against the running jobs."
    return LedgerError(f"the ledger {_path(folder)} is damaged: {detail}", hint)


@contextmanager
def explaining_errors(folder: StateFolder | None) -> Iterator[None]:
    """Turn the errors of SQLite and of the system into ours."""
    try:
        yield
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            cause = f"another process keeps the ledger {_path(folder)} locked"
            raise NotReadyError(cause, "Try again; if it lasts, look for a stopped tpuctl.") from None
        if "no such" in str(error) or "decode" in str(error) or "unsupported" in str(error):
            raise damaged(folder, str(error)) from None
        raise _unwritable(folder, str(error)) from None
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise damaged(folder, str(error)) from None
    except OSError as error:
        raise _unwritable(folder, error.strerror or str(error)) from None


def in_memory() -> sqlite3.Connection:
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    connection.executescript(_SCHEMA)
    return connection


def open_file(folder: StateFolder, lock_seconds: float, *, create: bool) -> sqlite3.Connection | None:
    """None if there is no ledger yet. `lock_seconds` is how long to wait for another process's transaction."""
    if not folder.exists():
        if not create:
            return None
        folder.create()
    if not folder.has(FILE_NAME):
        with folder.exclusively():
            if not folder.has(FILE_NAME):
                if folder.any_locked():
                    raise LedgerError(
                        f"the ledger {_path(folder)} was deleted while jobs held leases in it",
                        "Nothing was granted. A new ledger is made once those jobs have ended.",
                    )
                if not create:
                    return None
                _create(folder)
    for suffix in ("-journal", "-wal", "-shm"):
        folder.has(FILE_NAME + suffix)  # which refuses a link that SQLite would write through
    connection = _connect(folder, FILE_NAME, lock_seconds)
    try:
        _check(connection, folder)
    except BaseException:
        connection.close()
        raise
    return connection


def _create(folder: StateFolder) -> None:
    """The file appears whole or not at all, so an empty one is always damage."""
    draft = f"{FILE_NAME}.new"
    os.close(folder.new_file(draft))
    with closing(_connect(folder, draft, 0)) as connection:
        connection.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {_SCHEMA} COMMIT;")
    folder.remove(f"{FILE_NAME}-journal")
    folder.rename(draft, FILE_NAME)


def _connect(folder: StateFolder, name: str, lock_seconds: float) -> sqlite3.Connection:
    path = os.path.join(folder.real_path, name)
    uri = f"file://{quote_from_bytes(os.fsencode(path))}?mode=rw"  # so that SQLite never makes the file by itself
    connection = sqlite3.connect(uri, timeout=lock_seconds, isolation_level=None, check_same_thread=False, uri=True)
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


def _path(folder: StateFolder | None) -> str:
    return os.path.join(folder.path, FILE_NAME) if folder else "in memory"


def _unwritable(folder: StateFolder | None, detail: str) -> LedgerError:
    return LedgerError(
        f"the ledger {_path(folder)} cannot be used: {detail}",
        "Nothing was granted. Check for a full disk and the folder's permissions, or give `state_dir`.",
    )
