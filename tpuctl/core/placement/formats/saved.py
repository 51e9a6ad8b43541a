"""Reading back the JSON or YAML that `tpuctl assign` prints."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from tpuctl.core.hardware.capture import StatedType, read_position
from tpuctl.core.hardware.catalog import find_accelerator
from tpuctl.core.hardware.slices import Device, Slice, copies, slice_of
from tpuctl.core.hardware.topology import check_size, in_bounds, parse_topology
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.placement.formats.claims import Claim, Entry, Violation, check_mesh, length_violations

_FAR = 2**31


def is_saved_assignment(document: Field) -> bool:
    return "slice" in document and "axes" in document


def saved_claim(document: Field, stated: StatedType) -> Claim:
    document.check_schema()
    if document["partial"].flag():
        raise document["partial"].error(
            "is true: an --only-* flag cut this assignment", "Save it again without that flag."
        )
    axes = document["axes"].items()
    names, sizes = [axis["name"].text() for axis in axes], [axis["size"].integer() for axis in axes]
    check_mesh(names, sizes, document.source)
    rows = document["devices"].items(MAX_DEVICES)
    violations = length_violations("devices", len(rows), sizes)
    entries: dict[int, Entry] = {}
    for row in rows:
        index = row["index"].integers()
        if len(index) != len(sizes) or not in_bounds(index, sizes):
            violations.append(Violation("index", f"{row.path} has the index {index[:20]}, which is not in the mesh"))
            continue
        place = sum(at * math.prod(sizes[axis + 1 :]) for axis, at in enumerate(index))
        if place in entries or (entries and place < next(reversed(entries))):
            problem = "is listed twice" if place in entries else "is out of row-major order"
            violations.append(Violation("index", f"the index {index} {problem}", *divmod(place, math.prod(sizes[1:]))))
        entries.setdefault(place, _entry(row, place))
    listed = list(entries.values())
    return Claim("tpuctl", names, sizes, _slices(document, listed, stated), listed, violations)


def _entry(row: Field, place: int) -> Entry:
    return Entry(
        place,
        read_position(row, "core", -_FAR, _FAR),
        row["id"].integer(),
        row["slice"].integer() if row["slice"] else 0,
        row["host"].integer(),
        row["ordinal"].integer(),
        row["tpu_device"].optional_text(),
        row["host_device"].optional_text(),
    )


def _slices(document: Field, entries: Sequence[Entry], stated: StatedType) -> tuple[Slice, ...]:
    described = document["slice"]
    count = document["slices"].integer(1, MAX_SLICES) if document["slices"] else 1
    shape, named = described["topology"].text(), described["accelerator_type"].optional_text()
    own = find_accelerator(named, shape, reported=True) if named else None
    host_order = described["host_order"].text().lower()
    if host_order not in ("assumed", "measured"):
        raise described["host_order"].expected("assumed or measured")
    if host_order == "assumed":
        given = stated.accelerator()
        if given and not (own and own.name == given.name and not stated.topology):
            return copies(slice_of(given), count)
        if own is None:
            raise described["accelerator_type"].expected("a type such as v5p-32")
        return copies(slice_of(own, described["hosts"].integer(1)), count)
    topology = parse_topology(shape, None)
    per_chip = described["devices_per_chip"]
    cores = per_chip.integer(1) if per_chip else -(-described["devices"].integer(1) // topology.chips)
    check_size(topology.shape, cores * count, document.source)
    if own and not stated.accelerator_type:
        topology, generation = own.topology, own.generation
        empty = Slice(topology, cores, (), generation, measured=True)
    else:
        topology, cores, stated_generation = stated.around((*topology.shape, cores), document.source, whole=False)
        empty = Slice(topology, cores, (), stated_generation, measured=True)
    return _measured(empty, count, entries, described["missing"].items())


def _measured(empty: Slice, count: int, entries: Sequence[Entry], missing: Sequence[Field]) -> tuple[Slice, ...]:
    """The file is the only record of these slices, so they hold the devices that it lists at possible places."""
    taken = {(hole["slice"].integer(), read_position(hole, "core", 0, _FAR)) for hole in missing}
    members: list[list[Device]] = [[] for _ in range(count)]
    for entry in entries:
        position = entry.position
        assert position and entry.id is not None and entry.host is not None and entry.ordinal is not None
        if 0 <= entry.slice < count and in_bounds(position, empty.bounds) and (entry.slice, position) not in taken:
            taken.add((entry.slice, position))
            device = Device(entry.id, entry.host, entry.ordinal, position[:3], position[3], entry.slice, entry.host)
            task = re.search(r"/task:([0-9]{1,9})/", entry.tpu_device or "")
            members[entry.slice].append(replace(device, task=int(task[1])) if task and count > 1 else device)
    return tuple(map(empty.keeping, members))
