"""Rules: what a choice costs one axis, and whether that axis may take it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.hardware.slices import Slice
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.cost.figures import Figures
from tpuctl.core.placement.hosts import fits_in_a_host, host_sides
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.strategies.auto.digit_costs import digit_all_to_all, digit_figures
from tpuctl.core.placement.strategies.auto.digits import AxisDigits, Line


class Rule(NamedTuple):
    """With the sides of a `host`, no digit may cut across hosts unevenly, or at all if the axis `stays_in_host`."""

    limit: Limit
    is_all_to_all: bool = False
    host: tuple[int, ...] | None = None
    stays_in_host: bool = False

    def ranked_figures(self, digits: AxisDigits, lines: Sequence[Line]) -> Figures | None:
        """As `AxisCost.ranked`. None if the axis may not take these digits."""
        figures = digit_figures(digits, lines)
        if figures.gather > self.limit.gather or math.isinf(figures.gather) or not self._suits_hosts(digits, lines):
            return None
        if not self.is_all_to_all:
            return figures
        load = digit_all_to_all(digits, lines)
        return figures._replace(gather=load) if load <= self.limit.all_to_all else None

    def as_cheap_as(self, digits: AxisDigits, lines: Sequence[Line]) -> "Rule":
        return self._replace(limit=limit_of(digits, lines, is_all_to_all=self.is_all_to_all))

    def _suits_hosts(self, digits: AxisDigits, lines: Sequence[Line]) -> bool:
        if self.host is None:
            return True
        for digit, line, side in zip(digits, lines, self.host, strict=True):
            end = digit.stride * digit.radix
            if any(max(cut, side) % min(cut, side) and cut != line.length for cut in (digit.stride, end)):
                return False
            if self.stays_in_host and end > side:
                return False
        return True


UNRULED = Rule(Limit())


def axis_rules(tpu_slice: Slice, mesh: Mesh, limits: Sequence[Limit] | None, *, keep_hosts: bool = False) -> list[Rule]:
    """One for each axis longer than 1."""
    host = host_sides(tpu_slice) if keep_hosts else None
    is_replica_kept = keep_hosts and fits_in_a_host(mesh.cores_per_replica, tpu_slice)
    return [
        Rule(limits[axis] if limits else Limit(), name in mesh.all_to_all, host, is_replica_kept and axis > 0)
        for axis, (name, size) in enumerate(zip(mesh.names, mesh.sizes, strict=True))
        if size > 1
    ]


def limit_of(digits: AxisDigits, lines: Sequence[Line], *, is_all_to_all: bool) -> Limit:
    """The one that these digits just keep."""
    return Limit(digit_figures(digits, lines).gather, digit_all_to_all(digits, lines) if is_all_to_all else math.inf)
