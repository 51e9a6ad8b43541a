"""A drawing of an assignment in text: the chips of one layer after another, with a border round each host."""

import math
from collections.abc import Callable
from functools import partial

from tpuctl.core.hardware.slices import Position, Slice
from tpuctl.core.placement.model import Placed
from tpuctl.render.colours import styled
from tpuctl.render.placement.summary import summary
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.screen import Screen, visible_width
from tpuctl.render.text import lines

_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_JUNCTIONS = " ╵╷│╴┘┐┤╶└┌├─┴┬┼"  # by the sum of the arms that each has


def grid(view: AssignmentView, screen: Screen) -> str:
    slices = view.assignment.slices
    shown: list[dict[Position, Placed]] = [{} for _ in slices]
    for placed in view.shown:
        shown[placed.device.slice][placed.device.position] = placed
    colours = f", a colour is {view.colour_legend}"  # which also refuses an axis that is not there
    legend = f"labels are {view.legend}{colours if screen.colour else ''}, a dot is unused, and the box h0 is host 0"
    output = [summary(view.assignment), legend, *filter(None, [view.twist_legend])]
    for index, tpu_slice in enumerate(slices):
        for z in range(tpu_slice.topology.shape[2]):
            title = view.layer_title(index, z)
            output += ["", title] if title else [""]
            layer = partial(_Layer, view, tpu_slice, z, shown[index], colour=screen.colour)
            output += _in_bands(layer, range(tpu_slice.topology.shape[0]), screen.width)
    return lines(line.rstrip() for line in output)


def _in_bands(layer: "Callable[[range], _Layer]", columns: range, width: int | None) -> list[str]:
    """A layer that is too wide is drawn in bands, one below the other. An even size keeps a host's box whole."""
    for size in dict.fromkeys(2 * math.ceil(len(columns) / bands / 2) for bands in range(1, len(columns) + 1)):
        output = [line for start in columns[::size] for line in ("", *layer(columns[start : start + size]).lines())][1:]
        if width is None or all(visible_width(line.rstrip()) <= width for line in output):
            break
    return output


class _Layer:
    """The chips of one z whose x is in `band`. A border stands between two of different hosts, or if one has none."""

    def __init__(
        self,
        view: AssignmentView,
        tpu_slice: Slice,
        z: int,
        shown: dict[Position, Placed],
        band: range,
        *,
        colour: bool,
    ) -> None:
        self._view = view
        self._slice = tpu_slice
        self._z = z
        self._shown = shown
        self._band = band
        self._edges = range(band.start, band.stop + 1)
        self._colour = colour
        self._columns, self._rows, _ = tpu_slice.topology.shape
        # A host's name stands over one chip, whose cell is two wider than a label.
        self._width = max(view.label_width, len(str(self._columns - 1)), len(f"h{max(tpu_slice.hosts)}") - 2)
        self._cell_width = (self._width + 1) * tpu_slice.devices_per_chip + 1

    def lines(self) -> list[str]:
        margin = len(str(self._rows - 1)) + 2
        ruler = "".join(f" {x:^{self._cell_width}}" for x in self._band)
        output = [f"{'y/x':<{margin}}{ruler}"]
        for y in range(self._rows + 1):
            if any(self._border_above(x, y) for x in self._band):
                output.append(" " * margin + self._rule(y))
            if y < self._rows:
                cells = (("│" if self._border_left(x, y) else " ") + self._cell(x, y) for x in self._edges)
                output.append(f"{y:>{margin - 1}} {''.join(cells)}".rstrip())
                if self._band.stop == self._columns:
                    output[-1] += self._twisted_link(0, self._columns - 1, y, " →")
        ends = "".join(f" {self._twisted_link(1, x, self._rows - 1, '↓'):^{self._cell_width}}" for x in self._band)
        return output + [" " * margin + ends] * bool(ends.strip())

    def _twisted_link(self, axis: int, x: int, y: int, arrow: str) -> str:
        is_twisted = axis in self._slice.topology.twisted_axes
        return arrow + self._view.twisted_link((x, y, self._z), axis) if is_twisted else ""

    def _host(self, x: int, y: int) -> int | None:
        device = self._slice.at.get((x, y, self._z, 0))
        return device.host if device and x in self._band else None

    def _border_above(self, x: int, y: int) -> bool:
        return self._host(x, y) != self._host(x, y - 1)

    def _border_left(self, x: int, y: int) -> bool:
        return self._host(x, y) != self._host(x - 1, y)

    def _rule(self, y: int) -> str:
        """The line above row `y`, with the name of each host that begins there."""
        rule = ""
        for x in self._edges:
            arms = {
                _UP: self._border_left(x, y - 1),
                _DOWN: self._border_left(x, y),
                _LEFT: self._border_above(x - 1, y),
                _RIGHT: self._border_above(x, y),
            }
            rule += _JUNCTIONS[sum(arm for arm, is_there in arms.items() if is_there)]
            host = self._host(x, y)
            name = f"h{host}" if arms[_RIGHT] and arms[_DOWN] and host is not None else ""
            rule += name.ljust(self._cell_width, "─" if arms[_RIGHT] else " ")
        return rule

    def _cell(self, x: int, y: int) -> str:
        labels = []
        for core in range(self._slice.devices_per_chip) if x in self._band else ():
            position = (x, y, self._z, core)
            if placed := self._shown.get(position):
                label = self._view.label(placed).center(self._width)
                labels.append(styled(label, f"#000000 on {self._view.colour(placed)}", self._colour))
            else:
                labels.append(("·" if position in self._slice.at else " ").center(self._width))
        return f" {' '.join(labels)} "
