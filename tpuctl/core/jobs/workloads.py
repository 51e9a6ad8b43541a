"""A runner for a target that is a job by itself, and whose cluster queues it and starts it again."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tpuctl.core.jobs.model import Job, JobResult, RankResult
from tpuctl.core.jobs.runner import Fetcher, JobPlan, Reading, Role, Sighter, Watch


class WorkloadRunner(Sighter, Fetcher, Protocol):
    """It keeps its connections until it is closed, and has one watch at a time. A watch is of one attempt."""

    @property
    def name(self) -> str: ...

    def prepare(self, plan: JobPlan) -> JobPlan:
        """Check what can be checked here, and pack the files. It sends nothing."""

    def worker_count(self) -> int:
        """Of what was prepared."""

    def manifests(self, plan: JobPlan) -> Sequence[Mapping[str, Any]]:
        """What would be submitted, without its secrets. It changes nothing."""

    def submit(self, plan: JobPlan) -> Job:
        """Or take up this request's job, if that has not ended. It raises only if it has left nothing unnamed."""

    def jobs(self) -> Mapping[Job, Sequence[RankResult]]:
        """The workload's own, which is last, and earlier ones of its name that were followed here."""

    def watch(
        self, job_id: str | None, role: Role, reading: Reading, ranks: Sequence[int] | None = None
    ) -> Watch | None:
        """Of the workload's own job, or of the one with this id. None if it has no such job."""

    def check_is_wanted(self) -> None:
        """Raise if somebody has cancelled or deleted the workload that was watched."""

    def start_again(self, *, was_taken: bool) -> Watch | None:
        """After an attempt that did not succeed: the cluster's next one, or else a new submission if it has a plan."""

    def conclude(self, *, has_results: bool = False) -> bool:
        """Let the pods of the job that was watched go, and see that no others start.

        It is false if they are kept instead, because they hold results that are not here yet.
        """

    def cancel(self, job_id: str | None) -> JobResult | None:
        """End the workload's own job, and wait for that. It is safe to repeat. None if the id is another job's."""

    def ranks_with_pods(self) -> Sequence[int]:
        """Those whose containers run, and so may have commands of a `Runner`."""

    def check_reached(self) -> None:
        """Raise if the last watch could not read every rank's output."""

    def find(self) -> tuple[str, str] | None:
        """The workload's state and a description, if it exists. Only that very one is deleted afterwards."""

    def left(self) -> tuple[str, str] | None:
        """Likewise for one that this runner has submitted or taken up, as it was last seen. It sends nothing."""

    def deletion(self) -> tuple[str, Mapping[str, Any]]:
        """The path and the body of the request that `delete` sends."""

    def delete(self, seconds: float) -> None:
        """And wait so long for its pods to go."""

    def close(self) -> None: ...
