"""Reading a ledger whose checksum is wrong though nothing in it was damaged.

The first release took its checksum over the values that it was given, and not over what SQLite stored. Asked for
`8 / 4` cores, it summed the text `2.0` and stored `2`, and every later reader found a mismatch. As no transaction
could follow that one, the odd value is always in the newest request.

Trying that row's numbers in each spelling that they may have had finds the one that was summed, which proves the
ledger whole. An IntEnum is spelled with its own name, which cannot be guessed, so that ledger cannot be told from a
damaged one. `is_consistent` is the weaker check that a repair makes when somebody asks for it.
"""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tpuctl.core.selector.ledger.rows import CHECKSUM, Row, checksum, outer_ids, to_entry
from tpuctl.core.selector.model import can_overlap, overlap

# The columns that were filled straight from a caller's arguments.
_UNCHECKED_COLUMNS = ("cores", "asked_ordinal", "pid", "since")


class _Spelling(str):
    """Text that stands in the checksum as it is, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def with_plain_numbers(row: Row) -> Row:
    """SQLite stored a NumPy integer as the bytes of its buffer."""
    columns: dict[str, Any] = row._asdict()
    for name in _UNCHECKED_COLUMNS:
        if isinstance(columns[name], bytes):
            columns[name] = int.from_bytes(columns[name], sys.byteorder)
    return Row(**columns)


def was_summed_in_another_spelling(facts: Mapping[str, Any], rows: Sequence[Row]) -> bool:
    """Whether the stored checksum is that of these rows, with the newest one's numbers spelled another way."""
    if not rows or rows[-1].id != facts.get("requests"):
        return False
    *older, newest = rows
    spellings = [
        _spellings(stored) if name in _UNCHECKED_COLUMNS else [stored] for name, stored in newest._asdict().items()
    ]
    return any(checksum(facts, [*older, row]) == facts.get(CHECKSUM) for row in itertools.product(*spellings))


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


def _spellings(stored: object) -> list[object]:
    """How Python may have written the value that SQLite stored as `stored`."""
    if isinstance(stored, int):
        booleans = [bool(stored)] if stored in (0, 1) else []
        return [stored, float(stored), _Spelling(f"np.float64({float(stored)})"), *booleans]
    if isinstance(stored, bytes):
        value, bits = int.from_bytes(stored, sys.byteorder), 8 * len(stored)
        kinds = (f"np.int{bits}", f"np.uint{bits}", "array")
        # NumPy 1 writes a bare number, and NumPy 2 adds its type.
        return [value, *(_Spelling(f"{kind}({value})") for kind in kinds), _Spelling("np.True_"), True]
    return [stored]
