"""What a runner is, and the values that it takes and gives."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.cluster.model import Cluster
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.source import Source
from tpuctl.core.jobs.model import Job, JobRequest, JobResult, RankResult
from tpuctl.core.settings import Settings

STDOUT, STDERR = 1, 2
Cursor = Mapping[tuple[int, int], int]  # by rank and stream, the `position` of the last output that was read


class Lookup(Protocol):
    """One query in progress, which a runner is made from. The TPU is looked for only when its `cluster` is read."""

    query: TpuQuery
    settings: Settings
    deadline: Deadline

    @property
    def source(self) -> Source: ...

    @property
    def cluster(self) -> Cluster: ...

    def look_again(self) -> TpuctlError | None:
        """What stands in the way of using the very same slices now."""


class JobPlan(NamedTuple):
    """A request with what was read for it here: the text of its `setup`, and the runner's list of `files` to sync."""

    request: JobRequest
    setup: str | None = None
    attempt: int = 0
    files: Mapping[str, Any] = {}


class Output(NamedTuple):
    """A piece of one stream, cut anywhere. Empty `content` says that this reading of the stream is over."""

    rank: int
    stream: int
    content: bytes
    position: int


class Runner(Protocol):
    """The part of a backend that starts jobs on one target and reports on them. It keeps its connections until closed.

    Ranks that are out of reach are left out of its answers, and `check_reached` raises for them.
    """

    def prepare(self, plan: JobPlan) -> JobPlan:
        """Check what can be checked here, and list the files. It sends nothing, so the TPU need not exist."""

    def worker_count(self) -> int:
        """Of the whole target, which is found if it has not been yet."""

    def submit(self, plan: JobPlan) -> Job:
        """Start it on every rank or on none. Closing stops a job unless it is detached."""

    def submitted(self) -> JobResult:
        """How far the latest `submit` and its job have come, whatever ended them. It sends nothing."""

    def jobs(
        self, ranks: Sequence[int] | None = None, *, needs_all: bool = False
    ) -> Mapping[Job, Sequence[RankResult]]:
        """Those on these ranks, with the latest last. If it `needs_all`, it waits for ranks that are out of reach."""

    def status(self, job: Job) -> Sequence[RankResult]:
        """For a job that it has submitted or listed. It is true whether or not anybody follows the job."""

    def logs(self, job: Job, after: Cursor, *, follow: bool) -> Iterator[Sequence[Output]]:
        """What has been written so far, or with `follow`, until the job's end.

        It yields a few times a second, with or without output. The caller may use `status` and `cancel` meanwhile, and
        may call it again with its cursor after an interrupt.
        """

    def cancel(self, job: Job, reason: Literal["cancelled", "stopped"]) -> None:
        """End the ranks that have not ended, with `reason` as their outcome. It is safe to repeat."""

    def check_reached(self) -> None: ...

    def close(self) -> None: ...
