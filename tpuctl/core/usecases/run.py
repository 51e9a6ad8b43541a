"""Running a job: submit it, and then follow it. With `create`, the supervisor does that on each TPU that it gets."""

import getpass
import hashlib
import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tpuctl.core.base import arguments
from tpuctl.core.base.arguments import duration_text
from tpuctl.core.base.errors import InputError, blaming, counted, is_urgent
from tpuctl.core.base.limits import MAX_SETUP_BYTES
from tpuctl.core.base.messages import ignore, news, warn, warnings_to
from tpuctl.core.cluster.model import check_ranks
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.targets import with_alias
from tpuctl.core.inputs.files import read_script
from tpuctl.core.jobs.attempts import Attempts
from tpuctl.core.jobs.model import JobResult, TakenError
from tpuctl.core.jobs.printing import Printer
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.results import Results
from tpuctl.core.jobs.runner import JobPlan, Runner, SyncPlan
from tpuctl.core.jobs.sightings import judging
from tpuctl.core.provision import MAX_PREEMPTIONS
from tpuctl.core.provision.provider import Resource, Write
from tpuctl.core.settings import Settings
from tpuctl.core.settings.tpu_spec import TpuSpec
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.usecases.resolve import Resolution

if TYPE_CHECKING:
    from tpuctl.core.jobs.workloads import WorkloadRunner
    from tpuctl.core.provision.supervisor.state import StartJob

_SECONDS_BEFORE_AN_URGENT_DELETE = 2  # for the job to end; with the check for other jobs, that is within 5 s


@dataclass(frozen=True)
class RunResult(JobResult):
    """That of the last attempt. `left` is what exists or may, and `results` the folder of what was fetched.

    `requests`, `syncs` and `manifests` are those of a dry run.
    """

    preemptions: int = 0
    retries: int = 0
    left: tuple[Resource, ...] = ()
    requests: tuple[Write, ...] = ()
    attempts: int = 0
    seconds_waited: float = 0
    seconds_run: float = 0
    syncs: tuple[SyncPlan, ...] = ()
    results: str | None = None
    manifests: tuple[Mapping[str, Any], ...] = ()


def run(
    request: JobRequest,
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
) -> RunResult:
    """Run a command on the workers of the TPUs that `query` names, until all have succeeded, or with `detach`, started.

    Whatever it raises once the request has been checked, an interrupt too, has the `result` so far.
    """
    request = arguments.instance_of(JobRequest)("request", request)
    ssh = arguments.instance_or_default("ssh", ssh, SshOptions)
    resolution, job_run = Resolution(query, settings), _Run(request, ssh)
    try:
        with closing(job_run), job_run.fetching_at_the_end():
            if request.create is None:
                with judging(resolution):
                    (job_run.preview if request.dry_run else job_run.attempt)(resolution)
            elif runner := resolution.workload_runner(ssh):
                with closing(runner):
                    job_run.submit(runner, with_alias(request.create, resolution.query, resolution.settings))
            else:
                job_run.supervise(replace(resolution.query, wait=True), request.create, resolution.settings)
    except BaseException as error:
        vars(error)["result"] = job_run.result
        raise
    return job_run.result


