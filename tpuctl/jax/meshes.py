"""The three functions that stand in for JAX's, and `install`."""

import functools
import gc
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
from jax.experimental import mesh_utils

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import counted
from tpuctl.core.base.messages import warn
from tpuctl.jax import originals
from tpuctl.jax.devices import JaxDevice, LiveSlices, by_slice, slice_count
from tpuctl.jax.links import LeaveToJaxError
from tpuctl.jax.ordering import LOG, JaxMesh, Wanted, Weights, device_array, jax_mesh, ordered

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program
    from tpuctl.core.usecases.programs import ProgramSource

# JAX's parameters that are honoured whatever their value. Any other must have its default, or JAX makes the mesh.
_HONOURED = {
    *("axis_sizes", "axis_shapes", "axis_names", "axis_types", "mesh_shape", "dcn_mesh_shape", "devices"),
    *("allow_split_physical_axes", "should_sort_granules_by_key"),
}
_OURS = {"weights": None, "program": None, "keep_hosts": True}
_installed_program: "Program | None" = None
_installed_keep_hosts = True


class _Call(NamedTuple):
    """One call: all of JAX's arguments by name, with `devices` filled in, and then ours."""

    arguments: dict[str, Any]
    weights: Weights | None
    program: "ProgramSource | None"
    keep_hosts: bool


def _replacing(original: Callable[..., Any]) -> Callable[[Callable[[_Call], Any]], Callable[..., Any]]:
    """The result has the signature of the installed JAX's function, since that differs from release to release."""
    signature = inspect.signature(original)

    def decorate(make: Callable[[_Call], Any]) -> Callable[..., Any]:
        @functools.wraps(make)
        def replacement(
            *args: Any,
            weights: Weights | None = None,
            program: "ProgramSource | None" = None,
            keep_hosts: bool = True,
            **kwargs: Any,
        ) -> Any:
            keep_hosts = arguments.flag("keep_hosts", keep_hosts) and _installed_keep_hosts
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.arguments["devices"] is None:
                bound.arguments["devices"] = jax.devices()
            try:
                for name, value in bound.arguments.items():
                    if name not in _HONOURED and value != signature.parameters[name].default:
                        raise LeaveToJaxError(f"tpuctl cannot honour {name}={value}")
                with _no_garbage_collection():
                    return make(_Call(bound.arguments, weights, program, keep_hosts))
            except LeaveToJaxError as reason:
                LOG.info("left a mesh of %s to JAX: %s", counted(len(bound.arguments["devices"]), "device"), reason)
            return original(*bound.args, **bound.kwargs)

        ours = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in _OURS.items()]
        vars(replacement)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *ours])
        return replacement

    return decorate


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A large slice's many small objects would set off collections, each of which walks all of the job's heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_replacing(originals.make_mesh)
def make_mesh(call: _Call) -> Any:
    """As `jax.make_mesh`, with the devices in tpuctl's order. `weights` or `program` say what the traffic is."""
    shape, names, *_ = call.arguments.values()
    sizes, given = _sizes(shape), call.arguments["devices"]
    devices = _exactly(math.prod(sizes), given[: math.prod(sizes)])
    if devices[0].platform == "tpu" and slice_count(devices) > 1:
        raise ValueError("make_mesh takes the devices of one slice. Use create_hybrid_device_mesh for several.")
    live = LiveSlices([devices], given)
    # JAX's mesh of one device checks the names, and has the kind of axes that this release gives by default.
    model = originals.make_mesh((1,) * len(sizes), names, axis_types=call.arguments["axis_types"], devices=devices[:1])
    placed = ordered(_wanted(call, live, sizes, names=model.axis_names), live, jaxs_make_mesh(sizes, devices))
    return jax.sharding.Mesh(placed, model.axis_names, axis_types=model.axis_types)


@_replacing(originals.create_device_mesh)
def create_device_mesh(call: _Call) -> Any:
    """As JAX's `mesh_utils.create_device_mesh`, in tpuctl's order. `weights` or `program` say what the traffic is."""
    sizes = _sizes(call.arguments["mesh_shape"])
    devices = _exactly(math.prod(sizes), call.arguments["devices"])
    live = LiveSlices([devices])
    return ordered(_wanted(call, live, sizes), live, _jaxs(originals.create_device_mesh, call.arguments))


