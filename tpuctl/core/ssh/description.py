"""A job as a worker is told of it: the arguments of `describe_job` in scripts/jobs.sh."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tpuctl.core.base.messages import warn, warnings_to
from tpuctl.core.cluster.launch import host_alone, launch_environment
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.jobs.model import Job
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.runner import JobPlan
from tpuctl.core.ssh.records import job_text
from tpuctl.core.ssh.scripts import Word


class Describer(NamedTuple):
    """All by rank. `places` are the folders that give a Python our placement."""

    request: JobRequest
    variables: Mapping[int, Variables]
    folders: Mapping[int, str]
    places: Mapping[int, str] = {}

    def words(self, job: Job, rank: int) -> list[Word]:
        """Up to the command."""
        request = self.request
        own = {**self.variables[rank], "TPUCTL_JOB": job.id, **request.env}
        limits: list[Word] = [
            math.ceil(job.grace * 10),
            "" if job.is_detached or request.silence_limit == math.inf else math.ceil(request.silence_limit),
            f"{request.time_limit:f}" if request.time_limit and not job.is_setup else "",
        ]
        folders = self.folders[rank], self.places.get(rank, "")
        variables = (name if value is None else f"{name}={value}" for name, value in own.items())
        return [job.id, f"{job.id}.{rank}", job_text(job), *limits, *folders, *variables, "--"]


def job_variables(cluster: Cluster, plan: JobPlan, ranks: Sequence[int]) -> dict[int, Variables]:
    """For each rank, its launch settings and its place among all the workers."""
    request = plan.request
    cluster = cluster.with_ports(coordinator=request.coordinator_port)

    def settings_of(rank: int) -> Variables:
        if request.independent:
            return host_alone(cluster, rank, request.framework)
        return launch_environment(
            cluster,
            rank,
            framework=request.framework,
            self_contained=request.self_contained,
            megascale_port=request.megascale_port,
        )

    def own(rank: int) -> Variables:
        tpu = cluster.slices[cluster.locate(rank)[0]]
        return {"TPUCTL_RANK": str(rank), "TPUCTL_ACCELERATOR_TYPE": tpu.accelerator_type}

    # Python holds back its output when that is not a terminal, and a log that comes in bursts looks like a hang.
    common = {"TPUCTL_WORKERS": str(len(cluster.workers)), "PYTHONUNBUFFERED": "1", "TPUCTL_ATTEMPT": str(plan.attempt)}
    warnings: dict[str, None] = {}  # each of a slice's workers gives the same ones
    with warnings_to(warnings.setdefault):
        variables = {rank: settings_of(rank) | own(rank) | common for rank in ranks}
    warn(*warnings)
    return variables
