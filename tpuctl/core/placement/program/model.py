"""A program: what one step sends, and among which partitions. A partition is a row-major place in the mesh."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.placement.mesh import Mesh, brief_text

Groups = tuple[tuple[int, ...], ...]

PERMUTE = "collective-permute"
ALL_TO_ALL_KINDS = ("all-to-all", "ragged-all-to-all")
GATHERS = {"all-gather": 1, "reduce-scatter": 1, "all-reduce": 2}  # and how many gathers each takes
KINDS = (*GATHERS, *ALL_TO_ALL_KINDS, PERMUTE)


@dataclass(frozen=True)
class Collective:
    """All the operations of one kind over the same `groups`, which for a permute are pairs of source and target.

    `count` and `bytes` are totals for one step, on one device. A gather or a reduce-scatter counts its whole array.
    `sizes` has the bytes of each size of operation with its count. Without it, they are all of one size.
    """

    kind: str
    groups: Groups = field(repr=False)
    count: int
    bytes: int
    sizes: tuple[tuple[int, int], ...] = field(default=(), repr=False)

    def time(self, per_byte: float, floor: float) -> float:
        """Of all the operations, none of which takes less than `floor`."""
        sizes = self.sizes or ((self.bytes / (self.count or 1), self.count),)
        return math.fsum(count * max(size * per_byte, floor) for size, count in sizes)

    def axes(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """The axes of a mesh with these sizes along which the members of some group differ.

        >>> Collective("all-gather", ((0, 4), (1, 5), (2, 6), (3, 7)), count=1, bytes=8).axes([2, 2, 2])
        (0,)
        """
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        return tuple(
            axis
            for axis, (stride, size) in enumerate(zip(strides, sizes, strict=True))
            if size > 1 and any((each // stride - group[0] // stride) % size for group in self.groups for each in group)
        )


@dataclass(frozen=True)
class Program:
    """The collectives of one step on so many `devices`. `notes` say what was assumed or left out.

    `mesh` has the names and sizes of the axes that the module was compiled for, where it still names them.
    """

    name: str
    devices: int
    collectives: tuple[Collective, ...]
    mesh: tuple[tuple[str, int], ...] | None = None
    notes: tuple[str, ...] = ()

    def check_fits(self, devices: int) -> None:
        if devices != self.devices:
            raise InputError(
                f"{self.name} is compiled for {counted(self.devices, 'device')}, but the mesh has {devices}",
                "Compile the step for this mesh, or place the mesh that it is compiled for.",
            )

    def mesh_notes(self, mesh: Mesh) -> list[str]:
        """The order of devices serves the program whatever the mesh, but the axes that it is reported in would not."""
        if self.mesh is None or mesh.is_replica_form:
            return []
        names, sizes = zip(*self.mesh, strict=True)
        theirs = [axis for axis in self.mesh if axis[1] > 1]
        ours = [axis for axis in zip(mesh.names, mesh.sizes, strict=True) if axis[1] > 1]
        # A name that the module does not have is only another word for the axis.
        if len(theirs) == len(ours) and all(
            size == own_size and (name == own_name or own_name not in names)
            for (name, size), (own_name, own_size) in zip(theirs, ours, strict=True)
        ):
            return []
        return [f"{self.name} seems to be compiled for the mesh {brief_text(names, sizes)}, and not for {mesh.brief}"]

    def within(self, partitions: Sequence[int]) -> "Program":
        """What stays among some partitions, which are numbered afresh in the order given."""
        numbers = {partition: number for number, partition in enumerate(partitions)}
        kept = []
        for collective in self.collectives:
            parts = (tuple(numbers[each] for each in group if each in numbers) for group in collective.groups)
            if groups := tuple(part for part in parts if len(part) > 1):
                kept.append(replace(collective, groups=groups))
        return replace(self, devices=len(partitions), collectives=tuple(kept), mesh=None)

    def axis_weights(self, sizes: Sequence[int]) -> list[float]:
        """For each axis, the percentage of the bytes that run along it. An all-reduce counts twice."""
        along, total = [0] * len(sizes), 0
        for collective in self.collectives:
            sent = collective.bytes * GATHERS.get(collective.kind, 1)
            total += sent
            for axis in collective.axes(sizes):
                along[axis] += sent
        return [float(f"{100 * sent / (total or 1):.3g}") for sent in along]
