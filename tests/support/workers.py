"""A TPU whose workers are real sshd servers on loopback.

They run in a PID namespace of their own, so nothing that a test runs there can signal anything else, and all of it ends
with the test. Each has its own address, home, host key, authorized keys and made-up /sys. The password file is made up
too, since sshd takes a user's home from it.
"""

import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from tests.support.cloud import node
from tests.support.command import wait_until, write_script
from tests.support.logins import OS_LOGIN_USER, FakeLogins
from tests.support.sysfs import add_chips
from tests.support.worker_metadata import NO_NOTICE, WorkerMetadata

SSH, SSHD = shutil.which("ssh"), shutil.which("sshd", path="/usr/sbin:/usr/bin")
USER = pwd.getpwuid(os.getuid()).pw_name  # as ssh finds it, whatever the variables say
# For a program that stands in for one of a worker's. The shell that tpuctl talks to leads its process group.
KILL_THE_SHELL = "group=$(ps -o pgid= -p $$); [ $group -gt 1 ] && kill -s KILL -- -$((group))"
_USERS = (USER, OS_LOGIN_USER, "alice")  # all with our own uid
_AS_OURSELVES = ["--user", "--map-current-user", "--keep-caps"] if os.getuid() else []
_UNSHARE = ["unshare", *_AS_OURSELVES, "--pid", "--fork", "--kill-child", "--mount-proc"]
# The default key exchange costs seven times as much, and the product leaves that choice to the server and the user.
_SSHD_CONFIG = """
ListenAddress {address}:{port}
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/keys/%u
SetEnv HOME={folder}/home TPUCTL_SYSROOT={folder}/sysroot PATH={folder}/bin:/usr/bin:/bin {variables}
KexAlgorithms curve25519-sha256
Subsystem sftp internal-sftp
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
PidFile none
StrictModes no
"""
# It starts the sshd of each folder that it is told, after any mounts of its own, and ends, with all the rest, if the
# test's process does.
_START = """
mount --bind passwd /etc/passwd && mount --bind shadow /etc/shadow && mount -t tmpfs -o mode=755 tmpfs /run || exit
mount --bind group /etc/group && mount -t tmpfs tmpfs /dev/shm && mkdir /run/sshd || exit
while read -r folder first; do
    start='exec "$0" -D -f "$1/sshd_config" -E "$1/sshd.log"'
    ${first:+unshare --mount --uts} sh -c "${first:+$first && }$start" "$0" "$folder" &
done
"""


@cache
def why_no_workers():
    """What is missing, and how to get it."""
    if sys.platform != "linux":
        return "needs Linux: use a Linux virtual machine"
    programs = {"openssh-client": SSH, "openssh-server": SSHD, "util-linux": shutil.which("unshare")}
    if missing := [package for package, path in programs.items() if not path]:
        return f"needs ssh, sshd and unshare: install {' and '.join(missing)}, as with `sudo apt install`"
    if subprocess.run([*_UNSHARE, "--uts", "mount", "-t", "tmpfs", "tmpfs", "/run"], capture_output=True).returncode:
        return (
            "needs user, PID and mount namespaces: allow them (on Ubuntu, `sudo sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0`; in Docker, `--privileged`)"
        )
    return None


