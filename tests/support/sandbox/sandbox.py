"""The sandbox as a whole: its folder, its variables, and leaving nothing behind."""

import os
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tests.support.command import ROOT, Command, wait_until, write_script
from tests.support.sandbox.api import SandboxCloud
from tests.support.sandbox.machines import Machines
from tests.support.sandbox.project import ZONE, Project
from tests.support.workers import FakeWorkers

WORKERS = 16


class Sandbox:
    """A context manager. `tpuctl` is the tests' `Command`, in a copy of examples/first-job, which is `folder`.

    `checkpoints` is the folder of $CHECKPOINTS, `project` has the fake APIs, and `problems` lists the requests that
    they could not answer. `checks_schemas` holds them to the discovery documents, which takes jsonschema.
    `forks` is the ForkServer of the tests, with which a call of tpuctl starts sooner.
    """

    def __init__(self, workers=WORKERS, *, checks_schemas=False, forks=None):
        with ExitStack() as stack:
            # Not $TMPDIR, which may have spaces, or be under /run, which the workers do not see.
            self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tpuctl-sandbox-", dir="/tmp")))
            self.folder, self.checkpoints = self.root / "first-job", self.root / "checkpoints"
            shutil.copytree(
                ROOT / "examples/first-job", self.folder, ignore=shutil.ignore_patterns("__pycache__", "out")
            )
            self.checkpoints.mkdir()
            self.tpuctl = stack.enter_context(closing(Command(self.root, forks)))
            cloud = stack.enter_context(closing(SandboxCloud(checks_schemas)))
            self.problems = cloud.problems

            everywhere = {"CHECKPOINTS": str(self.checkpoints), **cloud.proxy_env}
            pod = stack.enter_context(closing(FakeWorkers(self.tpuctl, cloud, spares=workers, variables=everywhere)))
            self.project = stack.enter_context(closing(Project(cloud, Machines(pod), pod.logins)))
            cloud.project = self.project

            # As gcloud's defaults, so that tpuctl's own variables and config outrank them.
            defaults = {"CLOUDSDK_CORE_PROJECT": "demo", "CLOUDSDK_COMPUTE_ZONE": ZONE}
            self.tpuctl.env |= {**everywhere, **cloud.env, **defaults, "SANDBOX": str(self.root)}
            self.tpuctl.folder = self.folder
            program = shlex.join([sys.executable, "-I", "-S", str(Path(__file__).with_name("preempt.py")), cloud.url])
            write_script(self.root / "bin/preempt", f'exec {program} "$@"')
            write_script(self.root / "bin/kubectl", 'echo "error: current-context is not set" >&2; exit 1')
            stack.callback(wait_until, lambda: not self._kill_clients())
            self._stack = stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._stack.close()

    def _kill_clients(self):
        """Whether any process that was started in the sandbox was left, such as a shell's background job."""
        mark = f"\0SANDBOX={self.root}\0".encode()
        # A shared ssh connection writes its title over its variables.
        title = f"ssh: {self.tpuctl.env['XDG_RUNTIME_DIR']}/".encode()
        found = False
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_connection = (process / "cmdline").read_bytes().startswith(title)
                if is_connection or mark in b"\0" + (process / "environ").read_bytes():
                    found = True
                    os.kill(int(process.name), signal.SIGKILL)
        return found
