"""The default strategy: the cheapest placement under the cost model, on as few hosts as possible."""

import itertools
from collections.abc import Iterator

from tpuctl.core.hardware.slices import Device, Position, Slice, device_id, positions
from tpuctl.core.placement.mesh import Mesh, boxes
from tpuctl.core.placement.model import PlacementRequest
from tpuctl.core.placement.strategies.auto.digits import Line, lay_out
from tpuctl.core.placement.strategies.auto.search import best_layout


def most_replicas(part: Slice, cores: int, request: PlacementRequest) -> int:
    return len(part.devices) // cores


def place(part: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    blocks = list(_blocks(part, mesh.size))
    if not blocks:
        from tpuctl.core.placement.strategies.auto.irregular import place_irregularly

        hosts = fewest_hosts(part, mesh.size)
        cause = "devices are missing, and no whole block" if part.has_holes else "no block"
        note = (
            f"{cause} of {mesh.size} devices lies on the fewest hosts ({hosts}), so regular groups were given up: "
            "collectives may cost more, or fail to compile"
        )
        return place_irregularly(part, mesh, request.prefer), [note] if hosts > 1 else []
    lines = [_lines(part, sides) for _, sides in blocks]
    layout = best_layout(mesh, lines, part.topology, part.devices_per_chip, request.prefer)
    (left, front, bottom, first), at = blocks[layout.block][0], part.at
    laid_out = lay_out(layout.axes, lines[layout.block])
    return [at[left + x, front + y, bottom + z, first + core] for x, y, z, core in laid_out], []


def fewest_hosts(part: Slice, devices: int) -> int:
    sizes = sorted(map(len, part.hosts.values()), reverse=True)
    return next(count for count, total in enumerate(itertools.accumulate(sizes), 1) if total >= devices)


def _lines(part: Slice, sides: Position) -> list[Line]:
    wraps = (*part.topology.wrap, False)
    return [
        Line(side, side == full, wrap and side == full)
        for side, full, wrap in zip(sides, part.bounds, wraps, strict=True)
    ]


def _blocks(part: Slice, size: int) -> Iterator[tuple[Position, Position]]:
    """(corner, sides) for each shape of block that lies somewhere on present devices and on the fewest hosts."""
    if size == len(part.devices) and not part.has_holes:
        yield (0, 0, 0, 0), part.bounds
        return
    hosts = fewest_hosts(part, size)
    present = sum(1 << device_id(device.position, part.bounds) for device in part.devices)
    corners = [min(device.position for device in devices) for devices in part.hosts.values()]
    for x, y, z, cores in sorted(boxes(size, part.bounds), key=lambda box: (-box[3], max(box), box[2], box[1])):
        sides = (x, y, z, cores)
        mask = _mask(sides, part.bounds)
        for corner in corners:
            inside = all(at + side <= full for at, side, full in zip(corner, sides, part.bounds, strict=True))
            if inside and (present >> device_id(corner, part.bounds)) & mask == mask:
                left, front, bottom, first = corner
                used = {part.at[left + i, front + j, bottom + k, first].host for i, j, k, _ in positions((x, y, z, 1))}
                if len(used) == hosts:
                    yield corner, sides
                break


def _mask(sides: Position, bounds: Position) -> int:
    """A bit for the id of each device in a block at the origin."""
    mask, step = 1, 1
    for axis in (3, 0, 1, 2):
        mask = sum(mask << at * step for at in range(sides[axis]))
        step *= bounds[axis]
    return mask
