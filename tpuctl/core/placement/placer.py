"""The placer: from a request and some slices to an assignment, by one strategy or by each of them."""

from collections.abc import Sequence
from dataclasses import replace

from tpuctl.core.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement import STRATEGIES
from tpuctl.core.placement.baselines import find_baseline
from tpuctl.core.placement.contest import best_assignment
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.request import PlacementRequest, check_request, strategy_name
from tpuctl.core.placement.task import Task, fit_task


def place(slices: tuple[Slice, ...], request: PlacementRequest) -> Assignment:
    task = _task(slices, request)
    return _by_strategy(task, strategy_name(request), find_baseline(task))


def improve(
    slices: tuple[Slice, ...], request: PlacementRequest, devices: Sequence[Device] | None, name: str, *, is_bound: bool
) -> Assignment:
    """What `auto` makes of a request for which `name` has these `devices`, which bound it or only compete.

    Every process of a job waits for this, so the other strategies take part only where `name` has no placement.
    """
    task = _task(slices, request)
    if devices is None:
        return best_assignment(task, None)
    return best_assignment(task, task.assignment(devices, name), is_bound=is_bound, rivals=())


def place_with_each_strategy(
    slices: tuple[Slice, ...], request: PlacementRequest
) -> dict[str, Assignment | PlacementError]:
    """And the baseline, if it is none of them. One that refuses the mesh bounds nothing."""
    # Strategies differ in how many replicas they fit, so the request's own settles the mesh for all of them.
    task = _task(slices, request)
    baseline: Assignment | None = None
    extra: dict[str, Assignment | PlacementError] = {}
    try:
        if baseline := find_baseline(task):
            extra[baseline.strategy] = baseline
    except PlacementError as refusal:
        extra[str(request.baseline)] = refusal
    results: dict[str, Assignment | PlacementError] = {}
    for name in STRATEGIES:
        try:
            results[name] = _by_strategy(task, name, baseline)
        except PlacementError as refusal:
            if name == strategy_name(request):
                raise
            results[name] = refusal
    return results | {name: result for name, result in extra.items() if name not in results}


def _task(slices: tuple[Slice, ...], request: PlacementRequest) -> Task:
    check_request(request)
    return fit_task(slices, request, STRATEGIES[strategy_name(request)])


def _by_strategy(task: Task, name: str, baseline: Assignment | None) -> Assignment:
    if name == "auto":
        return best_assignment(task, baseline)
    return replace(task.fill(STRATEGIES[name], name), baseline=baseline)
