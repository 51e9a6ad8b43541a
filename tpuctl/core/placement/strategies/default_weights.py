"""Placing with the default weights, so that little harm is done where they are wrong about the traffic.

The default weights make the last axis the busiest, but an early one often carries the most bytes. So no axis may cost
more than in the conventional placement, which stays unless some axis gains. Of three or more axes, only the last is put
in ring order, since a compiler then moves arrays between shardings by gathers over parts of the others.

There is one exception, whose gain others have measured on 2D slices. Where the busiest axis would be left on an open
line, it may take a block at the cost of the lighter axes, if that still pays when each axis is only twice as busy as
the one before. On an open 8x8 slice, with fsdp=8 and tensor=8:

                        fsdp     tensor    fsdp + 2 * tensor
    a line for each     0.875    0.875     2.625
    blocks for tensor   1.75     0.4375    2.625      no worse, so `tensor` takes blocks

On 8x16 with fsdp=16, the same blocks would make `fsdp` cost four times as much, and `tensor` stays on its line.

Five changes of layout have been published as faster, and this makes the faster one in each.

- v6e-8, `8`: a ring of single hops. Reported gain: 11.6% and 3.7%, in two MaxText changes. The hops decide it. The
  gathers are equal, so a step's seconds do not show it.
- v6e-256, `64,4`: rings of 2x2 for the last axis. Reported gain: 5%, in AXLearn. Its gather is halved.
- v6e-128, `tensor=8,expert=16`: blocks of 4x2 for `tensor`. Reported gain: 12%, in MaxText. Its gather is halved, and
  the all-to-all costs the same.
- tpu7x-64, `data=2,fsdp=32`: a chip's two cores in `fsdp`. Reported gain: no figure; JAX adopted it. The other layout
  makes `fsdp` cost more than its limit, though its mean is lower.
"""

import math
from collections.abc import Sequence

from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.cost.figures import is_a_gain
from tpuctl.core.placement.mesh import DATA_AXES, Mesh
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.auto.blocks import candidate_blocks, devices_at, whole_block
from tpuctl.core.placement.strategies.auto.digit_choices import all_free, digit_choices
from tpuctl.core.placement.strategies.auto.digit_costs import digit_figures
from tpuctl.core.placement.strategies.auto.digits import CORE, AxisDigits, Digit, Line, lay_out, ring_cells
from tpuctl.core.placement.strategies.auto.rules import axis_rules, limit_of
from tpuctl.core.placement.strategies.auto.search import Layout, best_layout
from tpuctl.core.placement.strategies.convention import (
    conventional_cells,
    conventional_digits,
    has_convention,
    is_in_host_order,
)

Axes = tuple[AxisDigits, ...]  # of those longer than 1
_SMALLEST_BLOCK = 4  # in chips; fewer close no ring
_FLATTER_STEP = 2  # from one axis's weight to the next


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    """For a mesh that has a conventional placement."""
    (block, axes), is_conventional = default_layout(tpu_slice, mesh, request)
    lines = block.lines
    if len(axes) == 2 or is_in_host_order(tpu_slice):  # on those slices, JAX has rings of its own
        orders = [ring_cells(digits, lines) for digits in axes[:-1]]
    elif is_conventional:
        orders = list(map(conventional_cells, axes[:-1]))
    else:
        from tpuctl.core.placement.strategies.auto.side_costs import counted_cells

        orders = [counted_cells(digits, lines) for digits in axes[:-1]]
    return devices_at(tpu_slice, block, lay_out(axes, [*orders, ring_cells(axes[-1], lines)], lines)), []


