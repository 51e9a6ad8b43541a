"""What is asked for, and the assignment that answers it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tpuctl.core.errors import InputError, counted
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.axes import AxisCost, axis_costs
from tpuctl.core.placement.mesh import Mesh


@dataclass(frozen=True, kw_only=True)
class PlacementRequest:
    """The options of `tpuctl assign`, under the same names."""

    replicas: int | None = None
    cores_per_replica: int | None = None
    mesh: str | None = None
    allow_partial: bool = False
    strategy: str | None = None
    computation_shape: tuple[int, ...] | None = None
    computation_stride: tuple[int, ...] | None = None
    order: str | None = None
    within_host: int | None = None
    weights: Mapping[str, float] = field(default_factory=dict)
    prefer: str = "gather"


@dataclass(frozen=True)
class Placed:
    """A device with its place in the mesh."""

    __slots__ = ("device", "index", "logical_core", "replica")
    index: tuple[int, ...]
    replica: int
    logical_core: int
    device: Device


@dataclass(frozen=True)
class Assignment:
    """`devices` fills `mesh` in row-major order. `notes` say what was assumed or given up."""

    slices: tuple[Slice, ...]
    mesh: Mesh
    devices: tuple[Device, ...]
    strategy: str
    notes: tuple[str, ...] = ()

    @cached_property
    def costs(self) -> tuple[AxisCost, ...]:
        return axis_costs(self.slices, self.mesh, self.devices)

    @property
    def replicas(self) -> list[tuple[Device, ...]]:
        """Each replica's devices, by logical core."""
        cores = self.mesh.cores_per_replica
        return [self.devices[start : start + cores] for start in range(0, len(self.devices), cores)]

    def device_id(self, replica: int, logical_core: int) -> int:
        self._check_index(replica, logical_core)
        return self.devices[replica * self.mesh.cores_per_replica + logical_core].id

    def replicas_on(self, host: int) -> list[int]:
        """The replicas with a device on this host, which across slices is its task number."""
        return sorted({placed.replica for placed in self.select(host=host)})

    def select(
        self, replica: int | None = None, logical_core: int | None = None, host: int | None = None
    ) -> list[Placed]:
        """The placed devices, less those that differ from an argument."""
        self._check_index(replica, logical_core)
        if host is not None:
            find_host(self.slices, host)
        cores = self.mesh.cores_per_replica
        indexes = itertools.product(*map(range, self.mesh.sizes))
        return [
            Placed(index, number // cores, number % cores, device)
            for number, (index, device) in enumerate(zip(indexes, self.devices, strict=True))
            if replica in (None, number // cores)
            and logical_core in (None, number % cores)
            and host in (None, device.task)
        ]

    def _check_index(self, replica: int | None, logical_core: int | None) -> None:
        asked = (("replica", replica, self.mesh.replicas), ("logical core", logical_core, self.mesh.cores_per_replica))
        for noun, value, count in asked:
            if value is not None and not 0 <= value < count:
                raise InputError(
                    f"there is no {noun} {value}: the assignment has {counted(count, noun)}",
                    f"Give a number from 0 to {count - 1}.",
                )


def find_host(slices: tuple[Slice, ...], task: int) -> Slice:
    """The part of a slice that one host holds."""
    for part in slices:
        if devices := [device for device in part.devices if device.task == task]:
            return part.keeping(devices)
    tasks = {device.task for part in slices for device in part.devices}
    raise InputError(
        f"there is no host {task}", f"There are {counted(len(tasks), 'host')}, from {min(tasks)} to {max(tasks)}."
    )


def topology_notes(part: Slice) -> list[str]:
    """What the figures assume about a slice's links."""
    if part.topology.twisted:
        return ["the figures leave out the twisted links of this torus, so they are only estimates"]
    if part.generation is None:
        return ["the file names no generation, so no wraparound is assumed; give -t to say which TPU it is"]
    return []


def task_notes(assignment: Assignment, *, renumbers: bool) -> list[str]:
    """What a format that binds task numbers takes on trust. One that `renumbers` counts its tasks from 0."""
    hosts = assignment.slices[0].hosts
    if not assignment.slices[0].measured and len(hosts) > 1:
        return [
            "the host order is assumed, and a real slice may number its tasks differently; "
            "give its TopologyProto or device dump with --from"
        ]
    if renumbers and list(hosts) != list(range(len(hosts))):
        return ["the hosts' numbers have gaps, and a TopologyProto counts its tasks from 0 in the same order"]
    return []
