"""The runner for VMs. scripts/jobs.sh and scripts/records.sh have the other end of its calls.

To submit is to reach every worker, copy the files, run the setup, and then start the command on all at once. The
workers do the killing. They also do it unasked when we go or fall silent, so nothing here has to succeed for an
attached job to end.
"""

import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from tpuctl.core.base.errors import TpuctlError, WorkerError
from tpuctl.core.base.messages import step, warn, warnings_to
from tpuctl.core.cluster.launch import launch_environment
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.model import Job, JobRequest, JobResult, RankResult, new_job, running_ranks, still_running
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import STDERR, STDOUT, Cursor, JobPlan, Lookup, Output, Runner
from tpuctl.core.ssh.client import SshHost
from tpuctl.core.ssh.failures import combined_failure, last_error_line, lost_connection
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.records import JobAnswer, job_text, listed_jobs, result_on
from tpuctl.core.ssh.scripts import Word
from tpuctl.core.ssh.shell import Shell
from tpuctl.core.ssh.workers import SshWorkers

_SCRIPTS = ("stopping", "jobs", "records", "sync")
_SYNCED_FOLDERS = "tpuctl-work"  # in a worker's home
_HEARTBEATS_PER_SILENCE = 6
_SECONDS_TO_KILL = 15  # past the grace period


