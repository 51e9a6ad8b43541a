"""A task: a request that is fitted to its slices, so that any strategy can fill them.

Fitting settles the sizes that the request leaves out, and what factor of each axis runs between slices.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tpuctl.core.base.errors import InputError, PlacementError, blaming, counted, quoted, suggest
from tpuctl.core.base.loading import load
from tpuctl.core.hardware.slices import Device, Slice, slice_of_task
from tpuctl.core.placement.factors import nearest_sizes
from tpuctl.core.placement.mesh import (
    DATA_AXES,
    REPLICA_AXES,
    Mesh,
    brief_text,
    default_axis_name,
    make_mesh,
    mesh_text,
)
from tpuctl.core.placement.model import Assignment, program_notes, topology_notes
from tpuctl.core.placement.request import PlacementRequest, filled_sizes, requested_axes

# Gives the devices in the row-major order of the mesh, and notes on what was given up.
Placer = Callable[[Slice, Mesh, PlacementRequest], tuple[list[Device], list[str]]]


@dataclass(frozen=True)
class Task:
    """`usable` is the part of `slices` that the mesh may take, and `factors` are the slices that each axis crosses."""

    slices: tuple[Slice, ...]
    usable: tuple[Slice, ...]
    mesh: Mesh
    factors: tuple[int, ...]
    request: PlacementRequest

    @cached_property
    def share(self) -> Mesh:
        """The part of the mesh that each slice holds."""
        return _share_of_slice(self.mesh, self.factors)

    def fill(self, placer: Placer, name: str) -> Assignment:
        """The assignment that a strategy's `place` makes, under that `name`."""
        request = self.request
        if request.program and len(self.usable) > 1:  # slices run the same program, so the first stands for all
            request = replace(request, program=request.program.within(self._places[0]))
        devices: list[Device] = []
        notes: list[str] = []
        for index, tpu_slice in enumerate(self.usable):
            if index == 0 or not _have_same_devices(tpu_slice, self.usable[index - 1]):
                placed, given_up = placer(tpu_slice, self.share, request)
                notes += [note for note in given_up if note not in notes]
            else:  # the search would find the same again
                placed = [tpu_slice.at[device.position] for device in placed]
            devices += placed
        if len(self.usable) > 1:
            by_place = dict(zip((place for places in self._places for place in places), devices, strict=True))
            devices = [by_place[place] for place in range(self.mesh.size)]
        return self.assignment(devices, name, notes)

    def assignment(self, devices: Sequence[Device], name: str, notes: Sequence[str] = ()) -> Assignment:
        return Assignment(self.slices, self.mesh, tuple(devices), name, (*self._notes, *notes), self.request.program)

    @cached_property
    def _places(self) -> list[list[int]]:
        return places_by_slice(self.mesh, self.factors)

    @cached_property
    def _notes(self) -> list[str]:
        """Those that hold for any strategy."""
        return [
            *topology_notes(self.slices[0], self.share, self.request.program),
            *_crossing_notes(self.mesh, self.factors, self.request),
            *program_notes(self.request.program, self.mesh, self.usable),
        ]


def fit_task(slices: tuple[Slice, ...], request: PlacementRequest, module: str) -> Task:
    """The strategy in `module` settles how many replicas there are, if the request does not."""
    usable = _usable(slices, request)
    mesh = fit_mesh(usable, request, module)
    return Task(slices, usable, mesh, crossing_factors(mesh, request, len(usable)), request)


def _usable(slices: tuple[Slice, ...], request: PlacementRequest) -> tuple[Slice, ...]:
    if request.within_host is not None:
        with blaming("within_host"):
            return (slice_of_task(slices, request.within_host),)
    kinds = dict.fromkeys(f"{each.accelerator_type or 'a slice'} ({each.topology})" for each in slices)
    if len(kinds) > 1:
        raise PlacementError(
            f"the slices are not alike: {', '.join(kinds)}", "One mesh spans only slices of one type and shape."
        )
    if [each.devices[0].slice for each in slices] != list(range(len(slices))):
        raise InputError("the slices are not numbered as one multislice", "Get them together from find_slices().")
    return slices


