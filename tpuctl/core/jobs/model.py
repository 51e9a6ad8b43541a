"""A job: what is asked for, how it ended on each worker, and the verdict on the whole."""

import math
import os
import re
import shlex
import signal
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

from tpuctl.core.base import arguments
from tpuctl.core.base.arguments import flag, number, optional, path
from tpuctl.core.base.errors import (
    ApiError,
    GoneError,
    InputError,
    NotFoundError,
    NotReadyError,
    TpuctlError,
    WorkerError,
    quoted,
)
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster.launch import framework_name
from tpuctl.core.jobs import GRACE_SECONDS, SILENCE_SECONDS
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.settings.tpu_spec import TpuSpec

Outcome = Literal[
    "not-started",
    "unreachable",
    "running",
    "succeeded",
    "failed",  # by itself
    "timed-out",
    "cancelled",
    "stopped",  # by us, after another rank's failure or an interrupt
    "lost",  # nothing is known, since the connection or the supervisor went
]
_FAULTS = ("failed", "timed-out", "cancelled")
_KILLED_BY = 128  # a shell adds this to a signal's number
_RESERVED = ("BASHOPTS", "BASH_VERSINFO", "EUID", "PPID", "SHELLOPTS", "UID", "TPUCTL_JOB_MARK")
_LONGEST_COMMAND = 200


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """The options of `run`. Times are in seconds. `workdir` is a path on the workers, and the other paths are here."""

    command: Sequence[str]
    workers: Sequence[int] | None = None
    env: Mapping[str, str] = field(default_factory=FrozenDict, repr=False)
    sync: str | None = None
    workdir: str | None = None
    setup: str | None = None
    framework: str = "jax"
    self_contained: bool = False
    coordinator_port: int | None = None
    megascale_port: int | None = None
    show: Sequence[int] | None = None
    log_dir: str | None = None
    keep_going: bool = False
    detach: bool = False
    time_limit: float | None = None
    grace: float = GRACE_SECONDS
    silence_limit: float = SILENCE_SECONDS
    create: TpuSpec | None = None
    delete_after: bool = False
    max_preemptions: int | None = None
    retries: int | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        arguments.check_fields(
            self,
            command=arguments.sequence_of(path),  # which refuses NUL
            workers=chosen_ranks,
            env=arguments.mapping_of(arguments.secret_text),
            framework=framework_name,
            show=optional(arguments.collection_of(arguments.whole_number)),
            create=optional(arguments.instance_of(TpuSpec)),
            **dict.fromkeys(("sync", "workdir", "setup", "log_dir"), optional(path)),
            **dict.fromkeys(("self_contained", "keep_going", "detach", "delete_after", "dry_run"), flag),
            **dict.fromkeys(("coordinator_port", "megascale_port"), optional(arguments.port)),
            **dict.fromkeys(("max_preemptions", "retries"), optional(arguments.whole_number)),
            **dict.fromkeys(("grace", "silence_limit"), number),
            time_limit=optional(number),
        )
        if not self.command or not self.command[0]:
            raise InputError("there is no command to run", "Give one, as in `tpuctl run train -- python train.py`.")
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise InputError(f"{quoted(name)} is not a variable's name", "Use letters, digits and underscores.")
            if name in _RESERVED:
                raise InputError(f"`env` cannot set {name}, which is kept for the worker's shell", "Use another name.")
        for name in ("sync", "workdir", "setup"):
            if getattr(self, name) == "":
                raise InputError(f"`{name}` is empty", "Give it a path, or leave it out.")
        for name in ("time_limit", "grace", "silence_limit", "max_preemptions", "retries"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise arguments.wrong_argument(name, "finite, and not negative", getattr(self, name))
        if self.time_limit == 0:
            raise InputError("`time_limit` should be above 0", "Give a longer one, or leave it out.")
        if self.silence_limit < 1:
            raise InputError("`silence_limit` should be at least a second", "Give a longer one, or leave it out.")
        for name in ("delete_after", "max_preemptions", "retries", "dry_run"):
            if (value := getattr(self, name)) is not None and value is not False:
                if self.create is None:
                    raise InputError(f"`{name}` needs `create`", "Add it, or leave that out.")
                if self.detach and name != "dry_run":
                    cause = f"`detach` cannot be combined with `{name}`"
                    raise InputError(cause, "Nothing watches a job that is detached.")


def chosen_ranks(name: str, value: Any) -> tuple[int, ...] | None:
    """None stands for all. An empty choice is refused, so that it is never taken for that."""
    if value is None:
        return None
    if ranks := arguments.collection_of(arguments.whole_number)(name, value):
        return tuple(sorted(set(ranks)))
    raise arguments.wrong_argument(name, "at least one rank", value)


class Job(NamedTuple):
    """`workers` is how many it was started on, and `command` is for people: it may be cut."""

    id: str
    started: float
    workers: int
    command: str
    is_detached: bool
    keeps_going: bool
    grace: float


def new_job(request: JobRequest, workers: int) -> Job:
    now, line = time.time(), shlex.join(request.command)
    job_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{os.urandom(3).hex()}"
    shown = line if len(line) <= _LONGEST_COMMAND else f"{line[:_LONGEST_COMMAND]}..."
    return Job(job_id, now, workers, shown, request.detach, request.keep_going, request.grace)


class RankResult(NamedTuple):
    """`stdout` and `stderr` are the ends of what was read. `ended` is by the worker's clock, and `heard` by ours."""

    rank: int
    name: str
    address: str
    outcome: Outcome = "not-started"
    status: int | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    ended: float = math.inf
    heard: float = math.inf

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


class OutOfReachError(ApiError):
    """No connection was made, or one was lost. A later try may work."""


class LostError(OutOfReachError):
    """A worker was reached, and then lost."""


class InUseError(NotReadyError):
    """Another run's job is on the TPU."""


def outcome_of(error: TpuctlError | None) -> Outcome:
    """That of a whole job, from the error that it ended with."""
    kinds: dict[type[TpuctlError], Outcome] = {WorkerError: "failed", LostError: "lost", InUseError: "running"}
    kinds |= dict.fromkeys((ApiError, GoneError, NotFoundError, NotReadyError), "unreachable")
    if isinstance(error, WorkerError) and error.rank:
        return cast(RankResult, error.rank).outcome
    return next((kinds[kind] for kind in kinds if isinstance(error, kind)), "not-started") if error else "succeeded"


def running_ranks(results: Sequence[RankResult]) -> list[int]:
    return [each.rank for each in results if each.outcome == "running"]


def still_running(jobs: Mapping[Job, Sequence[RankResult]]) -> list[str]:
    """A line for each of these that is."""
    return [
        f"job {job.id} is still running on {ranks_text(ranks)}, and may hold the chips: {job.command}. "
        f"`tpuctl cancel NAME --job {job.id}` ends it"
        for job, results in jobs.items()
        if (ranks := running_ranks(results))
    ]


def first_failure(results: Sequence[RankResult]) -> RankResult | None:
    """A loss counts only if it is the first bad news, since it may take long to notice.

    Among failures the workers' clocks decide, because the news of one may have been queued behind much output.
    """
    bad = [each for each in results if each.outcome in (*_FAULTS, "lost")]
    if not bad:
        return min((each for each in results if each.outcome == "stopped"), key=lambda each: each.ended, default=None)
    earliest = min(bad, key=lambda each: each.heard)
    return earliest if earliest.outcome == "lost" else min(bad, key=lambda each: (each.ended, each.heard))


def verdict(results: Sequence[RankResult], what: str = "the command") -> TpuctlError | None:
    """None if nothing has gone wrong."""
    first = first_failure(results)
    if first is None:
        return None
    others = Counter(each.outcome for each in results if each is not first)
    summary = ", ".join(f"{count} {outcome.replace('-', ' ')}" for outcome, count in others.items())
    rest = f"; other ranks: {summary}" if others else ""
    if first.outcome == "lost":
        cause = f"{first} was lost while {what} ran: the connection broke, or the worker went down{rest}"
        return LostError(cause, "`tpuctl doctor` checks each worker. A job with `detach=True` needs no connection.")
    happened = {
        "failed": f"failed{' first' if others else ''}",
        "timed-out": "reached the time limit",
        "cancelled": "was cancelled",
        "stopped": "was stopped",
    }[first.outcome]
    error = WorkerError(
        f"{what} {happened} on {first}, with status {_status_text(first.status)}{rest}",
        "Raise `time_limit`." if first.outcome == "timed-out" else f"See the output of rank {first.rank}.",
    )
    error.rank = first
    return error


def _status_text(status: int | None) -> str:
    with suppress(ValueError):
        return f"{status} ({signal.Signals((status or 0) - _KILLED_BY).name})"
    return str(status)
