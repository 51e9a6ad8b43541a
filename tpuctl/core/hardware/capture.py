"""Slices from a capture: a record, made on running hardware, of which host holds which devices.

A capture is a TensorFlow TopologyProto or a list of JAX's devices. Only a dump with `device_kind` names the generation,
and so says which axes wrap; for the others a caller may state that beside it. A capture's shape outranks the catalog's.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tpuctl.core.base.errors import InputError
from tpuctl.core.hardware.catalog import is_real_when_turned
from tpuctl.core.hardware.generations import Generation, Shape
from tpuctl.core.hardware.slices import Bounds, Device, Position, Slice, device_id
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.hardware.topology import Topology, check_size, in_bounds, parse_topology, shape_text, usual_topology

CAPTURE_AGAIN = "Capture the topology again; docs/concepts/placement.md shows how."


class UnevenTasksError(InputError):
    """A TopologyProto whose coordinates do not give every task the same number of devices."""


class CapturedTopology(NamedTuple):
    """The fields of a TopologyProto. `coordinates` is flat: by task, then by ordinal, then by axis."""

    mesh_shape: Sequence[int]
    tasks: int
    devices_per_task: int
    coordinates: Sequence[int]
    hardware_feature: bytes | None = None


def to_position(numbers: Sequence[int], z: int = 0) -> Position:
    """Today's (x, y, z, core), or the 2017 (x, y, core) with `z` put in."""
    return numbers[0], numbers[1], numbers[2] if len(numbers) == 4 else z, numbers[-1]


def empty_slice(
    seen: Bounds, stated: StatedHardware | None, file_name: str, *, is_whole: bool, kind: Generation | None = None
) -> Slice:
    """The hardware that a capture lies in, as a slice with no devices yet.

    `seen` is the box from the origin that holds the captured devices. If `is_whole`, the slice is exactly that box;
    otherwise the capture may be of one corner of a larger stated slice. `kind` is the generation that it names itself.
    """
    shape, cores = seen[:3], seen[3]
    check_size(shape, cores, file_name)
    generation = (stated.generation if stated else None) or kind
    if kind and generation and generation != kind:
        cause = f"{file_name} has devices of {kind.name}, and not of {generation.name}"
        raise InputError(cause, "Leave out `accelerator_type`.")
    # A v4 or v5p shows two devices on a chip when its cores are not joined.
    fewest_cores = generation.devices_per_chip if generation and is_whole else 1
    has_its_cores = generation is None or fewest_cores <= cores <= generation.counted_per_chip
    if stated is None and not (kind and has_its_cores and is_real_when_turned(shape, kind, math.prod(shape))):
        return Slice(Topology(shape, 3 if shape[2] > 1 else 2), cores, (), measured=True)
    topology = _topology_around(shape, stated, generation)
    fits = shape == topology.shape if is_whole else in_bounds([side - 1 for side in shape], topology.shape)
    if not (fits and has_its_cores):
        name = generation.type_name(topology.chips) if generation else "slice"
        raise InputError(
            f"{file_name} spans {shape_text(shape, 3)} chips of {cores} devices, which is not a {name} ({topology})",
            "Give the slice's own type and `topology`, or leave out `accelerator_type`.",
        )
    return Slice(topology, max(cores, generation.devices_per_chip if generation else 1), (), generation, measured=True)


def _topology_around(seen: Shape, stated: StatedHardware | None, generation: Generation | None) -> Topology:
    """The captured shape if it is a real one of the stated size; otherwise the stated one."""
    given = parse_topology(stated.topology, generation) if stated and stated.topology else None
    chips = (stated.chips if stated else None) or math.prod(seen)
    if generation and is_real_when_turned(seen, generation, chips) and (given is None or given.shape == seen):
        return given or usual_topology(seen, generation)
    assert stated
    if generation is None:
        assert given  # since something was stated
        return given
    return replace(stated, accelerator_type=stated.accelerator_type or generation.name).accelerator.topology


