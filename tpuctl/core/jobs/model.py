"""A job: what it is, how it ended on each worker, and the errors that it can end with."""

import hashlib
import json
import math
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tpuctl.core.base.errors import ApiError, GoneError, NotReadyError, TpuctlError, WorkerError, command
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.request import JobRequest

Outcome = Literal[
    "not-started",
    "unreachable",
    "running",
    "succeeded",
    "failed",  # by itself
    "timed-out",
    "cancelled",
    "stopped",  # by us, after another rank's failure or an interrupt
    "lost",  # its machine was taken away, or its end was not written down
]
# What a worker knows of its machine's going. A signal is a TERM that we did not send, as a shutdown sends one.
Interruption = Literal["preemption", "maintenance", "reboot", "signal"]
Notice = Literal["preemption", "maintenance", "none", "unknown"]  # by the worker's metadata server
NOTICES: tuple[Interruption, ...] = ("preemption", "maintenance")
_FAULTS = ("failed", "timed-out", "cancelled", "lost")
_LONGEST_LINE, _LONGEST_COMMAND = 200, 1 << 16


class Job(NamedTuple):
    """`workers` is how many it was started on. `mark` stands for all that makes it the job of one request."""

    id: str
    started: float
    workers: int
    command: tuple[str, ...]
    is_detached: bool
    keeps_going: bool
    grace: float
    attempt: int = 0
    mark: str = ""
    is_setup: bool = False
    is_independent: bool = False

    @property
    def line(self) -> str:
        """The command, for people."""
        line = shlex.join(self.command)
        return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."

    def command_for(self, name: str, *options: str) -> str:
        """One of our commands, on this job."""
        return command("tpuctl", name, "NAME", "--job", self.id, *options)

    def is_of(self, request: JobRequest) -> bool:
        return self.mark == _mark(request, self.id)


def new_job(request: JobRequest, workers: int, attempt: int = 0) -> Job:
    now, command = time.time(), tuple(request.command)
    job_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{os.urandom(3).hex()}"
    if sum(map(len, command)) + len(command) > _LONGEST_COMMAND:  # every listing would carry it
        command = (*(word[:_LONGEST_LINE] for word in command[:_LONGEST_LINE]), "...")
    keeps_going, mark = request.keep_going or request.independent, _mark(request, job_id)
    job = Job(job_id, now, workers, command, request.detach, keeps_going, request.grace, attempt, mark)
    return job._replace(is_independent=request.independent)


def _mark(request: JobRequest, job_id: str) -> str:
    """The synced files are left out, since people edit them while a job runs. The id is a salt for the variables."""
    folder = request.workdir or (request.sync and os.path.realpath(request.sync))
    options = [request.workers, folder, sorted(request.env.items()), request.independent, request.place]
    parts = [job_id, list(request.command), *options]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class RankResult(NamedTuple):
    """`stdout` and `stderr` are the ends of what was read. `ended` is by the worker's clock, and `heard` by ours.

    `notice` is the one that stood at its end, and `is_stopping` says that a rank which runs has been told to stop.
    """

    rank: int
    name: str
    address: str
    outcome: Outcome = "not-started"
    status: int | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    ended: float = math.inf
    heard: float = math.inf
    interruption: Interruption | None = None
    notice: Notice = "unknown"
    is_stopping: bool = False

    @property
    def is_pending(self) -> bool:
        """It runs, or is being started."""
        return self.outcome in ("running", "not-started")

    @property
    def has_known_end(self) -> bool:
        return self.ended < math.inf

    def __str__(self) -> str:
        return f"rank {self.rank} ({self.name}, {self.address})"


@dataclass(frozen=True)
class JobResult:
    """`job` is None until the command has been started."""

    job: Job | None = None
    workers: tuple[RankResult, ...] = ()

    @property
    def first_failed(self) -> RankResult | None:
        first = first_failure(self.workers)
        return first if first and first.outcome != "stopped" else None

    @property
    def state(self) -> Outcome:
        """That of the whole job: its first failure's, even while other ranks run on."""
        outcomes = {each.outcome for each in self.workers}
        if any(each.interruption not in (None, "signal") for each in self.workers) and "cancelled" not in outcomes:
            return "lost"
        if first := first_failure(self.workers):
            return first.outcome
        unended: tuple[Outcome, ...] = ("running", "unreachable", "not-started")
        return next((each for each in unended if each in outcomes), "succeeded" if outcomes else "not-started")

    @property
    def ended(self) -> float | None:
        """When its last rank did, if all have and any has said when."""
        if any(each.outcome in ("running", "unreachable") for each in self.workers):
            return None
        return max((each.ended for each in self.workers if each.has_known_end), default=None)


class OutOfReachError(ApiError):
    """No connection was made, or one was lost. A later try may work."""


class UnfollowedError(OutOfReachError):
    """A job could not be followed any longer, and may be running."""


class LostError(ApiError):
    """A job is over, and nothing says how one of its ranks ended."""


class CancelledError(WorkerError):
    """Somebody has cancelled the job, perhaps after a rank had failed, so it is never started again."""


class TakenError(GoneError):
    """A job ended because its machines were taken away. `sign` is a worker's word for it, if there was one."""

    sign: Interruption | None = None


class InUseError(NotReadyError):
    """Another run's job is on the TPU."""


class UnfetchedError(TpuctlError):
    """A job's results are still on the TPU."""


def taken_up_elsewhere(job: Job) -> InUseError:
    hint = f"{job.command_for('logs', '--follow')} follows it."
    return InUseError(f"another run of this command has taken up job {job.id}", hint)


def running_ranks(results: Sequence[RankResult]) -> list[int]:
    return [each.rank for each in results if each.outcome == "running"]


def still_running(jobs: Mapping[Job, Sequence[RankResult]]) -> list[str]:
    """A line for each of these that is."""
    return [
        f"job {job.id} is still running on {ranks_text(ranks)}, and may hold the chips: {job.line}. "
        f"{job.command_for('cancel')} ends it"
        for job, results in jobs.items()
        if (ranks := running_ranks(results))
    ]


def first_failure(results: Sequence[RankResult]) -> RankResult | None:
    """A rank with no known end counts only if it is the first bad news, since that may take long to notice.

    Among the others the workers' clocks decide, because the news of one may have been queued behind much output.
    """
    bad = [each for each in results if each.outcome in _FAULTS]
    if not bad:
        return min((each for each in results if each.outcome == "stopped"), key=lambda each: each.ended, default=None)
    earliest = min(bad, key=lambda each: (each.heard, each.ended))
    return min(bad, key=lambda each: (each.ended, each.heard)) if earliest.has_known_end else earliest
