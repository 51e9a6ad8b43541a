"""Running a job: submit it, and then follow it. With `create`, the supervisor does that on each TPU that it gets."""

import getpass
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, blaming
from tpuctl.core.base.limits import MAX_SETUP_BYTES
from tpuctl.core.base.messages import ignore, listener_for, listening, warnings_to
from tpuctl.core.cluster.model import check_ranks
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.inputs.files import read_script
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.judge import judging
from tpuctl.core.jobs.model import InUseError, JobRequest, JobResult, still_running
from tpuctl.core.jobs.runner import JobPlan, Runner
from tpuctl.core.provision import MAX_PREEMPTIONS
from tpuctl.core.provision.provider import Resource, Write
from tpuctl.core.settings import Settings
from tpuctl.core.settings.tpu_spec import TpuSpec
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.usecases.resolve import Resolution

if TYPE_CHECKING:
    from tpuctl.core.provision.supervisor.state import StartJob


@dataclass(frozen=True)
class RunResult(JobResult):
    """That of the last attempt. `left` is what exists or may, and `requests` are those of a dry run."""

    preemptions: int = 0
    retries: int = 0
    left: tuple[Resource, ...] = ()
    requests: tuple[Write, ...] = ()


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
        if request.create is None:
            with judging(resolution):
                job_run.attempt(resolution.runner(ssh))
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
        self._logged: set[int] = set()
        self._listener = listener_for("output")
        with blaming("setup"):
            self._plan = JobPlan(request, read_script(request.setup, MAX_SETUP_BYTES) if request.setup else None)

    def attempt(self, runner: Runner) -> None:
        """The local files are read first, so that a mistake in them costs no wait for a TPU."""
        follower = None
        with closing(runner), listening(output=self._pass_on):
            try:
                plan, count = runner.prepare(self._plan), runner.worker_count()
                check_ranks(self._named_ranks, count)
                self._start_logs(self._request.workers or range(count))
                follower = Follower(runner, runner.submit(plan))
                if not self._request.detach:
                    follower.follow(owns_job=True)
            finally:
                so_far = follower.with_output(runner.submitted().workers) if follower else runner.submitted()
                self.result = RunResult(so_far.job, so_far.workers)
                if so_far.job:  # the number rises only if the command had started
                    self._plan = self._plan._replace(attempt=self._plan.attempt + 1)

    def supervise(self, query: TpuQuery, spec: TpuSpec, settings: Settings) -> None:
        """Whatever can be checked before a TPU is billed is checked first."""
        from tpuctl.core.provision.supervisor.cleanup import leftovers  # which a plain run does not need
        from tpuctl.core.usecases.create import Creation

        def start_job(action: "StartJob", seconds: float) -> None:
            names = [each.full_name for each in action.allocation.slices]
            here = replace(query, names=names, zone=None, queued_resource=False, wait=False, timeout=seconds)
            (_check_is_free if action.only_checks else self.attempt)(Resolution(here, settings).runner(self._ssh))

        request = self._request
        creation = Creation(query, spec, settings, "job-done")
        with warnings_to(ignore):  # each attempt gives them
            Resolution(query, settings).runner(self._ssh).prepare(self._plan)
        if creation.order.spec.internal_ips and self._ssh.completed(settings).ssh_route == "external":
            raise InputError("a TPU with `internal_ips` has no external address", "Drop one of that and `external`.")
        if creation.order.workers is not None:
            check_ranks(self._named_ranks, creation.order.workers, is_a_bound=True)
        creation.goal = creation.goal._replace(
            delete_after=command_mark(creation.order.name, request.command) if request.delete_after else None,
            max_preemptions=MAX_PREEMPTIONS if request.max_preemptions is None else request.max_preemptions,
            retries=request.retries or 0,
        )
        if request.dry_run:
            self.result = RunResult(requests=creation.dry_run())
            return
        self._start_logs(())
        try:
            creation.run(start_job)
        finally:
            if state := creation.driver and creation.driver.state:
                left = tuple(leftovers(state))
                self.result = replace(self.result, preemptions=state.preemptions, retries=state.failures, left=left)

    def _start_logs(self, ranks: Iterable[int]) -> None:
        """Empty those of an earlier job. Those of an earlier attempt at this one are added to."""
        if (folder := self._request.log_dir) is not None:
            os.makedirs(folder, exist_ok=True)
            for rank in set(ranks) - self._logged:
                Path(folder, f"{rank}.log").write_bytes(b"")
                self._logged.add(rank)

    def _pass_on(self, rank: int, stream: int, lines: bytes) -> None:
        if self._request.log_dir is not None:
            # Opened for each write, since open files are what a large TPU runs out of.
            with Path(self._request.log_dir, f"{rank}.log").open("ab") as log:
                log.write(lines)
        if self._request.show is None or rank in self._request.show:
            self._listener(rank, stream, lines)


def _check_is_free(runner: Runner) -> None:
    with closing(runner):
        jobs = runner.jobs(needs_all=True)
        runner.check_reached()
    if lines := still_running(jobs):
        raise InUseError(f"the TPU is in use by another run: {lines[0]}")


def command_mark(name: str, command: Sequence[str]) -> str:
    """The same for the same user's same command, on any machine. It does not give the command away."""
    user = None
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return hashlib.sha256(json.dumps([user, name, list(command)]).encode()).hexdigest()[:32]
