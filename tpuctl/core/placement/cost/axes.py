"""What each axis of a placed mesh costs, worked out from where its devices really are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.cost.figures import FREE, Figures, weighted_mean
from tpuctl.core.placement.cost.traffic import ring_figures
from tpuctl.core.placement.mesh import Mesh

Ring = tuple[Coords, ...]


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


def axis_costs(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]) -> tuple[AxisCost, ...]:
    first = slices[0]
    costs = []
    for axis, (name, size, weight) in enumerate(zip(mesh.names, mesh.sizes, mesh.weights, strict=True)):
        rings_by_slice, slices_crossed = _cut_into_slices(mesh.groups(axis, devices) if size > 1 else [])
        # Slices usually hold the same rings, which are then worked out once.
        distinct = {(tuple(rings), slices[index].topology) for index, rings in rings_by_slice.items()}
        figures = _worst([ring_figures(rings, topology) for rings, topology in distinct])
        has_bound = slices_crossed == 1 and not first.topology.twisted
        bound = lower_bounds(size, first.topology, first.devices_per_chip) if has_bound else None
        costs.append(AxisCost(name, size, weight, slices=slices_crossed, figures=figures, lower_bound=bound))
    return tuple(costs)


def overall(costs: Sequence[AxisCost]) -> Figures:
    return weighted_mean([cost.figures for cost in costs], [cost.weight for cost in costs])


def _cut_into_slices(groups: Sequence[Sequence[Device]]) -> tuple[dict[int, list[Ring]], int]:
    """By the index of a slice, the part of each group that lies in it; and the most slices that one group crosses."""
    rings_by_slice: dict[int, list[Ring]] = defaultdict(list)
    slices_crossed = 1
    for group in groups:
        chips_by_slice = defaultdict(list)
        for device in group:
            chips_by_slice[device.slice].append(device.coords)
        for index, chips in chips_by_slice.items():
            rings_by_slice[index].append(tuple(chips))
        slices_crossed = max(slices_crossed, len(chips_by_slice))
    return rings_by_slice, slices_crossed


def _worst(figures: Sequence[Figures]) -> Figures:
    gathers, loads, hops = zip(FREE, *figures, strict=True)
    return Figures(max(gathers), max(loads), max(hops))
