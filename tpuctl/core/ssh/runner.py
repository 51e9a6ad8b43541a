"""The runner for workers that give a shell, as VMs and live pods do. scripts/ has the other end of its calls.

To submit is to reach every worker, wait for its start-up, copy the files, run the setup, and then start the command on
all at once. From then on the job is the workers', and we only watch it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError, WorkerError
from tpuctl.core.base.messages import news
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.model import Job, JobResult, Notice, RankResult, new_job, running_ranks
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.runner import CopyResult, JobPlan, Lookup, Reading, Role, Runner, StopReason, SyncPlan, Watch
from tpuctl.core.ssh.calls import Calls
from tpuctl.core.ssh.description import Describer, job_variables
from tpuctl.core.ssh.failures import combined_failure, lost_connection
from tpuctl.core.ssh.folders import first_job_key, working_folders
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.records import listed_jobs, read_notice, result_on, warn_of_what_is_left
from tpuctl.core.ssh.scripts import Word
from tpuctl.core.ssh.setup import as_it_is_run, not_set_up, setup_key, wait_for_apt, wait_for_startup
from tpuctl.core.ssh.shell import Host, Shell
from tpuctl.core.ssh.transport import Workers
from tpuctl.core.ssh.watching import ShellWatch
from tpuctl.core.ssh.workers import SshWorkers

if TYPE_CHECKING:
    from tpuctl.core.files.selection import SyncedFolder

_SCRIPTS = ("files", "output", "notice", "containers", "stopping", "jobs", "watching")
_SECONDS_BETWEEN_HEARTBEATS, _HEARTBEATS_PER_SILENCE = 1, 4
_LAST_LINES = 10  # that may say why a detached job could not start


class ShellRunner(Runner):
    """Its latest call of `jobs` chooses the ranks."""

    def __init__(self, lookup: Lookup, workers: Workers) -> None:
        self._lookup = lookup
        self.workers = workers
        self._shells: dict[int, Shell] = {}
        self._failures: dict[int, TpuctlError] = {}
        self._listed: Mapping[Job, Sequence[RankResult]] = {}
        self._submitted: Callable[[], Sequence[RankResult]] = tuple
        self._watch: ShellWatch | None = None
        self._folder: SyncedFolder | None = None
        self._seconds_between_heartbeats: float = _SECONDS_BETWEEN_HEARTBEATS

    def prepare(self, plan: JobPlan) -> JobPlan:
        self.workers.check_programs()
        silence = plan.request.silence_limit
        self._seconds_between_heartbeats = min(_SECONDS_BETWEEN_HEARTBEATS, silence / _HEARTBEATS_PER_SILENCE)
        if not plan.request.sync:
            return plan
        from tpuctl.core.files.selection import SyncedFolder  # slow to import, as the rest of copying is

        settings, keys = self._lookup.settings, self.workers.keys
        self._folder = SyncedFolder(plan.request.sync, settings, keys, plan.request.log_dir, plan.request.no_sync)
        return plan._replace(files=self._folder.tree)

    def worker_count(self) -> int:
        return len(self._lookup.cluster.workers)

    def jobs(
        self, ranks: Sequence[int] | None = None, *, needs_all: bool = False, only_news: bool = False
    ) -> Mapping[Job, Sequence[RankResult]]:
        hosts = self.workers.hosts(ranks)
        chosen = {host.rank for host in hosts}
        for rank, shell in self._shells.items():
            if shell.is_busy or not (shell.is_lost or rank in chosen):  # an interrupt may have cut a call short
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
        request, ranks = plan.request, list(self._shells)
        self.workers.check_takes_jobs()
        variables = job_variables(self._lookup.cluster, plan, ranks)
        if not request.no_startup_wait:
            asks_all = plan.has_startup_script or plan.setup is not None
            starting = [rank for rank in ranks if asks_all or not self._shells[rank].has_started_up]
            calls = self._calls("waiting for the start-up script", "setup")
            wait_for_startup(calls, starting, self._lookup.given_timeout, is_ours=plan.has_startup_script)
        describer = Describer(request, variables, self._sync(request))
        if plan.setup is not None:
            self._set_up(request, plan.setup, describer)
        calls = self._calls("preparing the job", "transfer", "copy")
        if request.delete_after:
            keys = {rank: first_job_key(calls.host(rank), folder) for rank, folder in describer.folders.items()}
            calls.until_done(partial(calls.on_all, lambda rank: ["note_first_job", keys[rank]]))
        if request.place:
            from tpuctl.core.ssh.placing import send_package

            describer = describer._replace(places=calls.until_done(partial(send_package, calls)))
        job = new_job(request, len(ranks), plan.attempt)
        return self._start(
            job, ranks, lambda host: ["describe_job", *describer.words(job, host.rank), *request.command]
        )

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

    def preview(self, plan: JobPlan, *, exists: bool) -> Sequence[SyncPlan]:
        from tpuctl.core.ssh.sync import Sync, first_plan

        request = plan.request
        if not exists:
            return [first_plan(request, plan.files)]
        hosts = self.workers.hosts(request.workers)
        shells, self._failures = self.workers.connect(hosts, _SCRIPTS, needs_all=True, may_write=False)
        self.check_reached()
        self._shells = {shell.host.rank: shell for shell in shells}
        calls = self._calls("comparing", "transfer", "sync")
        folders = working_folders(calls, request, may_claim=False)
        return calls.until_done(Sync(calls, str(request.sync), plan.files, folders).plans)

    def fetch(self, plan: JobPlan, destination: str, seconds: float, *, needs_all: bool) -> Sequence[str]:
        """From the workers that can be reached. It then raises for any other."""
        from tpuctl.core.ssh.fetching import fetch_new, fetch_paths

        request, deadline, missing = plan.request, Deadline(seconds) if seconds < math.inf else None, []
        self.workers.restart_timeout(deadline)
        self.jobs(request.workers, needs_all=needs_all, only_news=True)
        calls = self._calls("fetching", "transfer", "sync", "copy", deadline=deadline)
        folders = calls.until_done(partial(working_folders, calls, request, may_claim=False))
        if request.fetch:
            missing = fetch_paths(calls, folders, request.fetch, destination)
        else:
            fetch_new(calls, folders, self._folder.tree if self._folder else plan.files, destination)
        self.check_reached()
        return missing

    def upload(self, sources: Sequence[str], destination: str, ranks: Sequence[int] | None) -> CopyResult:
        from tpuctl.core.ssh.uploads import Upload, read_sources

        files = read_sources(sources)
        self._reach(ranks)
        return Upload(self._calls("copying", "transfer", "copy"), sources, files, destination).run()

    def download(self, sources: Sequence[str], destination: str, ranks: Sequence[int] | None) -> CopyResult:
        from tpuctl.core.ssh.fetching import download

        self._reach(ranks)
        return download(self._calls("copying", "transfer", "copy"), sources, destination)

    def check_reached(self) -> None:
        if self._failures:
            raise combined_failure(self._failures)

    def close(self) -> None:
        try:
            if self._watch:
                self._watch.close()
        finally:
            self.workers.close()

    def _calls(self, what: str, *scripts: str, deadline: Deadline | None = None) -> Calls:
        return Calls(self.workers, self._shells, scripts, what, deadline)

    def _reach(self, ranks: Sequence[int] | None) -> None:
        self.jobs(ranks, needs_all=True, only_news=True)
        self.check_reached()

    def _sync(self, request: JobRequest) -> dict[int, str]:
        """Each rank's working folder."""
        calls = self._calls("copying", "transfer", "sync")
        folders = calls.until_done(partial(working_folders, calls, request, may_claim=True))
        if self._folder:
            from tpuctl.core.ssh.sync import sync

            sync(calls, self._folder, folders)
        return folders

    def _set_up(self, request: JobRequest, script: str, describer: Describer) -> None:
        what, calls = f"the setup {request.setup}", self._calls("preparing the setup", "setup")
        as_a_request = replace(request, command=[str(request.setup)], detach=False, independent=False)
        for earlier, results in self._listed.items():
            if earlier.is_setup and earlier.is_of(as_a_request) and (ranks := running_ranks(results)):
                news(f"waiting for {what}, which an earlier run started as job {earlier.id}")
                with closing(self.watch(earlier, "follow", Reading())) as watch, suppress(WorkerError):
                    Follower(watch, self._lookup).follow(what)
                calls.reconnect(ranks, logs_in=True)
        if not (ranks := calls.until_done(partial(not_set_up, calls, script, describer.folders))):
            return
        if not request.no_startup_wait:
            wait_for_apt(calls, ranks, self._lookup.given_timeout)

        def call(host: Host) -> list[Word]:
            key = setup_key(calls, host.rank, script, describer.folders[host.rank])
            return ["describe_setup", key, as_it_is_run(script), *describer.words(job, host.rank)]

        job = new_job(as_a_request, len(ranks))._replace(is_setup=True)
        follower = Follower(self._start(job, ranks, call), self._lookup, silence_limit=request.silence_limit)
        before = self._submitted
        self._submitted = lambda: list({each.rank: each for each in (*before(), *follower.result.workers)}.values())
        follower.own(what)
        self._submitted = before
        calls.reconnect(ranks, logs_in=True)  # the setup may have changed the user's groups or limits

    def _start(self, job: Job, ranks: Sequence[int], describe: Callable[[Host], list[Word]]) -> ShellWatch:
        results = [result_on(self._shells[rank].host) for rank in ranks]
        if job.is_detached:
            return self._new_watch(job, results, "read", Reading(tail=_LAST_LINES), describe)
        return self._new_watch(job, results, "own", Reading(), describe)

    def _new_watch(
        self,
        job: Job,
        results: Sequence[RankResult],
        role: Role,
        reading: Reading,
        describe: Callable[[Host], list[Word]] | None = None,
    ) -> ShellWatch:
        if role == "own":
            self.workers.pool.send_heartbeats(self._seconds_between_heartbeats)
        self._watch = ShellWatch(self.workers, self._shells, job, results, role, reading, describe)
        return self._watch

    def _call_on_all(self, words: list[Word]) -> None:
        self._call_and_wait(list(self._shells.values()), words)

    def _call_and_wait(
        self,
        shells: Sequence[Shell],
        call: list[Word] | Callable[[Host], list[Word]],
        *,
        deadline: Deadline | None = None,
    ) -> None:
        for shell in shells:
            shell.call(call(shell.host) if callable(call) else call)
        self.workers.pool.finish(shells, deadline=deadline)
        for shell in shells:
            if shell.answer.status is None:
                self._failures[shell.host.rank] = lost_connection(shell)


def over_ssh(lookup: Lookup, options: SshOptions) -> ShellRunner:
    return ShellRunner(lookup, SshWorkers(lookup, options))
