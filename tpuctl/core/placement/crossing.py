"""Crossing slices: what factor of each axis runs between slices, and which places of the mesh each slice then holds."""

import math
from collections.abc import Sequence

from tpuctl.core.errors import InputError, PlacementError, counted, quoted, suggest
from tpuctl.core.placement.mesh import Mesh, default_axis_name, mesh_text
from tpuctl.core.placement.request import PlacementRequest, filled_sizes, requested_axes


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


def share_of_slice(mesh: Mesh, factors: Sequence[int]) -> Mesh:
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


def crossing_notes(mesh: Mesh, factors: Sequence[int], request: PlacementRequest) -> list[str]:
    """A warning if nobody asked for the busiest axis to cross. A lone first axis is plain data parallelism."""
    busiest = mesh.busiest_axis
    if request.dcn is not None or request.mesh is None or factors[busiest] == 1 or mesh.replicas == mesh.size:
        return []
    axis = mesh_text([mesh.names[busiest]], [mesh.sizes[busiest]])
    return [
        f"the busiest axis, {axis}, crosses {factors[busiest]} slices, where the network is far slower; "
        "say with `dcn` which axis should"
    ]
