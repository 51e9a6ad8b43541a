"""What can be learned of other processes without signalling them: from /proc on Linux, and psutil on macOS."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class Process(NamedTuple):
    """A pid means one process only with its start time, and only within its namespace."""

    pid: int
    started: int
    namespace: int


class Opener(NamedTuple):
    """A process that has a chip's device node open."""

    pid: int
    uid: int
    name: str


class _Status(NamedTuple):
    started: int
    parent: int
    ended: bool
    stopped: bool


def identify(pid: int) -> Process | None:
    status = _status(pid)
    process = Process(pid, status.started if status else 0, _namespace())
    return process if is_running(process) else None


def is_running(process: Process) -> bool | None:
    """None for a process in another PID namespace, which cannot be told from here."""
    if process.namespace != _namespace():
        return None
    if status := _status(process.pid):
        return not status.ended and process.started in (0, status.started)
    try:
        os.getpgid(process.pid)  # /proc may hide other users' processes
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def is_stopped(process: Process) -> bool:
    status = _status(process.pid) if process.namespace == _namespace() else None
    return status is not None and status.stopped


def lineage() -> Iterator[Process]:
    """This process, its parent, and so on."""
    pid = os.getpid()
    while pid and (status := _status(pid)):
        yield Process(pid, status.started, _namespace())
        pid = status.parent


@cache
def boot_id() -> str:
    if sys.platform == "darwin":
        import subprocess

        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    with open("/proc/sys/kernel/random/boot_id") as stream:
        return stream.read().strip()


def openers(nodes: Sequence[Sequence[str]]) -> dict[int, Opener]:
    """By chip, a process that has one of its `nodes` open. Only root sees those of other users."""
    chips = {node: chip for chip, paths in enumerate(nodes) for node in paths}
    found: dict[int, Opener] = {}
    pids = sorted(map(int, filter(str.isdigit, os.listdir("/proc")))) if chips and os.path.isdir("/proc") else []
    for pid in pids:
        with suppress(OSError):
            for chip in {chips[path] for path in _open_files(pid) if path in chips}:
                with open(f"/proc/{pid}/comm", errors="replace") as name:
                    found.setdefault(chip, Opener(pid, os.stat(f"/proc/{pid}").st_uid, name.read().strip()))
    return found


def _open_files(pid: int) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        try:
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue


@cache
def _namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0


@cache
def _proc_is_ours() -> bool:
    """False in a PID namespace that still has its parent's /proc."""
    return os.path.realpath("/proc/self") == f"/proc/{os.getpid()}"


def _status(pid: int) -> _Status | None:
    if sys.platform == "darwin":
        import psutil

        try:
            process = psutil.Process(pid)
            state = process.status()
            return _Status(int(process.create_time()), process.ppid(), state == "zombie", state == "stopped")
        except psutil.Error as error:
            return _Status(0, 0, True, False) if isinstance(error, psutil.ZombieProcess) else None
    if not _proc_is_ours():
        return None
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stream:
            fields = stream.read(1024).rpartition(b")")[2].split()
        # A zombie with threads is a process whose first thread alone has ended.
        return _Status(int(fields[19]), int(fields[1]), fields[0] in b"ZX" and int(fields[17]) < 2, fields[0] == b"T")
    except (OSError, IndexError):
        return None
