"""Baselines: the placement that `auto` must not fall behind on any axis, from a strategy or from an assignment."""

from tpuctl.core.errors import InputError, PlacementError, quoted, suggest
from tpuctl.core.hardware.slices import Device
from tpuctl.core.loading import load
from tpuctl.core.placement import BASELINES
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.task import Task

_SAME_REQUEST = "Give a placement of the same mesh on the same slices."


def find_baseline(task: Task) -> Assignment | None:
    """The request's baseline, as an assignment of the task's own mesh."""
    baseline = task.request.baseline
    if baseline is None:
        return None
    if isinstance(baseline, Assignment):
        return _moved_onto(task, baseline)
    if baseline not in BASELINES:
        raise InputError(f"`baseline` cannot be {quoted(baseline)}", suggest(baseline, BASELINES))
    try:
        return task.fill(load(f"{BASELINES[baseline]}:place"), baseline)
    except PlacementError as refusal:
        raise PlacementError(f"there is no {baseline} placement to start from: {refusal}", refusal.hint) from None


def keeps_its_hosts(task: Task) -> bool:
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
