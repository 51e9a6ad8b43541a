"""Running a job as a workload of a cluster: submit it, follow it, fetch its results, and let its pods go."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tpuctl.core.base.errors import NotReadyError, TpuctlError, is_urgent
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.model import check_ranks
from tpuctl.core.jobs.model import JobResult
from tpuctl.core.jobs.printing import Printer
from tpuctl.core.jobs.restarts import Restarts
from tpuctl.core.jobs.results import Results
from tpuctl.core.jobs.runner import JobPlan, Reading
from tpuctl.core.jobs.workloads import WorkloadRunner
from tpuctl.core.provision import MAX_PREEMPTIONS
from tpuctl.core.provision.provider import Resource

_SECONDS_FOR_PODS_TO_GO = 120
_SECONDS_FOR_A_HURRIED_FETCH = 2


class WorkloadRun:
    """Its attributes say how far it has come, whatever ends it."""

    def __init__(self, runner: WorkloadRunner, plan: JobPlan, printer: Printer, results: Results) -> None:
        request = self._request = plan.request
        most = MAX_PREEMPTIONS if request.max_preemptions is None else request.max_preemptions
        self.restarts = Restarts(runner, most, request.retries or 0)
        self.manifests: Sequence[Mapping[str, Any]] = ()
        self.left: tuple[Resource, ...] = ()
        self._runner, self._plan, self._printer, self._results = runner, runner.prepare(plan), printer, results

    def run(self, patience: Callable[[BaseException], float]) -> None:
        runner, request = self._runner, self._request
        if request.dry_run:
            self.manifests = runner.manifests(self._plan)
            return
        check_ranks(request.show or (), count := runner.worker_count())
        self._printer.start_logs(() if request.detach else range(count))
        try:
            self.restarts.result = JobResult(runner.submit(self._plan))
            if not request.detach:
                self._follow(patience)
        finally:
            if left := runner.left():
                self.left = (Resource(runner.name, *left),)
                news(left[1])

    def _follow(self, patience: Callable[[BaseException], float]) -> None:
        try:
            watch = self._runner.watch(None, "own", Reading())
            assert watch
            with self._printer.listening():
                self.restarts.follow(watch, lambda follower: follower.own(patience=patience))
        except BaseException as reason:
            if self.restarts.is_left_running and not isinstance(reason, NotReadyError):  # which is a wait's end
                warn("the job is left running. The same command takes it up, and `tpuctl cancel NAME` ends it")
                raise
            try:
                self._wind_up(is_hurried=is_urgent(reason))
            except TpuctlError as error:
                warn(f"{self._runner.name} may still hold its chips: {error}")
            raise
        self._wind_up(is_hurried=False)

    def _wind_up(self, *, is_hurried: bool) -> None:
        runner, request, results = self._runner, self._request, self._results
        if request.fetches:
            results.note(self._plan, self.restarts.result)
            seconds = _SECONDS_FOR_A_HURRIED_FETCH if is_hurried and not request.fetch else math.inf
            results.fetch(runner, seconds, is_last_chance=request.delete_after)
        has_results = request.no_fetch or (request.fetches and not results.error)
        if is_hurried and request.delete_after and has_results:
            runner.delete(0)
        elif not runner.conclude(has_results=has_results):
            warn(
                "the pods keep their results, and their chips, for a day. "
                "The same command or `tpuctl cp NAME:PATH .` gets them"
            )
        elif request.delete_after:
            runner.delete(0 if is_hurried else runner.given_timeout or _SECONDS_FOR_PODS_TO_GO)
