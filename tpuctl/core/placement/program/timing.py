"""The model of a step: the sum of its collectives' times, with no overlap. See docs/concepts/programs.md.

Across slices, each slice runs its own part of a group with all of the bytes, and the slowest slice counts. The time
between slices is added to that. It is the bytes that the busiest chip sends to other slices, over the DCN bandwidth
that `tpuctl types` gives for a chip, or 6.25 GB/s with a warning. A slice fetches each part of a gather once, and its
members share that work. In an all-to-all or a permute, each member sends its own bytes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.specs import SPECS, USUAL_DCN_GB_PER_SECOND, USUAL_GB_PER_SECOND
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.all_to_all import all_to_all_load
from tpuctl.core.placement.cost.axes import cut_into_slices
from tpuctl.core.placement.cost.samples import Rings
from tpuctl.core.placement.cost.traffic import gather_time, message_traffic
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.program.model import GATHERS, PERMUTE, Collective, Program

LATENCY_FLOOR = 4.5e-6  # seconds; about the least that has been reported from a TPU


@dataclass(frozen=True)
class CollectiveTime:
    """One kind of collective along some `axes`, in groups of one size, which a permute does not have.

    `crossing_bytes` are those of its `bytes` whose groups span several slices, and `crossing_seconds` is the part of
    its `seconds` that is spent between them.
    """

    kind: str
    axes: tuple[str, ...]
    group_size: int | None
    count: int
    bytes: int
    seconds: float
    crossing_bytes: int
    crossing_seconds: float = 0.0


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

    @property
    def crossing_seconds(self) -> float:
        return math.fsum(each.crossing_seconds for each in self.collectives)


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
    return GATHERS[kind] * gather_time(groups, topology) if kind in GATHERS else all_to_all_load(groups, topology)


def link_bandwidth(tpu_slice: Slice) -> float:
    """In bytes a second."""
    return (_stated_bandwidths(tpu_slice)[0] or USUAL_GB_PER_SECOND) * 1e9


def bandwidth_notes(slices: Sequence[Slice]) -> list[str]:
    link, dcn = _stated_bandwidths(slices[0])
    assumed = [] if link else [("of this slice's links", f"{USUAL_GB_PER_SECOND} GB/s")]
    if len(slices) > 1 and not dcn:
        assumed.append(("between these slices", f"{USUAL_DCN_GB_PER_SECOND} GB/s for each chip"))
    return [f"the bandwidth {where} is not known, so the seconds assume {figure}" for where, figure in assumed]


def _stated_bandwidths(tpu_slice: Slice) -> tuple[float | None, float | None]:
    specs = SPECS[tpu_slice.generation.name] if tpu_slice.generation else None
    return (specs.link_gb_per_second, specs.dcn_gb_per_second) if specs else (None, None)


def _crossing_share(kind: str, groups: Iterable[Sequence[Device]]) -> float:
    """The bytes that the busiest chip sends to other slices, as a multiple of one member's bytes.

    A slice fetches each part of a gather once, and its members share that work. For 16 members, 4 in each of 4 slices,
    three quarters of the array come from elsewhere, so each member moves 3/16 of it. An all-to-all cannot share: each
    member sends its own three quarters.
    """
    sent: dict[tuple[int, Coords], float] = defaultdict(float)
    for group in groups:
        in_slice = Counter(device.slice for device in group)
        for device in group[:1] if kind == PERMUTE else group:
            own = in_slice[device.slice]
            elsewhere = (own == 1) if kind == PERMUTE else 1 - own / len(group)
            sent[device.slice, device.coords] += elsewhere * GATHERS[kind] / own if kind in GATHERS else elsewhere
    return max(sent.values())


def _collective_time(
    collective: Collective, slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]
) -> CollectiveTime:
    """Each slice runs its own part of a group with all the bytes, and the slowest slice counts. Crossing is extra."""
    groups = [[devices[member] for member in group] for group in collective.groups]
    parts, slices_crossed = cut_into_slices(slices, groups)
    within = max(time_per_byte(collective.kind, *part) for part in parts) / link_bandwidth(slices[0])
    dcn_bandwidth = (_stated_bandwidths(slices[0])[1] or USUAL_DCN_GB_PER_SECOND) * 1e9
    between = _crossing_share(collective.kind, groups) / dcn_bandwidth if slices_crossed > 1 else 0.0
    return CollectiveTime(
        collective.kind,
        axes=tuple(mesh.names[axis] for axis in collective.axes(mesh.sizes)),
        group_size=None if collective.kind == PERMUTE else max(map(len, collective.groups)),
        count=collective.count,
        bytes=collective.bytes,
        seconds=collective.time(within + between, LATENCY_FLOOR),
        crossing_bytes=collective.bytes if slices_crossed > 1 else 0,
        crossing_seconds=collective.bytes * between,
    )


def _joined(first: CollectiveTime, second: CollectiveTime) -> CollectiveTime:
    return replace(
        first,
        count=first.count + second.count,
        bytes=first.bytes + second.bytes,
        seconds=first.seconds + second.seconds,
        crossing_bytes=first.crossing_bytes + second.crossing_bytes,
        crossing_seconds=first.crossing_seconds + second.crossing_seconds,
    )
