"""The assignment: a device for each place in a mesh, and the questions that can be asked of it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.hardware.slices import Device, Slice, slice_of_task
from tpuctl.core.placement.cost.axes import AxisCost, Limit, axis_costs, overall
from tpuctl.core.placement.cost.figures import Score, score
from tpuctl.core.placement.hosts import HostFit, host_fit
from tpuctl.core.placement.mesh import Mesh

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program
    from tpuctl.core.placement.program.timing import StepTime

_WORKED_OUT = ("costs", "step", "host_fit", "hosts_used")


@dataclass(frozen=True, slots=True)
class Placed:
    """A device with its `index` in the mesh, which is also given as a replica and a logical core."""

    index: tuple[int, ...]
    replica: int
    logical_core: int
    device: Device


@dataclass(frozen=True)
class Assignment:
    """A mesh placed on slices. `devices` fills `mesh` in row-major order. `notes` say what was assumed or given up.

    It may have a `program` to be timed on it, and a `baseline` to be seen beside.
    """

    slices: tuple[Slice, ...]
    mesh: Mesh
    devices: tuple[Device, ...]
    strategy: str
    notes: tuple[str, ...] = ()
    program: "Program | None" = field(default=None, repr=False)
    baseline: "Assignment | None" = field(default=None, repr=False)

    @cached_property
    def costs(self) -> tuple[AxisCost, ...]:
        """One for each axis of the mesh."""
        return axis_costs(self.slices, self.mesh, self.devices)

    @cached_property
    def step(self) -> "StepTime | None":
        """Where the program's time goes, if there is one."""
        if self.program is None:
            return None
        from tpuctl.core.placement.program.timing import step_time

        return step_time(self.program, self.slices, self.mesh, self.devices)

    @cached_property
    def host_fit(self) -> HostFit:
        return host_fit(self.slices, self.mesh, self.devices)

    @cached_property
    def hosts_used(self) -> int:
        return len({device.task for device in self.devices})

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


def relabelled(assignment: Assignment, **labels: Any) -> Assignment:
    """With another `strategy`, `notes` or `baseline`, and the figures that have been worked out already."""
    copy = replace(assignment, **labels)
    vars(copy).update({name: vars(assignment)[name] for name in _WORKED_OUT if name in vars(assignment)})
    return copy


def with_devices(assignment: Assignment, devices: Sequence[Device]) -> Assignment:
    return replace(assignment, devices=tuple(devices))


def rank(assignment: Assignment, prefer: str) -> tuple[float, Score]:
    """Lower is better: by the time of its program if it has one, and then by its figures."""
    seconds = assignment.step.seconds if assignment.step else 0
    mean = overall(assignment.costs, with_penalties=True)
    return float(f"{seconds:.12g}"), score(mean, prefer)  # the last digits are only noise


def keeps_limits(assignment: Assignment, limits: Sequence[Limit] | None) -> bool:
    return limits is None or all(cost.keeps(limit) for cost, limit in zip(assignment.costs, limits, strict=True))


def _checked_index(parameter: str, value: object, count: int) -> int:
    index, noun = arguments.whole_number(parameter, value), parameter.replace("_", " ")
    if not 0 <= index < count:
        raise InputError(
            f"`{parameter}`: there is no {noun} {index}: the assignment has {counted(count, noun)}",
            f"Give a number from 0 to {count - 1}.",
        )
    return index


def topology_notes(tpu_slice: Slice, mesh: Mesh, program: "Program | None") -> list[str]:
    """What the figures assume about a slice's links."""
    # A twist does not change a gather or a shift along one axis of all the devices.
    is_one_ring = max(mesh.sizes) >= len(tpu_slice.devices) and not (mesh.all_to_all or program)
    if tpu_slice.topology.is_twist_assumed and not is_one_ring:
        shape = tpu_slice.topology
        return [
            f"a {shape} slice may be twisted, and this one is assumed not to be; "
            f"say which with `topology='{shape}_untwisted'` or {shape}_twisted"
        ]
    if tpu_slice.generation is None:
        return [
            "the file names no generation, so no wraparound is assumed; give `accelerator_type` to say which TPU it is"
        ]
    return []


def program_notes(program: "Program | None", mesh: Mesh, slices: Sequence[Slice]) -> list[str]:
    """What a program's times assume, and whether it seems to be for another mesh."""
    if program is None:
        return []
    from tpuctl.core.placement.program.timing import bandwidth_notes

    return [*program.notes, *program.mesh_notes(mesh), *bandwidth_notes(slices)]
