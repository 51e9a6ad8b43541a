"""How a placed mesh lies on its hosts, which is what data loaders and servers see of it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh


class HostFit(NamedTuple):
    """Both are 0 under `keep_hosts`."""

    scattered_hosts: int  # those whose devices do not fill a box of the mesh
    split_replicas: int  # those that would fit in one host, and lie on several


def host_fit(slices: Sequence[Slice], mesh: Mesh, devices: Sequence[Device]) -> HostFit:
    """A mesh of 2x4 with the hosts AABB in each row has two boxes. With ABAB it has none."""
    tasks = [device.task for device in devices]
    places: dict[int, list[int]] = defaultdict(list)
    for place, task in enumerate(tasks):
        places[task].append(place)
    axes = [(math.prod(mesh.sizes[axis + 1 :]), mesh.sizes[axis]) for axis in mesh.long_axes]

    @cache
    def offsets(sides: tuple[int, ...]) -> list[int]:
        steps = (range(0, side * stride, stride) for side, (stride, _) in zip(sides, axes, strict=True))
        return list(map(sum, itertools.product(*steps)))

    def is_box(own: list[int]) -> bool:
        """Its first and last places would be opposite corners."""
        sides = tuple(own[-1] // stride % size - own[0] // stride % size + 1 for stride, size in axes)
        return math.prod(sides) == len(own) and [place - own[0] for place in own] == offsets(sides)

    cores = mesh.cores_per_replica
    starts = range(0, len(tasks), cores) if cores > 1 and fits_in_a_host(cores, slices[0]) else ()
    return HostFit(
        scattered_hosts=sum(not is_box(own) for own in places.values()),
        split_replicas=sum(len(set(tasks[start : start + cores])) > 1 for start in starts),
    )


def fits_in_a_host(devices: int, tpu_slice: Slice) -> bool:
    return devices <= max(map(len, tpu_slice.hosts.values()))


def have_same_hosts(first: Sequence[Device], second: Sequence[Device]) -> bool:
    """Whether each place of a mesh is on the same host in both. Every host then holds the same rows of any array."""
    return all(one.task == other.task for one, other in zip(first, second, strict=True))


def host_sides(tpu_slice: Slice) -> tuple[int, ...]:
    """Those of the box round its largest host, along x, y, z and a chip's cores."""
    columns = zip(*(device.position for device in max(tpu_slice.hosts.values(), key=len)), strict=True)
    return tuple(max(column) - min(column) + 1 for column in columns)
