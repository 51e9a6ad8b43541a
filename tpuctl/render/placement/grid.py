"""The chips of a slice drawn in text, a layer at a time, with a border round each host."""

from tpuctl.core.hardware.slices import Position, Slice
from tpuctl.core.placement.model import Placed
from tpuctl.render.placement.figures import summary
from tpuctl.render.placement.palette import colour_of
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.text import lines, styled

_JUNCTIONS = " ╵╷│╴┘┐┤╶└┌├─┴┬┼"  # by the arms that it has: up 1, down 2, left 4, right 8


def grid(view: AssignmentView) -> str:
    slices = view.assignment.slices
    width = view.label_width
    shown: list[dict[Position, Placed]] = [{} for _ in slices]
    for placed in view.shown:
        shown[placed.device.slice][placed.device.position] = placed
    output = [summary(view.assignment), f"labels are {view.legend}, a dot is unused, and a box is a host"]
    for index, part in enumerate(slices):
        for z in range(part.topology.shape[2]):
            title = view.layer_title(index, z)
            output += ["", title] if title else [""]
            output += _Layer(view, part, z, shown[index], width).lines()
    return lines(line.rstrip() for line in output)


class _Layer:
    def __init__(self, view: AssignmentView, part: Slice, z: int, shown: dict[Position, Placed], width: int) -> None:
        self._view, self._part, self._z, self._shown = view, part, z, shown
        self._columns, self._rows, _ = part.topology.shape
        self._width = max(width, len(str(self._columns - 1)))
        self._cell_width = (self._width + 1) * part.devices_per_chip + 1

    def lines(self) -> list[str]:
        margin = len(str(self._rows - 1)) + 2
        ruler = "".join(f" {x:^{self._cell_width}}" for x in range(self._columns))
        output = [f"{'y/x':<{margin}}{ruler}"]
        for y in range(self._rows + 1):
            if any(self._border_above(x, y) for x in range(self._columns)):
                output.append(" " * margin + self._rule(y))
            if y < self._rows:
                cells = ("│" if self._border_left(x, y) else " " for x in range(self._columns + 1))
                output.append(f"{y:>{margin - 1}} " + "".join(edge + self._cell(x, y) for x, edge in enumerate(cells)))
        return output

    def _host(self, x: int, y: int) -> int | None:
        device = self._part.at.get((x, y, self._z, 0))
        return device.host if device else None

    def _border_above(self, x: int, y: int) -> bool:
        return self._host(x, y) != self._host(x, y - 1)

    def _border_left(self, x: int, y: int) -> bool:
        return self._host(x, y) != self._host(x - 1, y)

    def _rule(self, y: int) -> str:
        rule = ""
        for x in range(self._columns + 1):
            arms = self._border_left(x, y - 1), self._border_left(x, y), self._border_above(x - 1, y)
            onward = self._border_above(x, y)
            rule += _JUNCTIONS[sum(has << bit for bit, has in enumerate((*arms, onward)))]
            rule += ("─" if onward else " ") * self._cell_width
        return rule

    def _cell(self, x: int, y: int) -> str:
        labels = []
        for core in range(self._part.devices_per_chip):
            position = (x, y, self._z, core)
            if placed := self._shown.get(position):
                label = self._view.label(placed).center(self._width)
                labels.append(styled(label, f"#000000 on {colour_of(placed.replica)}", self._view.colour))
            else:
                labels.append(("·" if position in self._part.at else " ").center(self._width))
        return f" {' '.join(labels)} "
