"""A container: a local process that is PID 1 of its own namespaces, in a root of its own with the machine's /usr.

It shares the machine's network. Nothing that it writes reaches the machine, except through a hostPath volume.
"""

import os
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.support.kubernetes.rest import now
from tests.support.workers import _UNSHARE

_TOOLS = {name: shutil.which(name) for name in ("setpriv", "unshare", "nsenter", "mount", "hostname", "sh")}
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives")
_DEVICES = ("null", "zero", "random", "urandom", "tty")
_LINKS = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
# The empty line says that the namespaces are ready to be entered.
_START = """root=$1 folder=$2 host=$3; shift 3
{mount} -a -T "$root.fstab" && {hostname} "$host" &&
exec {unshare} --root="$root" --wd="$folder" /bin/sh -c 'echo; exec "$@"' sh "$@"
""".format(**_TOOLS)


class Container:
    """`changed` guards `started`, `finished`, `code` and `lines`, which has each line with its time in nanoseconds."""

    def __init__(self, root, changed, on_change):
        self.root, self._changed, self._on_change = root, changed, on_change
        self.started = self.finished = self.code = self.namespace = self._pid = None
        self.lines, self._mounts, self._is_killed = [], [], False
        for name in ("etc", "tmp", "root", "run", "proc", "dev/shm"):
            (root / name).mkdir(parents=True)
        for path in filter(os.path.exists, _SYSTEM):
            if os.path.islink(path):
                self.inside(path).symlink_to(os.readlink(path))
            else:
                self.bind(path, path, read_only=True)
        for name in _DEVICES:
            self.bind(f"/dev/{name}", f"/dev/{name}")
        for name, target in _LINKS.items():
            (root / "dev" / name).symlink_to(target)
        (root / "dev/termination-log").touch()
        (root / "etc/passwd").write_text(f"root:x:{os.getuid()}:{os.getgid()}::/root:/bin/sh\n")
        (root / "etc/nsswitch.conf").write_text("hosts: files\n")

    @property
    def is_running(self):
        return self.started and not self.finished

    def inside(self, path):
        return self.root / str(path).lstrip("/")

    def bind(self, source, path, read_only=False):
        target = self.inside(path)
        if os.path.isdir(source):
            target.mkdir(parents=True, exist_ok=True)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
        self._mounts.append((source, target, "none", "bind,ro" if read_only else "bind"))

    def start(self, words, env, host, folder):
        self.env = env
        self.inside(folder).mkdir(parents=True, exist_ok=True)
        mounts = [*self._mounts, ("proc", self.root / "proc", "proc", "defaults")]
        table = (" ".join(str(field).replace(" ", r"\040") for field in mount) + "\n" for mount in mounts)
        Path(f"{self.root}.fstab").write_text("".join(table))
        apart = [_TOOLS["setpriv"], "--pdeathsig=KILL", _TOOLS["unshare"], *_UNSHARE[1:], "--uts"]
        command = [*apart, _TOOLS["sh"], "-c", _START, "sh", self.root, folder, host, *words]
        self._thread = threading.Thread(target=self._run, args=(command,), daemon=True)
        self._thread.start()

    def entering(self):
        """The start of a command line that runs a program in it."""
        user = ["--user", "--preserve-credentials"] if os.getuid() else []
        return [_TOOLS["nsenter"], f"--target={self._pid}", *user, "--mount", "--pid", "--uts", "--root", "--wd", "--"]

    def signal(self, number):
        self._is_killed |= number == signal.SIGKILL
        if self.is_running and self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def terminate(self):
        """PID 1 drops a TERM until it has a handler. A real kubelet is slow enough for a shell to set one first."""
        threading.Thread(target=self._send_term, daemon=True).start()

    def join(self):
        self._thread.join()

    def _send_term(self):
        with suppress(OSError):
            while self.is_running and not _catches(self._pid, signal.SIGTERM):
                time.sleep(0.01)
            self.signal(signal.SIGTERM)

    def _run(self, command):
        """The process dies with the thread that made it, and so with the test's process."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=self.env, start_new_session=True, **streams) as process:
            first = process.stdout.readline()
            with self._changed:
                with suppress(OSError, ValueError):  # it may be over already
                    self._pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
                    self.namespace = os.readlink(f"/proc/{self._pid}/ns/pid")
                self.started = now()
                if self._is_killed:
                    self.signal(signal.SIGKILL)
                self._on_change(None if first == b"\n" else f"a container did not start: {first}")
            was_killed = False
            for line in process.stdout:
                # This is how some versions of unshare fail to pass a SIGKILL on.
                line, failed, _ = line.partition(b"unshare: sigprocmask unblock failed")
                was_killed |= bool(failed)
                with self._changed:
                    self.lines += [(time.time_ns(), line)] if line else []
                    self._changed.notify_all()
        with self._changed:
            code = -signal.SIGKILL if was_killed else process.returncode
            self.finished, self.code, self.namespace = now(), code if code >= 0 else 128 - code, None
            self._on_change(None)


def _catches(pid, number):
    mask = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    return int(mask, 16) >> (number - 1) & 1
