"""Coming back to a job, from any machine: its logs, and cancelling it. All that is known of it is on the workers."""

from collections.abc import Callable, Mapping, Sequence

from tpuctl.core.errors import NotFoundError, TpuctlError, quoted
from tpuctl.core.messages import warn
from tpuctl.core.remote.jobs.records import Job, Record, records_by_job, running_ranks
from tpuctl.core.remote.jobs.results import RankResult, verdict
from tpuctl.core.remote.jobs.watch import Watch, warn_of_survivors
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ranks import ranks_text
from tpuctl.core.remote.ssh.failures import lost_connection, most_telling
from tpuctl.core.usecases.workers.reaching import Pod

_SCRIPTS = ("stopping", "records")
_JOBS_NAMED = 5


def show_logs(
    pod: Pod, job_id: str | None, workers: Sequence[int] | None, listener: JobListener, *, follow: bool
) -> None:
    """Those of the latest detached job, unless one is named. Following it ends as running it would have."""
    with pod.connected(pod.machines(workers), _SCRIPTS, listener, needs_all=follow) as (board, (shells, failures)):
        if failures and follow:
            raise most_telling(failures)
        jobs = {job: records for job, records in records_by_job(shells).items() if job.is_detached}
        job = _chosen(jobs, job_id, failures, "detached job", lambda job: job.started)
        keepers = [record.shell for record in jobs[job]]
        if not (workers or failures) and len(keepers) < job.workers:
            warn(f"job {job.id} ran on {job.workers} workers, but only {len(keepers)} of these have its record")
        results = {shell.machine.rank: RankResult(shell.machine, "running") for shell in keepers}
        call = ["show_job", job.id, "follow" if follow else ""]
        stops_others = follow and not job.keeps_going
        watch = Watch(board, keepers, results, listener, grace=job.grace)
        watch.run(lambda _: call, stops_others=stops_others, owns_job=False)
        if follow and (error := verdict(list(results.values()))):
            raise error
        if not follow:
            listener.news(f"job {job.id}: {_summary(results)}")
        failures |= {shell.machine.rank: lost_connection(shell) for shell in keepers if shell.answer.status is None}
        if failures:
            raise most_telling(failures)


def cancel(pod: Pod, job_id: str | None, listener: JobListener) -> None:
    """The latest job that is running, unless one is named. It is ended on all the workers that can be reached."""
    with pod.connected(pod.machines(), _SCRIPTS, listener, needs_all=False) as (board, (shells, failures)):
        jobs = records_by_job(shells)
        job = _chosen(jobs, job_id, failures, "job", lambda job: (bool(running_ranks(jobs[job])), job.started))
        # Where a supervisor was lost, the job's own processes may still be there.
        unended = [record.shell for record in jobs[job] if record.condition != "ended"]
        for shell in unended:
            shell.call(["cancel_job", job.id])
        board.finish(unended)
        warn_of_survivors([shell.machine.rank for shell in unended if shell.answer.texts("survivors")])
        failures |= {shell.machine.rank: lost_connection(shell) for shell in unended if shell.answer.status is None}
        if ranks := [shell.machine.rank for shell in unended if shell.machine.rank not in failures]:
            listener.news(f"job {job.id} is cancelled on {ranks_text(ranks)}: {job.command}")
        if failures:
            raise most_telling(failures)
        if not unended:
            listener.news(f"job {job.id} had already ended")


def _chosen(
    jobs: Mapping[Job, Sequence[Record]],
    job_id: str | None,
    failures: Mapping[int, TpuctlError],
    noun: str,
    preference: Callable[[Job], float | tuple[bool, float]],
) -> Job:
    if candidates := [job for job in jobs if job_id in (None, job.id)]:
        return max(candidates, key=preference)
    if failures:  # it may be on just those
        raise most_telling(failures)
    if jobs:
        latest = ", ".join(job.id for job in reversed(list(jobs)[-_JOBS_NAMED:]))
        raise NotFoundError(f"the workers have no {noun} {quoted(job_id)}", f"The latest are: {latest}.")
    raise NotFoundError(
        f"the workers have no {noun} of this user", "Only a job that was run with `detach=True` is kept once it ends."
    )


def _summary(results: Mapping[int, RankResult]) -> str:
    by_ending: dict[str, list[int]] = {}
    for rank, result in results.items():
        status = f" with status {result.status}" if result.outcome == "failed" else ""
        by_ending.setdefault(result.outcome.replace("-", " ") + status, []).append(rank)
    return "; ".join(f"{ending} on {ranks_text(ranks)}" for ending, ranks in by_ending.items())
