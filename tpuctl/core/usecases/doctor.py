"""Diagnosing a TPU: asking every worker for the same facts, and adding what the API says."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress

from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import step
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.jobs.model import running_ranks
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.coordinator import check_coordinator
from tpuctl.core.ssh.doctor import Diagnosis, Finding, WorkerReport, examine
from tpuctl.core.ssh.facts import read_facts
from tpuctl.core.ssh.failures import combined_failure
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.records import listed_jobs
from tpuctl.core.ssh.shell import Answer
from tpuctl.core.usecases.resolve import Resolution
from tpuctl.core.usecases.ssh import workers_of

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
    with closing(workers_of(resolution, ssh)) as workers:
        hosts = workers.hosts()
        shells, failures = workers.connect(hosts, ["probe"], needs_all=False, may_write=False)
        if any(isinstance(failure, InputError) for failure in failures.values()):  # which is no worker's fault
            raise combined_failure(failures)
        running = {job: running_ranks(results) for job, results in listed_jobs(shells).items()}
        reached = {shell.host.rank: shell for shell in shells}

        def ask(ranks: Collection[int], words: Sequence[str]) -> dict[int, Answer]:
            asked = [reached[rank] for rank in ranks if not reached[rank].is_lost]
            for shell in asked:
                shell.call(words)
            workers.pool.finish(
                asked,
                lambda: step("checking", sum(not shell.is_busy for shell in asked), len(asked)),
                Deadline(_PROBE_SECONDS),
            )
            step()
            return {shell.host.rank: shell.answer for shell in asked if shell.answer.status is not None}

        probes = ask(reached, ["probe", python.replace("~/", "./", 1) if python.startswith("~/") else python])
        facts = {rank: read_facts(answer) for rank, answer in probes.items()}
        holding = [rank for rank in facts if facts[rank].holders]
        of_coordinator = dict(check_coordinator(resolution.cluster, probes, holding, ask))
    slices, reports = resolution.cluster.slices, []
    expected = {worker.rank: _chips_per_worker(tpu) for tpu in slices for worker in tpu.workers}
    for host in hosts:
        jobs = tuple(job for job, ranks in running.items() if host.rank in ranks)
        report = WorkerReport(host.rank, host.name, host.address, expected[host.rank], host.rank in reached, None, jobs)
        if failure := failures.get(host.rank):
            problem = str(failure).replace(str(host), "it")  # a finding stands under its rank
            report = report._replace(findings=(Finding("reachability", "fault", problem, failure.hint),))
        elif host.rank not in facts:
            advice = "It may be out of memory, or going down; if that lasts, recreate the TPU."
            report = report._replace(
                findings=(Finding("reachability", "fault", "it accepted the login, but did not answer", advice),)
            )
        else:
            finding = of_coordinator.get(host.rank)
            unchecked = ("coordinator",) if host.rank in of_coordinator and not finding else ()
            report = report._replace(
                facts=facts[host.rank], findings=(finding,) if finding else (), unchecked=unchecked
            )
        reports.append(report)
    diagnosis = examine(reports, slices)
    advised = tuple(_with_advice(report, workers.advice) for report in diagnosis.workers)
    return diagnosis._replace(workers=advised, unchecked=() if resolution.source.is_live else ("health",))


def _with_advice(report: WorkerReport, advice: Mapping[str, str]) -> WorkerReport:
    findings = (each._replace(advice=advice.get(each.check, each.advice)) for each in report.findings)
    return report._replace(findings=tuple(findings))


def _chips_per_worker(tpu: Tpu) -> int | None:
    with suppress(InputError):  # the type is not known
        return math.prod(tpu.accelerator().host_block(len(tpu.hosts)))
    return None
