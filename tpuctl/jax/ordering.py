"""The order of one mesh's live devices, and the line that is logged about it."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, counted, quoted, suggest
from tpuctl.core.base.messages import warn
from tpuctl.core.placement.mesh import AXIS_NAME, default_axis_name
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.placer import improve
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.jax import originals
from tpuctl.jax.devices import JaxDevice, LiveSlices

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program

LOG = logging.getLogger("tpuctl.jax")
_FIGURES = ("gather", "load", "hops", "all-to-all")
Weights = Mapping[Any, float] | Sequence[float]


@dataclass(frozen=True)
class Wanted:
    """A mesh as its caller gave it. `sizes` are whole ones, of which `dcn` says what crosses slices."""

    sizes: tuple[int, ...]
    dcn: tuple[int, ...]
    names: Sequence[Any] | None
    weights: Weights | None
    program: "Program | None"
    keep_hosts: bool


class JaxMesh(NamedTuple):
    """JAX's array of devices if it is let split axes, or None; and whether it accepts the call as it was made."""

    devices: Any
    is_accepted: bool


def jax_mesh(as_called: Callable[[], Any], with_splitting: Callable[[], Any]) -> JaxMesh:
    """Letting JAX split axes changes no answer that it gives without."""
    accepted = originals.unless_refused(as_called)
    return JaxMesh(originals.unless_refused(with_splitting), False) if accepted is None else JaxMesh(accepted, True)


def ordered(wanted: Wanted, live: LiveSlices, jaxs: JaxMesh) -> Any:
    """An array of the devices."""
    assignment = placed(wanted, live, jaxs)
    warn(*assignment.notes)
    if LOG.isEnabledFor(logging.INFO):
        LOG.info("%s", _what_changed(assignment))
    return device_array([live.theirs(device) for device in assignment.devices], wanted.sizes)


def placed(wanted: Wanted, live: LiveSlices, jaxs: JaxMesh) -> Assignment:
    """Its mesh has no axes of size 1, since JAX puts no limit on their number."""
    axes = [axis for axis, size in enumerate(wanted.sizes) if size > 1]
    names, weights = _usable_names(wanted, axes), _weights_by_axis(wanted)
    request = PlacementRequest(
        mesh=[(name, wanted.sizes[axis]) for name, axis in zip(names, axes, strict=True)],
        dcn=[(name, wanted.dcn[axis]) for name, axis in zip(names, axes, strict=True)],
        weights={name: weights[axis] for name, axis in zip(names, axes, strict=True)} if weights else {},
        program=wanted.program,
    )
    theirs = None if jaxs.devices is None else [live.ours(device) for device in jaxs.devices.flat]
    is_bound, keep_hosts = not (weights or wanted.program), wanted.keep_hosts and jaxs.is_accepted
    return improve(live.slices, request, theirs, "jax", is_bound=is_bound, keep_hosts=keep_hosts)


def device_array(devices: Sequence[JaxDevice], sizes: Sequence[int]) -> Any:
    array = numpy.empty(len(devices), dtype=object)
    array[:] = devices
    return array.reshape(sizes)


def _usable_names(wanted: Wanted, axes: Sequence[int]) -> list[str]:
    """JAX takes any value for a name."""
    names = [wanted.names[axis] if wanted.names else None for axis in axes]
    if all(isinstance(name, str) and re.fullmatch(AXIS_NAME, name) for name in names) and len(set(names)) == len(names):
        return list(map(str, names))
    return list(map(default_axis_name, axes))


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


def _what_changed(ours: Assignment) -> str:
    slices, jaxs = ours.slices, ours.baseline
    hardware = f"{f'{len(slices)} x ' * (len(slices) > 1)}{slices[0].accelerator_type} ({slices[0].topology})"
    subject = f"the mesh {ours.mesh} on {hardware}"
    if jaxs is None or jaxs.strategy != "jax":
        return f"placed {subject}, which JAX refuses"
    moved = sum(one != other for one, other in zip(ours.devices, jaxs.devices, strict=True))
    if not moved:
        return f"kept JAX's order for {subject}: none that is cheaper was found"
    if ours.step and jaxs.step and ours.step.seconds < jaxs.step.seconds:
        gains = [f"the step's communication {jaxs.step.seconds:.4g} s -> {ours.step.seconds:.4g} s"]
    else:
        gains = [
            f"{name} {figure} {before:.4g} -> {after:.4g}"
            for name, theirs, own in zip(ours.mesh.names, jaxs.costs, ours.costs, strict=True)
            for figure, before, after in zip(
                _FIGURES, (*theirs.figures, theirs.all_to_all), (*own.figures, own.all_to_all), strict=True
            )
            if before != after
        ]
    return f"moved {moved} of {len(ours.devices)} devices in {subject}; under the model, {', '.join(gains)}"
