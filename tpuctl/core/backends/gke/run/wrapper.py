"""wrapper.sh with one job's settings, and the job's variables that are the same in every pod."""

import math
import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from tpuctl.core.backends.gke.run.order import Order
from tpuctl.core.backends.gke.run.shells import HOST_KEY
from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.model import Cluster, Tpu, Worker, ranked
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.jobs.model import Job
from tpuctl.core.jobs.runner import JobPlan
from tpuctl.core.ssh.description import job_variables
from tpuctl.core.ssh.folders import key_of, usual_folder
from tpuctl.core.ssh.scripts import functions, without_comments

RESTART_STATUSES = [143, 255]  # the wrapper's own for a job that is to start again, and containerd's after a reboot
HOURS_FOR_A_FETCH = 24
_SECONDS_IF_TAKEN = 30  # to save in, unless the job's grace period is longer; it is Kubernetes' own default
_SECONDS_TO_KILL, _SECONDS_FOR_KUBERNETES = 2, 20
_SECONDS_FOR_SETUPS = 120  # that a pod waits for the client's word that the others are set up
_BY_POSITION = {runtime_vars.WORKER_ID, runtime_vars.WORKER_HOSTNAMES, runtime_vars.JAX_PROCESS_ID}
_BY_POSITION |= {"TPUCTL_RANK", "TPUCTL_ATTEMPT"}
_SHARED = ("add_own_programs", "read_process", "is_running", "find_members", "has_members", "signal_members")


class Wrapper(NamedTuple):
    script: str
    variables: dict[str, str]
    seconds_to_end: int


class Ending(NamedTuple):
    """A command's status, and the wrapper's word for why it ended: signal, stopped, time-limit, setup, or a dash."""

    status: int
    reason: str
    time: float

    @property
    def is_a_failure(self) -> bool:
        return self.status != 0 and self.reason != "stopped"


def mark_pattern(job: Job) -> re.Pattern[bytes]:
    """For the wrapper's own lines. One may follow a line of the job's that has no end."""
    return re.compile(
        rb"tpuctl %s: (began|set-up|signal|unplaced|ended \d{1,3} [a-z-]+)\n" % re.escape(job.id).encode()
    )


def holds_results(plan: JobPlan) -> bool:
    """With no folder of its own, nothing tells a job's files from the rest of its image."""
    request = plan.request
    return bool(request.fetch or (request.fetches and (request.sync or request.workdir)))


def wrapper_for(order: Order, plan: JobPlan, job: Job, files: Collection[str], host_name: str) -> Wrapper:
    """`host_name` has the words SLICE and INDEX, which no name of Kubernetes can have."""
    request, shape = plan.request, order.shape
    variables = _variables_of_rank_0(order, plan, host_name) | {"TPUCTL_JOB": job.id}
    megascale = [f"{name}={variables.pop(name)}" for name in runtime_vars.MEGASCALE if name in variables]
    if request.megascale_port:
        variables[runtime_vars.MEGASCALE_PORT] = str(request.megascale_port)
    folder = usual_folder(request) if request.sync or request.workdir else ""
    seconds_if_taken = max(math.ceil(job.grace), _SECONDS_IF_TAKEN)
    settings = {
        "slices": order.slices,
        "hosts": shape.hosts,
        "host_name": host_name,
        "attempt": job.attempt,
        "workdir": folder,
        "claim": f".tpuctl/v2/folders/{key_of(folder)}" if request.sync else "",
        "first_job": f".tpuctl/v2/POD/first-job/{key_of(HOST_KEY, folder)}" if folder and request.fetches else "",
        "time_limit": math.ceil(request.time_limit * 10) if request.time_limit else "",
        "grace": math.ceil(job.grace * 10),
        "grace_if_taken": seconds_if_taken * 10,
        # The evicted pod saves first. Another slice gets its TERM only once the rest of that slice has saved too.
        "seconds_for_a_term": min(2, order.slices) * seconds_if_taken + _SECONDS_FOR_KUBERNETES,
        "seconds_for_setups": 0 if job.is_detached or job.workers == 1 else _SECONDS_FOR_SETUPS,
        "seconds_for_a_fetch": HOURS_FOR_A_FETCH * 3600 * holds_results(plan),
        **{f"has_{name}": "yes" * (f"{name}.00" in files) for name in ("code", "place", "env", "setup")},
    }
    lists = {"megascale": megascale, "setup_runner": ["bash", "-e", "-o", "pipefail"] * (f"{plan.setup}"[:2] != "#!")}
    assignments = [f"{name}={shlex.quote(str(value))}" for name, value in settings.items()]
    assignments += [f"{name}=({shlex.join(words)})" for name, words in lists.items()]
    code = without_comments(functions(*_SHARED) + Path(__file__).with_suffix(".sh").read_bytes()).decode()
    script = "\n".join(
        [code, "main() {", f"local word= reason= is_taken= {' '.join(assignments)}", 'supervise "$@"', "}", 'main "$@"']
    )
    return Wrapper(script, variables, seconds_if_taken + _SECONDS_TO_KILL)


def _variables_of_rank_0(order: Order, plan: JobPlan, host_name: str) -> dict[str, str]:
    """Without those that the wrapper works out from a pod's position. Nothing is unset, since GKE's own are right."""

    def tpu(index: int) -> Tpu:
        names = (host_name.replace("SLICE", str(index)).replace("INDEX", str(host)) for host in range(shape.hosts))
        workers = tuple(Worker(host, host, name) for host, name in enumerate(names))
        return Tpu(workers=workers, accelerator_type=order.accelerator.name, topology=shape.topology, source=GKE)

    shape = order.shape
    variables = job_variables(Cluster(ranked([tpu(index) for index in range(order.slices)])), plan, [0])[0]
    return {name: value for name, value in variables.items() if value is not None and name not in _BY_POSITION}