def _have_same_devices(first: Slice, second: Slice) -> bool:
    return len(first.devices) == len(second.devices) and all(
        (one.id, one.host, one.position) == (other.id, other.host, other.position)
        for one, other in zip(first.devices, second.devices, strict=True)
    )


def fit_mesh(slices: Sequence[Slice], request: PlacementRequest, module: str) -> Mesh:
    """The whole mesh of a request. Every slice holds an equal share of it, so the smallest one sets the limit."""
    smallest = min(slices, key=lambda tpu_slice: len(tpu_slice.devices))
    available = len(smallest.devices) * len(slices)
    where = _describe(slices, request)
    block_cores = math.prod(request.computation_shape) if request.computation_shape else None
    program = request.program
    leaves_it_open = (request.mesh, request.replicas, request.cores_per_replica, block_cores) == (None,) * 4
    if program and program.mesh and leaves_it_open and program.devices == available:
        names, sizes = [name for name, _ in program.mesh], [size for _, size in program.mesh]
    elif request.mesh is None:
        cores = request.cores_per_replica or block_cores or 1
        most = load(f"{module}:most_replicas")(smallest, cores, request) * len(slices)
        # Where none fits, one on each slice is asked for, so that the refusal says why.
        replicas = request.replicas or most or len(slices)
        if replicas * cores > available:
            raise _too_many_replicas(replicas, cores, most, available=available, where=where)
        names, sizes = list(REPLICA_AXES), [replicas, cores]
    else:
        axes = requested_axes(request.mesh)
        names, sizes = [axis.name for axis in axes], filled_sizes(axes, available)
        needed = math.prod(sizes)
        if needed > available or (needed < available and not request.allow_partial):
            raise _wrong_size(names, sizes, len(slices), available=available, where=where)
    if block_cores is not None and block_cores != math.prod(sizes[1:]):
        raise InputError(
            f"the computation shape holds {counted(block_cores, 'core')}, but a replica has {math.prod(sizes[1:])}",
            "Make them agree, or give only `computation_shape` and `replicas`.",
        )
    if program:
        program.check_fits(math.prod(sizes))
        return make_mesh(names, sizes, dict(zip(names, program.axis_weights(sizes), strict=True)), request.all_to_all)
    return make_mesh(names, sizes, request.weights, request.all_to_all)


def _too_many_replicas(replicas: int, cores: int, most: int, *, available: int, where: str) -> PlacementError:
    alternatives = []
    if most:
        alternatives.append(f"{counted(most, 'replica')} of {counted(cores, 'core')}")
    if replicas <= available:
        alternatives.append(f"{counted(replicas, 'replica')} of {counted(available // replicas, 'core')}")
    return PlacementError(
        f"{replicas} x {counted(cores, 'core')} is {replicas * cores} devices, but {where} has {available}",
        f"At most {' or '.join(alternatives) or f'{available} cores in all'} would fit.",
    )


def _wrong_size(
    names: Sequence[str], sizes: Sequence[int], slice_count: int, *, available: int, where: str
) -> PlacementError:
    needed = math.prod(sizes)
    if needed * slice_count == available:
        axis = next((names.index(name) for name in DATA_AXES if name in names), 0)
        repeated = [size * slice_count if at == axis else size for at, size in enumerate(sizes)]
        hint = f"That fills one slice. To fill them all, set {_changes(names, sizes, repeated)}."
    elif brief_text(names, sizes) == mesh_text(names, sizes):
        hint = f"These would fit: {'; '.join(mesh_text(names, other) for other in nearest_sizes(sizes, available))}."
    else:  # of many axes, those of size 1 are not in use
        in_use = [(name, size) for name, size in zip(names, sizes, strict=True) if size > 1]
        used_names, used_sizes = zip(*in_use, strict=True)
        changes = (_changes(used_names, used_sizes, other) for other in nearest_sizes(used_sizes, available))
        hint = f"Each of these changes would fit: {'; '.join(changes)}."
    if needed < available:
        hint += " Or add `allow_partial=True`."
    cause = f"the mesh {brief_text(names, sizes)} has {counted(needed, 'device')}, but {where} has {available}"
    return PlacementError(cause, hint)


