"""The reader for JSON dumps of JAX's devices: `jax.devices()` as a list, or a mesh of them."""

import math
from collections.abc import Sequence

from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SIDE, MAX_SLICES
from tpuctl.core.hardware.capture import CAPTURE_AGAIN, check_distinct, renumbered, slices_from_devices, to_position
from tpuctl.core.hardware.generations import Generation
from tpuctl.core.hardware.slices import Device, Position, Slice
from tpuctl.core.hardware.spellings import read_spelling
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.inputs.fields import Field
from tpuctl.core.placement.formats.parsed import ParsedDevice, ParsedPlacement, check_mesh, length_violations
from tpuctl.core.placement.mesh import default_axis_name


def is_jax_dump(document: Field) -> bool:
    first = _device_list(document).value
    while isinstance(first, list) and first:
        first = first[0]
    record = document.with_value(first)
    return "process_index" in record or "core_on_chip" in record


def dumped_slices(document: Field, stated: StatedHardware | None) -> tuple[Slice, ...]:
    records, _ = _flattened(_device_list(document))
    devices = _read_devices(records)
    check_distinct(devices, document.origin)
    return slices_from_devices(devices, stated, document.origin, _generation(document, records))


def without_repeats(lists: Sequence[Field]) -> Field:
    """One list of all the devices in several. A log may have each process's own, and the mesh beside them."""
    records = (record.value for each in lists for record in _flattened(each)[0])
    return lists[0].with_value(list({repr(record): record for record in records}.values()))


def parse_jax_mesh(document: Field, stated: StatedHardware | None) -> ParsedPlacement:
    """Its `devices` are nested as the mesh is, or flat beside a `shape`. A bare list is the devices alone."""
    records, sizes = _flattened(_device_list(document))
    names: list[str] = []
    if "devices" in document:
        names = [name.text() for name in document["axis_names"].items()]
        shape = document["shape"]
        if isinstance(shape.value, dict):  # as `mesh.shape` is
            names, sizes = [name for name, _ in shape.entries()], [size.integer() for _, size in shape.entries()]
        elif shape:
            sizes = shape.integers()
    names = names or [default_axis_name(axis) for axis in range(len(sizes))]
    check_mesh(names, sizes, document.origin)
    devices = _read_devices(records)
    # A device that is listed twice is a violation to report, so the hardware is made of the first of each.
    distinct = {(device.slice, device.position): device for device in reversed(devices)}
    in_mesh = enumerate(devices[: math.prod(sizes)])
    return ParsedPlacement(
        "jax-mesh",
        names,
        sizes,
        slices=slices_from_devices(list(distinct.values()), stated, document.origin, _generation(document, records)),
        devices=[ParsedDevice(index, device.position, slice=device.slice) for index, device in in_mesh],
        violations=length_violations("devices", len(devices), sizes),
    )


def read_position(record: Field, core_key: str, low: int, high: int) -> Position:
    """A record's `coords` and its core, each from `low` to `high`."""
    coords = record["coords"].integers(low, high)
    if len(coords) not in (2, 3):
        raise record["coords"].expected("[x, y, z]")
    return to_position([*coords, record[core_key].integer(low, high)])


def _generation(document: Field, records: Sequence[Field]) -> Generation | None:
    """The one that `device_kind` names, in the records or once beside them. None for one that the catalog lacks."""
    holders = [document, *records] if "devices" in document else records
    kinds = {kind for holder in holders if (kind := holder["device_kind"].optional_text())}
    spellings = {read_spelling(kind) for kind in kinds}
    if len(spellings) > 1:
        raise InputError(f"{document.origin} has several kinds of device: {quoted(sorted(kinds))}", CAPTURE_AGAIN)
    spelling = spellings.pop() if spellings else None
    return spelling.generation if spelling else None


def _device_list(document: Field) -> Field:
    return document["devices"] if "devices" in document else document


def _flattened(devices: Field) -> tuple[list[Field], list[int]]:
    """The leaves of a list of lists, and its shape."""
    records, sizes = [devices], []
    while records and isinstance(records[0].value, list):
        rows = [record.items() for record in records]
        sizes.append(len(rows[0]))
        for record, row in zip(records, rows, strict=True):
            if len(row) != sizes[-1]:
                raise record.error(f"has {len(row)} entries where the first has {sizes[-1]}")
        records = [record for row in rows for record in row]
    if not sizes or not records:
        raise devices.expected("a list of devices")
    return records, sizes


def _read_devices(records: Sequence[Field]) -> list[Device]:
    """The records as they stand, but with slices numbered from 0. Their ordinals are not known yet."""
    if len(records) > MAX_DEVICES:
        raise InputError(f"{records[0].origin} is past the limit of {MAX_DEVICES:,} devices", CAPTURE_AGAIN)
    labels = [record["slice_index"].integer(0, MAX_SLICES - 1) if record["slice_index"] else 0 for record in records]
    slice_indexes = renumbered(labels)
    devices = []
    for record, label in zip(records, labels, strict=True):
        x, y, z, core = read_position(record, "core_on_chip", 0, MAX_SIDE - 1)
        task = record["process_index"].integer(0, MAX_DEVICES)
        number = record["id"].integer(0)
        devices.append(
            Device(number, host=task, ordinal=0, coords=(x, y, z), core=core, slice=slice_indexes[label], task=task)
        )
    return devices
