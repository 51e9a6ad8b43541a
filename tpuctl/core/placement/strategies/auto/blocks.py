"""Blocks: the boxes of devices that a mesh could fill exactly, on as few hosts as can hold it.

For 8 devices of a 4x4 slice, whose hosts hold 2x2 chips, the blocks are 4x2 and 2x4, each on two hosts. For 6 they are
3x2 and 2x3. For 10 there is none, since 5x2 does not fit. For 3 there is none either: 3x1 fits, but it takes two hosts
where one would do.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tpuctl.core.hardware.slices import Bounds, Device, Position, Slice, device_id, positions
from tpuctl.core.placement.factors import boxes
from tpuctl.core.placement.strategies.auto.digits import Line


class Block(NamedTuple):
    """A box of devices: its first position, and its lines along x, y, z and a chip's cores."""

    corner: Position
    lines: tuple[Line, ...]


def fewest_hosts(tpu_slice: Slice, device_count: int) -> int:
    sizes = sorted(map(len, tpu_slice.hosts.values()), reverse=True)
    return next(hosts for hosts, total in enumerate(itertools.accumulate(sizes), 1) if total >= device_count)


def candidate_blocks(tpu_slice: Slice, device_count: int) -> list[Block]:
    """One block of each shape that has one. The search settles ties by this order."""
    if device_count == len(tpu_slice.devices) and not tpu_slice.has_holes:
        return [whole_block(tpu_slice)]
    hosts = fewest_hosts(tpu_slice, device_count)
    # A bit for each device that is there, so that one `&` tests a whole block of thousands.
    present = sum(1 << device_id(device.position, tpu_slice.bounds) for device in tpu_slice.devices)
    host_corners = [min(device.position for device in devices) for devices in tpu_slice.hosts.values()]
    blocks = []
    for x, y, z, cores in sorted(boxes(device_count, tpu_slice.bounds), key=_preference):
        sides = (x, y, z, cores)
        corner = _first_fit(sides, host_corners, present, tpu_slice.bounds)
        # Hosts tile the slice evenly, so a shape lies on as many of them at any host's corner. One try is enough.
        if corner is not None and _hosts_under(tpu_slice, corner, sides) == hosts:
            blocks.append(_block(tpu_slice, corner, sides))
    return blocks


def whole_block(tpu_slice: Slice) -> Block:
    return _block(tpu_slice, (0, 0, 0, 0), tpu_slice.bounds)


def devices_at(tpu_slice: Slice, block: Block, places: Iterable[Sequence[int]]) -> list[Device]:
    """`places` are positions within the block."""
    (left, front, bottom, first_core), at = block.corner, tpu_slice.at
    return [at[left + x, front + y, bottom + z, first_core + core] for x, y, z, core in places]


def _preference(sides: Sequence[int]) -> tuple[int, ...]:
    """Whole chips first, then compact shapes, then flat ones that run along x."""
    _, y, z, cores = sides
    return -cores, max(sides), z, y


def _block(tpu_slice: Slice, corner: Position, sides: Bounds) -> Block:
    topology = tpu_slice.topology
    whole = [side == slice_side for side, slice_side in zip(sides, tpu_slice.bounds, strict=True)]
    twisted = topology.twisted_axes if all(itertools.compress(whole, topology.wrap)) else ()
    lines = []
    for physical, wraps in enumerate((*topology.wrap, False)):
        is_twisted = whole[physical] and physical in twisted
        lines.append(Line(sides[physical], whole[physical], (wraps and whole[physical]) or is_twisted, is_twisted))
    return Block(corner, tuple(lines))


def _first_fit(sides: Bounds, corners: Sequence[Position], present: int, bounds: Bounds) -> Position | None:
    """The first corner at which a block is inside the slice, and has none of its devices missing."""
    needed = _bits_of_block(sides, bounds)
    for corner in corners:
        is_inside = all(at + side <= limit for at, side, limit in zip(corner, sides, bounds, strict=True))
        # Moving a block adds its corner's id to each of its ids, which shifts its bits.
        if is_inside and (present >> device_id(corner, bounds)) & needed == needed:
            return corner
    return None


def _bits_of_block(sides: Bounds, bounds: Bounds) -> int:
    """A bit for the id of each device in a block at the origin.

    >>> bin(_bits_of_block((2, 2, 1, 1), (4, 4, 1, 1)))  # ids 0, 1, 4 and 5
    '0b110011'
    """
    bits, id_step = 1, 1
    for axis in (3, 0, 1, 2):  # the order in which ids count
        bits = sum(bits << (at * id_step) for at in range(sides[axis]))
        id_step *= bounds[axis]
    return bits


def _hosts_under(tpu_slice: Slice, corner: Position, sides: Bounds) -> int:
    left, front, bottom, core = corner
    chips = positions((*sides[:3], 1))
    return len({tpu_slice.at[left + x, front + y, bottom + z, core].host for x, y, z, _ in chips})