def _changes(names: Sequence[str], old: Sequence[int], new: Sequence[int]) -> str:
    """Axes that have no names can only be given all together."""
    if default_axis_name(0) in names:
        return mesh_text(names, new)
    return ",".join(f"{name}={size}" for name, before, size in zip(names, old, new, strict=True) if size != before)


def _describe(slices: Sequence[Slice], request: PlacementRequest) -> str:
    if request.within_host is not None:
        return f"host {request.within_host}"
    name = slices[0].accelerator_type or f"the {slices[0].topology} slice"
    return name if len(slices) == 1 else f"{len(slices)} x {name}"


def crossing_factors(mesh: Mesh, request: PlacementRequest, slice_count: int) -> tuple[int, ...]:
    """For each axis, the slices that it crosses: those of `dcn`, or else the leading axes take them."""
    if request.dcn is None:
        return tuple(size // share for size, share in zip(mesh.sizes, mesh.share_of(slice_count).sizes, strict=True))
    axes = requested_axes(request.dcn, "dcn")
    names = [axis.name for axis in axes]
    if names == [default_axis_name(axis) for axis in range(len(mesh.names))]:  # a bare factor for each axis
        names = list(mesh.names)
    if unknown := [name for name in names if name not in mesh.names]:
        raise InputError(f"`dcn` names {quoted(unknown[0])}, which is not an axis", suggest(unknown[0], mesh.names))
    given = dict(zip(names, filled_sizes(axes, slice_count), strict=True))
    if (crossed := math.prod(given.values())) != slice_count:
        raise PlacementError(
            f"`dcn` crosses {counted(crossed, 'slice')}, but the mesh is placed on {slice_count}",
            "Make its factors multiply to the number of slices, which `count` sets for a type.",
        )
    for name, size in zip(mesh.names, mesh.sizes, strict=True):
        if size % given.get(name, 1):
            raise PlacementError(
                f"{name}={size} cannot cross {given[name]} slices",
                f"`mesh` gives whole sizes, and `dcn` a factor of each: make {name} a multiple of {given[name]}.",
            )
    return tuple(given.get(name, 1) for name in mesh.names)


def _share_of_slice(mesh: Mesh, factors: Sequence[int]) -> Mesh:
    """The mesh that each slice holds. An axis that only crosses slices sends nothing within one."""
    sizes = tuple(size // factor for size, factor in zip(mesh.sizes, factors, strict=True))
    weights = tuple(weight * (size > 1) for weight, size in zip(mesh.weights, sizes, strict=True))
    return Mesh(mesh.names, sizes, weights, mesh.all_to_all)


def places_by_slice(mesh: Mesh, factors: Sequence[int]) -> list[list[int]]:
    """For each slice, the row-major places of its share, as JAX's `create_hybrid_device_mesh` has them.

    The slices form an array of the `factors`, and along each axis a slice holds successive indexes.

    >>> places_by_slice(Mesh(("a", "b"), (2, 4), (1, 4)), factors=(1, 2))
    [[0, 1, 4, 5], [2, 3, 6, 7]]
    """
    corners, offsets = [0], [0]
    for size, factor in zip(mesh.sizes, factors, strict=True):
        share = size // factor
        corners = [corner * size + part * share for corner in corners for part in range(factor)]
        offsets = [offset * size + index for offset in offsets for index in range(share)]
    return [[corner + offset for offset in offsets] for corner in corners]


def _crossing_notes(mesh: Mesh, factors: Sequence[int], request: PlacementRequest) -> list[str]:
    """A warning if nobody asked for the busiest axis to cross. A lone first axis is plain data parallelism."""
    busiest = mesh.busiest_axis
    if request.dcn is not None or request.mesh is None or factors[busiest] == 1 or mesh.replicas == mesh.size:
        return []
    axis = mesh_text([mesh.names[busiest]], [mesh.sizes[busiest]])
    return [
        f"the busiest axis, {axis}, crosses {factors[busiest]} slices, where the network is far slower; "
        "say with `dcn` which axis should"
    ]
