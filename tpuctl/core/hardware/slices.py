"""Slices and their devices, numbered as libtpu numbers them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.hardware.catalog import Accelerator
from tpuctl.core.hardware.generations import Coords, Generation
from tpuctl.core.hardware.topology import Topology

Position = tuple[int, int, int, int]  # where a device is: its chip's x, y and z, and its core on that chip
Bounds = tuple[int, int, int, int]  # a box of devices: chips along x, y and z, and devices on each chip


@dataclass(frozen=True, slots=True)
class Device:
    """What a framework runs one program on: a chip, or one of its cores.

    `id`, `host` and `coords` count within the slice, `ordinal` within the host, and `core` within the chip. `slice` is
    the slice's index in a multislice, and `task` numbers the hosts across all slices.
    """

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
        """TensorFlow's name for this device."""
        return f"/job:{job_name}/task:{self.task}/device:TPU:{self.ordinal}"

    def host_device(self, job_name: str = "worker") -> str:
        """TensorFlow's name for the CPU of this device's host."""
        return f"/job:{job_name}/task:{self.task}/device:CPU:0"


@dataclass(frozen=True)
class Slice:
    """The devices of one TPU, in id order.

    `measured` says that their hosts come from a capture of the running slice, and not from the catalog.
    """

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
    def bounds(self) -> Bounds:
        return (*self.topology.shape, self.devices_per_chip)

    @property
    def has_holes(self) -> bool:
        return len(self.devices) < self.topology.chips * self.devices_per_chip

    @cached_property
    def at(self) -> Mapping[Position, Device]:
        """The device at each position."""
        return FrozenDict((device.position, device) for device in self.devices)

    @cached_property
    def hosts(self) -> Mapping[int, list[Device]]:
        """Each host's devices by ordinal, in host order."""
        hosts: dict[int, list[Device]] = {}
        for device in sorted(self.devices, key=lambda device: (device.host, device.ordinal)):
            hosts.setdefault(device.host, []).append(device)
        return FrozenDict(hosts)

    def with_devices(self, devices: Iterable[Device]) -> "Slice":
        """The same hardware with only these devices."""
        return replace(self, devices=tuple(sorted(devices, key=lambda device: device.id)))


def device_id(position: Position, bounds: Bounds) -> int:
    """Ids count a chip's cores first, then along x, y and z."""
    x, y, z, core = position
    x_side, y_side, _, cores = bounds
    return (x + x_side * (y + y_side * z)) * cores + core


def positions(bounds: Bounds) -> list[Position]:
    """Every position in a box, in id order."""
    xs, ys, zs, cores = map(range, bounds)
    return [(x, y, z, core) for z in zs for y in ys for x in xs for core in cores]


def slice_of(accelerator: Accelerator, hosts: int | None = None) -> Slice:
    """A slice from the catalog. Devices, hosts and each host's ordinals all count along x first, then y, then z.

    A 4x4 slice has four hosts of 2x2 chips. As host.ordinal, its devices 0 to 15 are:

        0.0 0.1 1.0 1.1
        0.2 0.3 1.2 1.3
        2.0 2.1 3.0 3.1
        2.2 2.3 3.2 3.3
    """
    cores = accelerator.generation.devices_per_chip
    wide, deep, high = accelerator.host_block(hosts)
    hosts_along_x, hosts_along_y, _ = accelerator.host_bounds(hosts)
    devices = []
    for number, (x, y, z, core) in enumerate(positions((*accelerator.topology.shape, cores))):
        host = x // wide + hosts_along_x * (y // deep + hosts_along_y * (z // high))
        chip_on_host = x % wide + wide * (y % deep + deep * (z % high))
        ordinal = chip_on_host * cores + core
        devices.append(Device(id=number, host=host, ordinal=ordinal, coords=(x, y, z), core=core, slice=0, task=host))
    return Slice(accelerator.topology, cores, tuple(devices), accelerator.generation)


def as_multislice(slices: Sequence[Slice]) -> tuple[Slice, ...]:
    """Lone slices joined: each gets its index, and its tasks follow those of the slice before."""
    _check_total(len(slices), sum(len(tpu_slice.devices) for tpu_slice in slices))
    joined = [slices[0]]
    for index, tpu_slice in enumerate(slices[1:], 1):
        first_task = max(device.task for device in joined[-1].devices) + 1
        # Built by hand because `replace` takes several times as long, and there may be 100,000 devices.
        devices = (
            Device(each.id, each.host, each.ordinal, each.coords, each.core, slice=index, task=first_task + each.host)
            for each in tpu_slice.devices
        )
        joined.append(replace(tpu_slice, devices=tuple(devices)))
    return tuple(joined)


def copies(tpu_slice: Slice, count: int) -> tuple[Slice, ...]:
    """A multislice of `count` slices like this one. A capture says nothing of how the others number their hosts."""
    _check_total(count, count * len(tpu_slice.devices))
    return as_multislice([tpu_slice, *[replace(tpu_slice, measured=False)] * (count - 1)])


def slice_of_task(slices: Sequence[Slice], task: int) -> Slice:
    """The part of a slice that one host holds. Users call it a host, and give its task number."""
    for tpu_slice in slices:
        if devices := [device for device in tpu_slice.devices if device.task == task]:
            return tpu_slice.with_devices(devices)
    tasks = {device.task for tpu_slice in slices for device in tpu_slice.devices}
    raise InputError(
        f"there is no host {task}", f"There are {counted(len(tasks), 'host')}, from {min(tasks)} to {max(tasks)}."
    )


def _check_total(slice_count: int, device_count: int) -> None:
    if not 0 < slice_count <= MAX_SLICES or device_count > MAX_DEVICES:
        limits = f"1 to {MAX_SLICES:,} slices and {MAX_DEVICES:,} devices"
        raise InputError(
            f"{slice_count:,} such slices are outside the limits of {limits}", "Ask for a number within them."
        )
