"""What a workload's labels and annotations say of its job, so that any machine can find it. They are of format 1."""

import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, get_args

from tpuctl.core.backends.gke.objects import Workload
from tpuctl.core.backends.gke.run.places import created
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.cluster import OUR_LABELS
from tpuctl.core.inputs.fields import Field
from tpuctl.core.jobs import GRACE_SECONDS
from tpuctl.core.jobs.model import Job, Outcome, RankResult, first_failure
from tpuctl.core.jobs.ranks import parse_ranks, ranks_text
from tpuctl.core.ssh.records import read_job

JOB_LABEL = f"{OUR_LABELS}job"  # on all that we make, with the job's id
RECORD = f"{OUR_LABELS}record"
INCOMPLETE = f"{OUR_LABELS}incomplete"  # until its Secrets and its Service have been made
CANCELLED = f"{OUR_LABELS}cancelled"
ENDING = f"{OUR_LABELS}ending"  # how each rank ended, since most of their pods are then deleted
WORD = f"{OUR_LABELS}word"  # on a pod, for its wrapper
_FORMAT = 1


class Record(NamedTuple):
    """`order` stands for the TPU and the image that were asked for. It `holds` its pods until results are fetched."""

    job: Job
    is_ours: bool = True
    order: str = ""
    holds: bool = False
    retries: int = 0

    @property
    def text(self) -> str:
        more = {"is_ours": self.is_ours, "order": self.order, "holds": self.holds, "retries": self.retries}
        return json.dumps({"format": _FORMAT, **self.job._asdict(), **more})


def annotation(owner: Field, key: str) -> str | None:
    return owner["metadata"]["annotations"][key].optional_text()


def read_record(text: str) -> Record | None:
    """None for one that makes no sense. The id becomes a folder's name here."""
    if not ((job := read_job(text)) and re.fullmatch(r"[0-9a-z-]{1,63}", job.id) and 0 < job.workers <= MAX_DEVICES):
        return None
    about = Field(json.loads(text), f"the record of job {job.id}")
    if about["format"].integer() > _FORMAT:
        raise InputError(f"job {job.id} was submitted by a later tpuctl", "Upgrade tpuctl.")
    is_ours, order = about["is_ours"].flag(), about["order"].optional_text() or ""
    return Record(job, is_ours, order, about["holds"].flag(), about["retries"].integer(0))


def record_of(workload: Workload, workers: int) -> Record:
    """One that another tool submitted gets an id like ours, from its date and its uid."""
    owner = workload.owner
    assert owner
    if record := read_record(annotation(owner, RECORD) or ""):
        return record
    started = timestamp(created(owner)) or 0
    unique = "".join(filter(str.isalnum, owner["metadata"]["uid"].text()))[:6]
    container = workload.pod_groups[0].template.containers[0]
    command = tuple(str(word.value) for key in ("command", "args") for word in container[key].items())
    job_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(started))}-{unique}"
    return Record(Job(job_id, started, workers, command, True, True, GRACE_SECONDS), is_ours=False)


def ending_text(results: Sequence[RankResult]) -> str:
    """Ranks that ended alike share an entry, and the first to fail has its own."""
    first = first_failure(results)
    groups: dict[tuple[object, ...], list[RankResult]] = {}
    for each in results:
        groups.setdefault((each.outcome, each.status, each.interruption, each is first), []).append(each)
    entries = [
        [ranks_text(each.rank for each in group).split()[1], *key[:3], max(_end(each) for each in group)]
        for key, group in groups.items()
    ]
    return json.dumps({"format": _FORMAT, "ranks": entries})


def _end(result: RankResult) -> float:
    return result.ended if result.has_known_end else time.time()


def with_ending(results: Sequence[RankResult], text: str | None) -> list[RankResult]:
    """As they were, if the text makes no sense."""
    with suppress(ValueError, LookupError, TypeError):
        ended = list(results)
        for ranks, outcome, status, interruption, at in json.loads(text or "")["ranks"]:
            known = {"outcome": get_args(Outcome)[get_args(Outcome).index(outcome)], "ended": float(at)}
            for rank in parse_ranks(ranks):
                ended[rank] = ended[rank]._replace(**known, status=status, interruption=interruption, notice="none")
        return ended
    return list(results)
