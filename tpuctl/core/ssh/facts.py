"""What a worker says about itself through scripts/probe.sh."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.hardware.generations import generation_of_function
from tpuctl.core.ssh.shell import Answer

PACKAGES = ("python", "jax", "jaxlib", "libtpu")
_LONGEST_COMMAND = 200
# A row of `df -P`: the total, what is used, what is left, the share that is used, and the mount point.
_DISK_ROW = r".*? +\d+ +\d+ +(\d+) +(\d+)% +(/.*)"


class ChipHolder(NamedTuple):
    """A process that has a chip open. `job` is the id of the job of ours that started it."""

    pid: int
    user: str
    age_seconds: int
    command: str
    job: str | None


class DiskUsage(NamedTuple):
    mount: str
    free_bytes: int
    used_percent: int
    inodes_used_percent: int | None


class WorkerFacts(NamedTuple):
    """`lock_owner` and `logs_owner` are there only if the lock file or the log folder is another user's.

    `locked_memory_bytes` is the limit on that, where there is one and the chips need such memory.
    """

    chips: int  # on the PCI bus
    usable_chips: int  # with a device file too
    holders: tuple[ChipHolder, ...]
    sees_all_processes: bool
    lock_owner: str | None
    can_write_lock: bool
    versions: Mapping[str, str | None]
    disks: tuple[DiskUsage, ...]
    logs_owner: str | None = None
    can_write_logs: bool = True
    locked_memory_bytes: int | None = None
    is_bound_by_limits: bool = True  # as root is not
    missing_python: str | None = None


def read_facts(answer: Answer) -> WorkerFacts:
    kinds = Counter(generation_of_function(*text.partition(" ")[::2]) for text in answer.texts("function"))
    generation = next((kind for kind, _ in kinds.most_common() if kind), None)
    chips = usable = 0
    if generation:
        files = sum(file.startswith("/dev/vfio/") == generation.vfio for file in answer.texts("device"))
        chips = kinds[generation] // generation.pci_functions
        usable = min(chips, files // generation.pci_functions)
    access, _, lock_owner = "".join(answer.texts("lock")).partition(" ")
    logs_access, _, logs_owner = "".join(answer.texts("logs")).partition(" ")
    kilobytes, _, is_exempt = "".join(answer.texts("memlock")).partition(" ")
    versions = dict(text.partition(" ")[::2] for text in answer.texts("version"))
    versions.setdefault("libtpu", versions.get("libtpu-nightly", ""))
    return WorkerFacts(
        chips=chips,
        usable_chips=usable,
        holders=tuple(filter(None, map(_holder, answer.texts("holder")))),
        sees_all_processes=not answer.texts("unprivileged"),
        lock_owner=lock_owner or None,
        can_write_lock=access != "closed",
        versions=FrozenDict((name, versions.get(name) or None) for name in PACKAGES),
        disks=_disks(answer),
        logs_owner=logs_owner or None,
        can_write_logs=logs_access != "closed",
        locked_memory_bytes=int(kilobytes) << 10 if generation and generation.vfio and kilobytes.isdecimal() else None,
        is_bound_by_limits=is_exempt != "1",
        missing_python=next(iter(answer.texts("no-python")), None),
    )


def _holder(text: str) -> ChipHolder | None:
    match = re.fullmatch(r"(\d+) (?:-|TPUCTL_JOB_MARK=([\w-]+)\S*) +(\S+) +(\d+) +(.*)", text)
    return match and ChipHolder(int(match[1]), match[3], int(match[4]), match[5][:_LONGEST_COMMAND], match[2])


def _disks(answer: Answer) -> tuple[DiskUsage, ...]:
    blocks, inodes = (
        {row[3]: row for text in answer.texts(kind) if (row := re.fullmatch(_DISK_ROW, text))}
        for kind in ("disk-k", "disk-i")
    )
    return tuple(
        DiskUsage(mount, int(row[1]) * 1024, int(row[2]), int(inodes[mount][2]) if mount in inodes else None)
        for mount, row in blocks.items()
    )
