"""The calls that start a job or its setup on one worker. scripts/jobs.sh has their other end."""

import hashlib
import math
from collections.abc import Mapping

from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.remote.jobs.records import Job
from tpuctl.core.remote.jobs.request import JobRequest
from tpuctl.core.remote.scripts import Word
from tpuctl.core.remote.ssh.shell import Shell


class JobCalls:
    """`variables` are by rank, and `workdir` is relative to a worker's home."""

    def __init__(self, request: JobRequest, variables: Mapping[int, Variables], workdir: str) -> None:
        self._request = request
        self._variables = variables
        self._workdir = workdir

    def start(self, job: Job, shell: Shell) -> list[Word]:
        function = "run_detached" if job.is_detached else "run_attached"
        return [function, *self._description(job, shell, self._request.time_limit), *self._request.command]

    def set_up(self, job: Job, script: str, shell: Shell) -> list[Word]:
        """The key has the TPU's identity in it, because a home may outlive its TPU on a disk of its own."""
        key = hashlib.sha256(f"{shell.machine.tpu.key}\n{script}".encode()).hexdigest()[:32]
        return ["run_setup", key, script, *self._description(job, shell, time_limit=None)]

    def _description(self, job: Job, shell: Shell, time_limit: float | None) -> list[Word]:
        variables = {**self._variables[shell.machine.rank], "TPUCTL_JOB": job.id, **self._request.env}
        return [
            job.id,
            f"{job.id}.{shell.machine.rank}",
            job.to_text(),
            self._request.grace_in_tenths,
            math.ceil(self._request.silence_limit),
            f"{time_limit:f}" if time_limit else "",
            self._workdir,
            *(name if value is None else f"{name}={value}" for name, value in variables.items()),
            "--",
        ]
