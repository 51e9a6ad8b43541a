"""What a worker remembers of the files that were synced to it. scripts/sync.sh describes the format."""

import os
from collections.abc import Mapping

from tpuctl.core.files.comparison import Copied, Version
from tpuctl.core.files.entries import A_FOLDER, FOLDER, NANOSECONDS, Entry, nul_separated
from tpuctl.core.files.packing import time_text
from tpuctl.core.ssh.calls import Found, read_time

_SECONDS_TO_UNPACK = 60


def read_manifest(content: bytes) -> dict[str, Copied]:
    copied = {}
    for line in os.fsdecode(content).split("\0")[:-1]:
        digest, time_here, kind, permissions, size, time, path = line.split(" ", 6)
        entry = A_FOLDER if kind == FOLDER else Entry(kind, int(permissions, 8), int(size), read_time(time))
        copied[path[2:]] = Copied(Version(entry, digest), int(time_here))
    return copied


def manifest_lines(records: Mapping[str, Copied | None]) -> bytes:
    """With each time as find(1) writes one, since the worker compares these lines with find's."""

    def line(record: Copied | None) -> str:
        if record is None:
            return "forget 0 d 0 0 0"
        (kind, permissions, size, nanoseconds, _), digest = record.version
        time = "0" if kind == FOLDER else f"{time_text(nanoseconds)}0"
        return f"{digest} {record.nanoseconds_here} {kind} {permissions:o} {size} {time}"

    return nul_separated(f"{line(record)} ./{path}" for path, record in records.items())


def from_format_1(
    here: Version | None, there: Version | None, found: Found | None, synced_at: tuple[int, int]
) -> Copied | None:
    """What was last copied to a path that format 1 lists, as far as the manifest's time and time of change tell.

    That sync made both sides equal. So the side that is older than it still has what was copied. Where only times say
    so and ours would be sent, nothing is assumed, and the worker's version is set aside.
    """
    is_untouched = (
        there
        and found
        and there.entry.nanoseconds < synced_at[0]
        and found.changed < synced_at[1] + _SECONDS_TO_UNPACK * NANOSECONDS
    )
    if not here:
        return Copied(there if there and is_untouched else Version(A_FOLDER, ""), 0)
    if not is_untouched and here.entry.nanoseconds < synced_at[0]:
        return Copied(here, here.entry.nanoseconds)
    return None
