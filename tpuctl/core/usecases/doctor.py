"""Diagnosing a TPU: asking every worker for the same facts, and adding what the API says."""

import math
from contextlib import closing, suppress

from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import step
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.jobs.model import running_ranks
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.doctor import Diagnosis, Finding, WorkerReport, examine, read_facts
from tpuctl.core.ssh.failures import combined_failure
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.records import listed_jobs
from tpuctl.core.usecases.resolve import Resolution
from tpuctl.core.usecases.ssh import ssh_workers

_PROBE_SECONDS = 60


def doctor(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    python: str = "python3",
) -> Diagnosis:
    """Compare a TPU's workers, and change nothing. `python` is the interpreter there whose packages are compared."""
    python, resolution = arguments.path("python", python), Resolution(query, settings)
    with closing(ssh_workers(resolution, ssh)) as workers:
        hosts = workers.hosts()
        shells, failures = workers.connect(hosts, ["probe"], needs_all=False, may_write=False)
        if any(isinstance(failure, InputError) for failure in failures.values()):  # which is no worker's fault
            raise combined_failure(failures)
        running = {job: running_ranks(results) for job, results in listed_jobs(shells).items()}
        probe = ["probe", python.replace("~/", "./", 1) if python.startswith("~/") else python]
        answers = {shell.host.rank: shell.call(probe) for shell in shells}

        def show_progress() -> None:
            step("checking", sum(not shell.is_busy for shell in shells), len(shells))

        workers.pool.finish(shells, show_progress, Deadline(_PROBE_SECONDS))
        step()
    slices, reports = resolution.cluster.slices, []
    expected = {worker.rank: _chips_per_worker(tpu) for tpu in slices for worker in tpu.workers}
    for host in hosts:
        jobs = tuple(job for job, ranks in running.items() if host.rank in ranks)
        report = WorkerReport(host.rank, host.name, host.address, expected[host.rank], host.rank in answers, None, jobs)
        if failure := failures.get(host.rank):
            problem = str(failure).replace(str(host), "it")  # a finding stands under its rank
            report = report._replace(findings=(Finding("reachability", "fault", problem, failure.hint),))
        elif answers[host.rank].status is None:
            advice = "It may be out of memory, or going down; if that lasts, recreate the TPU."
            report = report._replace(
                findings=(Finding("reachability", "fault", "it accepted the login, but did not answer", advice),)
            )
        else:
            report = report._replace(facts=read_facts(answers[host.rank]))
        reports.append(report)
    return examine(reports, slices)


def _chips_per_worker(tpu: Tpu) -> int | None:
    with suppress(InputError):  # the type is not known
        return math.prod(tpu.accelerator().host_block(len(tpu.hosts)))
    return None
