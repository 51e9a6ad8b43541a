"""The spare: a copy of the ledger's requests and facts, from which a ledger that was deleted is made again.

It is one Python literal: the format's version, the facts with their checksum, and the rows.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tpuctl.core.errors import LedgerError
from tpuctl.core.limits import MAX_SPARE_BYTES
from tpuctl.core.selector.ledger.folder import StateFolder
from tpuctl.core.selector.ledger.rows import CHECKSUM, Row, checksum

FILE_NAME = "ledger.spare"
_FORMAT_VERSION = 1


def write(folder: StateFolder, facts: Mapping[str, Any], rows: Iterable[Row]) -> None:
    draft = f"{FILE_NAME}.new"
    with open(folder.new_file(draft), "wb") as stream:
        stream.write(ascii((_FORMAT_VERSION, dict(facts), [tuple(row) for row in rows])).encode())
    try:
        folder.rename(draft, FILE_NAME)
    except PermissionError:  # in a sticky folder only its first writer can replace it
        folder.remove(draft)


def read(folder: StateFolder) -> tuple[dict[str, Any], list[Row]]:
    """The facts and the rows, which are empty where there is no spare."""
    descriptor = folder.open_to_read(FILE_NAME) if folder.has(FILE_NAME) else None
    if descriptor is None:
        return {}, []
    import ast

    with open(descriptor, "rb") as stream, suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        version, facts, rows = ast.literal_eval(stream.read(MAX_SPARE_BYTES).decode())
        if version == _FORMAT_VERSION and dict(facts).get(CHECKSUM) == checksum(dict(facts), rows):
            return dict(facts), [Row(*row) for row in rows]
    raise LedgerError(
        f"the ledger was deleted, and its copy {os.path.join(folder.path, FILE_NAME)} is damaged or of a later format",
        "Nothing was granted. When no job is running on this host's chips, delete that file too.",
    )
