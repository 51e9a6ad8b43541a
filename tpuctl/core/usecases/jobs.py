"""Coming back to jobs, from any machine: listing them, their logs, and cancelling."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import NotFoundError, TpuctlError, WorkerError, quoted
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.jobs.endings import summary
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.lines import Transcript
from tpuctl.core.jobs.model import Job, JobResult, RankResult, running_ranks
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.request import chosen_ranks
from tpuctl.core.jobs.runner import Reading, Runner, Watch
from tpuctl.core.jobs.sightings import judging
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.usecases.resolve import Resolution

if TYPE_CHECKING:
    from tpuctl.core.jobs.workloads import WorkloadRunner

_JOBS_NAMED = 5
_PODS_AT_ONCE = 16  # each takes a kubectl
_QUICK_SECONDS = 60
_MOST_LINES = 2**31


def list_jobs(
    query: TpuQuery | None = None, settings: Settings | None = None, *, ssh: SshOptions | None = None
) -> tuple[JobResult, ...]:
    """This user's jobs on the workers, newest first. A worker that is out of reach gets a warning, unless all are."""
    resolution = Resolution(query, settings)
    if not (workload := resolution.workload_runner(ssh)):
        with judging(resolution):
            return tuple(_jobs_on_workers(resolution, ssh, [None]))
    with closing(workload):
        found = [JobResult(job, tuple(results)) for job, results in workload.jobs().items()]
        ranks = workload.ranks_with_pods()
    batches = [ranks[start : start + _PODS_AT_ONCE] for start in range(0, len(ranks), _PODS_AT_ONCE)]
    try:
        found += _jobs_on_workers(resolution, ssh, batches)
    except TpuctlError as error:
        warn(f"commands that were run in its pods are left out: {error}")
    return tuple(sorted(found, key=lambda each: -each.job.started if each.job else 0))


def _jobs_on_workers(
    resolution: Resolution, ssh: SshOptions | None, batches: Sequence[Sequence[int] | None]
) -> list[JobResult]:
    jobs: dict[Job, list[RankResult]] = {}
    workers: list[RankResult] = []
    failures = []
    with closing(resolution.runner(ssh)) as runner:
        for ranks in batches:
            for job, results in runner.jobs(ranks).items():
                jobs.setdefault(job, []).extend(results)
            workers += runner.submitted().workers
            try:
                runner.check_reached()
            except TpuctlError as error:
                failures.append(error)
    if failures and all(each.outcome == "unreachable" for each in workers):
        raise failures[0]
    warn(*map(str, failures))
    found = (JobResult(job, _on_all_its_ranks(job, results, workers)) for job, results in reversed(jobs.items()))
    return [each for each in found if not (each.job and each.job.is_setup and each.state == "succeeded")]


def _on_all_its_ranks(job: Job, results: Sequence[RankResult], workers: Sequence[RankResult]) -> tuple[RankResult, ...]:
    """Those that do not answer, or have no record of it, must not pass for a success."""
    known = {each.rank: each for each in results}
    absent = sorted(
        (each for each in workers if each.rank not in known), key=lambda each: each.outcome != "unreachable"
    )
    for each in absent[: max(0, job.workers - len(known))]:
        known[each.rank] = each if each.outcome == "unreachable" else each._replace(outcome="lost")
    return tuple(known[rank] for rank in sorted(known))