def make_key(path, passphrase="", kind="ed25519"):
    """The public half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    words = ["ssh-keygen", "-q", "-a", "1", "-t", kind, "-N", passphrase, "-C", "", "-f", path]
    subprocess.run(words, check=True, start_new_session=True)  # out of the reach of a sandbox's Ctrl-C
    return Path(f"{path}.pub").read_text().strip()


class Worker:
    """`metadata` is what its own metadata server says of the instance."""

    def __init__(self, folder, address, port, metadata_port, variables):
        self.folder, self.address = folder, address
        self.metadata = dict(NO_NOTICE)
        self.mounts = {}  # the command for each path
        self.hostname = None  # or the machine's
        self.home, self.sysroot = folder / "home", folder / "sysroot"
        for name in ("home", "keys", "bin", "sysroot/tmp"):
            (folder / name).mkdir(parents=True)
        add_chips(self.sysroot, "0x0062", range(4))
        self.host_key = make_key(folder / "host_key")
        variables = variables | {f"GCE_METADATA_{name}": f"127.0.0.1:{metadata_port}" for name in ("HOST", "IP")}
        pairs = " ".join(f"{name}={value}" for name, value in variables.items())
        config = _SSHD_CONFIG.format(address=address, port=port, folder=folder, variables=pairs)
        (folder / "sshd_config").write_text(config)

    def authorize(self, user, public_key):
        with (self.folder / "keys" / user).open("a") as keys:
            keys.write(f"{public_key}\n")

    @property
    def log(self):
        return (self.folder / "sshd.log").read_text()

    @property
    def logins(self):
        return self.log.count("Accepted publickey")


class FakeWorkers:
    """`slices` maps each name to its number of workers. With `has_key`, gcloud's key exists and the workers know it.

    `spares` further workers are in no slice, and are off. Every login gets the `variables`.
    """

    def __init__(self, tpuctl, cloud, slices=None, *, has_key=True, key_kind="ed25519", spares=0, variables=None):
        slices = slices or ({} if spares else {"train": 2})
        self._cloud = cloud
        self._reserved = socket.socket()  # so that no other pod gets the port
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.folder = tpuctl.folder / "pod"
        self._metadata = WorkerMetadata(sum(slices.values()) + spares)
        self.workers = [
            Worker(self.folder / f"w{rank}", f"127.1.{rank // 200}.{rank % 200 + 2}", self.port, port, variables or {})
            for rank, port in enumerate(self._metadata.ports)
        ]
        self._metadata.serve([worker.metadata for worker in self.workers])
        self.logins = FakeLogins(cloud)
        remaining = iter(self.workers)
        for name, count in slices.items():
            self.logins.workers[name] = [next(remaining) for _ in range(count)]
            cloud.add(self.node(name))
        self.key = Path(tpuctl.env["HOME"], ".ssh/google_compute_engine")
        if has_key:
            self.authorize(make_key(self.key, kind=key_kind))
        # ssh finds the user's config through the password file, and a socket's path must be short.
        self.ssh_config = tpuctl.write("home/.ssh/config", "")
        write_script(tpuctl.folder / "bin/ssh", f'exec {SSH} -F {self.ssh_config} "$@"')
        self._sockets = tempfile.TemporaryDirectory(dir="/tmp")
        tpuctl.env |= {"XDG_RUNTIME_DIR": self._sockets.name, "TPUCTL_SSH_PORT": str(self.port), **self.logins.env}
        self._start(sum(slices.values()))

    def node(self, name="train", **fields):
        """As the API describes a slice. It has no external addresses."""
        workers = self.logins.workers[name]
        endpoints = [{"ipAddress": worker.address, "port": 8470} for worker in workers]
        return node(name, kind=f"v5p-{8 * len(workers)}", **{"id": "1234", "networkEndpoints": endpoints} | fields)

    def authorize(self, public_key, user=USER):
        for worker in self.workers:
            worker.authorize(user, public_key)

    def files(self, name):
        """For each worker, the text of a file in its home, or None."""
        return [path.read_text() if (path := worker.home / name).exists() else None for worker in self.workers]

    def processes(self):
        """The command line of each live process on the workers, by its id outside their namespace."""
        found = {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):
                is_on_a_worker = os.readlink(f"/proc/{pid}/ns/pid") == self._namespace
                if is_on_a_worker and (line := Path(f"/proc/{pid}/cmdline").read_bytes()):
                    found[int(pid)] = line.replace(b"\0", b" ").decode(errors="replace").strip()
        return found

    def count(self, command):
        return list(self.processes().values()).count(command)

    def close_shared_connections(self):
        for path in Path(self._sockets.name).glob("*/*"):
            subprocess.run([SSH, "-F", "none", "-S", path, "-O", "exit", "127.0.0.1"], capture_output=True)
        wait_until(lambda: not self.connections())

    def connections(self):
        """The ids of the sshd processes that serve one."""
        return [pid for pid, line in self.processes().items() if line.startswith("sshd") and "[listener]" not in line]

    def bring_up(self, *ranks):
        workers = [self.workers[rank] for rank in ranks]
        for worker in workers:
            (worker.folder / "sshd.log").write_text("")
            first = [*worker.mounts.values(), *([f"hostname {worker.hostname}"] if worker.hostname else [])]
            os.write(self._process.stdin.fileno(), f"{worker.folder} {' && '.join(first)}\n".encode())
        wait_until(lambda: all("Server listening" in worker.log for worker in workers))

    def take_down(self, rank):
        """Its sshd stops listening."""
        config = f"{self.workers[rank].folder}/sshd_config"
        (pid,) = (pid for pid, line in self.processes().items() if config in line and "[listener]" in line)
        os.kill(pid, 9)
        wait_until(lambda: pid not in self.processes())

    def processes_of(self, rank):
        """The ids of all that its logins have started."""
        found, home = [], f"HOME={self.workers[rank].home}\0".encode()
        for pid in self.processes():
            with suppress(OSError):
                found += [pid] if home in Path(f"/proc/{pid}/environ").read_bytes() else []
        return found

    def signal_all(self, rank, number):
        """As a shutdown does, but for sshd's own processes."""
        for pid in self.processes_of(rank):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def job_processes(self, rank):
        """The ids of what a job has started."""
        found = []
        for pid in self.processes_of(rank):
            with suppress(OSError):
                found += [pid] if b"TPUCTL_JOB_MARK=" in Path(f"/proc/{pid}/environ").read_bytes() else []
        return found

    def signal_job(self, rank, number):
        for pid in self.job_processes(rank):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def power_off(self, rank):
        worker = self.workers[rank]
        (listener,) = (pid for pid, line in self.processes().items() if f"{worker.folder}/sshd_config" in line)
        connections = Path(f"/proc/{listener}/task/{listener}/children").read_text().split()
        sessions = [Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for pid in connections]
        namespace = os.readlink(f"/proc/{listener}/ns/uts")
        self.signal_all(rank, signal.SIGSTOP)  # so that none of them sees the others go
        self.take_down(rank)
        for pid in map(int, [*connections, *(pid for each in sessions for pid in each)]):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.signal_all(rank, signal.SIGKILL) or not self.processes_of(rank))
        if worker.hostname:  # its namespace then also shows those that have changed their HOME
            wait_until(lambda: not self._kill_in(namespace))

    def _kill_in(self, namespace):
        """Whether any process was in that UTS namespace."""
        found = False
        for pid in self.processes():
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/uts") == namespace:
                    found = True
                    os.kill(pid, signal.SIGKILL)
        return found

    def reboot(self, rank):
        self.power_off(rank)
        self.boot(rank)

    def boot(self, rank):
        worker, boot_id = self.workers[rank], "/proc/sys/kernel/random/boot_id"
        (file := worker.folder / uuid.uuid4().hex).write_text(f"{uuid.uuid4()}\n")
        worker.mounts[boot_id] = f"mount --bind {file} {boot_id}"
        worker.metadata |= NO_NOTICE
        self.bring_up(rank)

    def give_small_disk(self, rank, size, path=None):
        """Its home, or that path, becomes a file system of that size, which only the worker sees."""
        worker = self.workers[rank]
        worker.mounts[path or worker.home] = f"mount -t tmpfs -o size={size} tmpfs {path or worker.home}"
        self.take_down(rank)
        self.bring_up(rank)

    def close(self):
        """With the servers gone, the shared connections end by themselves."""
        self._process.kill()
        self._process.communicate()
        self._reserved.close()
        self._metadata.close()
        with suppress(OSError):  # which remove their sockets meanwhile
            self._sockets.cleanup()

    def _start(self, count):
        ids = f"{os.getuid()}:{os.getgid()}"
        (self.folder / "nobodys_home").mkdir()
        users = [f"{name}:x:{ids}::{self.folder}/nobodys_home:/bin/bash\n" for name in _USERS]
        others = "sshd:*:101:65534::/run/sshd:/bin/false\nbob:*:4242:4242::/:/bin/false\n"
        (self.folder / "passwd").write_text("".join(users) + others)
        # sshd gives a login's terminal to the group tty, and a user namespace has no group but ours.
        (self.folder / "group").write_text(f"own:x:{os.getgid()}:\ntty:x:{os.getgid() if os.getuid() else 5}:\n")
        (self.folder / "shadow").write_text("".join(f"{name}:*:::::::\n" for name in _USERS))
        self._process = subprocess.Popen(
            [*_UNSHARE, "bash", "-c", _START, SSHD], cwd=self.folder, stdin=subprocess.PIPE, start_new_session=True
        )
        self.bring_up(*range(count))
        wait_until(Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text)
        self._namespace = os.readlink(f"/proc/{self._process.pid}/ns/pid_for_children")
        assert self._namespace != os.readlink("/proc/self/ns/pid")


def bash(line):
    """The end of a command line that runs a shell line on the workers."""
    return ["--", "bash", "-c", line]


def by_rank(text):
    """Labelled lines without their labels, by rank. Other lines are under None."""
    found = {}
    for line in text.split("\n")[:-1]:
        match = re.fullmatch(r"\[(\d+)\] (.*)", line)
        found.setdefault(match and int(match[1]), []).append(match[2] if match else line)
    return found
