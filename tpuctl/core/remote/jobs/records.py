"""A job's record, which each of its workers keeps so that any machine can find the job. Its reader and its writer."""

import json
import os
import shlex
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tpuctl.core.remote.jobs.request import JobRequest
from tpuctl.core.remote.ssh.shell import Shell

_LONGEST_COMMAND = 200


class Job(NamedTuple):
    """`workers` is how many it was started on, and `command` is for people: it may be cut."""

    id: str
    started: float
    workers: int
    command: str
    is_detached: bool
    keeps_going: bool
    grace: float

    def to_text(self) -> str:
        return json.dumps(self._asdict())


class Record(NamedTuple):
    """A job on one worker. Its `condition` is running, ended, or lost: its supervisor went without a word."""

    job: Job
    shell: Shell
    condition: str


def new_job(request: JobRequest, workers: int) -> Job:
    now, line = time.time(), shlex.join(request.command)
    job_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{os.urandom(3).hex()}"
    shown = line if len(line) <= _LONGEST_COMMAND else f"{line[:_LONGEST_COMMAND]}..."
    return Job(job_id, now, workers, shown, request.detach, request.keep_going, request.grace)


def records_by_job(shells: Iterable[Shell]) -> dict[Job, list[Record]]:
    """What the workers had when they were reached, with the latest job last."""
    found: dict[Job, list[Record]] = {}
    for shell in shells:
        for text in shell.greeting.texts("job"):
            condition, _, about = text.partition(" ")
            if job := _read_job(about):
                found.setdefault(job, []).append(Record(job, shell, condition))
    return dict(sorted(found.items(), key=lambda item: item[0].started))


def running_ranks(records: Iterable[Record]) -> list[int]:
    return [record.shell.machine.rank for record in records if record.condition == "running"]


def _read_job(text: str) -> Job | None:
    """None for a record that a full disk has cut short."""
    with suppress(ValueError, LookupError, TypeError):
        about = json.loads(text)
        return Job(
            id=str(about["id"]),
            started=float(about["started"]),
            workers=int(about["workers"]),
            command=str(about["command"]),
            is_detached=bool(about["is_detached"]),
            keeps_going=bool(about["keeps_going"]),
            grace=float(about["grace"]),
        )
    return None
