"""Running a job: reach every worker, copy the files, run the setup, and then start the command on all at once."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tpuctl.core.cluster.launch import launch_environment
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.errors import TpuctlError, WorkerError, blaming
from tpuctl.core.hardware.runtime_vars import Variables
from tpuctl.core.inputs.files import read_script
from tpuctl.core.limits import MAX_SETUP_BYTES
from tpuctl.core.messages import warn, warnings_to
from tpuctl.core.remote.jobs.calls import JobCalls
from tpuctl.core.remote.jobs.records import Job, new_job, records_by_job, running_ranks
from tpuctl.core.remote.jobs.request import JobRequest
from tpuctl.core.remote.jobs.results import RankResult, verdict
from tpuctl.core.remote.jobs.watch import CallFor, Watch
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ranks import ranks_text
from tpuctl.core.remote.ssh.failures import last_words, lost_connection, most_telling
from tpuctl.core.remote.ssh.shell import Shell
from tpuctl.core.remote.ssh.switchboard import Switchboard
from tpuctl.core.settings import Settings
from tpuctl.core.usecases.workers.reaching import Pod

_SYNCED_FOLDERS = "tpuctl-work"  # in a worker's home


def launch_variables(
    cluster: Cluster, ranks: Sequence[int], *, framework: str, self_contained: bool, megascale_port: int | None
) -> dict[int, Variables]:
    """For each rank, its launch settings and its place among all the workers."""
    cluster.check_one_process_per_host("a job started over ssh")
    warnings: dict[str, None] = {}  # each of a slice's workers gives the same ones
    with warnings_to(lambda message: warnings.update({message: None})):
        settings_of = partial(
            launch_environment, framework=framework, self_contained=self_contained, megascale_port=megascale_port
        )
        count = str(len(cluster.workers))
        variables = {
            rank: settings_of(cluster, rank) | {"TPUCTL_RANK": str(rank), "TPUCTL_WORKERS": count} for rank in ranks
        }
    warn(*warnings)
    return variables


class Run:
    """One job. Making it reads the local files, so that a mistake in them costs no wait for a TPU.

    `has_reached`, `job` and `results` say how far it has come, whatever ends it.
    """

    def __init__(self, request: JobRequest, settings: Settings, listener: JobListener) -> None:
        self.job: Job | None = None
        self.results: dict[int, RankResult] = {}
        self.has_reached = False
        self.request = request
        self._listener = listener
        self._settings = settings
        with blaming("setup"):
            self._script = read_script(request.setup, MAX_SETUP_BYTES) if request.setup else None
        self._workdir = _workdir(request)
        self._read_tree()

    def renew(self) -> None:
        """For another try, which may come hours later. The attempt's number rises only if the command had started."""
        if self.job:
            self.request = replace(self.request, attempt=self.request.attempt + 1)
        self.job, self.results, self.has_reached = None, {}, False
        self._read_tree()

    def others_on(self, pod: Pod) -> list[str]:
        """A line for each job that is running there."""
        with pod.connected(pod.machines(), [], self._listener, needs_all=True) as (_, (shells, failures)):
            if failures:
                raise most_telling(failures)
            return _running_jobs(shells)

    def on(self, pod: Pod, variables: Mapping[int, Variables]) -> Job:
        """On the ranks that have `variables`. It returns when all have succeeded, or with `detach`, have started."""
        request, machines = self.request, pod.machines(list(variables))
        self.results = {machine.rank: RankResult(machine) for machine in machines}
        # Python holds back its output when that is not a terminal, and a log that comes in bursts looks like a hang.
        common = {"PYTHONUNBUFFERED": "1", "TPUCTL_ATTEMPT": str(request.attempt)}
        calls = JobCalls(request, {rank: own | common for rank, own in variables.items()}, self._workdir)
        scripts = ["stopping", "jobs", *(["sync"] if request.sync else []), *(["records"] if request.detach else [])]
        with pod.connected(machines, scripts, self._listener, needs_all=True) as (board, (shells, failures)):
            for rank in failures:
                self.results[rank].outcome = "unreachable"
            if failures:
                raise most_telling(failures)
            self.has_reached = True
            warn(*_running_jobs(shells))
            if request.sync:
                from tpuctl.core.remote.sync.copying import copy_tree

                copy_tree(board, shells, request.sync, self._tree, self._workdir, self._listener)
                self._listener.settled()
            if self._script is not None:
                self._set_up(board, shells, calls, self._script)
            return self._start(board, shells, calls)

    def _read_tree(self) -> None:
        if self.request.sync:
            from tpuctl.core.remote.sync.tree import read_tree

            self._tree = read_tree(self.request.sync, self._settings)

    def _set_up(self, board: Switchboard, shells: Sequence[Shell], calls: JobCalls, script: str) -> None:
        name = str(self.request.setup)
        job = new_job(replace(self.request, command=[name], detach=False), len(shells))
        self._watch(board, shells, partial(calls.set_up, job, script), f"the setup {name}")
        self.results = {rank: RankResult(result.machine) for rank, result in self.results.items()}

    def _start(self, board: Switchboard, shells: Sequence[Shell], calls: JobCalls) -> Job:
        request = self.request
        board.turn(0)
        for shell in shells:
            if shell.is_lost:  # while it waited for the others
                self.results[shell.machine.rank].outcome = "unreachable"
                raise lost_connection(shell)
        self.job = job = new_job(request, len(shells))
        if request.detach:
            self._detach(board, shells, calls, job)
        else:
            self._watch(board, shells, partial(calls.start, job), "the command")
        return job

    def _watch(self, board: Switchboard, shells: Sequence[Shell], call_for: CallFor, what: str) -> None:
        request = self.request
        watch = Watch(board, shells, self.results, self._listener, grace=request.grace, silence=request.silence_limit)
        watch.run(call_for, stops_others=not request.keep_going, owns_job=True)
        if error := verdict(list(self.results.values()), what):
            raise error

    def _detach(self, board: Switchboard, shells: Sequence[Shell], calls: JobCalls, job: Job) -> None:
        """On all or on none, since part of a job would hold its chips and wait for ever."""
        try:
            for shell in shells:
                shell.call(calls.start(job, shell))
            board.finish(shells)
            for shell in shells:
                if shell.answer.status is None:
                    raise lost_connection(shell)
                if shell.answer.status:
                    cause = f"the job could not be started on {shell.machine}: {last_words(shell)}"
                    raise WorkerError(cause, "`tpuctl doctor` finds full disks.")
        except (TpuctlError, KeyboardInterrupt):
            board.finish(shells)
            for shell in shells:
                shell.call(["cancel_job", job.id])
            board.finish(shells)
            raise
        for result in self.results.values():
            result.outcome = "running"


def _running_jobs(shells: Sequence[Shell]) -> list[str]:
    return [
        f"job {job.id} is still running on {ranks_text(ranks)}, and may hold the chips: {job.command}. "
        f"`tpuctl cancel NAME --job {job.id}` ends it"
        for job, records in records_by_job(shells).items()
        if (ranks := running_ranks(records))
    ]


def _workdir(request: JobRequest) -> str:
    """Relative to a worker's home, unless it is absolute."""
    if request.workdir:
        return os.path.normpath(f"./{request.workdir[1:]}" if f"{request.workdir}/"[:2] == "~/" else request.workdir)
    if request.sync:
        return os.path.join(_SYNCED_FOLDERS, os.path.basename(os.path.realpath(request.sync)))
    return "."
