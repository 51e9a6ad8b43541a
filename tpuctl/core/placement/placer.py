"""The placer: from a request and some slices to an assignment. It fits the mesh, and has a strategy fill each slice."""

import importlib
from dataclasses import replace
from typing import Protocol, cast

from tpuctl.core.errors import InputError, PlacementError, blaming
from tpuctl.core.hardware.slices import Device, Slice, slice_of_task
from tpuctl.core.placement import STRATEGIES
from tpuctl.core.placement.fitting import fit_mesh
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, topology_notes
from tpuctl.core.placement.request import PlacementRequest, check_request, strategy_name


class Strategy(Protocol):
    """A module that can place a mesh on one slice."""

    def place(self, tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
        """Devices in the row-major order of `mesh`, and notes on what was given up."""

    def most_replicas(self, tpu_slice: Slice, cores: int, request: PlacementRequest) -> int:
        """How many replicas of that many cores it could place."""


def place(slices: tuple[Slice, ...], request: PlacementRequest) -> Assignment:
    check_request(request)
    name = strategy_name(request)
    strategy = cast(Strategy, importlib.import_module(STRATEGIES[name]))
    usable = _usable(slices, request)
    mesh = fit_mesh(usable, request, strategy.most_replicas)
    share = mesh.share_of(len(usable))
    devices: list[Device] = []
    notes = topology_notes(slices[0])
    for index, tpu_slice in enumerate(usable):
        if index == 0 or not _have_same_devices(tpu_slice, usable[index - 1]):
            placed, given_up = strategy.place(tpu_slice, share, request)
            notes += [note for note in given_up if note not in notes]
        else:  # the search would find the same again
            placed = [tpu_slice.at[device.position] for device in placed]
        devices += placed
    return Assignment(slices, mesh, tuple(devices), name, tuple(notes))


def place_with_each_strategy(
    slices: tuple[Slice, ...], request: PlacementRequest
) -> dict[str, Assignment | PlacementError]:
    # Strategies differ in how many replicas they fit, so the request's own settles the mesh for all of them.
    mesh = place(slices, request).mesh
    if request.mesh is None:
        request = replace(request, replicas=mesh.replicas, cores_per_replica=mesh.cores_per_replica)
    without_tensorflows_options = replace(request, computation_shape=None, computation_stride=None, order=None)
    results: dict[str, Assignment | PlacementError] = {}
    for name in STRATEGIES:
        options = request if name == "tensorflow" else without_tensorflows_options
        try:
            results[name] = place(slices, replace(options, strategy=name))
        except PlacementError as refusal:
            results[name] = refusal
    return results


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
