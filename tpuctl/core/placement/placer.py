"""The placer: from a request and some slices to an assignment, by one strategy or by each of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tpuctl.core.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.loading import load
from tpuctl.core.placement import STRATEGIES
from tpuctl.core.placement.baselines import find_baseline, keeps_its_hosts
from tpuctl.core.placement.contest import best_assignment
from tpuctl.core.placement.crossing import crossing_factors
from tpuctl.core.placement.hosts import have_same_hosts
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.model import Assignment, rank, with_devices
from tpuctl.core.placement.request import PlacementRequest, check_request, strategy_name
from tpuctl.core.placement.task import Task, fit_task

_FAVOURED_WEIGHT = 100


def place(slices: tuple[Slice, ...], request: PlacementRequest) -> Assignment:
    task = _task(slices, request)
    return _by_strategy(task, strategy_name(request), find_baseline(task))


def improve(
    slices: tuple[Slice, ...],
    request: PlacementRequest,
    devices: Sequence[Device] | None,
    name: str,
    *,
    is_bound: bool,
    keep_hosts: bool,
) -> Assignment:
    """What `auto` makes of a request for which `name` has these `devices`, which bound it or only compete.

    With `keep_hosts`, each place of the mesh stays on the host that it has among those.
    Every process of a job waits for this, so the other strategies take part only where `name` has no placement.
    """
    task = _task(slices, request)
    if devices is None:
        return best_assignment(task, None)
    return best_assignment(
        task, task.assignment(devices, name), is_bound=is_bound, keeps_its_hosts=keep_hosts, rivals=()
    )


def place_again(other: Assignment) -> Assignment:
    """What `auto` makes of the same mesh and traffic, on the slices that `other` uses and crossing them as it does."""
    mesh, program = other.mesh, other.program
    weights = program.axis_weights(mesh.sizes) if program else mesh.weights
    is_guess = tuple(weights) == make_mesh(mesh.names, mesh.sizes).weights
    stated = dict(zip(mesh.names, weights, strict=True))
    request = PlacementRequest(weights={} if is_guess or program else stated, program=program)
    return best_assignment(_task_like(other, weights, request), None)


def alternatives(best: Assignment, *, keep_hosts: bool) -> Iterator[Assignment]:
    """Other placements that are worth timing, the cheapest first. Those with figures of their own come before the rest.

    They are the best with each axis as the busiest, and the ways to reorder the devices of each host or of one axis.
    """
    from tpuctl.core.placement.strategies.reordering import in_ring_order
    from tpuctl.core.placement.strategies.within_hosts import rearrangements

    mesh, found = best.mesh, list(rearrangements(best, only_new_groups=False))
    for axis in mesh.long_axes:
        found += filter(None, [in_ring_order(best, axis, keep_hosts=keep_hosts)])
        if not keep_hosts or best.hosts_used == len(best.slices):
            weights = [_FAVOURED_WEIGHT if other == axis else 1 for other in range(len(mesh.sizes))]
            request = PlacementRequest(weights=dict(zip(mesh.names, weights, strict=True)))
            favoured = best_assignment(_task_like(best, weights, request), None, rivals=())
            found.append(with_devices(best, favoured.devices))
    allowed = (each for each in found if not keep_hosts or have_same_hosts(each.devices, best.devices))
    seen, alike = {best.costs}, []
    for each in sorted(allowed, key=lambda each: rank(each, "gather")):
        if each.costs in seen:
            alike.append(each)
        else:
            seen.add(each.costs)
            yield each
    yield from alike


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


def _task_like(other: Assignment, weights: Sequence[float], request: PlacementRequest) -> Task:
    mesh = replace(other.mesh, weights=tuple(weights))
    usable = tuple(other.slices[index] for index in sorted({device.slice for device in other.devices}))
    factors = tuple(cost.slices for cost in other.costs)
    if math.prod(factors) != len(usable) or any(map(int.__mod__, mesh.sizes, factors)):
        factors = crossing_factors(mesh, request, len(usable))
    return Task(other.slices, usable, mesh, factors, request)


def _task(slices: tuple[Slice, ...], request: PlacementRequest) -> Task:
    check_request(request)
    return fit_task(slices, request, STRATEGIES[strategy_name(request)])


def _by_strategy(task: Task, name: str, baseline: Assignment | None) -> Assignment:
    if name == "auto":
        return best_assignment(task, baseline, keeps_its_hosts=baseline is not None and keeps_its_hosts(task))
    return replace(task.fill(load(f"{STRATEGIES[name]}:place"), name), baseline=baseline)
