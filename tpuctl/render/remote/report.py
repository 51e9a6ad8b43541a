"""The report of `tpuctl run`: how the job ended on each worker."""

from collections.abc import Sequence
from typing import Any

from tpuctl.core.inputs import SCHEMA
from tpuctl.core.remote.jobs.records import Job
from tpuctl.core.remote.jobs.results import RankResult, first_failure


def document(job: Job | None, results: Sequence[RankResult]) -> dict[str, Any]:
    first = first_failure(results)
    return {
        "schema": SCHEMA,
        "job": job.id if job else None,
        "first_failed": first.machine.rank if first and first.outcome != "stopped" else None,
        "workers": [_record(result) for result in results],
    }


def _record(result: RankResult) -> dict[str, Any]:
    machine = result.machine
    return {
        "rank": machine.rank,
        "status": result.status,
        "outcome": result.outcome,
        "name": machine.name,
        "address": machine.address,
    }
