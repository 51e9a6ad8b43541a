"""Fitting a request to some slices: the sizes that it leaves out, and what to suggest when it does not fit."""

import math
from collections.abc import Callable, Sequence

from tpuctl.core.errors import InputError, PlacementError, counted
from tpuctl.core.hardware.slices import Slice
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
from tpuctl.core.placement.request import PlacementRequest, filled_sizes, requested_axes

MostReplicas = Callable[[Slice, int, PlacementRequest], int]  # a strategy's count, for replicas of so many cores


def fit_mesh(slices: Sequence[Slice], request: PlacementRequest, most_replicas: MostReplicas) -> Mesh:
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
        most = most_replicas(smallest, cores, request) * len(slices)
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