class _Run:
    """`result` says how far it has come, whatever ends it."""

    def __init__(self, request: JobRequest, ssh: SshOptions) -> None:
        self.result = RunResult()
        self._request = request
        self._ssh = ssh
        self._named_ranks = [*(request.workers or ()), *(request.show or ())]
        self._printer = Printer(request)
        self._open: tuple[Resolution, Runner] | None = None  # kept, so that a check for other jobs costs little
        self._began = time.time()
        with blaming("setup"):
            plan = JobPlan(request, read_script(request.setup, MAX_SETUP_BYTES) if request.setup else None)
        self._attempts = Attempts(plan, self._seconds_for_an_end)
        self._results = Results(plan)

    def preview(self, resolution: Resolution, *, exists: bool = True) -> None:
        runner = self._runner_for(resolution)
        syncs = runner.preview(runner.prepare(self._attempts.plan), exists=exists)
        self.result = replace(self.result, syncs=tuple(syncs))

    @contextmanager
    def fetching_at_the_end(self) -> Iterator[None]:
        """Unless that was done before a delete. A failure to fetch is the run's error only if it has no other."""
        has_failed = True
        try:
            yield
            has_failed = False
        finally:
            try:
                is_there = self._request.create is None or self.result.left
                if self._open and self._request.fetch and is_there and not self._attempts.unfinished:
                    self._results.fetch(self._open[1])
            finally:
                self.result = replace(self.result, results=self._results.folder)
            if (error := self._results.error) and has_failed:
                warn(f"the results were not fetched: {error}")
            elif error:
                raise error

    def attempt(self, resolution: Resolution) -> None:
        """The local files are read first, so that a mistake in them costs no wait for a TPU."""
        runner, attempts = self._runner_for(resolution), self._attempts
        plan = attempts.plan
        try:
            plan, count = runner.prepare(attempts.plan), runner.worker_count()
            check_ranks(self._named_ranks, count)
            self._printer.start_logs(self._request.workers or range(count), has_begun=attempts.count > 0)
            with self._printer.listening():
                attempts.make(runner, resolution, plan)
        finally:
            self.result = RunResult(attempts.result.job, attempts.result.workers)
            self._results.note(plan, attempts.result)
            self._note_times(attempts.count, attempts.seconds_run)

    def supervise(self, query: TpuQuery, spec: TpuSpec, settings: Settings) -> None:
        """Whatever can be checked before a TPU is billed is checked first."""
        from tpuctl.core.provision.supervisor.cleanup import leftovers  # which a plain run does not need
        from tpuctl.core.usecases.create import Creation

        last_used: str | None = None

        def start_job(action: "StartJob", seconds: float) -> None:
            nonlocal last_used
            names = [each.full_name for each in action.allocation.slices]
            here = replace(query, names=names, zone=None, queued_resource=False, wait=False, timeout=seconds)
            resolution, is_same = Resolution(here, settings), last_used == action.allocation.identity
            resolution.given_timeout, last_used = query.timeout, action.allocation.identity
            if not is_same:  # so no job of an earlier attempt runs here
                self._attempts.unfinished = None
                self._results.forget()
            if action.purpose == "run":
                try:
                    self.attempt(resolution)
                except TakenError as error:
                    if error.sign == "preemption" and self._open:
                        self._results.fetch_under_notice(self._open[1])
                    raise
            elif action.purpose == "check-free":
                self._attempts.check_is_free(self._runner_for(resolution))
            else:
                resolution, runner = (
                    self._open if is_same and self._open else (resolution, self._runner_for(resolution))
                )
                resolution.deadline.restart(seconds)
                self._attempts.check_is_idle(runner)
                self._results.fetch_before_a_delete(runner, resolution.deadline, is_hurried=action.is_hurried)

        request = self._request
        request.check_needs_no_client()
        creation = Creation(query, spec, settings, "job-done", self._ssh)
        order = creation.orders[0]
        with warnings_to(ignore):  # each attempt gives them
            Resolution(query, settings).runner(self._ssh).prepare(self._attempts.plan)
        if order.spec.internal_ips and self._ssh.completed(settings).ssh_route == "external":
            raise InputError("a TPU with `internal_ips` has no external address", "Drop one of that and `external`.")
        for workers in filter(None, (each.workers for each in creation.orders)):
            check_ranks(self._named_ranks, workers, is_a_bound=True)
        creation.goal = creation.goal._replace(
            delete_after=command_mark(order.name, request.command) if request.delete_after else None,
            max_preemptions=MAX_PREEMPTIONS if request.max_preemptions is None else request.max_preemptions,
            retries=request.retries or 0,
        )
        if request.dry_run:
            self.result = RunResult(requests=creation.dry_run())
            if request.sync:
                self.preview(Resolution(replace(query, wait=False), settings), exists=creation.has_found_it_ready)
            return
        self._attempts.plan = self._attempts.plan._replace(has_startup_script=order.has_startup_script)
        self._printer.start_logs(())
        try:
            creation.run(start_job)
        finally:
            if state := creation.driver and creation.driver.state:
                left = tuple(leftovers(state))
                self.result = replace(self.result, preemptions=state.preemptions, retries=state.failures, left=left)
                self._note_times(self._attempts.count, self._attempts.seconds_run)
                self._give_account()

    def submit(self, runner: "WorkloadRunner", spec: TpuSpec) -> None:
        from tpuctl.core.usecases.workloads import WorkloadRun

        plan = self._attempts.plan._replace(request=replace(self._request, create=spec))
        workload = WorkloadRun(runner, plan, self._printer, self._results)
        try:
            workload.run(self._seconds_for_an_end)
        finally:
            done, manifests = workload.restarts, tuple(workload.manifests)
            counts = done.preemptions, done.retries
            self.result = RunResult(done.result.job, done.result.workers, *counts, workload.left, manifests=manifests)
            self._note_times(done.attempts, done.seconds_run)
            if done.attempts:
                self._give_account()

    def close(self) -> None:
        if self._open:
            (_, runner), self._open = self._open, None
            runner.close()

    def _runner_for(self, resolution: Resolution) -> Runner:
        self.close()
        self._open = resolution, resolution.runner(self._ssh)
        return self._open[1]

    def _seconds_for_an_end(self, reason: BaseException) -> float:
        return _SECONDS_BEFORE_AN_URGENT_DELETE if self._request.delete_after and is_urgent(reason) else math.inf

    def _note_times(self, count: int, seconds_run: float) -> None:
        waited = max(0, time.time() - self._began - seconds_run)
        self.result = replace(self.result, attempts=count, seconds_waited=waited, seconds_run=seconds_run)

    def _give_account(self) -> None:
        if not self._request.detach:
            counts = f"{counted(self.result.attempts, 'attempt')}, {counted(self.result.preemptions, 'preemption')}"
            waited, ran = map(duration_text, (self.result.seconds_waited, self.result.seconds_run))
            news(f"in all: {counts}, {waited} waited, {ran} run")


def command_mark(name: str, command: Sequence[str]) -> str:
    """The same for the same user's same command, on any machine. It does not give the command away."""
    user = None
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return hashlib.sha256(json.dumps([user, name, list(command)]).encode()).hexdigest()[:32]
