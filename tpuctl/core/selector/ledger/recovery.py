"""Repairing a ledger whose checksum is wrong, as the first release left it when given a float or a NumPy integer."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tpuctl.core.selector.ledger.rows import Row, outer_ids, to_entry
from tpuctl.core.selector.model import can_overlap, overlap

# The columns that were filled straight from a caller's arguments.
_UNCHECKED_COLUMNS = ("cores", "asked_ordinal", "pid", "since")


def with_plain_numbers(row: Row) -> Row:
    """SQLite stored a NumPy integer as the bytes of its buffer."""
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
