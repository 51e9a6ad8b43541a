"""A layout's time for a program, quickly enough to weigh thousands.

Most collectives run over some whole digits of a partition's number, their *span*. On a layout their groups are products
of one set of chips on each line, so each line is judged once for each way of using it, however large the slice. That is
exact for gathers and all-to-alls. A shift along one axis is given the load that it has once the axis is in ring order.

The rest are *awkward*: other permutes, and groups that are not made of digits. The rough time treats them as if they
filled their spans, and the fine time follows their messages.

On a twisted torus a short line wraps only for a span whose groups hold the chips half way along every long one. That is
only an approximation, so the best few are timed in full.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.all_to_all import line_all_to_all_among
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.cost.figures import GATHER_DECIMALS
from tpuctl.core.placement.cost.products import LineUse, product_gather
from tpuctl.core.placement.cost.traffic import line_uses
from tpuctl.core.placement.hosts import fits_in_a_host, host_sides
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.program.model import GATHERS, PERMUTE, Collective, Program
from tpuctl.core.placement.program.timing import LATENCY_FLOOR, link_bandwidth, time_per_byte
from tpuctl.core.placement.strategies.auto.digits import CORE, Line
from tpuctl.core.placement.strategies.for_program.layouts import (
    Layout,
    MeshDigit,
    Slots,
    line_coordinates,
    prime_digits,
    values_along,
)

Span = frozenset[MeshDigit]
_NEGLIGIBLE = 1e-6  # the share of a step's bytes below which an awkward collective is not followed


class Estimate(NamedTuple):
    """Lower is better. `excess` is how far the axes are past their limits, and the hosts from filling boxes."""

    excess: float
    time: float


class _LineCost(NamedTuple):
    """What the groups of one span make of one line."""

    members: int
    is_whole_line: bool
    uses: tuple[LineUse, ...]
    all_to_all: float
    is_symmetric: bool  # half way round the line, each group meets itself
    if_open: "_LineCost | None"  # of a twisted line


class _PerByte(NamedTuple):
    gather: float
    all_to_all: float
    shift: float


class Traffic:
    """A program's collectives by span, and what is asked of a layout. Times are in bytes over one link's bandwidth."""

    def __init__(
        self, program: Program, tpu_slice: Slice, mesh: Mesh, limits: Sequence[Limit] | None, *, keep_hosts: bool
    ) -> None:
        strides = [math.prod(mesh.sizes[axis + 1 :]) for axis in range(len(mesh.sizes))]
        self.digits = prime_digits(mesh.size, [*strides, *(cut for each in program.collectives for cut in _cuts(each))])
        self.floor = LATENCY_FLOOR * link_bandwidth(tpu_slice)
        self.regular: dict[Span, list[Collective]] = defaultdict(list)
        self.rough: dict[Span, list[Collective]] = defaultdict(list)
        self.awkward: list[Collective] = []
        total = sum(each.bytes for each in program.collectives)
        for collective in program.collectives:
            span = frozenset(self.digits[-1 - at] for at in collective.axes([each.radix for each in self.digits[::-1]]))
            is_regular = _is_regular(collective, span, mesh) or collective.bytes < total * _NEGLIGIBLE
            (self.regular if is_regular else self.rough)[span].append(collective)
            if not is_regular:
                self.awkward.append(collective)
        self._by_axis = [
            [each for each in self.digits if stride <= each.stride < stride * size]
            for stride, size in zip(strides, mesh.sizes, strict=True)
        ]
        self.limits = {frozenset(each): limit for each, limit in zip(self._by_axis, limits or (), strict=False) if each}
        self._host = host_sides(tpu_slice) if keep_hosts else None
        self._replica = mesh.cores_per_replica if fits_in_a_host(mesh.cores_per_replica, tpu_slice) else 1

    def misplaced_digits(self, layout: Layout) -> int:
        """A host fills a box if its digits are the lowest of their axes. It must have all those of a small replica."""
        if self._host is None:
            return 0
        in_host, misplaced = set(), 0
        for slots, side in zip(layout, self._host, strict=True):
            end = 1
            for digit, _ in slots:
                start, end = end, end * digit.radix
                if start < side:
                    in_host.add(digit)
                    misplaced += end > side and len(slots) > 1  # it cuts across hosts unevenly
        misplaced += sum(digit.stride < self._replica and digit not in in_host for digit in self.digits)
        return misplaced + sum(
            high in in_host and low not in in_host for each in self._by_axis for low, high in itertools.pairwise(each)
        )


class Estimator:
    """The times of layouts on one block. `work` counts what has been done, in about the microseconds that it took."""

    def __init__(self, traffic: Traffic, lines: Sequence[Line], topology: Topology) -> None:
        self.work = 0
        self._traffic = traffic
        self._lines = lines
        self._topology = topology
        self._spans = list(dict.fromkeys([*traffic.regular, *traffic.rough, *traffic.limits]))
        self._line_costs: dict[tuple[int, Slots], list[_LineCost]] = {}
        self._per_byte: dict[tuple[_LineCost, ...], _PerByte] = {}
        self._times: dict[tuple[Span, _PerByte, bool], float] = {}

    def rough(self, layout: Layout) -> Estimate:
        per_byte = self._per_byte_by_span(layout)
        return Estimate(self._excess(layout, per_byte), self._time(per_byte, with_awkward=True))

    def fine(self, layout: Layout, to_beat: Estimate) -> Estimate:
        """It stops adding once the result cannot be less than `to_beat`."""
        per_byte = self._per_byte_by_span(layout)
        estimate = Estimate(self._excess(layout, per_byte), self._time(per_byte, with_awkward=False))
        chips: list[Coords] = []
        for collective in self._traffic.awkward:
            if estimate >= to_beat:
                break
            count = math.prod(line.length for line in self._lines)
            chips = chips or list(zip(*(line_coordinates(slots, count) for slots in layout[:CORE]), strict=True))
            groups = [[chips[member] for member in group] for group in collective.groups]
            time = collective.time(time_per_byte(collective.kind, groups, self._topology), self._traffic.floor)
            estimate = Estimate(estimate.excess, estimate.time + time)
            self.work += count * (2 if collective.kind == PERMUTE else 8)
        return estimate

    def _time(self, per_byte: dict[Span, _PerByte], *, with_awkward: bool) -> float:
        traffic, times = self._traffic, []
        for span, costs in per_byte.items():
            if (key := (span, costs, with_awkward)) not in self._times:
                collectives = [*traffic.regular.get(span, ()), *(traffic.rough.get(span, ()) if with_awkward else ())]
                self._times[key] = math.fsum(
                    each.time(_cost_of(each.kind, costs), traffic.floor) for each in collectives
                )
            times.append(self._times[key])
        return math.fsum(times)

    def _excess(self, layout: Layout, per_byte: dict[Span, _PerByte]) -> float:
        return self._traffic.misplaced_digits(layout) + math.fsum(
            max(0, round(cost, GATHER_DECIMALS) - most)
            for span, limit in self._traffic.limits.items()
            for cost, most in zip(per_byte[span], limit, strict=False)
        )

    def _per_byte_by_span(self, layout: Layout) -> dict[Span, _PerByte]:
        self.work += 10 + 3 * len(self._spans)
        found = {}
        for span, costs in zip(
            self._spans, zip(*map(self._costs_of_line, range(len(layout)), layout), strict=True), strict=True
        ):
            if costs not in self._per_byte:
                self._per_byte[costs] = _per_byte(costs, self._lines)
            found[span] = self._per_byte[costs]
        return found

    def _costs_of_line(self, physical: int, slots: Slots) -> list[_LineCost]:
        """For each span."""
        if (physical, slots) not in self._line_costs:
            radixes, reflections = tuple(slot.digit.radix for slot in slots), tuple(slot.is_reflected for slot in slots)
            self._line_costs[physical, slots] = [
                _line_cost(self._lines[physical], radixes, reflections, tuple(slot.digit in span for slot in slots))
                for span in self._spans
            ]
            self.work += 3 * len(self._spans)
        return self._line_costs[physical, slots]


def _cuts(collective: Collective) -> list[int]:
    """The strides at which the digits of a collective's first group begin and end, if it is made of digits.

    >>> _cuts(Collective("all-gather", ((0, 1, 2, 12, 13, 14),), count=1, bytes=8))
    [1, 3, 12, 24]
    """
    members, cuts = [member - collective.groups[0][0] for member in collective.groups[0]], []
    while collective.kind != PERMUTE and len(members) > 1:
        stride = members[1]
        run = next((at for at, member in enumerate(members) if member != at * stride), len(members))
        cuts += [stride, stride * run]
        members = members[::run]
    return cuts


def _is_regular(collective: Collective, span: Span, mesh: Mesh) -> bool:
    size = math.prod(digit.radix for digit in span)
    if collective.kind != PERMUTE:
        return all(len(group) == size for group in collective.groups) and len(collective.groups) * size == mesh.size
    axis, *others = collective.axes(mesh.sizes)
    side, stride = mesh.sizes[axis], math.prod(mesh.sizes[axis + 1 :])
    steps = {(target - source) // stride % side for source, target in collective.groups}
    return not others and steps in ({1}, {side - 1}) and 2 * len(collective.groups) >= mesh.size


def _cost_of(kind: str, per_byte: _PerByte) -> float:
    if kind in GATHERS:
        return GATHERS[kind] * per_byte.gather
    return per_byte.shift if kind == PERMUTE else per_byte.all_to_all


@lru_cache(maxsize=4096)
def _line_cost(
    line: Line, radixes: tuple[int, ...], reflections: tuple[bool, ...], in_span: tuple[bool, ...]
) -> _LineCost:
    """Chips are in one group if they agree in all the slots that are not in the span."""
    chips_by_group = defaultdict(list)
    for chip, values in enumerate(values_along(radixes, reflections)):
        chips_by_group[tuple(value for value, varies in zip(values, in_span, strict=True) if not varies)].append(chip)
    groups = list(chips_by_group.values())
    uses = line_uses(tuple(sum(1 << chip for chip in group) for group in groups), line.length, line.wraps)
    as_open = line._replace(wraps=False, is_twisted=False)
    return _LineCost(
        members=len(groups[0]),
        is_whole_line=line.is_whole and len(groups) == 1,
        uses=tuple(sorted(set(uses))),
        all_to_all=line_all_to_all_among(groups, line.length, line.wraps),
        is_symmetric=all((chip + line.length // 2) % line.length in group for group in groups for chip in group),
        if_open=_line_cost(as_open, radixes, reflections, in_span) if line.is_twisted else None,
    )


def _per_byte(costs: Sequence[_LineCost], lines: Sequence[Line]) -> _PerByte:
    """Every core of a chip sends its bytes over the same links, whether it is in one group with the others or not."""
    if not all(
        cost.is_symmetric for cost, line in zip(costs, lines, strict=True) if line.wraps and not line.is_twisted
    ):
        costs = [cost.if_open or cost for cost in costs]
    cores, used = lines[CORE].length, [cost for cost in costs[:CORE] if cost.members > 1]
    if not used:
        return _PerByte(0, 0, 0)
    groups_per_chip = cores // costs[CORE].members
    gather = product_gather(
        [cost.uses for cost in used],
        chips=math.prod(cost.members for cost in used),
        groups_per_chip=groups_per_chip,
        is_whole_axes=all(cost.is_whole_line for cost in used),
    )
    return _PerByte(
        gather,
        all_to_all=cores * max(cost.all_to_all for cost in used),
        shift=groups_per_chip * max(use.overlap for cost in used for use in cost.uses),
    )