def slice_from_topology(captured: CapturedTopology, stated: StatedHardware | None, file_name: str) -> Slice:
    """A task is a host, and a device's ordinal is its place in its task's list."""
    axes = len(captured.mesh_shape)
    if axes not in (3, 4):
        raise InputError(
            f"{file_name} has a mesh_shape of rank {axes}, where a TopologyProto has 4 or 3", CAPTURE_AGAIN
        )
    bounds = to_position(captured.mesh_shape, z=1)
    hardware = empty_slice(bounds, stated, file_name, is_whole=True)
    _check_counts(captured, math.prod(bounds), file_name)
    devices = []
    for number in range(captured.tasks * captured.devices_per_task):
        position = to_position(captured.coordinates[number * axes : (number + 1) * axes])
        task, ordinal = divmod(number, captured.devices_per_task)
        if not in_bounds(position, bounds):
            cause = f"{file_name} puts device {ordinal} of task {task} at {position}, outside its mesh"
            raise InputError(cause, CAPTURE_AGAIN)
        number_in_slice, coords, core = device_id(position, bounds), position[:3], position[3]
        devices.append(
            Device(number_in_slice, host=task, ordinal=ordinal, coords=coords, core=core, slice=0, task=task)
        )
    check_distinct(devices, file_name)
    return replace(hardware, hardware_feature=captured.hardware_feature).with_devices(devices)


def _check_counts(captured: CapturedTopology, room: int, file_name: str) -> None:
    device_count = captured.tasks * captured.devices_per_task
    counts = f"{captured.tasks} tasks of {captured.devices_per_task} devices"
    if min(captured.tasks, captured.devices_per_task) < 1 or device_count > room:
        raise InputError(f"{file_name} has {counts}, in a mesh of {room}", CAPTURE_AGAIN)
    found, needed = len(captured.coordinates), device_count * len(captured.mesh_shape)
    if found != needed:
        kind = UnevenTasksError if found else InputError
        raise kind(f"{file_name} has {found} device coordinates, but {counts} need {needed}", CAPTURE_AGAIN)


def slices_from_devices(
    devices: Sequence[Device], stated: StatedHardware | None, file_name: str, kind: Generation | None = None
) -> tuple[Slice, ...]:
    """Sort the devices of a JAX dump into slices. A process is a host, and its ordinals follow its devices' ids."""
    farthest = map(max, zip(*(device.position for device in devices), strict=True))
    hardware = empty_slice(to_position([at + 1 for at in farthest]), stated, file_name, is_whole=False, kind=kind)
    members: list[list[Device]] = [[] for _ in range(max(device.slice for device in devices) + 1)]
    check_size(hardware.topology.shape, hardware.devices_per_chip * len(members), file_name)
    seen_on_task: Counter[int] = Counter()
    for device in sorted(devices, key=lambda device: device.id):
        members[device.slice].append(replace(device, ordinal=seen_on_task[device.task]))
        seen_on_task[device.task] += 1
    if len(members) > 1:
        members = [_numbered_within_slice(listed, hardware.bounds) for listed in members]
    return tuple(map(hardware.with_devices, members))


def _numbered_within_slice(devices: Sequence[Device], bounds: Bounds) -> list[Device]:
    """JAX numbers devices and processes across a multislice, but our ids and hosts restart in each slice."""
    hosts = renumbered(device.task for device in devices)
    return [replace(device, id=device_id(device.position, bounds), host=hosts[device.task]) for device in devices]


def check_distinct(devices: Sequence[Device], file_name: str) -> None:
    """No two devices of a slice have one position, or one id."""
    for noun, keys in (
        ("position", Counter((device.slice, device.position) for device in devices)),
        ("id", Counter((device.slice, device.id) for device in devices)),
    ):
        (_, key), count = keys.most_common(1)[0]
        if count > 1:
            raise InputError(f"{file_name} gives {count} devices the {noun} {key}", CAPTURE_AGAIN)


def renumbered(numbers: Iterable[int]) -> dict[int, int]:
    """New numbers from 0, in the same order and without gaps: 7, 3, 7 gives {3: 0, 7: 1}."""
    return {old: new for new, old in enumerate(sorted(set(numbers)))}
