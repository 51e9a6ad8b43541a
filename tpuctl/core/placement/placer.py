"""The placer: from a request and some slices to an assignment, by one strategy or by each of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tpuctl.core.base.arguments import one_of
from tpuctl.core.base.errors import InputError, PlacementError
from tpuctl.core.base.loading import load
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement import BASELINES, STRATEGIES
from tpuctl.core.placement.hosts import have_same_hosts
from tpuctl.core.placement.mesh import Mesh, make_mesh
from tpuctl.core.placement.model import Assignment, rank, with_devices
from tpuctl.core.placement.ranking import best_assignment
from tpuctl.core.placement.request import PlacementRequest, check_request, strategy_name
from tpuctl.core.placement.task import Task, crossing_factors, fit_task

_FAVOURED_WEIGHT = 100
_SAME_REQUEST = "Give a placement of the same mesh on the same slices."


def place(slices: tuple[Slice, ...], request: PlacementRequest) -> Assignment:
    task = _task(slices, request)
    return _by_strategy(task, strategy_name(request), _find_baseline(task))


def improve(
    slices: tuple[Slice, ...],
    request: PlacementRequest,
    devices: Sequence[Device] | None,
    name: str,
    *,
    is_bound: bool,
    keep_hosts: bool,
) -> Assignment:
    """What `auto` makes of a request for which `name` has these `devices`, which bound it or are only a candidate.

    With `keep_hosts`, each place of the mesh stays on the host that it has among those.
    Every process of a job waits for this, so the other strategies are tried only where `name` has no placement.
    """
    task = _task(slices, request)
    if devices is None:
        return best_assignment(task, None)
    return best_assignment(
        task, task.assignment(devices, name), is_bound=is_bound, keeps_its_hosts=keep_hosts, others=()
    )


def place_again(other: Assignment) -> Assignment:
    """What `auto` makes of the same mesh and traffic, on the slices that `other` uses and crossing them as it does."""
    mesh, program = other.mesh, other.program
    weights = program.axis_weights(mesh.sizes) if program else mesh.weights
    is_default = tuple(weights) == make_mesh(mesh.names, mesh.sizes).weights
    stated = dict(zip(mesh.names, weights, strict=True))
    request = PlacementRequest(weights={} if is_default or program else stated, program=program)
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
            favoured = best_assignment(_task_like(best, weights, request), None, others=())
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
        if baseline := _find_baseline(task):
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
        return best_assignment(task, baseline, keeps_its_hosts=baseline is not None and _keeps_its_hosts(task))
    return replace(task.fill(load(f"{STRATEGIES[name]}:place"), name), baseline=baseline)


def _find_baseline(task: Task) -> Assignment | None:
    """The placement that `auto` must not fall behind on any axis, as an assignment of the task's own mesh."""
    baseline = task.request.baseline
    if baseline is None:
        return None
    if isinstance(baseline, Assignment):
        return _moved_onto(task, baseline)
    one_of(BASELINES)("baseline", baseline)
    try:
        return task.fill(load(f"{BASELINES[baseline]}:place"), baseline)
    except PlacementError as refusal:
        raise PlacementError(f"there is no {baseline} placement to start from: {refusal}", refusal.hint) from None


def _keeps_its_hosts(task: Task) -> bool:
    """Whether the baseline is a mesh that JAX gives by default, on whose hosts a data loader then depends."""
    if task.request.baseline != "jax" or task.request.prefer != "gather" or task.request.keep_hosts:
        return False
    return not load(f"{BASELINES['jax']}:needs_splitting")(task.usable[0], task.share)


def _moved_onto(task: Task, baseline: Assignment) -> Assignment:
    """Devices are matched by position, since a capture and the catalog may number them differently."""
    if not _is_same_mesh(baseline.mesh, task.mesh):
        raise InputError(f"`baseline` places the mesh {baseline.mesh.brief}, not {task.mesh.brief}", _SAME_REQUEST)
    theirs, ours = baseline.slices[0], task.slices[0]
    if theirs.generation and ours.generation and theirs.accelerator_type != ours.accelerator_type:
        cause = f"`baseline` is for a {theirs.accelerator_type}, not a {ours.accelerator_type}"
        raise InputError(cause, _SAME_REQUEST)
    moved = task.assignment([_ours(task, each) for each in baseline.devices], "baseline")
    if len(task.usable) > 1 and tuple(cost.slices for cost in moved.costs) != task.factors:
        raise InputError("`baseline` crosses the slices along other axes", "Give the `dcn` that it was made with.")
    return moved


def _is_same_mesh(theirs: Mesh, ours: Mesh) -> bool:
    """TensorFlow's and XLA's formats know only replicas and their cores."""
    if theirs.is_replica_form and theirs.sizes == (ours.replicas, ours.cores_per_replica):
        return True
    return [size for size in theirs.sizes if size > 1] == [size for size in ours.sizes if size > 1]


def _ours(task: Task, device: Device) -> Device:
    for tpu_slice in task.usable:
        if tpu_slice.devices[0].slice == device.slice and device.position in tpu_slice.at:
            return tpu_slice.at[device.position]
    raise InputError(
        f"`baseline` has a device at {device.position} of slice {device.slice}, which this request cannot use",
        _SAME_REQUEST,
    )
