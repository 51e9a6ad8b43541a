"""Slices whose hosts and ordinals were recorded on running hardware: a TopologyProto, or a dump of `jax.devices()`."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tpuctl.core.errors import InputError
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator, shapes_of
from tpuctl.core.hardware.generations import Generation
from tpuctl.core.hardware.slices import Device, Position, Slice, device_id
from tpuctl.core.hardware.topology import Topology, check_size, in_bounds, shape_text, wired
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SIDE, MAX_SLICES
from tpuctl.core.placement.formats.wire import TopologyMessage

_CAPTURE_AGAIN = "Capture the topology again; docs/assign.md shows how."


class UnevenTasksError(InputError):
    """A TopologyProto whose coordinates do not give every task the same number of devices."""


@dataclass(frozen=True)
class StatedType:
    """What `-t` and `--topology` say about the hardware."""

    accelerator_type: str | None = None
    topology: str | None = None

    def __post_init__(self) -> None:
        if self.topology and not self.accelerator_type:
            raise InputError("--topology needs a generation", "Add -t, as in -t v5p --topology 4x4x8.")

    def accelerator(self) -> Accelerator | None:
        return find_accelerator(self.accelerator_type, self.topology) if self.accelerator_type else None

    def around(self, seen: Position, source: str, *, whole: bool) -> tuple[Topology, int, Generation | None]:
        """The topology, devices a chip and generation of a file whose devices span `seen`, or `whole`-ly fill it."""
        shape, cores = seen[:3], seen[3]
        check_size(shape, cores, source)
        stated = self.accelerator()
        if stated is None:
            return Topology(shape, 3 if shape[2] > 1 else 2), cores, None
        generation, topology = stated.generation, stated.topology
        if not self.topology and min(shape) >= 4 and (*sorted(shape),) in shapes_of(generation, topology.chips):
            topology = wired(shape, generation)  # the real shape wins over the type's default
        inside = topology.shape == shape if whole else in_bounds([side - 1 for side in shape], topology.shape)
        fewest_cores = generation.devices_per_chip if whole else 1
        if not inside or not fewest_cores <= cores <= generation.counted_per_chip:
            raise InputError(
                f"{source} spans {shape_text(shape, 3)} chips of {cores} devices, "
                f"which is not a {stated.name} ({topology})",
                "Give the slice's own type and --topology, or leave out -t.",
            )
        return topology, max(cores, generation.devices_per_chip), generation


def to_position(numbers: Sequence[int], z: int = 0) -> Position:
    """Today's (x, y, z, core), or the 2017 (x, y, core) with `z` put in."""
    return numbers[0], numbers[1], numbers[2] if len(numbers) == 4 else z, numbers[-1]


def slice_from_proto(message: TopologyMessage, stated: StatedType, source: str) -> Slice:
    rank, count = len(message.mesh_shape), message.tasks * message.devices_per_task
    if rank not in (3, 4):
        raise InputError(f"{source} has a mesh_shape of rank {rank}, where a TopologyProto has 4 or 3", _CAPTURE_AGAIN)
    bounds = to_position(message.mesh_shape, z=1)
    topology, cores, generation = stated.around(bounds, source, whole=True)
    counts = f"{message.tasks} tasks of {message.devices_per_task} devices"
    if min(message.tasks, message.devices_per_task) < 1 or count > math.prod(bounds):
        raise InputError(f"{source} has {counts}, in a mesh of {math.prod(bounds)}", _CAPTURE_AGAIN)
    if len(message.coordinates) != count * rank:
        kind = UnevenTasksError if message.coordinates else InputError
        raise kind(
            f"{source} has {len(message.coordinates)} device coordinates, but {counts} need {count * rank}",
            _CAPTURE_AGAIN,
        )
    devices = []
    for number in range(count):
        position = to_position(message.coordinates[number * rank : (number + 1) * rank])
        task, ordinal = divmod(number, message.devices_per_task)
        if not in_bounds(position, bounds):
            raise InputError(
                f"{source} puts device {ordinal} of task {task} at {position}, outside its mesh", _CAPTURE_AGAIN
            )
        devices.append(Device(device_id(position, bounds), task, ordinal, position[:3], position[3], 0, task))
    check_distinct(devices, source)
    return Slice(topology, cores, (), generation, True, message.hardware_feature).keeping(devices)


def is_device_record(record: Field) -> bool:
    return "process_index" in record or "core_on_chip" in record


def read_position(record: Field, core_key: str, low: int, high: int) -> Position:
    coords = record["coords"].integers(low, high)
    if len(coords) not in (2, 3):
        raise record["coords"].expected("[x, y, z]")
    return to_position([*coords, record[core_key].integer(low, high)])


def dumped_devices(records: Sequence[Field]) -> list[Device]:
    """The records as they stand. Slices are numbered from 0; ordinals are filled in by `slices_from_dump`."""
    if len(records) > MAX_DEVICES:
        raise InputError(f"{records[0].source} is past the limit of {MAX_DEVICES:,} devices", _CAPTURE_AGAIN)
    labels = [record["slice_index"].integer(0, MAX_SLICES - 1) if record["slice_index"] else 0 for record in records]
    numbers = _ranks(labels)
    devices = []
    for record, label in zip(records, labels, strict=True):
        position = read_position(record, "core_on_chip", 0, MAX_SIDE - 1)
        process = record["process_index"].integer(0, MAX_DEVICES)
        devices.append(Device(record["id"].integer(0), process, 0, position[:3], position[3], numbers[label], process))
    return devices


def slices_from_dump(devices: Sequence[Device], stated: StatedType, source: str) -> tuple[Slice, ...]:
    """A process is a host, and its ordinals follow its ids. In a multislice, ids and hosts restart in each slice."""
    seen = to_position([max(column) + 1 for column in zip(*(device.position for device in devices), strict=True)])
    topology, cores, generation = stated.around(seen, source, whole=False)
    empty = Slice(topology, cores, (), generation, measured=True)
    members: list[list[Device]] = [[] for _ in range(max(device.slice for device in devices) + 1)]
    check_size(topology.shape, cores * len(members), source)
    on_task: Counter[int] = Counter()
    for device in sorted(devices, key=lambda device: device.id):
        members[device.slice].append(replace(device, ordinal=on_task[device.task]))
        on_task[device.task] += 1
    if len(members) > 1:
        for part in members:
            hosts = _ranks(device.task for device in part)
            part[:] = [replace(d, id=device_id(d.position, empty.bounds), host=hosts[d.task]) for d in part]
    return tuple(map(empty.keeping, members))


def check_distinct(devices: Sequence[Device], source: str) -> None:
    for noun, keys in (
        ("position", Counter((device.slice, device.position) for device in devices)),
        ("id", Counter((device.slice, device.id) for device in devices)),
    ):
        (_, key), count = keys.most_common(1)[0]
        if count > 1:
            raise InputError(f"{source} gives {count} devices the {noun} {key}", _CAPTURE_AGAIN)


def _ranks(numbers: Iterable[int]) -> dict[int, int]:
    return {number: rank for rank, number in enumerate(sorted(set(numbers)))}
