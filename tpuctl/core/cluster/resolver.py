"""The resolver: it picks the source for some targets, judges what that source sees, and waits.

Sources only describe. Whether a set of slices is usable, which error says most when it is not, and how long to keep
looking are all decided here, from each slice's phase, and so are the same for every source.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import (
    ApiError,
    GarbledReplyError,
    GoneError,
    InputError,
    NotFoundError,
    NotReadyError,
    TpuctlError,
    TransientApiError,
)
from tpuctl.core.base.messages import step, waiting
from tpuctl.core.cluster import COORDINATOR_PORT
from tpuctl.core.cluster.model import Cluster, is_healthy, ranked, with_assumed_topology
from tpuctl.core.cluster.source import Observation, SliceReport, Source
from tpuctl.core.cluster.targets import UNNAMED, Target, not_a_name

T = TypeVar("T")
_MAY_PASS = (NotReadyError, TransientApiError, GarbledReplyError)
_POLLING = Backoff(first=0.5, growth=1.5, longest=10)
_CAUSES_NAMED = 3


class _StoppedError(NotReadyError):
    """Waiting helps only if somebody acts, so the hint is part of the news."""


def choose_source(sources: Sequence[Source], targets: Sequence[Target]) -> Source:
    """The first source that handles each target. It must be the same one for all of them."""
    chosen = list(dict.fromkeys(_source_for(target, sources) for target in targets))
    if len(chosen) > 1:
        first, second, *_ = sorted(chosen, key=sources.index)
        raise InputError(f"{first.takes} cannot be mixed with {second.takes}", "Give only one kind.")
    return chosen[0]


def _source_for(target: Target, sources: Sequence[Source]) -> Source:
    for source in sources:
        if source.handles(target):
            return source
    if target != UNNAMED:
        raise not_a_name(target.name, target.origin)
    raise InputError(
        "no TPU is named, and this is neither a TPU VM nor a GKE pod with TPUs",
        "Give `names` or `from_file`, or set TPU_NAME; a placement can also take `accelerator_type`.",
    )


def resolve_cluster(
    source: Source,
    targets: Sequence[Target],
    deadline: Deadline,
    *,
    wait: bool = False,
    require_healthy: bool = False,
) -> Cluster:
    """All of the slices, or an error. With `wait`, look again until they are ready."""
    is_waiting = wait and source.is_live

    def look() -> Cluster:
        try:
            return cluster_from(source.observe(targets), require_healthy=require_healthy, is_waiting=is_waiting)
        except (NotReadyError, NotFoundError) as error:
            if not source.is_live and "`wait=True`" in error.hint:  # a file never changes
                error.hint = "Save it again once it is ready, or give its name in place of `from_file`."
            raise

    return keep_trying(look, deadline) if is_waiting else look()


def keep_trying(attempt: Callable[[], T], deadline: Deadline) -> T:
    """Try until the deadline, through all that may pass. Only the source's own word ends a wait early."""
    last_news = None
    step("asking the API")

    def goes_on(error: TpuctlError, failures: int) -> bool:
        nonlocal last_news
        if not isinstance(error, _MAY_PASS):
            return False
        news = f"{error}. {error.hint}" if isinstance(error, _StoppedError) else str(error)
        if news != last_news:
            last_news = news
            waiting(news)
        return True

    try:
        return deadline.retry(attempt, _POLLING, goes_on)
    except _MAY_PASS as last:  # which end a wait only at its deadline
        last.args = (f"timed out after {deadline.seconds:g} s: {last}",)
        if type(last) is NotReadyError:
            last.hint = "Try again, or raise `timeout`."
        raise


def cluster_from(observation: Observation, *, require_healthy: bool = False, is_waiting: bool = False) -> Cluster:
    """The cluster if every slice is ready; otherwise the error that says most about what to do next."""
    reports = observation.slices
    unusable = (_error_for(report, require_healthy, is_waiting) for report in reports)
    if errors := [*observation.failures, *filter(None, unusable)]:
        raise _most_urgent(errors, reports)
    member_of = observation.member_of
    first_rank = member_of.slice_id * len(reports[0].tpu.workers) if member_of else 0
    unhealthy = [report for report in reports if not is_healthy(report.tpu.health)]
    notes = [f"{report.condition}; `require_healthy=True` refuses such a TPU" for report in unhealthy]
    notes += filter(None, (_shortage(report) for report in reports if report.was_accepted))
    cluster = Cluster(
        slices=ranked([with_assumed_topology(report.tpu) for report in reports], first_rank),
        coordinator_port=observation.coordinator_port or COORDINATOR_PORT,
        this_rank=None if observation.this_worker is None else first_rank + observation.this_worker,
        member_of=member_of,
    )
    return replace(cluster, notes=(*notes, *_assumptions(cluster), *observation.notes))


def _assumptions(cluster: Cluster) -> Iterator[str]:
    if unordered := [tpu.title for tpu in cluster.slices if tpu.worker_order == "assumed"]:
        yield (
            f"the worker order of {', '.join(unordered)} is assumed: nothing reports it, so the hosts are sorted by "
            "name, and their launch settings are self-contained"
        )
    if cluster.has_separate_slices:
        yield f"these are {len(cluster.slices)} separate one-host slices, and their launch settings run each alone"


def _error_for(report: SliceReport, require_healthy: bool, is_waiting: bool) -> TpuctlError | None:
    phase = report.tpu.phase
    if phase == "gone":
        return GoneError(report.condition, report.advice or "Waiting will not help: delete it and request a new one.")
    if not report.exists:
        return (NotReadyError if is_waiting else NotFoundError)(report.condition, report.advice or "Add `wait=True`.")
    if phase != "ready" or (require_healthy and not is_healthy(report.tpu.health)):
        kind = _StoppedError if phase == "stopped" and report.advice else NotReadyError
        return kind(report.condition, report.advice or "Try again later, or add `wait=True`.")
    if not report.was_accepted and (shortage := _shortage(report)):
        return NotReadyError(shortage, report.advice or "A job on part of a slice hangs. Try again later.")
    return None


def _shortage(report: SliceReport) -> str | None:
    tpu = report.tpu
    if (needed := tpu.hosts_needed) <= len(tpu.hosts):
        return None
    kind = f"a {tpu.accelerator_type}" if tpu.accelerator_type else "its slice"
    return f"{tpu.title} is a partial cluster: it has {len(tpu.hosts)} of the {needed} workers of {kind}"


def _most_urgent(errors: Sequence[TpuctlError], reports: Sequence[SliceReport]) -> TpuctlError:
    """An error about the state of slices names several of them, and carries all that were seen."""
    first = min(errors, key=_urgency)
    if not isinstance(first, (GoneError, NotReadyError)):
        return first
    kind = GoneError if isinstance(first, GoneError) else NotReadyError
    causes = [str(error) for error in errors if isinstance(error, kind)]
    if len(causes) > _CAUSES_NAMED:
        causes[_CAUSES_NAMED:] = [f"and {len(causes) - _CAUSES_NAMED} more"]
    joined = type(first)("; ".join(causes), first.hint)
    joined.slices = tuple(report.tpu for report in reports)
    return joined


def _urgency(error: TpuctlError) -> int:
    """Lowest for what waiting cannot fix, so that one preempted slice ends a wait for the others."""
    if isinstance(error, GoneError):
        return 0
    if isinstance(error, NotFoundError):
        return 1
    if not isinstance(error, _MAY_PASS):
        return 2  # bad input, or a refusal
    if isinstance(error, ApiError):
        return 3
    return 4 if isinstance(error, _StoppedError) else 5
