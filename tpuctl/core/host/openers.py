"""Finding the processes that have a chip open, with or without a lease, from the descriptors that /proc shows."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tpuctl.core.host.chips import Host
from tpuctl.core.host.processes import user_name


@dataclass(frozen=True)
class Opener:
    """A process that has a chip's device file open. `name` is its command's."""

    pid: int
    user: str
    name: str


def find_openers(host: Host) -> dict[int, Opener]:
    """By chip, the first process that has it open. Only root sees those of other users."""
    chip_by_file = {path: chip for chip, paths in enumerate(host.device_files) for path in paths}
    if not chip_by_file or not os.path.isdir("/proc"):
        return {}
    openers: dict[int, Opener] = {}
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):  # the process has ended, or is another user's
            for chip in {chip_by_file[path] for path in _open_files(pid) if path in chip_by_file}:
                openers.setdefault(chip, _describe(pid))
    return openers


def _describe(pid: int) -> Opener:
    with open(f"/proc/{pid}/comm", errors="replace") as name:
        return Opener(pid, user_name(os.stat(f"/proc/{pid}").st_uid), name.read().strip())


def _open_files(pid: int) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        try:
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue
