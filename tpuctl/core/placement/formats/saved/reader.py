"""The reader of a saved assignment. It takes the hardware, the devices and the traffic, and never the figures."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.hardware.capture import empty_slice
from tpuctl.core.hardware.catalog import Accelerator, find_accelerator
from tpuctl.core.hardware.slices import Device, Slice, copies, slice_of
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.hardware.topology import check_size, in_bounds, parse_topology
from tpuctl.core.inputs.fields import Field
from tpuctl.core.placement.formats.jax_dump import read_position
from tpuctl.core.placement.formats.parsed import ParsedDevice, ParsedPlacement, Violation, check_mesh, length_violations
from tpuctl.core.placement.mesh import MAX_WEIGHT

_FAR = 2**31  # a coordinate outside the slice is a violation to report, so nearly any number is read


def is_saved_assignment(document: Field) -> bool:
    return "slice" in document and "axes" in document


def saved_slices(document: Field, stated: StatedHardware | None) -> tuple[Slice, ...]:
    """The hardware alone, to place something else on."""
    slices = parse_saved(document, stated).slices
    if not all(each.devices for each in slices) or len(slices[0].devices) != document["slice"]["devices"].integer():
        raise InputError(
            f"{document.origin} lists only some devices of its slice", "Give the topology that it was made from."
        )
    return slices


def parse_saved(document: Field, stated: StatedHardware | None) -> ParsedPlacement:
    document.check_schema()
    if document["partial"].flag():
        raise document["partial"].error(
            "is true: an --only-* flag cut this assignment", "Save it again without that flag."
        )
    axes = document["axes"].items()
    names, sizes = [axis["name"].text() for axis in axes], [axis["size"].integer() for axis in axes]
    check_mesh(names, sizes, document.origin)
    devices, violations = _read_rows(document["devices"].items(MAX_DEVICES), sizes)
    slices = _read_slices(document, devices, stated)
    weights = {name: _weight(axis["weight"]) for name, axis in zip(names, axes, strict=True) if axis["weight"]}
    exchanging = [name for name, axis in zip(names, axes, strict=True) if axis["all_to_all"]]
    return ParsedPlacement("tpuctl", names, sizes, slices, devices, violations, weights=weights, all_to_all=exchanging)


def _weight(field: Field) -> float:
    """YAML leaves a number such as 1e-3 as text."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (weight := float(field.value)) <= MAX_WEIGHT:
            return weight
    raise field.expected("a number from 0 to 1e12")


def _read_rows(rows: Sequence[Field], sizes: Sequence[int]) -> tuple[list[ParsedDevice], list[Violation]]:
    violations = length_violations("devices", len(rows), sizes)
    devices: dict[int, ParsedDevice] = {}
    previous = -1
    for row in rows:
        index = row["index"].integers()
        if len(index) != len(sizes) or not in_bounds(index, sizes):
            violations.append(Violation("index", f"{row.path} has the index {index[:20]}, which is not in the mesh"))
            continue
        flat_index = sum(at * math.prod(sizes[axis + 1 :]) for axis, at in enumerate(index))
        replica, logical_core = divmod(flat_index, math.prod(sizes[1:]))
        device = _read_row(row, flat_index)
        if flat_index in devices:
            violations.append(Violation("index", f"the index {index} is listed twice", replica, logical_core))
            continue
        if flat_index < previous:
            violations.append(Violation("index", f"the index {index} is out of row-major order", replica, logical_core))
        devices[flat_index], previous = device, flat_index
    return list(devices.values()), violations


def _read_row(row: Field, flat_index: int) -> ParsedDevice:
    return ParsedDevice(
        flat_index,
        position=read_position(row, "core", -_FAR, _FAR),
        id=row["id"].integer(),
        slice=row["slice"].integer() if row["slice"] else 0,
        host=row["host"].integer(),
        ordinal=row["ordinal"].integer(),
        tpu_device=row["tpu_device"].optional_text(),
        host_device=row["host_device"].optional_text(),
    )


