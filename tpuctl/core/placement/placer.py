"""From a request and some slices to an assignment: settle the mesh, check that it fits, and call the strategy."""

import importlib
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, cast

from tpuctl.core.errors import InputError, PlacementError, counted, quoted, suggest
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement import ORDERS, PREFERENCES, STRATEGIES
from tpuctl.core.placement.mesh import REPLICA_AXES, Mesh, make_mesh, mesh_text, nearest_sizes, parse_mesh
from tpuctl.core.placement.model import Assignment, PlacementRequest, find_host, topology_notes


class Strategy(Protocol):
    def place(self, part: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
        """Devices in the row-major order of `mesh`, and notes on what was given up."""

    def most_replicas(self, part: Slice, cores: int, request: PlacementRequest) -> int: ...


def assign(slices: Slice | Sequence[Slice], request: PlacementRequest | None = None) -> Assignment:
    """Place a request on a slice or a multislice. With no request, each device is a replica."""
    request = request or PlacementRequest()
    whole = (slices,) if isinstance(slices, Slice) else tuple(slices)
    _check(request)
    name = request.strategy or ("tensorflow" if _tensorflow_options(request) else "auto")
    usable = _usable(whole, request)
    mesh = _mesh(usable, request, _strategy(name))
    share = mesh.share_of(len(usable))
    devices: list[Device] = []
    notes = topology_notes(whole[0])
    for index, part in enumerate(usable):
        if index == 0 or not _same_devices(part, usable[index - 1]):
            placed, given_up = _strategy(name).place(part, share, request)
            notes += [note for note in given_up if note not in notes]
        else:
            placed = [part.at[device.position] for device in placed]
        devices += placed
    return Assignment(whole, mesh, tuple(devices), name, tuple(notes))


def compare(
    slices: Slice | Sequence[Slice], request: PlacementRequest | None = None
) -> dict[str, Assignment | PlacementError]:
    """Each strategy's assignment of one mesh, or its refusal."""
    request = request or PlacementRequest()
    mesh = assign(slices, request).mesh
    if request.mesh is None:
        request = replace(request, replicas=mesh.replicas, cores_per_replica=mesh.cores_per_replica)
    plain = replace(request, computation_shape=None, computation_stride=None, order=None)
    results: dict[str, Assignment | PlacementError] = {}
    for name in STRATEGIES:
        try:
            results[name] = assign(slices, replace(request if name == "tensorflow" else plain, strategy=name))
        except PlacementError as refusal:
            results[name] = refusal
    return results


def _strategy(name: str) -> Strategy:
    return cast(Strategy, importlib.import_module(STRATEGIES[name]))


def _tensorflow_options(request: PlacementRequest) -> bool:
    return bool(request.computation_shape or request.computation_stride or request.order not in (None, "auto"))


def _check(request: PlacementRequest) -> None:
    choices = (
        ("strategy", request.strategy, STRATEGIES),
        ("order", request.order, ORDERS),
        ("preference", request.prefer, PREFERENCES),
    )
    for noun, value, known in choices:
        if value is not None and value not in known:
            raise InputError(f"unknown {noun} {quoted(value)}", suggest(value, known))
    for noun, count in (("replicas", request.replicas), ("cores per replica", request.cores_per_replica)):
        if count is not None and count < 1:
            raise InputError(f"{count} {noun} is not a positive count", "Ask for at least 1.")
        if count is not None and request.mesh is not None:
            raise InputError(
                "--mesh cannot be combined with --replicas or --cores-per-replica", "Give one or the other."
            )
    for noun, sides in (("shape", request.computation_shape), ("stride", request.computation_stride)):
        if sides is not None and (len(sides) != 4 or min(sides) < 1):
            raise InputError(
                f"the computation {noun} {quoted(list(sides))} is not four positive numbers",
                "Write X,Y,Z,CORES, such as 2,2,1,1.",
            )
    if _tensorflow_options(request) and request.strategy not in (None, "tensorflow"):
        raise InputError(
            f"--strategy {request.strategy} takes no --computation-shape, --computation-stride or --order",
            "Drop them, or use --strategy tensorflow.",
        )


def _usable(slices: tuple[Slice, ...], request: PlacementRequest) -> tuple[Slice, ...]:
    if request.within_host is not None:
        return (find_host(slices, request.within_host),)
    kinds = dict.fromkeys(f"{part.accelerator_type or 'a slice'} ({part.topology})" for part in slices)
    if len(kinds) > 1:
        raise PlacementError(
            f"the slices are not alike: {', '.join(kinds)}", "One mesh spans only slices of one type and shape."
        )
    if [part.devices[0].slice for part in slices] != list(range(len(slices))):
        raise InputError("the slices are not numbered as one multislice", "Get them together from find_slices().")
    return slices


def _same_devices(first: Slice, second: Slice) -> bool:
    return [(d.id, d.host, d.position) for d in first.devices] == [(d.id, d.host, d.position) for d in second.devices]


def _mesh(slices: tuple[Slice, ...], request: PlacementRequest, strategy: Strategy) -> Mesh:
    smallest = min(slices, key=lambda part: len(part.devices))
    available = len(smallest.devices) * len(slices)
    where = _describe(slices, request)
    block = math.prod(request.computation_shape) if request.computation_shape else None
    if request.mesh is None:
        cores = request.cores_per_replica or block or 1
        most = strategy.most_replicas(smallest, cores, request) * len(slices)
        names, sizes = list(REPLICA_AXES), [request.replicas or most or len(slices), cores]
        if math.prod(sizes) > available:
            fits = [f"{counted(most, 'replica')} of {counted(cores, 'core')}"] if most else []
            if sizes[0] <= available:
                fits.append(f"{counted(sizes[0], 'replica')} of {counted(available // sizes[0], 'core')}")
            raise PlacementError(
                f"{sizes[0]} x {counted(cores, 'core')} is {math.prod(sizes)} devices, but {where} has {available}",
                f"At most {' or '.join(fits or [f'{available} cores in all'])} would fit.",
            )
    else:
        names, sizes = _filled(request.mesh, available, where, request.allow_partial)
    if block is not None and block != math.prod(sizes[1:]):
        raise InputError(
            f"the computation shape holds {counted(block, 'core')}, but a replica has {math.prod(sizes[1:])}",
            "Make them agree, or give only --computation-shape and --replicas.",
        )
    return make_mesh(names, sizes, request.weights)


def _filled(text: str, available: int, where: str, allow_partial: bool) -> tuple[list[str], list[int]]:
    names, written = parse_mesh(text)
    sizes = [max(1, available // -math.prod(written)) if size == -1 else size for size in written]
    needed = math.prod(sizes)
    if needed > available or (needed < available and not allow_partial):
        shapes = "; ".join(mesh_text(names, other) for other in nearest_sizes(sizes, available))
        partial = " Or add --allow-partial." if needed < available else ""
        raise PlacementError(
            f"the mesh {mesh_text(names, sizes)} has {counted(needed, 'device')}, but {where} has {available}",
            f"These would fit: {shapes}.{partial}",
        )
    return names, sizes


def _describe(slices: tuple[Slice, ...], request: PlacementRequest) -> str:
    if request.within_host is not None:
        return f"host {request.within_host}"
    name = slices[0].accelerator_type or f"the {slices[0].topology} slice"
    return name if len(slices) == 1 else f"{len(slices)} x {name}"
