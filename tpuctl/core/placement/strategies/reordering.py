"""Putting one axis of a placement in ring order. Every group gets the same new order, so no axis's groups change."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tpuctl.core.hardware.generations import Coords
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.model import Assignment, with_devices
from tpuctl.core.placement.strategies.auto.digits import CORE, ring_of_cells

_STEPS_PER_MEMBER = 100  # of the search for a ring


def in_ring_order(assignment: Assignment, axis: int, *, keep_hosts: bool) -> Assignment | None:
    """With `keep_hosts`, each place of the first group stays on its host. None if no such ring is found."""
    places = assignment.mesh.groups(axis, range(assignment.mesh.size))
    group = [assignment.devices[place] for place in places[0]]
    if len({device.slice for device in group}) > 1:
        return None
    tpu_slice = assignment.slices[0]
    order = None if keep_hosts else _grid_order(group, tpu_slice)
    order = order or one_hop_order(group, tpu_slice.topology, keep_hosts=keep_hosts)
    if order is None:
        return None
    moved = {each[at]: assignment.devices[each[source]] for each in places for at, source in enumerate(order)}
    return with_devices(assignment, [moved[place] for place in range(assignment.mesh.size)])


def one_hop_order(group: Sequence[Device], topology: Topology, *, keep_hosts: bool) -> list[int] | None:
    """Indexes into the group, such that no step of the ring is longer than one hop.

    It goes depth first, to a chip's other core before any neighbour. A dead end is remembered by its last device and
    those used, so once a host is used up, all the ways through it that end alike are tried as one.
    """
    on_chip: dict[Coords, list[int]] = defaultdict(list)
    for at, device in enumerate(group):
        on_chip[device.coords].append(at)

    def following(index: int) -> list[int]:
        chip = group[index].coords
        return [each for near in (chip, *topology.neighbours(chip)) for each in on_chip.get(near, ())]

    path: list[int] = []
    choices: list[Iterator[int]] = [iter(range(len(group)) if keep_hosts else [0])]
    used, seen = 0, set()
    for _ in range(_STEPS_PER_MEMBER * len(group)):
        host = group[len(path)].task if keep_hosts and len(path) < len(group) else None
        index = next((each for each in choices[-1] if not used >> each & 1 and host in (None, group[each].task)), None)
        if index is None:
            if not path:
                break
            used ^= 1 << path.pop()
            choices.pop()
        elif (state := (path[0] if path else index, index, used)) not in seen:
            seen.add(state)
            path.append(index)
            used |= 1 << index
            if len(path) == len(group) and path[0] in following(index):
                return path
            choices.append(iter(following(index)))
    return None


def _grid_order(group: Sequence[Device], tpu_slice: Slice) -> list[int] | None:
    """Indexes into a group that is a product of sets, as a ring through the grid of those sets."""
    topology, grid, closed, closest = tpu_slice.topology, [], [], []
    for physical, wraps in enumerate((*topology.wrap, False)):
        members = sorted({device.position[physical] for device in group})
        gaps = [
            (end - start) % tpu_slice.bounds[physical] for start, end in itertools.pairwise([members[-1], *members])
        ]
        first = gaps.index(max(gaps)) if wraps else 0  # members may sit together across the wraparound link
        grid.append(members[first:] + members[:first])
        closed.append(wraps and len(members) > 1 and gaps.count(max(gaps)) > 1)
        closest.append(min(gaps) or math.inf)
    sides = [len(members) for members in grid]
    if math.prod(sides) != len(group):
        return None
    index_at = {device.position: index for index, device in enumerate(group)}
    cells = ring_of_cells(sides[:CORE], closed[:CORE], sides[CORE], cheapest=closest.index(min(closest[:CORE])))
    return [index_at[grid[0][x], grid[1][y], grid[2][z], grid[3][core]] for x, y, z, core in cells]
