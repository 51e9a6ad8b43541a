"""What each axis of a placed mesh costs, worked out from where its devices really are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.cost.figures import FREE, Figures, weighted_mean
from tpuctl.core.placement.cost.samples import Rings
from tpuctl.core.placement.cost.traffic import ring_figures
from tpuctl.core.placement.mesh import Mesh


@dataclass(frozen=True)
class AxisCost:
    """One axis's figures, and the `lower_bound` that no placement could beat, where one is known.

    `slices` counts those that a group crosses. Its figures are the worst within any of them: nothing models the network
    between slices.
    """

    name: str
    size: int
    weight: float
    slices: int
    figures: Figures
    lower_bound: Figures | None

    @property
    def optimal(self) -> bool:
        return self.figures == self.lower_bound

    @property
    def only_crosses(self) -> bool:
        """Whether each member of a group is in a slice of its own, which leaves nothing to measure."""
        return self.size == self.slices > 1


def axis_costs(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]) -> tuple[AxisCost, ...]:
    return tuple(axis_cost(slices, mesh, devices, axis) for axis in range(len(mesh.sizes)))


def axis_cost(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device], axis: int) -> AxisCost:
    first, size = slices[0], mesh.sizes[axis]
    parts, slices_crossed = cut_into_slices(slices, mesh.groups(axis, devices) if size > 1 else [])
    figures = _worst([ring_figures(rings, topology) for rings, topology in parts])
    has_bound = slices_crossed == 1 and not first.topology.twisted
    bound = lower_bounds(size, first.topology, first.devices_per_chip) if has_bound else None
    return AxisCost(mesh.names[axis], size, mesh.weights[axis], slices_crossed, figures, lower_bound=bound)


def overall(costs: Sequence[AxisCost]) -> Figures:
    """An axis that only crosses slices is left out. Its figures are 0 as they are unknown, not as it is free."""
    weights = [0 if cost.only_crosses else cost.weight for cost in costs]
    return weighted_mean([cost.figures for cost in costs], weights)


def cut_into_slices(
    slices: Sequence[Slice], groups: Iterable[Sequence[Device]]
) -> tuple[list[tuple[Rings, Topology]], int]:
    """For each slice, the chips of every group's part in it; and the most slices that one group crosses.

    Slices usually hold the same parts, which are then listed once.
    """
    if len(slices) == 1:
        rings = [[device.coords for device in group] for group in groups]
        return [(rings, slices[0].topology)] if rings else [], 1
    rings_by_slice: dict[int, list[tuple[Coords, ...]]] = defaultdict(list)
    slices_crossed = 1
    for group in groups:
        chips_by_slice = defaultdict(list)
        for device in group:
            chips_by_slice[device.slice].append(device.coords)
        for index, chips in chips_by_slice.items():
            rings_by_slice[index].append(tuple(chips))
        slices_crossed = max(slices_crossed, len(chips_by_slice))
    return list({(tuple(rings), slices[index].topology) for index, rings in rings_by_slice.items()}), slices_crossed


def _worst(figures: Sequence[Figures]) -> Figures:
    gathers, loads, hops = zip(FREE, *figures, strict=True)
    return Figures(max(gathers), max(loads), max(hops))
