"""The runner for a workload: it submits one, finds one by its name, and follows one attempt after another."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from tpuctl.core.backends.gke.names import JOB, JOBSET
from tpuctl.core.backends.gke.pod_groups import PENDING, RUNNING
from tpuctl.core.backends.gke.run import control
from tpuctl.core.backends.gke.run.api import own_path
from tpuctl.core.backends.gke.run.shells import PodWorkers, check_has_no_ssh_options
from tpuctl.core.backends.gke.run.submitted import Submitted
from tpuctl.core.backends.gke.run.submitting import Submitter
from tpuctl.core.backends.gke.run.target import NamedWorkload
from tpuctl.core.backends.gke.run.waiting import Wait
from tpuctl.core.backends.gke.run.watch import AttemptWatch, CopyWatch
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import ApiError, GoneError, InputError, NotFoundError, command
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.model import check_ranks
from tpuctl.core.cluster.source import Source
from tpuctl.core.jobs.endings import summary
from tpuctl.core.jobs.model import CancelledError, Job, JobResult, OutOfReachError, RankResult
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import JobPlan, Lookup, Reading, Role, Sighting, Watch
from tpuctl.core.jobs.workloads import WorkloadRunner
from tpuctl.core.provision import MINUTES_FOR_A_WAIT
from tpuctl.core.ssh.folders import usual_folder
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.runner import ShellRunner


class GkeRunner(WorkloadRunner):
    def __init__(self, lookup: Lookup, options: SshOptions) -> None:
        check_has_no_ssh_options(options)
        self.given_timeout = lookup.given_timeout
        self._lookup, self._target = lookup, NamedWorkload(lookup)
        self._submitter: Submitter | None = None
        self._workload: Submitted | None = None
        self._watch: AttemptWatch | None = None
        self._watching: tuple[Role, Reading, Sequence[int] | None] = ("read", Reading(), None)
        self._is_new = False  # this runner has made it, and no pod has run

    @property
    def name(self) -> str:
        return str(self._target.name)

    @property
    def source(self) -> Source:
        return self._lookup.source

    def look_again(self) -> Sighting:
        seen = self._found.seen
        return Sighting(None, ApiError(str(seen.obstacle))) if seen.obstacle else Sighting("ready")

    def prepare(self, plan: JobPlan) -> JobPlan:
        self._submitter = Submitter(self._target, plan)
        return self._submitter.plan

    def worker_count(self) -> int:
        assert self._submitter
        return self._submitter.fitted_order.pods

    def manifests(self, plan: JobPlan) -> Sequence[Mapping[str, Any]]:
        assert self._submitter
        return self._submitter.dry_run()

    def submit(self, plan: JobPlan) -> Job:
        assert self._submitter
        self._workload, self._is_new = self._submitter.submit_or_take_up()
        return self._workload.record.job

    def jobs(self) -> Mapping[Job, Sequence[RankResult]]:
        own = self._found.record.job
        earlier = {job: results for job, (_, results) in self._target.copies.ended().items() if job.id != own.id}
        return dict(sorted(earlier.items(), key=lambda each: each[0].started)) | {own: self._found.results()}

    def watch(
        self, job_id: str | None, role: Role, reading: Reading, ranks: Sequence[int] | None = None
    ) -> Watch | None:
        copies = self._target.copies
        kept = {job.id: each for job, each in copies.ended().items()}
        try:
            is_own = job_id in (None, self._found.record.job.id)
        except NotFoundError as error:
            if kept:
                logs = command("tpuctl", "logs", self.name, "--job", max(kept))
                error.hint = f"{logs} reads this machine's copy of its last job."
            if job_id not in kept:
                raise
            is_own = False
        if not is_own:
            record, results = kept.get(job_id or "", (None, []))
            return record and CopyWatch(self._target.api, record, copies.of(record), results, reading, ranks)
        check_ranks(ranks or (), len(self._found.seen.places))
        self._watching = role, reading, ranks
        is_patient = self._submitter is None or self._submitter.order.tier == "flex-start"
        return self._new_watch(self.given_timeout or (math.inf if is_patient else 60 * MINUTES_FOR_A_WAIT))

    def check_is_wanted(self) -> None:
        seen = self._found.seen
        if self._found.attempt and self._found.attempt.is_cancelled:
            raise CancelledError(f"{self.name} was cancelled", "Run it again.")
        if seen.is_going:
            raise GoneError(f"{self.name} was deleted while it ran", "Run it again.")

    def start_again(self, *, was_taken: bool) -> Watch | None:
        workload, (role, reading, ranks) = self._found, self._watching
        attempt, self._is_new = workload.attempt, False
        if not (attempt and self._watch):
            return None
        self._watch.close()
        is_anothers = role != "own" and (workload.seen.name.kind is JOB or (workload.record.holds and not was_taken))
        if not workload.record.is_ours or (is_anothers and not attempt.is_superseded) or (ranks and not was_taken):
            return None
        workload.release("restart" if was_taken else "release")
        results = attempt.results(waits_for_kubernetes=False)
        self._watching = role, reading._replace(tail=None), ranks
        is_started_again = workload.is_started_again(was_taken=was_taken)
        self.check_is_wanted()
        if is_started_again:
            return self._new_watch(self.given_timeout or math.inf, attempt.uids)
        if self._submitter is None:
            return None
        workload.copy.note_ending(results)
        self._workload = None
        self._workload = self._submitter.replace(workload)
        return self._new_watch(self.given_timeout or math.inf)

    def fetch(self, plan: JobPlan, destination: str, seconds: float, *, needs_all: bool) -> Sequence[str]:
        """From the pods that hold their results. One whose container was killed has lost its files."""
        if not (self._workload and self._workload.record.holds):
            return ()
        workers, request = PodWorkers(self._target), plan.request
        ranks = workers.running_ranks()
        if not ranks:
            raise GoneError("no pod is left to fetch them from", "Write what must outlive a pod to a bucket.")
        if ended := {host.rank for host in workers.hosts()} - set(ranks):
            warn(f"the files of {ranks_text(ended)} have gone with their pods")
        folder = usual_folder(request) if request.sync else request.workdir
        with closing(ShellRunner(self._lookup, workers)) as runner:
            in_pods = plan._replace(request=replace(request, workers=ranks, workdir=folder))
            return runner.fetch(in_pods, destination, seconds, needs_all=needs_all)

    def conclude(self, *, has_results: bool = False) -> bool:
        workload = self._workload
        if workload is None or not (self._submitter or (workload.attempt and workload.attempt.is_stopping)):
            return True
        self._target.api.leave_word([])
        if self._is_new and not (workload.attempt and (workload.attempt.has_begun or workload.has_ended)):
            news(f"deleting {self.name}, none of whose pods has run")
            self.delete(0)
            return True
        return self._watching[2] is not None or workload.conclude(has_results=has_results)

    def cancel(self, job_id: str | None) -> JobResult | None:
        workload = self._found
        job, results = workload.record.job, workload.results()
        if job_id not in (None, job.id):
            return None
        if self._target.name.kind not in (JOB, JOBSET):
            cause = f"a {self._target.name.kind.title} cannot be stopped and kept"
            raise InputError(cause, f"{self._deleting} deletes it.")
        if not any(each.is_pending for each in results) and workload.is_over():
            news(f"job {job.id} had already ended")
            return JobResult(job, tuple(results))
        results = workload.cancel()
        is_free = workload.conclude(has_results=False)
        news(f"job {job.id} is cancelled: {summary(results)}")
        if not is_free:
            warn(f"its pods keep their results for the run that fetches them, or for a day; {self._deleting} ends them")
        elif workload.seen.is_going:
            news(f"it is deleted, since its queue would resume it. {job.command_for('logs')} still works")
        return JobResult(job, tuple(results))

    def ranks_with_pods(self) -> Sequence[int]:
        running = {rank: each.pod for rank, each in enumerate(self._found.seen.places) if each and each.is_running}
        return [rank for rank, pod in running.items() if pod.is_live and not pod.seems_stranded]

    def check_reached(self) -> None:
        if self._watch and (ranks := self._watch.unreadable):
            raise OutOfReachError(f"the log of {ranks_text(ranks)} could not be read", "Check its node, and try again.")

    def find(self) -> tuple[str, str] | None:
        if self._target.name.parts:
            whole = self._target.name._replace(parts=())
            raise InputError(f"{self.name} is only a part of {whole}", "Name the whole, or scale it with kubectl.")
        with suppress(NotFoundError):
            workload = self._target.fetch()
            if owner := workload.parent or workload.owner:
                self._workload = Submitted(self._target.api, owner, self._target.copies)
                running = sum(pod.is_live and pod.is_running for pod in workload.pods)
                state = workload.state.state if workload.state else RUNNING if running else PENDING
                return state, f"{self._target.title}: {state}, with {running} of its pods running"
        return None

    def left(self) -> tuple[str, str] | None:
        if not (workload := self._workload) or (workload.attempt and workload.seen.is_going):
            return None
        if not workload.attempt:
            return PENDING, f"{self._target.title} exists; {self._deleting} deletes it"
        state = workload.seen.state.state if workload.seen.state else RUNNING if workload.has_pods_running else PENDING
        return state, f"{self._target.title} still exists; {self._deleting} deletes it"

    def deletion(self) -> tuple[str, Mapping[str, Any]]:
        return own_path(self._found.owner), control.deletion(self._found.owner, is_awaited=True)

    def delete(self, seconds: float) -> None:
        if workload := self._workload:
            self._target.api.leave_word([])
            control.delete(self._target.api, workload.owner, is_awaited=seconds > 0)
            workload.close()
            self._workload = None
            if seconds > 0:
                control.wait_until_gone(self._target.api, workload.owner, self.name, Deadline(seconds))

    def close(self) -> None:
        for part in (self._watch, self._workload, self._target):
            if part:
                part.close()

    @property
    def _found(self) -> Submitted:
        if self._workload is None:
            self._workload = Submitted(
                self._target.api, self._target.owner(), self._target.copies, self._target.name.parts
            )
        return self._workload

    @property
    def _deleting(self) -> str:
        return self._target.deleting_command

    def _new_watch(self, seconds: float, spent: Collection[str] = ()) -> AttemptWatch:
        workload, (role, reading, ranks) = self._found, self._watching
        if role == "own":
            self._target.api.leave_word(control.last_word(workload.owner, workload.record))
        wait = Wait(self._target, workload.seen, seconds)
        self._watch = workload.watch(role, reading, ranks, wait.tick, spent)
        return self._watch
