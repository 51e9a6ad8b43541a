"""The devices of a slice, and how they are numbered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tpuctl.core.errors import InputError
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator
from tpuctl.core.hardware.generations import Coords, Generation
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES

Position = tuple[int, int, int, int]  # x, y, z, and the core on that chip


@dataclass(frozen=True, slots=True)
class Device:
    """`id`, `host` and `coords` count within the slice, `ordinal` within the host, and `task` across slices."""

    id: int
    host: int
    ordinal: int
    coords: Coords
    core: int
    slice: int
    task: int

    @property
    def position(self) -> Position:
        return (*self.coords, self.core)

    def tpu_device(self, job_name: str = "worker") -> str:
        return f"/job:{job_name}/task:{self.task}/device:TPU:{self.ordinal}"

    def host_device(self, job_name: str = "worker") -> str:
        return f"/job:{job_name}/task:{self.task}/device:CPU:0"


@dataclass(frozen=True)
class Slice:
    """Devices in id order. `measured` says that their hosts come from a running slice and not from the catalog."""

    topology: Topology
    devices_per_chip: int
    devices: tuple[Device, ...]
    generation: Generation | None = None
    measured: bool = False
    hardware_feature: bytes | None = None  # carried unread from a TopologyProto into its exports

    @property
    def accelerator_type(self) -> str | None:
        return self.generation.type_name(self.topology.chips) if self.generation else None

    @property
    def bounds(self) -> Position:
        return (*self.topology.shape, self.devices_per_chip)

    @property
    def has_holes(self) -> bool:
        return len(self.devices) < self.topology.chips * self.devices_per_chip

    @cached_property
    def at(self) -> dict[Position, Device]:
        return {device.position: device for device in self.devices}

    @cached_property
    def hosts(self) -> dict[int, list[Device]]:
        """Each host's devices by ordinal, in host order."""
        hosts: dict[int, list[Device]] = {}
        for device in sorted(self.devices, key=lambda device: (device.host, device.ordinal)):
            hosts.setdefault(device.host, []).append(device)
        return hosts

    def keeping(self, devices: Iterable[Device]) -> "Slice":
        return replace(self, devices=tuple(sorted(devices, key=lambda device: device.id)))


def device_id(position: Position, bounds: Position) -> int:
    x, y, z, core = position
    return (x + bounds[0] * (y + bounds[1] * z)) * bounds[3] + core


def positions(bounds: Position) -> list[Position]:
    """Every position in a box, in id order."""
    xs, ys, zs, cores = map(range, bounds)
    return [(x, y, z, core) for z in zs for y in ys for x in xs for core in cores]


def catalog_slice(accelerator_type: str, topology: str | None = None) -> Slice:
    """The slice that a type such as `v5p-32` stands for."""
    return slice_of(find_accelerator(accelerator_type, topology))


def slice_of(accelerator: Accelerator, hosts: int | None = None) -> Slice:
    """Number devices, hosts and ordinals as libtpu does: x first, then y, then z."""
    cores = accelerator.generation.devices_per_chip
    wide, deep, high = accelerator.host_block(hosts)
    across, along, _ = accelerator.host_bounds(hosts)
    devices = []
    for number, (x, y, z, core) in enumerate(positions((*accelerator.topology.shape, cores))):
        host = x // wide + across * (y // deep + along * (z // high))
        ordinal = (x % wide + wide * (y % deep + deep * (z % high))) * cores + core
        devices.append(Device(number, host, ordinal, (x, y, z), core, 0, host))
    return Slice(accelerator.topology, cores, tuple(devices), accelerator.generation)


def joined(slices: Sequence[Slice]) -> tuple[Slice, ...]:
    """Lone slices as one multislice: each gets its index, and its tasks follow those of the slice before."""
    _check_total(len(slices), sum(len(part.devices) for part in slices))
    result = [slices[0]]
    for index, part in enumerate(slices[1:], 1):
        first_task = max(device.task for device in result[-1].devices) + 1
        devices = (Device(d.id, d.host, d.ordinal, d.coords, d.core, index, first_task + d.host) for d in part.devices)
        result.append(replace(part, devices=tuple(devices)))
    return tuple(result)


def copies(part: Slice, count: int) -> tuple[Slice, ...]:
    _check_total(count, count * len(part.devices))
    return joined([part] * count)


def _check_total(slices: int, devices: int) -> None:
    if not 0 < slices <= MAX_SLICES or devices > MAX_DEVICES:
        raise InputError(
            f"{slices:,} such slices are outside the limits of 1 to {MAX_SLICES:,} slices and {MAX_DEVICES:,} devices",
            "Ask for a number within them.",
        )
