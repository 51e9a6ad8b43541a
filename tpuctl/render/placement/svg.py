"""The chips of a slice as a picture, with the ring steps of one axis."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from tpuctl.core.errors import InputError, quoted, suggest
from tpuctl.core.hardware.slices import Device
from tpuctl.core.placement.mesh import Mesh
from tpuctl.render.placement.figures import summary
from tpuctl.render.placement.palette import colour_of
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.text import lines, printable

Point = tuple[float, float]

_DEVICE_HEIGHT = 28
_GAP = 30  # between chips, where the arrows run
_MARGIN = 16
_HEADER = 76
_LAYER_TITLE = 24
_CHARACTER = 7.3
_PAGE = 1100
_STYLE = (
    "text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#111}.label{text-anchor:middle}"
    ".note{fill:#555}.jump{font-size:9px;fill:#b00}.host{fill:#f4f4f4;stroke:#999}.device{stroke:#555}"
    ".step{fill:none;stroke:#111;stroke-width:1.4;marker-end:url(#head)}.far{stroke:#b00}.wrap{stroke-dasharray:3 2}"
)


def svg(view: AssignmentView) -> str:
    assignment = view.assignment
    axis = _drawn_axis(assignment.mesh, view.draw)
    cost, sheet = assignment.costs[axis], _Sheet(view)
    captions = [
        summary(assignment),
        f"arrows: the rings of {cost.name}={cost.size}; gather {cost.figures.gather:.4g}, "
        f"load {cost.figures.load}, hops {cost.figures.hops}" + ("; optimal" if cost.optimal else ""),
        f"labels: {view.legend}; grey box: a host; dashed: wraps round; red: a long step or another layer",
    ]
    width = round(max(sheet.width, 2 * _MARGIN + _CHARACTER * max(map(len, captions))))
    shown = {placed.device for placed in view.shown}
    steps = [
        (start, end)
        for ring in assignment.mesh.groups(axis, assignment.devices)
        for start, end in zip(ring, [*ring[1:], ring[0]], strict=True)
        if start != end and start in shown
    ]
    return lines(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{sheet.height}" '
            f'viewBox="0 0 {width} {sheet.height}" role="img">',
            f"<title>{escape(printable(captions[0]))}</title><style>{_STYLE}</style>",
            '<defs><marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="5" markerHeight="5" '
            'orient="auto"><path d="M0 0L8 4L0 8z"/></marker></defs><rect width="100%" height="100%" fill="#fff"/>',
            *(_text((_MARGIN, 24 + 18 * row), text, "note" if row else "") for row, text in enumerate(captions)),
            *sheet.layers(),
            *sheet.devices(),
            *(sheet.step(start, end) for start, end in steps),
            "</svg>",
        ]
    )


def _drawn_axis(mesh: Mesh, name: str | None) -> int:
    if name is None:
        return max(range(len(mesh.names)), key=lambda axis: (mesh.weights[axis], mesh.sizes[axis] > 1, axis))
    if name not in mesh.names:
        raise InputError(f"--draw names {quoted(name)}, which is not an axis", suggest(name, mesh.names))
    return mesh.names.index(name)


def _text(at: Point, text: str, kind: str) -> str:
    return f'<text x="{at[0]:g}" y="{at[1]:g}" class="{kind}">{escape(printable(text))}</text>'


def _path(points: Sequence[Point], kind: str) -> str:
    start, *rest = (f"{x:.1f} {y:.1f}" for x, y in points)
    return f'<path d="M{start}{"Q" if rest[1:] else "L"}{" ".join(rest)}" class="step {kind}"/>'


class _Sheet:
    """Layers stand side by side, in as many rows as the page needs."""

    def __init__(self, view: AssignmentView) -> None:
        self._view = view
        self._slices = view.assignment.slices
        self._topology = self._slices[0].topology
        columns, rows, self._depth = self._topology.shape
        self._device_width = max(34, round(view.label_width * _CHARACTER) + 12)
        self._core_pitch = self._device_width + 14
        self._pitch = (self._core_pitch * self._slices[0].devices_per_chip - 14 + _GAP, _DEVICE_HEIGHT + _GAP)
        self._layer = (columns * self._pitch[0] + _GAP, rows * self._pitch[1] + _LAYER_TITLE + _MARGIN)
        count = len(self._slices) * self._depth
        bands = math.ceil(count / max(_PAGE // self._layer[0], math.isqrt(count)))
        self._across = math.ceil(count / bands)
        self.width = self._across * self._layer[0] + 2 * _MARGIN - _GAP
        self.height = _HEADER + bands * self._layer[1]

    def layers(self) -> Iterator[str]:
        for index, part in enumerate(self._slices):
            for z in range(self._depth):
                left, top = self._corner(index, z)
                yield _text((left, top - 8), self._view.layer_title(index, z), "note")
            for devices in part.hosts.values():
                for z in sorted({device.coords[2] for device in devices}):
                    xs, ys = zip(*(self._centre(device) for device in devices if device.coords[2] == z), strict=True)
                    reach = (self._device_width / 2 + _GAP * 0.4, _DEVICE_HEIGHT / 2 + _GAP * 0.4)
                    yield self._box((min(xs), min(ys)), (max(xs), max(ys)), reach, 'class="host"')

    def devices(self) -> Iterator[str]:
        shown = {placed.device: placed for placed in self._view.shown}
        for device in (device for part in self._slices for device in part.devices):
            placed, (x, y) = shown.get(device), self._centre(device)
            fill = colour_of(placed.replica) if placed else "#fff"
            yield self._box(
                (x, y), (x, y), (self._device_width / 2, _DEVICE_HEIGHT / 2), f'class="device" fill="{fill}"'
            )
            if placed:
                yield _text((x, y + 4), self._view.label(placed), "label")

    def step(self, start: Device, end: Device) -> str:
        (ax, ay), (bx, by) = self._centre(start), self._centre(end)
        if start.slice != end.slice or start.coords[2] != end.coords[2]:
            goal = f"s{end.slice}" if start.slice != end.slice else f"z{end.coords[2]}"
            return _text((ax + 4, ay + _DEVICE_HEIGHT / 2 + 10), f"→{goal}", "jump")
        hops = self._topology.distance(start.coords, end.coords)
        wraps = hops < sum(abs(a - b) for a, b in zip(start.coords, end.coords, strict=True))
        length = math.hypot(bx - ax, by - ay)
        dx, dy = (bx - ax) / length, (by - ay) / length
        # An arrow starts at its box's edge, and keeps to its right so that the way back does not hide it.
        inset = min(self._device_width / 2 / (abs(dx) or 1e-9), _DEVICE_HEIGHT / 2 / (abs(dy) or 1e-9)) + 1
        first = (ax + dx * inset - dy * 3, ay + dy * inset + dx * 3)
        last = (bx - dx * inset - dy * 3, by - dy * inset + dx * 3)
        kind = " ".join(["far"] * (hops > 1) + ["wrap"] * wraps)
        if wraps and hops == 1:
            stubs = ((ax, ay, -inset, -inset - 13), (bx, by, inset + 13, inset))
            return "".join(_path([(x + dx * a, y + dy * a), (x + dx * b, y + dy * b)], kind) for x, y, a, b in stubs)
        if length - 2 * inset <= _GAP:
            return _path([first, last], kind)
        bend = 2 * (abs(dx) * _DEVICE_HEIGHT + abs(dy) * self._device_width) * 0.7 if hops > 1 or not dx * dy else 0
        return _path([first, ((ax + bx) / 2 - dy * bend, (ay + by) / 2 + dx * bend), last], kind)

    def _corner(self, slice_index: int, z: int) -> Point:
        row, column = divmod(slice_index * self._depth + z, self._across)
        return _MARGIN + column * self._layer[0], _HEADER + _LAYER_TITLE + row * self._layer[1]

    def _centre(self, device: Device) -> Point:
        x, y, z = device.coords
        left, top = self._corner(device.slice, z)
        within = device.core * self._core_pitch + (self._device_width + _GAP) / 2
        return left + x * self._pitch[0] + within, top + (y + 0.5) * self._pitch[1]

    @staticmethod
    def _box(low: Point, high: Point, reach: Point, attributes: str) -> str:
        width, height = high[0] - low[0] + 2 * reach[0], high[1] - low[1] + 2 * reach[1]
        corner = f'x="{low[0] - reach[0]:g}" y="{low[1] - reach[1]:g}"'
        return f'<rect {corner} width="{width:g}" height="{height:g}" rx="5" {attributes}/>'
