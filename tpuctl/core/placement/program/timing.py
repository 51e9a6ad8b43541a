"""The model of a step: the sum of its collectives' times, with no overlap and no latency. See docs/programs.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.axes import cut_into_slices
from tpuctl.core.placement.cost.exchange import exchange_load
from tpuctl.core.placement.cost.samples import Rings
from tpuctl.core.placement.cost.traffic import gather_time, message_traffic
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.program.model import GATHERS, PERMUTE, Collective, Program

_USUAL_GB_PER_SECOND = 100  # of one link, where no source gives a generation's own


@dataclass(frozen=True)
class CollectiveTime:
    """One kind of collective along some `axes`, in groups of one size, which a permute does not have.

    `seconds` is the time within slices. `crossing_bytes` are those of its `bytes` whose groups span several slices.
    """

    kind: str
    axes: tuple[str, ...]
    group_size: int | None
    count: int
    bytes: int
    seconds: float
    crossing_bytes: int


@dataclass(frozen=True)
class StepTime:
    """A program's collectives on one placement. They are in the same order on every placement of one mesh."""

    collectives: tuple[CollectiveTime, ...]

    @property
    def seconds(self) -> float:
        return math.fsum(each.seconds for each in self.collectives)

    @property
    def crossing_bytes(self) -> int:
        return sum(each.crossing_bytes for each in self.collectives)


def step_time(program: Program, slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]) -> StepTime:
    rows: dict[object, CollectiveTime] = {}
    for collective in program.collectives:
        row = _collective_time(collective, slices, mesh, devices)
        key = row.kind, row.axes, row.group_size
        rows[key] = _joined(rows[key], row) if key in rows else row
    return StepTime(tuple(sorted(rows.values(), key=lambda row: -row.bytes)))


def time_per_byte(kind: str, groups: Rings, topology: Topology) -> float:
    """In units of the time that a byte takes over one link."""
    if kind == PERMUTE:
        load, _ = message_traffic((pair for pair in groups if len(pair) == 2), topology)  # the others leave the slice
        return load
    return GATHERS[kind] * gather_time(groups, topology) if kind in GATHERS else exchange_load(groups, topology)


def bandwidth_notes(tpu_slice: Slice) -> list[str]:
    if _gb_per_second(tpu_slice):
        return []
    return [f"the bandwidth of this slice's links is not known, so the seconds assume {_USUAL_GB_PER_SECOND} GB/s"]


def _gb_per_second(tpu_slice: Slice) -> int | None:
    return SPECS[tpu_slice.generation.name].link_gb_per_second if tpu_slice.generation else None


def _collective_time(
    collective: Collective, slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]
) -> CollectiveTime:
    """Each slice runs its own part of a group with all the bytes, and the slowest slice counts."""
    groups = ([devices[member] for member in group] for group in collective.groups)
    parts, slices_crossed = cut_into_slices(slices, groups)
    per_byte = max(time_per_byte(collective.kind, chips, topology) for chips, topology in parts)
    return CollectiveTime(
        collective.kind,
        axes=tuple(mesh.names[axis] for axis in collective.axes(mesh.sizes)),
        group_size=None if collective.kind == PERMUTE else max(map(len, collective.groups)),
        count=collective.count,
        bytes=collective.bytes,
        seconds=collective.bytes * per_byte / ((_gb_per_second(slices[0]) or _USUAL_GB_PER_SECOND) * 1e9),
        crossing_bytes=collective.bytes if slices_crossed > 1 else 0,
    )


def _joined(first: CollectiveTime, second: CollectiveTime) -> CollectiveTime:
    return replace(
        first,
        count=first.count + second.count,
        bytes=first.bytes + second.bytes,
        seconds=first.seconds + second.seconds,
        crossing_bytes=first.crossing_bytes + second.crossing_bytes,
    )
