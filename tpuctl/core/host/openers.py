"""Finding the processes that have a chip or a lock file open, from the descriptors that /proc shows."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from tpuctl.core.host.chips import Host
from tpuctl.core.host.processes import command_name, user_name


@dataclass(frozen=True)
class Opener:
    """A process that has a chip's device file open. `name` is its command's."""

    pid: int
    user: str
    name: str


def find_openers(host: Host) -> dict[int, Opener]:
    """By chip, the first process that has it open."""
    return openers_of({path: chip for chip, paths in enumerate(host.device_files) for path in paths})


def openers_of(number_by_file: Mapping[str, int]) -> dict[int, Opener]:
    """For each number, the first process that has one of its files open. Only root sees those of other users."""
    if not number_by_file or not os.path.isdir("/proc"):
        return {}
    openers: dict[int, Opener] = {}
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):  # the process has ended, or is another user's
            for number in {number_by_file[path] for path in _open_files(pid) if path in number_by_file}:
                user = user_name(os.stat(f"/proc/{pid}").st_uid)
                openers.setdefault(number, Opener(pid, user, command_name(pid) or ""))
    return openers


def _open_files(pid: int) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        try:
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue
