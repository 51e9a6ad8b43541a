"""A picture of an assignment: the chips of each layer, with an arrow for each ring step of one axis."""

import itertools
import math
from collections.abc import Iterator, Sequence

from tpuctl.core.hardware.slices import Device
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.axes import AxisCost
from tpuctl.render.pictures import BACKGROUND, CHARACTER, MARGIN, page, text_at, width_for
from tpuctl.render.placement.summary import optimal_for, summary
from tpuctl.render.placement.view import AssignmentView

Point = tuple[float, float]

# Lengths, in pixels.
_DEVICE_HEIGHT = 28
_NARROWEST_DEVICE = 34
_CORE_GAP = 14  # between a chip's devices
_CHIP_GAP = 30  # between chips, where the arrows run
_HOST_PADDING = _CHIP_GAP * 0.4
_CAPTION = 18
_HEADER = 94
_TWIST_ROOM = 20  # beside and below a layer, for where its twisted links lead
_LAYER_TITLE = 24
_PAGE = 1100
_KEEP_RIGHT = 3  # an arrow stands this far off centre, so that the way back does not hide it
_STUB = 13  # the visible end of an arrow that wraps round
_STYLE = (
    ".label{text-anchor:middle}"
    ".note{fill:#555}.jump{font-size:9px;fill:#b00}.host{fill:#f4f4f4;stroke:#999}.device{stroke:#555}"
    ".number{font-size:9px;fill:#555}"
    ".step{fill:none;stroke:#111;stroke-width:1.4;marker-end:url(#head)}.far{stroke:#b00}.wrap{stroke-dasharray:3 2}"
    ".twist{stroke:#06c}.link{fill:none;stroke:#9bd;stroke-dasharray:2 2}.goal{font-size:8px;fill:#06c}"
)


def svg(view: AssignmentView) -> str:
    assignment = view.assignment
    shown = {placed.device for placed in view.shown}
    axis, canvas = view.drawn_axis, _Canvas(view)
    captions = [
        summary(assignment),
        f"arrows: the rings of {_ring_costs(assignment.costs[axis], assignment.slices[0].topology)}",
        f"labels: {view.legend}; colour: {view.colour_legend}",
        "grey box h0: host 0; dashed: wraps round; red: a long step, or one to another layer or slice",
        *([f"blue, {view.twist_legend}"] if view.twist_legend else []),
    ]
    width = round(max(canvas.width, width_for(captions)))
    steps = [
        (start, end)
        for ring in assignment.mesh.groups(axis, assignment.devices)
        for start, end in zip(ring, [*ring[1:], ring[0]], strict=True)
        if start != end and start in shown
    ]
    return page(
        width,
        canvas.height,
        captions[0],
        _STYLE,
        [
            '<defs><marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="5" markerHeight="5" '
            'orient="auto"><path d="M0 0L8 4L0 8z"/></marker></defs>' + BACKGROUND,
            *(text_at((MARGIN, 24 + _CAPTION * row), text, "note" if row else "") for row, text in enumerate(captions)),
            *canvas.layers(),
            *canvas.twisted_links(),
            *canvas.devices(),
            *(canvas.step(start, end) for start, end in steps),
        ],
    )


def _ring_costs(cost: AxisCost, topology: Topology) -> str:
    gather, load, hops = cost.figures
    parts = [f"{cost.name}={cost.size}"]
    if cost.slices > 1:
        parts.append(f"they cross {cost.slices} slices")
    if not cost.only_crosses:
        parts.append(f"{'within each, ' * (cost.slices > 1)}gather {gather:.4g}, load {load}, hops {hops}")
    return "; ".join(filter(None, [*parts, optimal_for(cost, topology)]))


def _arrow(points: Sequence[Point], css_classes: Sequence[str]) -> str:
    """Straight between two points, or curved towards the middle one of three."""
    start, *rest = (f"{x:.1f} {y:.1f}" for x, y in points)
    command = "Q" if len(points) == 3 else "L"
    return f'<path d="M{start}{command}{" ".join(rest)}" class="step {" ".join(css_classes)}"/>'


class _Canvas:
    """Where everything is drawn. Layers stand side by side, in as many rows as the page needs."""

    def __init__(self, view: AssignmentView) -> None:
        self._view = view
        self._slices = view.assignment.slices
        self._topology = self._slices[0].topology
        columns, rows, self._depth = self._topology.shape
        self._device_width = max(_NARROWEST_DEVICE, round(view.label_width * CHARACTER) + 12)
        self._core_pitch = self._device_width + _CORE_GAP
        self._x_pitch = self._core_pitch * self._slices[0].devices_per_chip - _CORE_GAP + _CHIP_GAP
        self._y_pitch = _DEVICE_HEIGHT + _CHIP_GAP
        room = _TWIST_ROOM * self._topology.twisted
        self._top = _HEADER + _CAPTION * self._topology.twisted
        self._layer_width = columns * self._x_pitch + _CHIP_GAP + room
        self._layer_height = rows * self._y_pitch + _LAYER_TITLE + MARGIN + room
        layer_count = len(self._slices) * self._depth
        most_across = max(_PAGE // self._layer_width, math.isqrt(layer_count))
        layers_down = math.ceil(layer_count / most_across)
        self._layers_across = math.ceil(layer_count / layers_down)
        self.width = self._layers_across * self._layer_width + 2 * MARGIN - _CHIP_GAP + room
        self.height = self._top + layers_down * self._layer_height

    def layers(self) -> Iterator[str]:
        """Their titles, and a box for each host, with its name."""
        for index, tpu_slice in enumerate(self._slices):
            for z in range(self._depth):
                left, top = self._corner(index, z)
                yield text_at((left, top - 8), self._view.layer_title(index, z), "note")
            for devices in tpu_slice.hosts.values():
                for z in sorted({device.coords[2] for device in devices}):
                    in_layer = [device for device in devices if device.coords[2] == z]
                    yield self._box_around(in_layer, _HOST_PADDING, 'class="host"')
                    x, y = min(map(self._centre, in_layer))
                    above = (x - self._device_width / 2 - _HOST_PADDING + 3, y - _DEVICE_HEIGHT / 2 - 3)
                    yield text_at(above, f"h{devices[0].host}", "number")

    def twisted_links(self) -> Iterator[str]:
        """A stub at the right or the bottom edge of a layer, with where it leads."""
        for device in (device for tpu_slice in self._slices for device in tpu_slice.devices if device.core == 0):
            for axis in self._topology.twisted_axes:
                if axis < 2 and device.coords[axis] == self._topology.shape[axis] - 1:
                    (left, top), (x, y) = self._stub(device, axis, 1)
                    yield f'<path d="M{left:g} {top:g}L{x:g} {y:g}" class="link"/>'
                    at = (x + 3, y + 3) if axis == 0 else (x - 10, y + 10)
                    yield text_at(at, self._view.twisted_link(device.coords, axis), "goal")

    def devices(self) -> Iterator[str]:
        shown = {placed.device: placed for placed in self._view.shown}
        for device in (device for tpu_slice in self._slices for device in tpu_slice.devices):
            placed = shown.get(device)
            fill = self._view.colour(placed) if placed else "#fff"
            yield self._box_around([device], 0, f'class="device" fill="{fill}"')
            if placed:
                x, y = self._centre(device)
                yield text_at((x, y + 4), self._view.label(placed), "label")

    def step(self, start: Device, end: Device) -> str:
        """An arrow; or for a step to another layer, a note of where it goes."""
        for axis, way in itertools.product(self._topology.twisted_axes, (1, -1)):
            is_over_edge = axis < 2 and not 0 <= start.coords[axis] + way < self._topology.shape[axis]
            if is_over_edge and (start.slice, self._topology.moved(start.coords, axis, way)) == (end.slice, end.coords):
                ends = (self._stub(start, axis, way), self._stub(end, axis, -way)[::-1])
                return "".join(_arrow(points, ["wrap", "twist"]) for points in ends)
        if start.slice != end.slice or start.coords[2] != end.coords[2]:
            x, y = self._centre(start)
            goal = f"s{end.slice}" if start.slice != end.slice else f"z{end.coords[2]}"
            return text_at((x + 4, y + _DEVICE_HEIGHT / 2 + 10), f"→{goal}", "jump")
        hops = self._topology.distance(start.coords, end.coords)
        hops_without_wrap = sum(abs(one - other) for one, other in zip(start.coords, end.coords, strict=True))
        return self._arrow_between(self._centre(start), self._centre(end), hops, wraps=hops < hops_without_wrap)

    def _arrow_between(self, start: Point, end: Point, hops: int, *, wraps: bool) -> str:
        length = math.dist(start, end)
        dx, dy = (end[0] - start[0]) / length, (end[1] - start[1]) / length

        def moved(point: Point, forward: float, right: float = 0) -> Point:
            return point[0] + dx * forward - dy * right, point[1] + dy * forward + dx * right

        css_classes = [name for name, applies in (("far", hops > 1), ("wrap", wraps)) if applies]
        # From a box's centre to just outside whichever edge the arrow meets first.
        to_side = self._device_width / 2 / abs(dx) if dx else math.inf
        to_top = _DEVICE_HEIGHT / 2 / abs(dy) if dy else math.inf
        inset = min(to_side, to_top) + 1
        if wraps and hops == 1:  # it leaves by one edge of the slice and comes in at the other
            leaving = [moved(start, -inset), moved(start, -inset - _STUB)]
            arriving = [moved(end, inset + _STUB), moved(end, inset)]
            return _arrow(leaving, css_classes) + _arrow(arriving, css_classes)
        first, last = moved(start, inset, _KEEP_RIGHT), moved(end, -inset, _KEEP_RIGHT)
        if length - 2 * inset <= _CHIP_GAP:
            return _arrow([first, last], css_classes)
        # It bends round the boxes that are in its way. One hop on a slant, between two chips' cores, has none.
        is_obstructed = hops > 1 or dx == 0 or dy == 0
        box_across = abs(dx) * _DEVICE_HEIGHT + abs(dy) * self._device_width
        middle = ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2)
        return _arrow([first, moved(middle, 0, 1.4 * box_across if is_obstructed else 0), last], css_classes)

    def _stub(self, device: Device, axis: int, way: int) -> list[Point]:
        """From the edge of a device's box outward, along x or y."""
        (x, y), reach = self._centre(device), (self._device_width, _DEVICE_HEIGHT)[axis] / 2 + 1
        return [(x + way * out, y) if axis == 0 else (x, y + way * out) for out in (reach, reach + _STUB)]

    def _corner(self, slice_index: int, z: int) -> Point:
        row, column = divmod(slice_index * self._depth + z, self._layers_across)
        return MARGIN + column * self._layer_width, self._top + _LAYER_TITLE + row * self._layer_height

    def _centre(self, device: Device) -> Point:
        x, y, z = device.coords
        left, top = self._corner(device.slice, z)
        within_chip = device.core * self._core_pitch + (self._device_width + _CHIP_GAP) / 2
        return left + x * self._x_pitch + within_chip, top + (y + 0.5) * self._y_pitch

    def _box_around(self, devices: Sequence[Device], padding: float, attributes: str) -> str:
        xs, ys = zip(*map(self._centre, devices), strict=True)
        x_reach, y_reach = self._device_width / 2 + padding, _DEVICE_HEIGHT / 2 + padding
        corner = f'x="{min(xs) - x_reach:g}" y="{min(ys) - y_reach:g}"'
        width, height = max(xs) - min(xs) + 2 * x_reach, max(ys) - min(ys) + 2 * y_reach
        return f'<rect {corner} width="{width:g}" height="{height:g}" rx="5" {attributes}/>'
