"""A layout: some slices, a mesh over them, and what its collectives cost on the placement that `assign` gives."""

import math
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.hardware.catalog import Accelerator
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.mesh import Mesh, make_mesh
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.auto.blocks import whole_block
from tpuctl.core.placement.strategies.auto.digit_costs import digit_all_to_all, digit_figures
from tpuctl.core.placement.strategies.auto.side_costs import union_gather
from tpuctl.core.placement.strategies.convention import conventional_digits
from tpuctl.core.placement.strategies.default_weights import default_layout
from tpuctl.core.planning.chips import CHIPS


class Sizes(NamedTuple):
    """A size for each axis, in MaxText's order, which has the busiest last."""

    pipeline: int = 1
    data: int = 1
    fsdp: int = 1
    context: int = 1
    tensor: int = 1
    expert: int = 1

    @property
    def long(self) -> dict[str, int]:
        return {name: size for name, size in zip(self._fields, self, strict=True) if size > 1}

    def over(self, factors: "Sizes") -> "Sizes":
        return Sizes(*map(int.__floordiv__, self, factors))


AXES = Sizes._fields


class Hardware:
    """Some slices of one type. A search asks for its figures many times, so they are worked out once."""

    def __init__(self, accelerator: Accelerator, slices: int) -> None:
        self.accelerator, self.slices = accelerator, slices
        self.chip = CHIPS[accelerator.generation.name]
        self.chips = accelerator.topology.chips * slices
        self.devices = self.chips * accelerator.generation.devices_per_chip
        self._gathers: dict[int, float] = {}

    def least_gather(self, size: int) -> float:
        """Of an axis of that size within a slice."""
        if size not in self._gathers:
            cores = self.accelerator.generation.devices_per_chip
            self._gathers[size] = lower_bounds(size, self.accelerator.topology, cores).gather
        return self._gathers[size]

    def least_all_to_all(self, size: int) -> float:
        """A group has some side of s chips, whose middle link carries s/4 of a member's bytes, or s/8 round a ring."""
        topology, cores = self.accelerator.topology, self.accelerator.generation.devices_per_chip
        side = math.ceil((size / cores) ** (1 / topology.dimensions) - 1e-9)
        rings = [each for each, wraps in zip(topology.shape, topology.wrap, strict=True) if wraps or topology.twisted]
        return float(cores * min([side * side // 4 / side, *(each / 8 for each in rings)]))


class Links(NamedTuple):
    """The time of each collective within a slice, in its bytes over one link's bandwidth, as the cost model has it."""

    weights: float = 0  # a gather over fsdp, context and expert, which all hold parts of a dense weight
    expert_weights: float = 0  # over fsdp and context
    data: float = 0
    context: float = 0
    tensor: float = 0
    expert: float = 0  # an all-to-all
    pipeline: float = 0  # a shift


class Layout(NamedTuple):
    """`crossing` has the factor of each axis that runs between slices."""

    hardware: Hardware
    mesh: Sizes
    crossing: Sizes
    links: Links

    @property
    def within(self) -> Sizes:
        return self.mesh.over(self.crossing)


def crossing_of(mesh: Sizes, slices: int) -> Sizes | None:
    """The leading axes take the slices. None if some would be left to context, tensor or expert.

    >>> crossing_of(Sizes(data=2, fsdp=64, tensor=4), slices=4).long
    {'data': 2, 'fsdp': 2}
    """
    factors = []
    for size in (mesh.pipeline, mesh.data, mesh.fsdp):
        factors.append(math.gcd(size, slices))
        slices //= factors[-1]
    return Sizes(*factors) if slices == 1 else None


def at_best(hardware: Hardware, mesh: Sizes, crossing: Sizes) -> Layout:
    """With links that no placement can beat."""
    _, data, fsdp, context, tensor, expert = mesh.over(crossing)
    gathers = map(hardware.least_gather, (fsdp * context * expert, fsdp * context, data, context, tensor))
    return Layout(hardware, mesh, crossing, Links._make((*gathers, hardware.least_all_to_all(expert), 0)))


def conventional(layout: Layout) -> Layout:
    """With the links of JAX's placement, which is far quicker to find than `assign`'s, and often as good."""
    return layout._replace(links=_links(layout.hardware.accelerator, share_of(layout), is_searched=False))


def placed(layout: Layout) -> Layout:
    """With the links of the placement that `assign` gives by default."""
    return layout._replace(links=_links(layout.hardware.accelerator, share_of(layout), is_searched=True))


def share_of(layout: Layout) -> Mesh:
    """The axes within a slice, with the weights that the whole mesh gives them. Only the ratios of those count."""
    whole, within = layout.mesh.long, layout.within.long
    weights = dict(zip(whole, make_mesh(list(whole), list(whole.values())).weights, strict=True))
    lightest = min((weights[name] for name in within), default=1)
    return make_mesh(list(within), list(within.values()), {name: weights[name] / lightest for name in within})


@lru_cache(maxsize=1024)
def _links(accelerator: Accelerator, mesh: Mesh, *, is_searched: bool) -> Links:
    if not mesh.names:
        return Links()
    tpu_slice = Slice(accelerator.topology, accelerator.generation.devices_per_chip, (), accelerator.generation)
    if is_searched:
        (block, axes), _ = default_layout(tpu_slice, mesh, PlacementRequest())
    else:
        block, axes = whole_block(tpu_slice), tuple(conventional_digits(mesh.sizes, tpu_slice))

    def gather(*over: str) -> float:
        chosen = [axis for axis, name in enumerate(mesh.names) if name in over]
        if len(chosen) > 1:
            return union_gather(axes, chosen, block.lines)
        return digit_figures(axes[chosen[0]], block.lines).gather if chosen else 0

    return Links(
        weights=gather("fsdp", "context", "expert"),
        expert_weights=gather("fsdp", "context"),
        data=gather("data"),
        context=gather("context"),
        tensor=gather("tensor"),
        expert=digit_all_to_all(axes[-1], block.lines) if "expert" in mesh.names else 0,
        pipeline=digit_figures(axes[0], block.lines).load if "pipeline" in mesh.names else 0,
    )
