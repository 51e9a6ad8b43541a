"""Fitting a request to some slices: the sizes that it leaves out, and what to suggest when it does not fit."""

import math
from collections.abc import Callable, Sequence

from tpuctl.core.errors import InputError, PlacementError, counted
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.placement.factors import nearest_sizes
from tpuctl.core.placement.mesh import REPLICA_AXES, Mesh, make_mesh, mesh_text
from tpuctl.core.placement.request import FILL, Axis, PlacementRequest, requested_axes

MostReplicas = Callable[[Slice, int, PlacementRequest], int]  # a strategy's count, for replicas of so many cores


def fit_mesh(slices: Sequence[Slice], request: PlacementRequest, most_replicas: MostReplicas) -> Mesh:
    """The whole mesh of a request. Every slice holds an equal share of it, so the smallest one sets the limit."""
    smallest = min(slices, key=lambda tpu_slice: len(tpu_slice.devices))
    available = len(smallest.devices) * len(slices)
    where = _describe(slices, request)
    block_cores = math.prod(request.computation_shape) if request.computation_shape else None
    if request.mesh is None:
        cores = request.cores_per_replica or block_cores or 1
        most = most_replicas(smallest, cores, request) * len(slices)
        # Where none fits, one on each slice is asked for, so that the refusal says why.
        replicas = request.replicas or most or len(slices)
        if replicas * cores > available:
            raise _too_many_replicas(replicas, cores, most, available=available, where=where)
        names, sizes = list(REPLICA_AXES), [replicas, cores]
    else:
        axes = requested_axes(request.mesh)
        names, sizes = [axis.name for axis in axes], _filled_sizes(axes, available)
        needed = math.prod(sizes)
        if needed > available or (needed < available and not request.allow_partial):
            raise _wrong_size(names, sizes, available=available, where=where)
    if block_cores is not None and block_cores != math.prod(sizes[1:]):
        raise InputError(
            f"the computation shape holds {counted(block_cores, 'core')}, but a replica has {math.prod(sizes[1:])}",
            "Make them agree, or give only `computation_shape` and `replicas`.",
        )
    return make_mesh(names, sizes, request.weights)


def _filled_sizes(axes: Sequence[Axis], available: int) -> list[int]:
    fixed = math.prod(axis.size for axis in axes if axis.size != FILL)
    filling = max(1, available // fixed)
    return [filling if axis.size == FILL else axis.size for axis in axes]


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


def _wrong_size(names: Sequence[str], sizes: Sequence[int], *, available: int, where: str) -> PlacementError:
    needed = math.prod(sizes)
    hint = f"These would fit: {'; '.join(mesh_text(names, other) for other in nearest_sizes(sizes, available))}."
    if needed < available:
        hint += " Or add `allow_partial=True`."
    cause = f"the mesh {mesh_text(names, sizes)} has {counted(needed, 'device')}, but {where} has {available}"
    return PlacementError(cause, hint)


def _describe(slices: Sequence[Slice], request: PlacementRequest) -> str:
    if request.within_host is not None:
        return f"host {request.within_host}"
    name = slices[0].accelerator_type or f"the {slices[0].topology} slice"
    return name if len(slices) == 1 else f"{len(slices)} x {name}"
