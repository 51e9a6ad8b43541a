"""The runner for VMs. The files in scripts/ have the other end of its calls.

To submit is to reach every worker, copy the files, run the setup, and then start the command on all at once. From then
on the job is the workers', and we only watch it.
"""

import hashlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError, WorkerError
from tpuctl.core.base.messages import news, step, warn, warnings_to
from tpuctl.core.cluster.launch import launch_environment
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.model import Job, JobResult, Notice, RankResult, new_job, running_ranks
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.runner import JobPlan, Lookup, Reading, Role, Runner, StopReason, Watch
from tpuctl.core.ssh.client import SshHost
from tpuctl.core.ssh.failures import combined_failure, lost_connection
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.records import job_text, listed_jobs, read_notice, result_on, warn_of_what_is_left
from tpuctl.core.ssh.scripts import Word
from tpuctl.core.ssh.shell import Shell
from tpuctl.core.ssh.watching import SshWatch
from tpuctl.core.ssh.workers import SshWorkers

_SCRIPTS = ("files", "output", "notice", "containers", "stopping", "jobs", "watching", "sync")
_SYNCED_FOLDERS = "tpuctl-work"  # in a worker's home
_SECONDS_BETWEEN_HEARTBEATS, _HEARTBEATS_PER_SILENCE = 1, 4
_LAST_LINES = 10  # that may say why a detached job could not start


