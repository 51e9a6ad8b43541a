"""The sandbox's workers as machines that are handed out new, shut down, and taken back."""

import os
import shutil
import signal
import sys
import time
import uuid
from collections import deque

from tests.support.command import write_script
from tests.support.sysfs import add_chips
from tests.support.worker_metadata import PREEMPTED
from tests.support.workers import make_key


class Machines:
    def __init__(self, pod):
        self._pod = pod
        self.count = len(pod.workers)
        self._free = deque(pod.workers)  # in turn, so that a new TPU has other addresses than the last
        # The machine's own would reset PATH in a login.
        (profile := pod.folder / "profile").write_text("PS1='\\u@\\h:\\w\\$ '\n")
        passwd = (pod.folder / "passwd").read_text()
        for worker in pod.workers:
            for name in ("python", "python3"):
                (worker.folder / "bin" / name).symlink_to(os.path.realpath(sys.executable))
            # A TPU VM has sudo, which `doctor` uses. This one gives no rights, and hides the machine's.
            write_script(worker.folder / "bin/sudo", '[ "$1" = -n ] && shift; exec env "$@"')
            # A login starts in the home of the password file.
            (worker.folder / "passwd").write_text(passwd.replace(str(pod.folder / "nobodys_home"), str(worker.home)))
            worker.mounts["/etc/passwd"] = f"mount --bind {worker.folder}/passwd /etc/passwd"
            if os.path.exists("/etc/profile"):
                worker.mounts["/etc/profile"] = f"mount --bind {profile} /etc/profile"

    def start(self, hostname, generation, chips):
        """A worker with an empty home, a new host key and those chips."""
        worker = self._free.popleft()
        for folder in (worker.home, worker.sysroot):
            # Moved first, since a job may have left what cannot be removed simply.
            shutil.rmtree(folder.rename(worker.folder / uuid.uuid4().hex), ignore_errors=True)
            folder.mkdir()
        (worker.sysroot / "tmp").mkdir()
        device, _, subsystem = generation.pci_id.partition(":")
        add_chips(worker.sysroot, f"0x{device}", range(chips * generation.pci_functions), f"0x{subsystem or '0000'}")
        (worker.folder / "host_key").unlink()
        worker.host_key, worker.hostname = make_key(worker.folder / "host_key"), hostname
        self._pod.boot(self._rank(worker))
        return worker

    def give_notice(self, workers):
        for worker in workers:
            worker.metadata |= PREEMPTED
        for worker in workers:
            self._pod.signal_all(self._rank(worker), signal.SIGTERM)

    def wait_for_jobs(self, workers, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end and any(self._pod.job_processes(self._rank(each)) for each in workers):
            time.sleep(0.1)

    def stop(self, worker):
        self._pod.power_off(self._rank(worker))
        self._free.append(worker)

    def _rank(self, worker):
        return self._pod.workers.index(worker)