def _read_slices(document: Field, devices: Sequence[ParsedDevice], stated: StatedHardware | None) -> tuple[Slice, ...]:
    record = document["slice"]
    slice_count = document["slices"].integer(1, MAX_SLICES) if document["slices"] else 1
    own = _own_accelerator(record)
    if own and stated and _only_repeats_type(stated, own):  # the file knows the shape, the links and the hosts too
        stated = None
    host_order = record["host_order"].text().lower()
    if host_order not in ("assumed", "measured"):
        raise record["host_order"].expected("assumed or measured")
    if host_order == "assumed" and not record["measured_slices"]:
        return copies(slice_of(stated.accelerator) if stated else _catalog_slice(record, own), slice_count)
    measured = record["measured_slices"].integer(1, slice_count) if host_order == "assumed" else slice_count
    hardware = _captured_hardware(record, own, stated, slice_count)
    slices = _with_listed_devices(hardware, slice_count, devices, record["missing"].items())
    return tuple(replace(each, measured=index < measured) for index, each in enumerate(slices))


def _only_repeats_type(stated: StatedHardware, own: Accelerator) -> bool:
    is_same_size = stated.chips in (None, own.topology.chips)
    return stated.generation == own.generation and is_same_size and not stated.has_topology


def _own_accelerator(record: Field) -> Accelerator | None:
    """The hardware that the file names, with the wraparound that it was placed for."""
    topology, accelerator_type = record["topology"].text(), record["accelerator_type"].optional_text()
    if not accelerator_type:
        return None
    usual = find_accelerator(accelerator_type, topology, reported=True)
    if record["twist_assumed"] and not record["twist_assumed"].flag():
        usual = replace(usual, topology=replace(usual.topology, is_twist_assumed=False))
    wrap = [wraps.flag() for wraps in record["wrap"].items()]
    if len(wrap) != usual.topology.dimensions:  # then the file was edited, and says nothing of this topology's
        return usual
    return replace(usual, topology=usual.topology.with_wrap(wrap))


def _catalog_slice(record: Field, own: Accelerator | None) -> Slice:
    if own is None:
        raise record["accelerator_type"].expected("a type such as v5p-32")
    return slice_of(own, record["hosts"].integer(1))


def _captured_hardware(
    record: Field, own: Accelerator | None, stated: StatedHardware | None, slice_count: int
) -> Slice:
    topology = parse_topology(record["topology"].text(), None)
    if record["devices_per_chip"]:
        cores = record["devices_per_chip"].integer(1)
    else:
        cores = math.ceil(record["devices"].integer(1) / topology.chips)
    check_size(topology.shape, cores * slice_count, record.origin)
    if own and not stated:
        return Slice(own.topology, cores, (), own.generation, measured=True)
    return empty_slice((*topology.shape, cores), stated, record.origin, is_whole=False)


def _with_listed_devices(
    hardware: Slice, slice_count: int, entries: Sequence[ParsedDevice], missing: Sequence[Field]
) -> tuple[Slice, ...]:
    """The file is the only record of a capture, so its slices hold the devices that it lists at possible positions."""
    unavailable = {(hole["slice"].integer(), read_position(hole, "core", 0, _FAR)) for hole in missing}
    members: list[list[Device]] = [[] for _ in range(slice_count)]
    for each in entries:
        assert each.position and each.id is not None and each.host is not None and each.ordinal is not None
        is_possible = 0 <= each.slice < slice_count and in_bounds(each.position, hardware.bounds)
        if not is_possible or (each.slice, each.position) in unavailable:
            continue
        unavailable.add((each.slice, each.position))
        # In a multislice, only a device's name says which task its host is.
        named_task = re.search(r"/task:([0-9]{1,9})/", each.tpu_device or "") if slice_count > 1 else None
        task = int(named_task[1]) if named_task else each.host
        coords, core = each.position[:3], each.position[3]
        members[each.slice].append(Device(each.id, each.host, each.ordinal, coords, core, slice=each.slice, task=task))
    return tuple(map(hardware.with_devices, members))