class SshRunner(Runner):
    """Its latest call of `jobs` chooses the ranks."""

    def __init__(self, lookup: Lookup, options: SshOptions) -> None:
        self._lookup = lookup
        self.workers = SshWorkers(lookup, options)
        self._shells: dict[int, Shell] = {}
        self._failures: dict[int, TpuctlError] = {}
        self._listed: Mapping[Job, Sequence[RankResult]] = {}
        self._submitted: Callable[[], Sequence[RankResult]] = tuple
        self._watch: SshWatch | None = None
        self._seconds_between_heartbeats: float = _SECONDS_BETWEEN_HEARTBEATS

    def prepare(self, plan: JobPlan) -> JobPlan:
        self.workers.client.check_programs()
        silence = plan.request.silence_limit
        self._seconds_between_heartbeats = min(_SECONDS_BETWEEN_HEARTBEATS, silence / _HEARTBEATS_PER_SILENCE)
        if not plan.request.sync:
            return plan
        from tpuctl.core.ssh.sync import read_tree  # slow to import

        return plan._replace(files=read_tree(plan.request.sync, self._lookup.settings))

    def worker_count(self) -> int:
        return len(self._lookup.cluster.workers)

    def jobs(
        self, ranks: Sequence[int] | None = None, *, needs_all: bool = False, only_news: bool = False
    ) -> Mapping[Job, Sequence[RankResult]]:
        hosts = self.workers.hosts(ranks)
        for shell in self._shells.values():
            if shell.is_busy:  # with a call that an interrupt cut short
                self.workers.pool.drop(shell)
        kept = [each for host in hosts if (each := self._shells.get(host.rank)) and not each.is_lost]
        self._call_and_wait(kept if only_news else [], ["list_jobs"], deadline=self._lookup.deadline)
        self._shells, self._failures = {shell.host.rank: shell for shell in kept if not shell.is_lost}, {}
        self._submitted = lambda: [
            result_on(host, "unreachable" if host.rank in self._failures else "not-started") for host in hosts
        ]
        if missing := [host for host in hosts if host.rank not in self._shells]:  # a new shell lists the news unasked
            shells, self._failures = self.workers.connect(missing, _SCRIPTS, needs_all=needs_all)
            self._shells = dict(sorted((self._shells | {shell.host.rank: shell for shell in shells}).items()))
        if not only_news:
            self._call_on_all(["list_jobs", "all"])
        self._listed = listed_jobs(shell for shell in self._shells.values() if not shell.is_lost)
        return self._listed

    def has_client(self, job: Job) -> bool:
        shells = [self._shells[rank] for rank in running_ranks(self._listed[job])]
        self._call_and_wait(shells, ["has_client", job.id])
        self.check_reached()
        return any(shell.answer.status == 0 for shell in shells)

    def mark_seen(self, jobs: Sequence[Job]) -> None:
        ids: dict[int, list[str]] = {}
        for job in jobs:
            for result in self._listed[job]:
                ids.setdefault(result.rank, []).append(job.id)
        self._call_and_wait([self._shells[rank] for rank in ids], lambda host: ["mark_seen", *ids[host.rank]])

    def notices(self) -> Mapping[int, Notice]:
        self._call_on_all(["tell_notice"])
        self.check_reached()
        return {rank: read_notice("".join(shell.answer.texts("notice"))) for rank, shell in self._shells.items()}

    def submit(self, plan: JobPlan) -> Watch:
        request, hosts = plan.request, self.workers.hosts(plan.request.workers)
        describe = partial(_description, request, _variables(self._lookup.cluster, plan, hosts))
        if request.sync:
            from tpuctl.core.ssh.sync import copy_tree

            copy_tree(self.workers.pool, list(self._shells.values()), request.sync, plan.files, _workdir(request))
            step()
        if plan.setup is not None:
            self._set_up(request, plan.setup, describe)
        job = new_job(request, len(hosts), plan.attempt)
        return self._start(job, lambda host: ["describe_job", *describe(job, host), *request.command])

    def submitted(self) -> JobResult:
        return JobResult(None, tuple(self._submitted()))

    def watch(self, job: Job, role: Role, reading: Reading) -> Watch:
        results = [result_on(self._shells[each.rank].host, "running") for each in self._listed[job]]
        return self._new_watch(job, results, role, reading)

    def cancel(self, job: Job, reason: StopReason) -> Sequence[RankResult]:
        results = {each.rank: each for each in self._listed[job]}
        # Where a worker has lost track of a job, its processes may still be there.
        shells = [self._shells[rank] for rank, result in results.items() if not result.has_known_end]
        self._call_and_wait(shells, ["cancel_job", job.id, reason])
        warn_of_what_is_left({shell.host.rank: shell.answer.texts("left") for shell in shells})
        for ended in listed_jobs(shells).get(job, ()):
            results[ended.rank] = ended if ended.has_known_end else ended._replace(outcome=reason)
        return list(results.values())

    def check_reached(self) -> None:
        if self._failures:
            raise combined_failure(self._failures)

    def close(self) -> None:
        try:
            if self._watch:
                self._watch.close()
        finally:
            self.workers.close()

    def _set_up(self, request: JobRequest, script: str, describe: Callable[[Job, SshHost], list[Word]]) -> None:
        def call(host: SshHost) -> list[Word]:
            # The key has the TPU's identity in it, because a home may outlive its TPU on a disk of its own.
            key = hashlib.sha256(f"{host.tpu.key}\n{script}".encode()).hexdigest()[:32]
            return ["describe_setup", key, script, *describe(job, host)]

        what = f"the setup {request.setup}"
        as_a_request = replace(request, command=[str(request.setup)], detach=False)
        for earlier, results in self._listed.items():
            if earlier.is_setup and earlier.is_of(as_a_request) and running_ranks(results):
                news(f"waiting for {what}, which an earlier run started as job {earlier.id}")
                with closing(self.watch(earlier, "follow", Reading())) as watch, suppress(WorkerError):
                    Follower(watch, self._lookup).follow(what)
        job = new_job(as_a_request, len(self._shells))._replace(is_setup=True)
        follower = Follower(self._start(job, call), self._lookup, silence_limit=request.silence_limit)
        before, self._submitted = self._submitted, lambda: follower.result.workers
        follower.own(what)
        self._submitted = before

    def _start(self, job: Job, describe: Callable[[SshHost], list[Word]]) -> SshWatch:
        results = [result_on(shell.host) for shell in self._shells.values()]
        if job.is_detached:
            return self._new_watch(job, results, "read", Reading(tail=_LAST_LINES), describe)
        return self._new_watch(job, results, "own", Reading(), describe)

    def _new_watch(
        self,
        job: Job,
        results: Sequence[RankResult],
        role: Role,
        reading: Reading,
        describe: Callable[[SshHost], list[Word]] | None = None,
    ) -> SshWatch:
        if role == "own":
            self.workers.pool.send_heartbeats(self._seconds_between_heartbeats)
        self._watch = SshWatch(self.workers, self._shells, job, results, role, reading, describe)
        return self._watch

    def _call_on_all(self, words: list[Word]) -> None:
        self._call_and_wait(list(self._shells.values()), words)

    def _call_and_wait(
        self,
        shells: Sequence[Shell],
        call: list[Word] | Callable[[SshHost], list[Word]],
        *,
        deadline: Deadline | None = None,
    ) -> None:
        for shell in shells:
            shell.call(call(shell.host) if callable(call) else call)
        self.workers.pool.finish(shells, deadline=deadline)
        for shell in shells:
            if shell.is_busy:
                self.workers.pool.drop(shell)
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


def _description(request: JobRequest, variables: Mapping[int, Variables], job: Job, host: SshHost) -> list[Word]:
    """The arguments of `describe_job`, up to the command."""
    own = {**variables[host.rank], "TPUCTL_JOB": job.id, **request.env}
    limits: list[Word] = [
        math.ceil(job.grace * 10),
        "" if job.is_detached or request.silence_limit == math.inf else math.ceil(request.silence_limit),
        f"{request.time_limit:f}" if request.time_limit and not job.is_setup else "",
    ]
    words = (name if value is None else f"{name}={value}" for name, value in own.items())
    return [job.id, f"{job.id}.{host.rank}", job_text(job), *limits, _workdir(request), *words, "--"]


def _workdir(request: JobRequest) -> str:
    """Relative to a worker's home, unless it is absolute."""
    if request.workdir:
        return os.path.normpath(f"./{request.workdir[1:]}" if f"{request.workdir}/"[:2] == "~/" else request.workdir)
    if request.sync:
        return os.path.join(_SYNCED_FOLDERS, os.path.basename(os.path.realpath(request.sync)))
    return "."
