"""A TPU's jobs, as a table or a document."""

import time
from collections.abc import Sequence
from typing import Any

from tpuctl.core.base.arguments import age_text
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.jobs.endings import ending_text
from tpuctl.core.jobs.model import Job, JobResult, running_ranks
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.render.colours import BAD, GOOD, QUIET, UNSETTLED, Styled
from tpuctl.render.jobs import worker_records
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table

_STYLES = {"succeeded": GOOD, "running": UNSETTLED, "cancelled": QUIET, "stopped": QUIET}


def table(results: Sequence[JobResult], screen: Screen) -> str:
    rows = (_row(each.job, each) for each in results if each.job)
    return padded_table(("job", "state", "age", "command", "first_failure"), rows, screen)


def document(results: Sequence[JobResult]) -> dict[str, Any]:
    return {"schema": SCHEMA, "jobs": [_record(each.job, each) for each in results if each.job]}


def _row(job: Job, result: JobResult) -> tuple[object, ...]:
    first, running = result.first_failed, running_ranks(result.workers)
    failure = first and f"rank {first.rank}: {ending_text(first)}"
    if failure and running:
        failure += f"; still running on {ranks_text(running)}"
    state = Styled(result.state, _STYLES.get(result.state, BAD))
    return job.id, state, age_text(max(0, int(time.time() - job.started))), job.line, failure


def _record(job: Job, result: JobResult) -> dict[str, Any]:
    return {
        "id": job.id,
        "command": list(job.command),
        "state": result.state,
        "started": _date(job.started),
        "ended": result.ended and _date(result.ended),
        "first_failed": result.first_failed and result.first_failed.rank,
        "workers": worker_records(result),
    }


def _date(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
