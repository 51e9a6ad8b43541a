"""A task: a request that is fitted to its slices, so that any strategy can fill them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tpuctl.core.errors import InputError, PlacementError, blaming
from tpuctl.core.hardware.slices import Device, Slice, slice_of_task
from tpuctl.core.loading import load
from tpuctl.core.placement.crossing import crossing_factors, crossing_notes, places_by_slice, share_of_slice
from tpuctl.core.placement.fitting import fit_mesh
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment, program_notes, topology_notes
from tpuctl.core.placement.request import PlacementRequest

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
        return share_of_slice(self.mesh, self.factors)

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
            *crossing_notes(self.mesh, self.factors, self.request),
            *program_notes(self.request.program, self.mesh, self.usable),
        ]


def fit_task(slices: tuple[Slice, ...], request: PlacementRequest, module: str) -> Task:
    """The strategy in `module` settles how many replicas there are, if the request does not."""
    usable = _usable(slices, request)
    mesh = fit_mesh(usable, request, load(f"{module}:most_replicas"))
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
