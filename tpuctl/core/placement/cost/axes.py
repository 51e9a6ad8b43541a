"""The figures of a placement, a logical axis at a time. docs/placement.md defines them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.cost.traffic import gather_time, shift_traffic
from tpuctl.core.placement.mesh import Mesh


class Figures(NamedTuple):
    gather: float
    load: float
    hops: float


@dataclass(frozen=True)
class AxisCost:
    """An axis that crosses `slices` is measured within each; nothing models the network between them."""

    name: str
    size: int
    weight: float
    slices: int
    figures: Figures
    lower_bound: Figures | None

    @property
    def optimal(self) -> bool:
        return self.figures == self.lower_bound


def ring_figures(rings: Sequence[Sequence[Coords]], topology: Topology) -> Figures:
    load, hops = shift_traffic(rings, topology)
    return Figures(round(gather_time(rings, topology, load, hops), 6) if hops else 0.0, load, hops)


def axis_costs(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]) -> tuple[AxisCost, ...]:
    costs = []
    for axis, (name, size, weight) in enumerate(zip(mesh.names, mesh.sizes, mesh.weights, strict=True)):
        rings: dict[int, list[tuple[Coords, ...]]] = defaultdict(list)
        crossed = 1
        for group in mesh.groups(axis, devices) if size > 1 else ():
            parts = defaultdict(list)
            for device in group:
                parts[device.slice].append(device.coords)
            for index, chips in parts.items():
                rings[index].append(tuple(chips))
            crossed = max(crossed, len(parts))
        distinct = {(tuple(part), slices[index].topology) for index, part in rings.items()}
        measured = [ring_figures(part, topology) for part, topology in distinct] or [Figures(0.0, 0, 0)]
        worst = Figures(*map(max, zip(*measured, strict=True)))
        provable = crossed == 1 and not slices[0].topology.twisted
        bound = Figures(*lower_bounds(size, slices[0].topology, slices[0].devices_per_chip)) if provable else None
        costs.append(AxisCost(name, size, weight, crossed, worst, bound))
    return tuple(costs)


def weighted_mean(figures: Iterable[Figures], weights: Sequence[float]) -> Figures:
    total = sum(weights) or 1
    columns = zip(*figures, strict=True)
    return Figures(
        *(round(math.fsum(w * v for w, v in zip(weights, column, strict=True)) / total, 5) for column in columns)
    )


def overall(costs: Sequence[AxisCost]) -> Figures:
    return weighted_mean([cost.figures for cost in costs], [cost.weight for cost in costs])


def rank(mean: Sequence[float], prefer: str) -> tuple[float, ...]:
    """Lower is better. A difference past the fourth decimal does not outweigh the next figure."""
    gather, load, hops = mean
    first, second, third = (gather, load, hops) if prefer == "gather" else (load, hops, gather)
    return (
        round(round(first, 5), 4),
        round(second, 4),
        round(third, 4),
        round(first, 12),
        round(second, 12),
        round(third, 12),
    )
