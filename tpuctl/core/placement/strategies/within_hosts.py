"""The search among placements that leave every place of a mesh on the host that has it now.

A host's devices differ in up to three bits: x, y and the core. Those bits may change roles, in the same way on every
host. And x or y may count backward on every other host, which makes neighbours of chips that were two apart.

Take two hosts on a ring of four chips, where one axis pairs A with a and B with b, and another pairs A with B:

    as JAX has it    A a | B b      A and B are two hops apart, and so are a and b, over the same links
    reflected        A a | b B      a and b are neighbours, and so are A and B, across the wraparound link

The second axis's gather is halved, and each host still holds the same places.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from tpuctl.core.hardware.slices import Device, Position, Slice
from tpuctl.core.placement.hosts import have_same_hosts, host_sides
from tpuctl.core.placement.model import Assignment, with_devices

Move = Callable[[Position], Position]
WORK_LIMIT = 60_000  # in devices, summed over the placements that are made


def rearrangements(assignment: Assignment, *, only_new_groups: bool) -> Iterator[Assignment]:
    """With `only_new_groups`, one for each way of grouping the devices, which is all that a gather depends on."""
    moves = _moves(assignment.slices[0])
    affordable = max(3, WORK_LIMIT // assignment.mesh.size)
    for move in itertools.islice(_with_new_groups(moves, assignment) if only_new_groups else moves, affordable):
        moved = _moved(assignment.devices, move, assignment.slices)
        if moved and have_same_hosts(moved, assignment.devices):
            yield with_devices(assignment, moved)


def _with_new_groups(moves: Iterable[Move], assignment: Assignment) -> Iterator[Move]:
    """The first group of each axis stands for the rest."""
    mesh = assignment.mesh
    first_groups = [mesh.groups(axis, assignment.devices)[0] for axis in mesh.long_axes]

    def groups_after(move: Move) -> tuple[frozenset[Position], ...]:
        return tuple(frozenset(move(device.position) for device in group) for group in first_groups)

    seen = {groups_after(lambda position: position)}
    for move in moves:
        if (groups := groups_after(move)) not in seen:
            seen.add(groups)
            yield move


def _moves(tpu_slice: Slice) -> Iterator[Move]:
    """All but the one that changes nothing, with the reflections alone first."""
    bits = [physical for physical, side in enumerate(host_sides(tpu_slice)) if side == 2]
    across = [physical for physical in bits if tpu_slice.bounds[physical] > 2]
    subsets = [each for count in range(len(across) + 1) for each in itertools.combinations(across, count)]
    for sources, reflected in itertools.islice(itertools.product(itertools.permutations(bits), subsets), 1, None):
        yield _move(dict(zip(bits, sources, strict=True)), reflected)


def _move(sources: dict[int, int], reflected: Sequence[int]) -> Move:
    def move(position: Position) -> Position:
        moved = list(position)
        for physical, source in sources.items():
            host = position[physical] // 2
            moved[physical] = 2 * host + (position[source] + host * (physical in reflected)) % 2
        return moved[0], moved[1], moved[2], moved[3]

    return move


def _moved(devices: Sequence[Device], move: Move, slices: Sequence[Slice]) -> list[Device]:
    """Empty if a device that it needs is missing."""
    try:
        return [slices[device.slice].at[move(device.position)] for device in devices]
    except KeyError:
        return []