class SshRunner(Runner):
    """Its first call that needs the workers chooses the ranks. Only it can read the output of its attached job."""

    def __init__(self, lookup: Lookup, options: SshOptions) -> None:
        self._lookup = lookup
        self.workers = SshWorkers(lookup, options)
        self._shells: dict[int, Shell] = {}
        self._failures: dict[int, TpuctlError] = {}
        self._results: dict[Job, dict[int, RankResult]] = {}
        self._submitted: tuple[Job | None, dict[int, RankResult]] = (None, {})
        self._answers: dict[Shell, JobAnswer] = {}  # of the calls that are still running or showing a job
        self._output: list[Output] = []
        self._is_reading = False  # so a status is kept in step with the output
        self._is_stopping = False

    def prepare(self, plan: JobPlan) -> JobPlan:
        self.workers.client.check_programs()
        if not plan.request.sync:
            return plan
        from tpuctl.core.ssh.sync import read_tree  # slow to import

        return plan._replace(files=read_tree(plan.request.sync, self._lookup.settings))

    def worker_count(self) -> int:
        return len(self._lookup.cluster.workers)

    def submit(self, plan: JobPlan) -> Job:
        request, hosts = plan.request, self.workers.hosts(plan.request.workers)
        describe = partial(_description, request, _variables(self._lookup.cluster, plan, hosts))
        results = {host.rank: result_on(host) for host in hosts}
        self._submitted, self.workers.client.silence = (None, results), request.silence_limit
        earlier_jobs = self.jobs(request.workers, needs_all=True)
        results |= {host.rank: result_on(host, "unreachable") for host in hosts if host.rank in self._failures}
        self.check_reached()
        warn(*still_running(earlier_jobs))
        shells = list(self._shells.values())
        if request.sync:
            from tpuctl.core.ssh.sync import copy_tree

            copy_tree(self.workers.pool, shells, request.sync, plan.files, _workdir(request))
            step()
        if plan.setup is not None:
            self._set_up(request, plan.setup, describe)
        self.workers.pool.poll(0)
        for shell in shells:
            if shell.is_lost:  # while it waited for the others
                results[shell.host.rank] = result_on(shell.host, "unreachable")
                raise lost_connection(shell)
        job = new_job(request, len(shells))
        self._submitted, self._results[job] = (job, results), results
        if request.detach:
            self._detach(job, lambda host: ["run_detached", *describe(job, host, request.time_limit), *request.command])
        else:
            self._call(job, lambda host: ["run_attached", *describe(job, host, request.time_limit), *request.command])
        return job

    def submitted(self) -> JobResult:
        job, results = self._submitted
        return JobResult(job, tuple(results.values()))

    def jobs(
        self, ranks: Sequence[int] | None = None, *, needs_all: bool = False
    ) -> Mapping[Job, Sequence[RankResult]]:
        if self._shells or self._failures:
            self._call_and_wait(list(self._shells.values()), lambda _: ["list_jobs"])
        else:  # a new shell lists them unasked
            shells, self._failures = self.workers.connect(self.workers.hosts(ranks), _SCRIPTS, needs_all=needs_all)
            self._shells = {shell.host.rank: shell for shell in shells}
        found = listed_jobs(self._shells.values())
        for job, results in found.items():
            self._results.setdefault(job, {}).update((each.rank, each) for each in results)
        return found

    def status(self, job: Job) -> Sequence[RankResult]:
        results = self._results[job]
        if not self._is_reading and (running := running_ranks(list(results.values()))):
            listed = {each.rank for each in self.jobs().get(job, ())}
            results |= {rank: results[rank]._replace(outcome="lost") for rank in running if rank not in listed}
        return list(results.values())

    def logs(self, job: Job, after: Cursor, *, follow: bool) -> Iterator[Sequence[Output]]:
        if job.is_detached and not self._is_reading:
            self._results[job] |= {rank: result_on(self._shells[rank].host, "running") for rank in self._results[job]}
            offsets = {rank: [after.get((rank, stream), 0) for stream in (STDOUT, STDERR)] for rank in self._shells}
            self._call(job, lambda host: ["show_job", job.id, *offsets[host.rank], "follow" if follow else ""], after)
        last_heard, with_survivors = time.monotonic(), []
        while self._is_reading:
            if self.workers.pool.poll() or not self._is_stopping:
                last_heard = time.monotonic()
            for shell, answer in list(self._answers.items()):
                if shell.is_busy and time.monotonic() - last_heard > job.grace + _SECONDS_TO_KILL:
                    self.workers.pool.drop(shell)
                if not shell.is_busy:
                    self._answers.pop(shell).conclude()
                    self._note_if_lost(shell)
                    with_survivors += [shell.host.rank] if answer.texts("survivors") else []
            batch, self._output[:] = list(self._output), []
            yield batch
            self._is_reading = bool(self._answers)
        _warn_of_survivors(with_survivors)

    def cancel(self, job: Job, reason: Literal["cancelled", "stopped"]) -> None:
        results = self._results[job]
        # Where a worker has lost track of a job, its processes may still be there.
        unended = [self._shells[rank] for rank, result in results.items() if result.status is None]
        if self._answers:  # so the shells are busy, and are told in band
            self._is_stopping = True
            for shell in self._answers.keys() & unended:
                shell.ask_to_stop(reason)
            return
        self._call_and_wait(unended, lambda _: ["cancel_job", job.id, reason])
        _warn_of_survivors([shell.host.rank for shell in unended if shell.answer.texts("survivors")])
        results |= {shell.host.rank: result_on(shell.host, reason) for shell in unended if not shell.is_lost}

    def check_reached(self) -> None:
        if self._failures:
            raise combined_failure(self._failures)

    def close(self) -> None:
        self.workers.close()

    def _set_up(self, request: JobRequest, script: str, describe: Callable[..., list[Word]]) -> None:
        def call(host: SshHost) -> list[Word]:
            # The key has the TPU's identity in it, because a home may outlive its TPU on a disk of its own.
            key = hashlib.sha256(f"{host.tpu.key}\n{script}".encode()).hexdigest()[:32]
            return ["run_setup", key, script, *describe(job, host, None)]

        job = new_job(replace(request, command=[str(request.setup)]), len(self._shells))._replace(is_detached=False)
        self._results[job] = dict(self._submitted[1])
        before, self._submitted = self._submitted, (None, self._results[job])
        self._call(job, call)
        Follower(self, job).follow(owns_job=True, what=f"the setup {request.setup}")
        self._submitted = before

    def _detach(self, job: Job, call: Callable[[SshHost], list[Word]]) -> None:
        """On all or on none, since part of a job would hold its chips and wait for ever."""
        shells = list(self._shells.values())
        try:
            self._call_and_wait(shells, call)
            for shell in shells:
                if shell.answer.status is None:
                    raise lost_connection(shell)
                if shell.answer.status:
                    cause = f"the job could not be started on {shell.host}: {last_error_line(shell)}"
                    raise WorkerError(cause, "`tpuctl doctor` finds full disks.")
        except (TpuctlError, KeyboardInterrupt):
            self.workers.pool.finish(shells)
            self._call_and_wait(shells, lambda _: ["cancel_job", job.id, "cancelled"])
            raise
        self._results[job] |= {shell.host.rank: result_on(shell.host, "running") for shell in shells}

    def _call(self, job: Job, call: Callable[[SshHost], list[Word]], after: Cursor | None = None) -> None:
        """On each rank of the job. `logs` reads the answers."""
        self._is_reading, self._is_stopping = True, False
        self.workers.pool.send_heartbeats(self.workers.client.silence / _HEARTBEATS_PER_SILENCE)
        for rank in self._results[job]:
            shell = self._shells[rank]
            self._answers[shell] = JobAnswer(rank, self._results[job], self._output, after or {})
            shell.call(call(shell.host), self._answers[shell])
        self.workers.pool.poll(0)

    def _call_and_wait(self, shells: Sequence[Shell], call: Callable[[SshHost], list[Word]]) -> None:
        for shell in shells:
            shell.call(call(shell.host))
        self.workers.pool.finish(shells)
        for shell in shells:
            self._note_if_lost(shell)

    def _note_if_lost(self, shell: Shell) -> None:
        if shell.answer.status is None:
            self._failures[shell.host.rank] = lost_connection(shell)