@_replacing(originals.create_hybrid_device_mesh)
def create_hybrid_device_mesh(call: _Call) -> Any:
    """As JAX's `mesh_utils.create_hybrid_device_mesh`, with each slice in tpuctl's order."""
    share, dcn = _sizes(call.arguments["mesh_shape"]), _sizes(call.arguments["dcn_mesh_shape"])
    devices = _exactly(math.prod(share) * math.prod(dcn), call.arguments["devices"])
    if any(getattr(device, "slice_index", None) is None for device in devices) or len(share) != len(dcn):
        raise LeaveToJaxError("the devices have no slice_index, or the two shapes differ in length")
    is_sorted = call.arguments["should_sort_granules_by_key"]
    granules = [_exactly(math.prod(share), each) for each in by_slice(devices, is_sorted=is_sorted)]
    live = LiveSlices(granules)
    sizes = tuple(within * across for within, across in zip(share, dcn, strict=True))
    return ordered(_wanted(call, live, sizes, dcn), live, _jaxs(originals.create_hybrid_device_mesh, call.arguments))


def install(program: "ProgramSource | None" = None, *, keep_hosts: bool = True) -> None:
    """Put these functions in the place of JAX's own.

    `program` then serves each call that states no traffic, and `keep_hosts=False` holds for every call.
    """
    global _installed_program, _installed_keep_hosts
    _installed_keep_hosts = arguments.flag("keep_hosts", keep_hosts)
    _installed_program = None if program is None else _read(program)
    jax.make_mesh = make_mesh
    mesh_utils.create_device_mesh = create_device_mesh
    mesh_utils.create_hybrid_device_mesh = create_hybrid_device_mesh


def jaxs_make_mesh(sizes: Sequence[int], devices: Sequence[JaxDevice]) -> JaxMesh:
    """`jax.make_mesh` decides for itself whether axes may be split."""
    names, kinds = tuple(map(str, range(len(sizes)))), (jax.sharding.AxisType.Auto,) * len(sizes)
    own = {device.id: device for device in devices}

    def as_called() -> Any:
        """JAX may answer with a `Mesh` that it made earlier, of other objects that are equal to these."""
        mesh = originals.make_mesh(sizes, names, axis_types=kinds, devices=devices)
        return device_array([own[device.id] for device in mesh.devices.flat], sizes)

    return jax_mesh(as_called, lambda: originals.create_device_mesh(sizes, devices, allow_split_physical_axes=True))


def _sizes(shape: Any) -> tuple[int, ...]:
    """JAX has its own errors for a bad shape or a wrong count of devices, and callers may depend on them."""
    with suppress(TypeError, ValueError):
        if min(sizes := tuple(map(int, shape))) > 0:
            return sizes
    raise LeaveToJaxError("its shape is not a list of sizes")


def _exactly(count: int, devices: Sequence[JaxDevice]) -> Sequence[JaxDevice]:
    if len(devices) != count:
        raise LeaveToJaxError("its shape does not fit the devices")
    if count == 1:
        raise LeaveToJaxError("one device has only one order")
    return devices


def _jaxs(original: Callable[..., Any], given: dict[str, Any]) -> JaxMesh:
    return jax_mesh(lambda: original(**given), lambda: original(**given | {"allow_split_physical_axes": True}))


def _wanted(
    call: _Call, live: LiveSlices, sizes: tuple[int, ...], dcn: tuple[int, ...] = (), names: Sequence[Any] | None = None
) -> Wanted:
    program = _program(call, live, math.prod(sizes))
    return Wanted(sizes, dcn or (1,) * len(sizes), names, call.weights, program, call.keep_hosts)


def _program(call: _Call, live: LiveSlices, device_count: int) -> "Program | None":
    """The installed one is not meant for a smaller mesh that a job makes on the side."""
    if call.program is not None:
        return _read(call.program)
    installed = _installed_program if call.weights is None else None
    if installed and installed.devices != device_count and not live.is_everyone:
        warn(f"{installed.name} is not used for a mesh of {device_count} devices, since it is for {installed.devices}")
        return None
    return installed


def _read(source: "ProgramSource") -> "Program":
    from tpuctl.core.usecases.programs import read_program

    return read_program(source)
