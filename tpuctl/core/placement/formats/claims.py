"""What a file says about a placement, before any of it is believed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tpuctl.core.errors import InputError, counted, quoted
from tpuctl.core.hardware.capture import (
    StatedType,
    UnevenTasksError,
    dumped_devices,
    slice_from_proto,
    slices_from_dump,
    to_position,
)
from tpuctl.core.hardware.slices import Position, Slice, slice_of
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_AXES, MAX_DEVICES
from tpuctl.core.placement.formats.wire import XlaMessage, from_base64, parse_topology_proto
from tpuctl.core.placement.mesh import REPLICA_AXES, default_axis_name


@dataclass(frozen=True)
class Violation:
    """`replica` and `logical_core` are None for a rule about the whole assignment."""

    rule: str
    message: str
    replica: int | None = None
    logical_core: int | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """The device at one row-major `place` of the mesh, by position or by id, and what else the file says of it."""

    place: int
    position: Position | None = None
    id: int | None = None
    slice: int = 0
    host: int | None = None
    ordinal: int | None = None
    tpu_device: str | None = None
    host_device: str | None = None


@dataclass(frozen=True)
class Claim:
    kind: str
    names: Sequence[str]
    sizes: Sequence[int]
    slices: tuple[Slice, ...] = ()
    entries: Sequence[Entry] = ()
    violations: Sequence[Violation] = ()
    notes: Sequence[str] = ()


def check_mesh(names: Sequence[str], sizes: Sequence[int], source: str) -> None:
    if not 0 < len(sizes) <= MAX_AXES or min(sizes) < 0 or max(math.prod(sizes), *sizes) > MAX_DEVICES:
        raise InputError(
            f"{source} has the counts {quoted(list(sizes))}",
            f"Counts are not negative, and the limits are {MAX_DEVICES:,} devices and {MAX_AXES} axes.",
        )
    if len(set(names)) != len(sizes) or len(names) != len(sizes):
        raise InputError(f"{source} names its {len(sizes)} axes {quoted(list(names))}", "Give each axis its own name.")


def length_violations(what: str, found: int, factors: Sequence[int]) -> list[Violation]:
    if found == math.prod(factors):
        return []
    return [
        Violation("length", f"{what} has {found} entries, not {' x '.join(map(str, factors))} = {math.prod(factors)}")
    ]


def xla_claim(message: XlaMessage, stated: StatedType, source: str) -> Claim:
    sizes = (message.replicas, message.computations)
    check_mesh(REPLICA_AXES, sizes, source)
    accelerator = stated.accelerator()
    if accelerator is None:
        raise InputError(f"{source} is an XLA assignment, which names no hardware", "Add -t, as in -t v5p-32.")
    violations = []
    if len(message.ids) != message.computations:
        violations.append(
            Violation("length", f"{counted(len(message.ids), 'computation')} listed, not {message.computations}")
        )
    entries = []
    for core, ids in enumerate(message.ids[: message.computations]):
        if len(ids) != message.replicas:
            problem = f"computation {core} lists {counted(len(ids), 'device')}, not {message.replicas}"
            violations.append(Violation("length", problem, min(len(ids), message.replicas), core))
        entries += [Entry(replica * sizes[1] + core, id=number) for replica, number in enumerate(ids[: sizes[0]])]
    entries.sort(key=lambda entry: entry.place)
    return Claim("xla", REPLICA_AXES, sizes, (slice_of(accelerator),), entries, violations)


def replicate_claim(attributes: Field, stated: StatedType) -> Claim:
    """The attributes of TPUReplicate, in today's layout or that of 2017."""
    block = attributes["computation_shape"].integers(1, MAX_DEVICES)
    if len(block) not in (0, 3, 4):
        raise attributes["computation_shape"].expected("a list of 3 or 4 numbers")
    count = attributes["num_cores_per_replica"]
    cores = count.integer(0, MAX_DEVICES) if count else math.prod(block)
    sizes = (attributes["num_replicas"].integer(0, MAX_DEVICES), cores)
    check_mesh(REPLICA_AXES, sizes, attributes.source)
    is_metadata = (attributes["op"].optional_text() or "").lower() == "tpureplicatemetadata"
    kind = "tpu-replicate-metadata" if is_metadata else "tpu-replicate-2017" if block else "tpu-replicate"
    violations = []
    if block and math.prod(block) != cores:
        violations.append(Violation("cores", f"computation_shape holds {math.prod(block)} cores, not {cores}"))
    flat = attributes["device_assignment"].integers()
    if not attributes["topology"]:
        unplaced, notes = _without_topology(sizes, flat, stated)
        return Claim(kind, REPLICA_AXES, sizes, violations=violations + unplaced, notes=notes)
    source = f"{attributes.source}: topology"
    content = from_base64(attributes["topology"].text(), source)
    if content is None:
        raise attributes["topology"].expected("a TopologyProto in base64")
    message = parse_topology_proto(content, source)
    rank = len(message.mesh_shape)
    if block and len(block) != rank:
        violations.append(Violation("rank", f"computation_shape has rank {len(block)}, but the topology has {rank}"))
    violations += length_violations("device_assignment", len(flat), (*sizes, rank))
    try:
        part = slice_from_proto(message, stated, source)
    except UnevenTasksError as error:
        violations.append(Violation("tasks", f"not every task has the same number of devices: {error}"))
        return Claim(kind, REPLICA_AXES, sizes, violations=violations)
    places = range(min(math.prod(sizes), len(flat) // rank))
    entries = [Entry(place, to_position(flat[place * rank : (place + 1) * rank])) for place in places]
    return Claim(kind, REPLICA_AXES, sizes, (part,), entries, violations)


def _without_topology(
    sizes: tuple[int, int], flat: Sequence[int], stated: StatedType
) -> tuple[list[Violation], list[str]]:
    replicas, cores = sizes
    problems, notes = [], []
    if cores != 1:
        problems.append(f"a replica has one core, not {cores}")
    if flat:
        problems.append(f"device_assignment is empty, but it has {len(flat)} entries")
    accelerator = stated.accelerator()
    if replicas > 1 and accelerator is None:
        notes.append(f"with no topology, {replicas} replicas need exactly {replicas} devices; give -t to check that")
    elif replicas > 1 and accelerator and replicas != (devices := len(slice_of(accelerator).devices)):
        problems.append(f"there is 1 replica or one for each of the {devices} devices, not {replicas}")
    return [Violation("no-topology", f"with no topology, {problem}") for problem in problems], notes


def nested_records(devices: Field) -> tuple[list[Field], list[int]]:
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


def jax_mesh_claim(document: Field, stated: StatedType) -> Claim:
    """`devices` nested as the mesh is, or flat beside a `shape`."""
    if isinstance(document.value, list):
        document = Field({"devices": document.value}, document.source)
    records, sizes = nested_records(document["devices"])
    names = [name.text() for name in document["axis_names"].items()]
    shape = document["shape"]
    if isinstance(shape.value, dict):
        names, sizes = [name for name, _ in shape.entries()], [size.integer() for _, size in shape.entries()]
    elif shape:
        sizes = shape.integers()
    names = names or [default_axis_name(axis) for axis in range(len(sizes))]
    check_mesh(names, sizes, document.source)
    devices = dumped_devices(records)
    distinct = {(device.slice, device.position): device for device in reversed(devices)}
    slices = slices_from_dump(list(distinct.values()), stated, document.source)
    entries = [
        Entry(place, device.position, slice=device.slice) for place, device in enumerate(devices[: math.prod(sizes)])
    ]
    return Claim("jax-mesh", names, sizes, slices, entries, length_violations("devices", len(devices), sizes))
