"""Other processes, as far as they can be known without signalling them: from /proc on Linux, and psutil on macOS."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

# Places in /proc/PID/stat, counted from the field after the command's name.
_STATE, _PARENT, _THREADS, _START_TIME = 0, 1, 17, 19
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish", "busybox")


class Process(NamedTuple):
    """One process for all time. A pid alone is reused, and means another process in another PID namespace."""

    pid: int
    started: int  # 0 where that could not be read
    namespace: int


class _Status(NamedTuple):
    started: int
    parent: int
    has_ended: bool
    is_stopped: bool


def find_process(pid: int) -> Process | None:
    """The running process that has this pid here."""
    status = _status(pid)
    process = Process(pid, status.started if status else 0, _namespace())
    return process if is_running(process) else None


def is_running(process: Process) -> bool | None:
    """None for a process in another PID namespace, which cannot be told from here."""
    if process.namespace != _namespace():
        return None
    if status := _status(process.pid):
        return not status.has_ended and process.started in (0, status.started)
    try:
        os.getpgid(process.pid)  # /proc may hide other users' processes
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def is_stopped(process: Process) -> bool:
    """Whether Ctrl-Z or SIGSTOP has stopped it."""
    status = _status(process.pid) if process.namespace == _namespace() else None
    return status is not None and status.is_stopped


def self_and_ancestors() -> Iterator[Process]:
    """This process, its parent, and so on."""
    pid = os.getpid()
    while pid and (status := _status(pid)):
        yield Process(pid, status.started, _namespace())
        pid = status.parent


def command_name(pid: int) -> str | None:
    """Without its arguments, which may be private. None where /proc does not show it."""
    try:
        with open(f"/proc/{pid}/comm", encoding="utf-8", errors="replace") as name:
            return name.read().strip()
    except OSError:
        return None


def is_shell(pid: int) -> bool:
    """By its program, since a script's command has the script's name. False where /proc does not show it."""
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")) in _SHELLS
    except OSError:
        return False


@cache
def boot_id() -> str:
    """Text that is new after each reboot, when pids and the monotonic clock start again."""
    if sys.platform == "darwin":
        import subprocess

        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    with open("/proc/sys/kernel/random/boot_id") as stream:
        return stream.read().strip()


def user_name(uid: int) -> str:
    """The number itself for a user who has no name here, as in a container."""
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


@cache
def _namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0


@cache
def _proc_is_ours() -> bool:
    """False in a PID namespace that still has its parent's /proc."""
    return os.path.realpath("/proc/self") == f"/proc/{os.getpid()}"


if hasattr(os, "register_at_fork"):  # a child may be born into another PID namespace
    os.register_at_fork(after_in_child=_namespace.cache_clear)
    os.register_at_fork(after_in_child=_proc_is_ours.cache_clear)


def _status(pid: int) -> _Status | None:
    if sys.platform == "darwin":
        import psutil

        try:
            process = psutil.Process(pid)
            state, started = process.status(), int(process.create_time())
            return _Status(started, process.ppid(), has_ended=state == "zombie", is_stopped=state == "stopped")
        except psutil.ZombieProcess:
            return _Status(started=0, parent=0, has_ended=True, is_stopped=False)
        except psutil.Error:
            return None
    return _status_from_proc(pid) if _proc_is_ours() else None


def _status_from_proc(pid: int) -> _Status | None:
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stream:
            fields = stream.read(1024).rpartition(b")")[2].split()  # the name may hold spaces and brackets
        # A zombie with threads is a process whose first thread alone has ended.
        has_ended = fields[_STATE] in (b"Z", b"X") and int(fields[_THREADS]) < 2
        return _Status(int(fields[_START_TIME]), int(fields[_PARENT]), has_ended, is_stopped=fields[_STATE] == b"T")
    except (OSError, IndexError):
        return None
