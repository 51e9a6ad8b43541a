"""The assignment: a device for each place in a mesh, and the questions that can be asked of it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

from tpuctl.core import arguments
from tpuctl.core.errors import InputError, counted
from tpuctl.core.hardware.slices import Device, Slice, slice_of_task
from tpuctl.core.placement.cost.axes import AxisCost, axis_costs
from tpuctl.core.placement.mesh import Mesh


@dataclass(frozen=True, slots=True)
class Placed:
    """A device with its `index` in the mesh, which is also given as a replica and a logical core."""

    index: tuple[int, ...]
    replica: int
    logical_core: int
    device: Device


@dataclass(frozen=True)
class Assignment:
    """A mesh placed on slices. `devices` fills `mesh` in row-major order. `notes` say what was assumed or given up."""

    slices: tuple[Slice, ...]
    mesh: Mesh
    devices: tuple[Device, ...]
    strategy: str
    notes: tuple[str, ...] = ()

    @cached_property
    def costs(self) -> tuple[AxisCost, ...]:
        """One for each axis of the mesh."""
        return axis_costs(self.slices, self.mesh, self.devices)

    @property
    def replicas(self) -> list[tuple[Device, ...]]:
        """Each replica's devices, by logical core."""
        cores = self.mesh.cores_per_replica
        return [self.devices[start : start + cores] for start in range(0, len(self.devices), cores)]

    def device_id(self, replica: int, logical_core: int) -> int:
        """The id, within its slice, of the device that runs one core of one replica."""
        cores = self.mesh.cores_per_replica
        replica = _checked_index("replica", replica, self.mesh.replicas)
        return self.devices[replica * cores + _checked_index("logical_core", logical_core, cores)].id

    def replicas_on(self, host: int) -> list[int]:
        """The replicas with a device on this host. Across slices, `host` is its task number."""
        return sorted({placed.replica for placed in self.select(host=host)})

    def select(
        self, replica: int | None = None, logical_core: int | None = None, host: int | None = None
    ) -> list[Placed]:
        """The placed devices that match every argument given. Across slices, `host` is a task number."""
        cores = self.mesh.cores_per_replica
        if replica is not None:
            replica = _checked_index("replica", replica, self.mesh.replicas)
        if logical_core is not None:
            logical_core = _checked_index("logical_core", logical_core, cores)
        if host is not None:
            host = arguments.whole_number("host", host)
            slice_of_task(self.slices, host)  # which refuses a host that is not there
        indexes = itertools.product(*map(range, self.mesh.sizes))
        return [
            Placed(index, number // cores, number % cores, device)
            for number, (index, device) in enumerate(zip(indexes, self.devices, strict=True))
            if replica in (None, number // cores)
            and logical_core in (None, number % cores)
            and host in (None, device.task)
        ]


def _checked_index(parameter: str, value: object, count: int) -> int:
    index, noun = arguments.whole_number(parameter, value), parameter.replace("_", " ")
    if not 0 <= index < count:
        raise InputError(
            f"`{parameter}`: there is no {noun} {index}: the assignment has {counted(count, noun)}",
            f"Give a number from 0 to {count - 1}.",
        )
    return index


def topology_notes(tpu_slice: Slice) -> list[str]:
    """What the figures assume about a slice's links."""
    if tpu_slice.topology.twisted:
        return ["the figures leave out the twisted links of this torus, so they are only estimates"]
    if tpu_slice.generation is None:
        return [
            "the file names no generation, so no wraparound is assumed; give `accelerator_type` to say which TPU it is"
        ]
    return []