def logs(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    job: str | None = None,
    workers: Sequence[int] | None = None,
    follow: bool = False,
    tail: int | None = None,
    timestamps: bool = False,
) -> JobResult:
    """Read the output of the latest job, or of the one with this id. Following it ends as `run` would have."""
    job, workers = arguments.optional(arguments.text)("job", job), chosen_ranks("workers", workers)
    follow, timestamps = arguments.flag("follow", follow), arguments.flag("timestamps", timestamps)
    if (tail := arguments.optional(arguments.whole_number)("tail", tail)) is not None and tail < 0:
        raise arguments.wrong_argument("tail", "a number of lines from 0 up", tail)
    resolution, reading = Resolution(query, settings), Reading({}, tail and min(tail, _MOST_LINES), timestamps)
    if workload := resolution.workload_runner(ssh):
        with closing(workload):
            if watch := workload.watch(job, "follow" if follow else "read", reading, workers):
                return _read_workload(workload, watch, follow=follow, timestamps=timestamps)
            _check_has_pods(workload, job)
    with judging(resolution), closing(resolution.runner(ssh)) as runner:
        jobs = runner.jobs(workers, needs_all=follow)
        if follow:
            runner.check_reached()
        chosen = max(_chosen(runner, list(jobs), job), key=lambda each: _interest(each, jobs[each]))
        with suppress(TpuctlError):  # those that are out of reach may have it
            runner.check_reached()
            if not workers and (count := len(jobs[chosen])) < chosen.workers:
                warn(f"job {chosen.id} ran on {chosen.workers} workers, but only {count} of these have its record")
        if timestamps and not chosen.mark:
            warn(f"job {chosen.id} was started by an earlier tpuctl, which kept no times")
        watch = runner.watch(chosen, "follow" if follow else "read", reading)
        follower = Follower(watch, resolution, Transcript(with_times=timestamps))
        result = follower.follow() if follow else follower.read()
        if not follow:
            news(f"job {chosen.id}: {summary(result.workers)}")
        runner.check_reached()
    return result


def _read_workload(workload: "WorkloadRunner", watch: Watch, *, follow: bool, timestamps: bool) -> JobResult:
    if not follow:
        result = Follower(watch, workload, Transcript(with_times=timestamps)).read()
        news(f"job {watch.job.id}: {summary(result.workers)}")
        workload.check_reached()
        return result
    from tpuctl.core.jobs.restarts import Restarts

    try:
        return Restarts(workload).follow(watch, Follower.follow, with_times=timestamps)
    except WorkerError:
        with suppress(TpuctlError):  # its pods end by themselves, a little later
            workload.conclude()
        raise


def _check_has_pods(workload: "WorkloadRunner", job_id: str | None) -> None:
    """For an id that is not the workload's own, and so may be that of a command in its pods."""
    if not workload.ranks_with_pods():
        raise NotFoundError(f"{workload.name} has no job {quoted(job_id)}", "`tpuctl jobs NAME` lists its jobs.")


def _interest(job: Job, results: Sequence[RankResult]) -> tuple[bool, float]:
    """A quick look at the workers, whose output its own `run` has shown, does not hide the job that came before it."""
    result = JobResult(job, tuple(results))
    is_quick = result.state == "succeeded" and (job.is_setup or (result.ended or 0) - job.started < _QUICK_SECONDS)
    return job.is_detached or not is_quick, job.started


def cancel(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    job: str | None = None,
) -> JobResult:
    """End the latest job that is running, or the one with this id, on all the workers that can be reached."""
    job, resolution = arguments.optional(arguments.text)("job", job), Resolution(query, settings)
    if workload := resolution.workload_runner(ssh):
        with closing(workload):
            if result := workload.cancel(job):
                return result
            _check_has_pods(workload, job)
    with judging(resolution), closing(resolution.runner(ssh)) as runner:
        jobs = runner.jobs()
        candidates = _chosen(runner, list(jobs), job)
        running = [each for each in candidates if running_ranks(jobs[each])]
        chosen = max(running or candidates, key=lambda each: _interest(each, jobs[each]))
        unended = {each.rank for each in jobs[chosen] if not each.has_known_end}
        results = tuple(runner.cancel(chosen, "cancelled"))
        if ranks := [each.rank for each in results if each.rank in unended and each.outcome == "cancelled"]:
            news(f"job {chosen.id} is cancelled on {ranks_text(ranks)}: {chosen.line}")
        runner.check_reached()
    if not unended:
        news(f"job {chosen.id} had already ended")
    return JobResult(chosen, results)


def _chosen(runner: Runner, jobs: Sequence[Job], job_id: str | None) -> list[Job]:
    if candidates := [job for job in jobs if job_id in (None, job.id)]:
        return candidates
    runner.check_reached()  # it may be on just the others
    if jobs:
        latest = ", ".join(job.id for job in reversed(jobs[-_JOBS_NAMED:]))
        raise NotFoundError(f"the workers have no job {quoted(job_id)}", f"The latest are: {latest}.")
    raise NotFoundError("the workers have no job of this user", "`tpuctl run NAME -- COMMAND` starts one.")
