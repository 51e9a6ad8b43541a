"""What a runner is, and the values that it takes and gives."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster.model import Cluster, Phase
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.source import Source
from tpuctl.core.cluster.targets import Target
from tpuctl.core.jobs.model import Job, JobResult, Notice, RankResult
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.settings import Settings

STDOUT, STDERR = 1, 2
Cursor = Mapping[tuple[int, int], int]  # by rank and stream, the `position` of the last output that was read
Role = Literal[
    "read",  # what has been written so far
    "follow",  # until the job's end
    "own",  # and be the job's client, whose being killed stops it
]
StopReason = Literal["cancelled", "stopped"]
StopManner = Literal[
    "spare-saving",  # as gracefully, but not a rank whose worker has a notice
    "gracefully",
    "at-once",
]


class Sighting(NamedTuple):
    """What the API says of the very slices that were found before. `phase` is None if it could not be read."""

    phase: Phase | None
    obstacle: TpuctlError | None = None  # to using them
    is_replaced: bool = False
    is_under_maintenance: bool = False
    last_maintenance: float | None = None


class Sighter(Protocol):
    """What a judge asks about a job's TPU."""

    given_timeout: float | None  # the user's own, where the query has only what is left of one, or a default

    @property
    def source(self) -> Source: ...

    def look_again(self) -> Sighting: ...


class Lookup(Sighter, Protocol):
    """One query in progress, which a runner is made from. The TPU is looked for only when its `cluster` is read."""

    query: TpuQuery
    settings: Settings
    deadline: Deadline

    @property
    def targets(self) -> Sequence[Target]: ...

    @property
    def cluster(self) -> Cluster: ...


class JobPlan(NamedTuple):
    """A request with what was read for it here: the text of its `setup`, and the `files` to sync.

    It `has_startup_script` if this run has asked for a TPU with one.
    """

    request: JobRequest
    setup: str | None = None
    attempt: int = 0
    files: Mapping[str, Any] = {}
    has_startup_script: bool = False


class SyncPlan(NamedTuple):
    """What a sync would do in the `folder` of these ranks. Those that it would `set_aside` it would also `send`."""

    ranks: tuple[int, ...]
    folder: str
    keep: tuple[str, ...]
    send: tuple[str, ...]
    set_aside: tuple[str, ...]
    delete: tuple[str, ...]


class CopyResult(NamedTuple):
    """Of all the workers together, with the files that were there already."""

    files: int
    bytes: int


class Output(NamedTuple):
    """A piece of one stream, cut anywhere, that ends at `position`. It was written at `time`, if that is known.

    `missed` bytes before it are no longer kept.
    """

    rank: int
    stream: int
    content: bytes
    position: int
    missed: int = 0
    time: float | None = None


class Reading(NamedTuple):
    """Which output is wanted: that `after` a cursor, or each stream's last `tail` lines; and whether its times are."""

    after: Cursor = FrozenDict()
    tail: int | None = None
    with_times: bool = False


class Contact(NamedTuple):
    """How it stands with a rank's worker. `notice` is the last that it gave, and `has_answered` is since `ask`."""

    is_silent: bool = False
    notice: Notice = "unknown"
    has_answered: bool = False


class Watch(Protocol):
    """A view of one job. It reconnects by itself for as long as it is read, and never gives a byte twice."""

    job: Job

    @property
    def is_read(self) -> bool:
        """Whether all the output that its role asks for has come, and with it each rank's result."""

    def read(self) -> Sequence[Output]:
        """It returns a few times a second, with or without output."""

    def ranks(self) -> Sequence[RankResult]:
        """A rank ends only after its output has been read."""

    def contacts(self) -> Mapping[int, Contact]: ...

    def ask(self) -> None:
        """Ask every worker for its notice now. They are asked every few seconds anyway."""

    def stop(self, manner: StopManner) -> None:
        """End the ranks that have not ended, and those out of reach as soon as they are back. It is safe to repeat."""

    def close(self, *, has_seen_end: bool = False) -> None:
        """It leaves the job as it is. An end that has been seen is not listed as news again."""


class Fetcher(Protocol):
    def fetch(self, plan: JobPlan, destination: str, seconds: float, *, needs_all: bool) -> Sequence[str]:
        """Its `fetch` paths, or else what its jobs have written, to DESTINATION/RANK. It returns those missing.

        If it `needs_all`, it first waits for ranks that are out of reach.
        """


class Runner(Fetcher, Protocol):
    """The part of a backend that starts jobs on one target and reports on them. It keeps its connections until closed.

    Ranks that are out of reach are left out of its answers, and `check_reached` raises for them. It has one watch at a
    time, and nothing that it does stops a job unasked.
    """

    def prepare(self, plan: JobPlan) -> JobPlan:
        """Check what can be checked here, and list the files. It sends nothing, so the TPU need not exist."""

    def worker_count(self) -> int:
        """Of the whole target, which is found if it has not been yet."""

    def jobs(
        self, ranks: Sequence[int] | None = None, *, needs_all: bool = False, only_news: bool = False
    ) -> Mapping[Job, Sequence[RankResult]]:
        """Those on these ranks, with the latest last. If it `needs_all`, it waits for ranks that are out of reach.

        With `only_news`, jobs whose end has been seen may be left out.
        """

    def has_client(self, job: Job) -> bool:
        """Whether another process owns a job that was listed. It may take some seconds to tell."""

    def mark_seen(self, jobs: Sequence[Job]) -> None: ...

    def notices(self) -> Mapping[int, Notice]:
        """Those that stand now, by rank."""

    def submit(self, plan: JobPlan) -> Watch:
        """Start it, at most once on each rank. The watch owns the job, or if that is detached, reads it."""

    def submitted(self) -> JobResult:
        """How far the latest `submit` came before it started the command, whatever ended it. It sends nothing."""

    def watch(self, job: Job, role: Role, reading: Reading) -> Watch:
        """For a job that it has listed."""

    def cancel(self, job: Job, reason: StopReason) -> Sequence[RankResult]:
        """End the ranks of a listed job that have not ended, and wait for that. It is safe to repeat."""

    def preview(self, plan: JobPlan, *, exists: bool) -> Sequence[SyncPlan]:
        """What its sync would do, on a TPU that `exists` or on a new one. It changes nothing."""

    def upload(self, sources: Sequence[str], destination: str, ranks: Sequence[int] | None) -> CopyResult: ...

    def download(self, sources: Sequence[str], destination: str, ranks: Sequence[int] | None) -> CopyResult: ...

    def check_reached(self) -> None: ...

    def close(self) -> None: ...
