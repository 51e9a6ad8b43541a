"""The order of one mesh's live devices, and the line that is logged about it."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy

from tpuctl.core import arguments
from tpuctl.core.errors import InputError, counted, quoted, suggest
from tpuctl.core.messages import warn
from tpuctl.core.placement.mesh import default_axis_name, make_mesh
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.placer import improve
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.jax.devices import LiveSlices

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program

LOG = logging.getLogger("tpuctl.jax")
Weights = Mapping[Any, float] | Sequence[float]


@dataclass(frozen=True)
class Wanted:
    """A mesh as its caller gave it. `sizes` are whole ones, of which `dcn` says what crosses slices."""

    sizes: tuple[int, ...]
    dcn: tuple[int, ...]
    names: Sequence[Any] | None
    weights: Weights | None
    program: "Program | None"


def ordered(wanted: Wanted, live: LiveSlices, jax_mesh: Any) -> Any:
    """An array of the devices. `jax_mesh` is JAX's own, or None if it has none."""
    # The request has no axes of size 1, and no names, since JAX puts no limit on either.
    axes = [axis for axis, size in enumerate(wanted.sizes) if size > 1]
    sizes, weights = [wanted.sizes[axis] for axis in axes], _weights_by_axis(wanted)
    request = PlacementRequest(
        mesh=sizes,
        dcn=[wanted.dcn[axis] for axis in axes],
        weights={default_axis_name(at): weights[axis] for at, axis in enumerate(axes)} if weights else {},
        program=wanted.program,
    )
    jaxs = None if jax_mesh is None else [live.ours(device) for device in jax_mesh.flat]
    assignment = improve(live.slices, request, jaxs, "jax", is_bound=not (weights or wanted.program))
    warn(*assignment.notes)
    if LOG.isEnabledFor(logging.INFO):
        names = [default_axis_name(axis) if wanted.names is None else str(wanted.names[axis]) for axis in axes]
        LOG.info("%s", _what_changed(assignment, names))
    devices = numpy.empty(len(assignment.devices), dtype=object)
    devices[:] = [live.theirs(device) for device in assignment.devices]
    return devices.reshape(wanted.sizes)


def _weights_by_axis(wanted: Wanted) -> list[float] | None:
    """They are given for each axis in order, or in a mapping by name or by index, where the others weigh 1."""
    given, count = wanted.weights, len(wanted.sizes)
    if given is None:
        return None
    if not isinstance(given, Mapping):
        weights = arguments.sequence_of(arguments.number)("weights", given)
        if len(weights) != count:
            cause = f"`weights` has {counted(len(weights), 'number')}, but the mesh has {count} axes"
            raise InputError(cause, "Give one for each axis, those of size 1 too.")
        return list(weights)
    names = wanted.names or [default_axis_name(axis) for axis in range(count)]
    axis_of = {key: axis for keys in (range(count), names) for axis, key in enumerate(keys)}
    by_axis = [1.0] * count
    for key, weight in given.items():
        if key not in axis_of:
            hint = suggest(str(key), map(str, wanted.names or range(count)))
            raise InputError(f"`weights`: a weight names {quoted(key)}, which is not an axis", hint)
        by_axis[axis_of[key]] = arguments.number(f"weights[{quoted(key)}]", weight)
    return by_axis if given else None


def _what_changed(ours: Assignment, names: Sequence[str]) -> str:
    slices, jaxs = ours.slices, ours.baseline
    hardware = f"{f'{len(slices)} x ' * (len(slices) > 1)}{slices[0].accelerator_type} ({slices[0].topology})"
    subject = f"the mesh {make_mesh(names, ours.mesh.sizes)} on {hardware}"
    if jaxs is None or jaxs.strategy != "jax":
        return f"placed {subject}, which JAX refuses"
    moved = sum(one != other for one, other in zip(ours.devices, jaxs.devices, strict=True))
    if not moved:
        return f"kept JAX's order for {subject}: none that is cheaper was found"
    if ours.step and jaxs.step:
        gains = [f"the step's communication {jaxs.step.seconds:.4g} s -> {ours.step.seconds:.4g} s"]
    else:
        gains = [
            f"{name} {figure} {before:.4g} -> {after:.4g}"
            for name, theirs, own in zip(names, jaxs.costs, ours.costs, strict=True)
            for figure, before, after in zip(own.figures._fields, theirs.figures, own.figures, strict=True)
            if not math.isclose(before, after)
        ]
    return f"moved {moved} of {len(ours.devices)} devices in {subject}; under the model, {', '.join(gains)}"