def _variables(cluster: Cluster, plan: JobPlan, hosts: Sequence[SshHost]) -> dict[int, Variables]:
    """For each rank, its launch settings and its place among all the workers."""
    request = plan.request
    cluster = cluster.with_ports(coordinator=request.coordinator_port)
    cluster.check_one_process_per_host("a job started over ssh")
    settings_of = partial(
        launch_environment,
        framework=request.framework,
        self_contained=request.self_contained,
        megascale_port=request.megascale_port,
    )
    # Python holds back its output when that is not a terminal, and a log that comes in bursts looks like a hang.
    common = {"TPUCTL_WORKERS": str(len(cluster.workers)), "PYTHONUNBUFFERED": "1", "TPUCTL_ATTEMPT": str(plan.attempt)}
    warnings: dict[str, None] = {}  # each of a slice's workers gives the same ones
    with warnings_to(warnings.setdefault):
        variables = {
            host.rank: settings_of(cluster, host.rank) | {"TPUCTL_RANK": str(host.rank)} | common for host in hosts
        }
    warn(*warnings)
    return variables


def _description(
    request: JobRequest, variables: Mapping[int, Variables], job: Job, host: SshHost, time_limit: float | None
) -> list[Word]:
    """The arguments of `describe_job`, up to the command."""
    own = {**variables[host.rank], "TPUCTL_JOB": job.id, **request.env}
    limits: list[Word] = [
        math.ceil(job.grace * 10),
        math.ceil(request.silence_limit),
        f"{time_limit:f}" if time_limit else "",
    ]
    words = (name if value is None else f"{name}={value}" for name, value in own.items())
    return [job.id, f"{job.id}.{host.rank}", job_text(job), *limits, _workdir(request), *words, "--"]


def _warn_of_survivors(ranks: Sequence[int]) -> None:
    if ranks:
        warn(f"some of the job's processes outlived KILL on {ranks_text(ranks)}: they are another user's, or stuck")


def _workdir(request: JobRequest) -> str:
    """Relative to a worker's home, unless it is absolute."""
    if request.workdir:
        return os.path.normpath(f"./{request.workdir[1:]}" if f"{request.workdir}/"[:2] == "~/" else request.workdir)
    if request.sync:
        return os.path.join(_SYNCED_FOLDERS, os.path.basename(os.path.realpath(request.sync)))
    return "."
