"""What each axis of a placed mesh costs, worked out from where its devices really are."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.cost.figures import FREE, GATHER_DECIMALS, Figures, weighted_mean
from tpuctl.core.placement.cost.samples import Rings
from tpuctl.core.placement.cost.traffic import figures_and_penalty
from tpuctl.core.placement.mesh import Mesh


class Limit(NamedTuple):
    """The most that one axis may cost."""

    gather: float = math.inf
    all_to_all: float = math.inf


@dataclass(frozen=True)
class AxisCost:
    """One axis's figures, and the `lower_bound` that no placement could beat, where one is known.

    `slices` counts those that a group crosses. Its figures are the worst within any of them. An axis that carries
    all-to-all has the time of one in `all_to_all`, in the unit of its gather.
    """

    name: str
    size: int
    weight: float
    slices: int
    figures: Figures
    lower_bound: Figures | None
    all_to_all: float | None = None
    penalty: float = field(default=0.0, repr=False)  # for scattered groups; only searches add it to the gather

    @property
    def optimal(self) -> bool:
        """For a gather and a shift along this axis alone. That says nothing of an all-to-all, or of the other axes."""
        return self.figures == self.lower_bound

    @property
    def ranked(self) -> Figures:
        """The figures that it is ranked by, in which any all-to-all takes the place of the gather."""
        return self.figures if self.all_to_all is None else self.figures._replace(gather=self.all_to_all)

    def as_limit(self) -> Limit:
        return Limit(self.figures.gather, math.inf if self.all_to_all is None else self.all_to_all)

    def keeps(self, limit: Limit) -> bool:
        return self.figures.gather <= limit.gather and (self.all_to_all or 0) <= limit.all_to_all

    @property
    def only_crosses(self) -> bool:
        """Whether each member of a group is in a slice of its own, which leaves nothing to measure."""
        return self.size == self.slices > 1


def axis_costs(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]) -> tuple[AxisCost, ...]:
    return tuple(axis_cost(slices, mesh, devices, axis) for axis in range(len(mesh.sizes)))


def axis_cost(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device], axis: int) -> AxisCost:
    first, size = slices[0], mesh.sizes[axis]
    parts, slices_crossed = cut_into_slices(slices, mesh.groups(axis, devices) if size > 1 else [])
    found = [figures_and_penalty(rings, topology) for rings, topology in parts]
    figures, penalty = _worst([each for each, _ in found]), max((each for _, each in found), default=0.0)
    bound = lower_bounds(size, first.topology, first.devices_per_chip) if slices_crossed == 1 else None
    all_to_all = None
    if mesh.names[axis] in mesh.all_to_all:
        from tpuctl.core.placement.cost.all_to_all import all_to_all_load

        all_to_all = round(max((all_to_all_load(*part) for part in parts), default=0.0), GATHER_DECIMALS)
    return AxisCost(mesh.names[axis], size, mesh.weights[axis], slices_crossed, figures, bound, all_to_all, penalty)


def overall(costs: Sequence[AxisCost], *, with_penalties: bool = False) -> Figures:
    """An axis that only crosses slices is left out. Its figures are 0 as they are unknown, not as it is free."""
    weights = [0 if cost.only_crosses else cost.weight for cost in costs]
    figures = [cost.ranked._replace(gather=cost.ranked.gather + cost.penalty * with_penalties) for cost in costs]
    return weighted_mean(figures, weights)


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
