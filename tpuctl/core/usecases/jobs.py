"""Coming back to a job, from any machine: its logs, and cancelling it. All that is known of it is on the workers."""

from collections.abc import Sequence
from contextlib import closing, suppress

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import NotFoundError, TpuctlError, quoted
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.jobs.follow import Follower
from tpuctl.core.jobs.judge import judging
from tpuctl.core.jobs.model import Job, JobResult, RankResult, chosen_ranks, running_ranks
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import Runner
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.usecases.resolve import Resolution

_JOBS_NAMED = 5


def logs(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    job: str | None = None,
    workers: Sequence[int] | None = None,
    follow: bool = False,
) -> JobResult:
    """Read the output of the latest detached job, or of the one with this id. Following it ends as `run` would have."""
    job, workers = arguments.optional(arguments.text)("job", job), chosen_ranks("workers", workers)
    follow, resolution = arguments.flag("follow", follow), Resolution(query, settings)
    with judging(resolution), closing(resolution.runner(ssh)) as runner:
        jobs = runner.jobs(workers, needs_all=follow)
        if follow:
            runner.check_reached()
        chosen = _chosen(runner, [each for each in jobs if each.is_detached], job, "detached job")[-1]
        follower = Follower(runner, chosen)
        with suppress(TpuctlError):  # those that are out of reach may have it
            runner.check_reached()
            if not workers and (count := len(jobs[chosen])) < chosen.workers:
                warn(f"job {chosen.id} ran on {chosen.workers} workers, but only {count} of these have its record")
        result = follower.follow(owns_job=False) if follow else follower.read(follow=False)
        if not follow:
            news(f"job {chosen.id}: {_summary(result.workers)}")
        runner.check_reached()
    return result


def cancel(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    job: str | None = None,
) -> JobResult:
    """End the latest job that is running, or the one with this id, on all the workers that can be reached."""
    job, resolution = arguments.optional(arguments.text)("job", job), Resolution(query, settings)
    with judging(resolution), closing(resolution.runner(ssh)) as runner:
        jobs = runner.jobs()
        chosen = max(
            _chosen(runner, list(jobs), job, "job"), key=lambda each: (bool(running_ranks(jobs[each])), each.started)
        )
        unended = {each.rank for each in jobs[chosen] if each.status is None}
        runner.cancel(chosen, "cancelled")
        results = tuple(runner.status(chosen))
        if ranks := [each.rank for each in results if each.rank in unended and each.outcome == "cancelled"]:
            news(f"job {chosen.id} is cancelled on {ranks_text(ranks)}: {chosen.command}")
        runner.check_reached()
    if not unended:
        news(f"job {chosen.id} had already ended")
    return JobResult(chosen, results)


def _chosen(runner: Runner, jobs: Sequence[Job], job_id: str | None, noun: str) -> list[Job]:
    if candidates := [job for job in jobs if job_id in (None, job.id)]:
        return candidates
    runner.check_reached()  # it may be on just the others
    if jobs:
        latest = ", ".join(job.id for job in reversed(jobs[-_JOBS_NAMED:]))
        raise NotFoundError(f"the workers have no {noun} {quoted(job_id)}", f"The latest are: {latest}.")
    hint = "Only a job that was run with `detach=True` is kept once it ends."
    raise NotFoundError(f"the workers have no {noun} of this user", hint)


def _summary(results: Sequence[RankResult]) -> str:
    by_ending: dict[str, list[int]] = {}
    for result in results:
        status = f" with status {result.status}" if result.outcome == "failed" else ""
        by_ending.setdefault(result.outcome.replace("-", " ") + status, []).append(result.rank)
    return "; ".join(f"{ending} on {ranks_text(ranks)}" for ending, ranks in by_ending.items())