def default_layout(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[Layout, bool]:
    """The groups that `place` gives, and whether the conventional ones stayed. The slice need list no devices."""
    search = _DefaultSearch(tpu_slice, mesh, request)
    lines, axes = search.block.lines, search.conventional
    limits, best = search.best()
    if search.gains(best, "gather") or search.gains(best, "all_to_all"):
        from tpuctl.core.placement.strategies.auto.side_costs import union_gathers, with_least_side_costs

        best = with_least_side_costs(best, lines, axis_rules(tpu_slice, mesh, limits))
        # An axis that carries all-to-all is also gathered over, with others.
        unions = zip(union_gathers(best, lines), union_gathers(axes, lines), strict=True)
        if search.gains(best, "gather") or all(new <= old for new, old in unions):
            return Layout(search.block, best), False
    return Layout(search.block, axes), True


def default_limits(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> list[Limit] | None:
    """For each axis of any mesh, the most that it may cost."""
    return (
        _DefaultSearch(tpu_slice, mesh, request).best()[0]
        if has_convention(tpu_slice, mesh)
        else _core_limits(tpu_slice, mesh)
    )


class _DefaultSearch:
    def __init__(self, tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> None:
        self._stated_all_to_all = request.all_to_all
        self._slice = tpu_slice
        self._mesh = mesh
        self._is_all_to_all = [mesh.names[axis] in mesh.all_to_all for axis in mesh.long_axes]
        self.block = whole_block(tpu_slice)
        self.conventional = tuple(conventional_digits([mesh.sizes[axis] for axis in mesh.long_axes], tpu_slice))

    def best(self) -> tuple[list[Limit], Axes]:
        """The limits on each axis, and the best layout within them."""
        costs = self._costs(self.conventional)
        limits, safe = self._best_within(costs)
        loose = self._with_room_for_a_block(costs, safe) if self._slice.topology.dimensions == 2 else None
        if loose:
            loose_limits, relaxed = self._best_within(loose)
            keeps_cores = [digits[CORE] for digits in relaxed] == [digits[CORE] for digits in safe]
            has_block = self._open_lines(relaxed) < self._open_lines(safe)
            if (
                keeps_cores
                and has_block
                and self._cost_with_flatter_weights(relaxed) <= self._cost_with_flatter_weights(safe)
            ):
                return loose_limits, relaxed
        return limits, safe

    def gains(self, axes: Axes, figure: str) -> bool:
        """Whether some axis does, over the conventional placement."""
        pairs = zip(self._costs(self.conventional), self._costs(axes), strict=True)
        return any(is_a_gain(getattr(old, figure), getattr(new, figure)) for old, new in pairs)

    def _costs(self, axes: Axes) -> list[Limit]:
        pairs = zip(axes, self._is_all_to_all, strict=True)
        return [limit_of(digits, self.block.lines, is_all_to_all=is_all_to_all) for digits, is_all_to_all in pairs]

    def _best_within(self, costs: Sequence[Limit]) -> tuple[list[Limit], Axes]:
        by_axis = dict(zip(self._mesh.long_axes, costs, strict=True))
        limits = [by_axis.get(axis, Limit()) for axis in range(len(self._mesh.sizes))]
        layout = best_layout(
            self._mesh, [self.block], self._slice, "gather", axis_rules(self._slice, self._mesh, limits)
        )
        return limits, layout.axes if layout else self.conventional

    def _with_room_for_a_block(self, costs: Sequence[Limit], safe: Axes) -> list[Limit] | None:
        """None unless the busiest axis is on an open line.

        If it carries all-to-all and is on none, the next axis has its turn, provided that the open line is a whole
        physical axis. The all-to-all must then cost no more, but a gather along the same axis may. Some programs
        do gather tokens along an expert axis, so its name alone does not risk that for an axis that splits the batch.
        """
        *lighter, on_line = self._open_lines(safe)[::-1]
        if on_line:
            return [*(Limit() for _ in lighter), costs[-1]]
        has_whole_line = bool(lighter) and lighter[-1] and any(map(_is_whole, safe[-2][:CORE], self.block.lines))
        if not (self._is_all_to_all[-1] and has_whole_line):
            return None
        *_, next_name, name = (self._mesh.names[axis] for axis in self._mesh.long_axes)
        if next_name.lower() in DATA_AXES and name not in self._stated_all_to_all:
            return None
        return [*costs[:-1], costs[-1]._replace(gather=math.inf)]

    def _open_lines(self, axes: Axes) -> list[bool]:
        """For each axis, the busiest first, whether its groups are open lines that could be blocks."""
        return [_is_open_line(digits, self.block.lines) for digits in axes[::-1]]

    def _cost_with_flatter_weights(self, axes: Axes) -> float:
        ranked = (cost.gather if math.isinf(cost.all_to_all) else cost.all_to_all for cost in self._costs(axes))
        return round(math.fsum(_FLATTER_STEP**at * cost for at, cost in enumerate(ranked)), 4)


def _is_whole(digit: Digit, line: Line) -> bool:
    return digit.radix == line.length > 1


def _is_open_line(digits: AxisDigits, lines: Sequence[Line]) -> bool:
    used = [(digit, line) for digit, line in zip(digits[:CORE], lines, strict=False) if digit.radix > 1]
    return len(used) == 1 and used[0][0].radix >= _SMALLEST_BLOCK and not used[0][0].closes(used[0][1])


def _core_limits(tpu_slice: Slice, mesh: Mesh) -> list[Limit] | None:
    """The busiest axis must not pay for giving a chip's cores to a lighter one."""
    if tpu_slice.devices_per_chip == 1:
        return None
    busiest = mesh.busiest_axis
    with_cores = [
        digit_figures(digits, block.lines).gather
        for block in candidate_blocks(tpu_slice, mesh.size)
        for digits, _ in digit_choices(
            mesh.sizes[busiest], tuple(map(all_free, block.lines)), block.lines, len(mesh.long_axes) - 1
        )
        if digits[CORE].radix > 1
    ]
    if not with_cores:
        return None
    return [Limit(min(with_cores)) if axis == busiest else Limit() for axis in range(len(mesh.sizes))]
