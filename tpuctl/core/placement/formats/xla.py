"""XLA's DeviceAssignment, as a proto and as text: its writers and its readers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.hardware.slices import slice_of
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.placement.formats import protos
from tpuctl.core.placement.formats.parsed import ParsedDevice, ParsedPlacement, Violation, check_mesh
from tpuctl.core.placement.mesh import REPLICA_AXES

_NUMBER = r"-?[0-9]{1,18}"
_WHOLE_TEXT = (
    rf"(?i)DeviceAssignment ?\{{ ?replica_count ?= ?(?P<replicas>{_NUMBER}) ?,"
    rf" ?computation_count ?= ?(?P<computations>{_NUMBER}) ?,?(?P<lists>.*)\}}"
)
_COMPUTATION = r"(?i)Computation ?([0-9]{1,9}) ?\{([^{}]*)\}"
# The older form is `Computations: 1 Replicas: 2`, then a line such as `Computation 0: 0 1` for each.
_OLDER_TEXT = rf"(?i)Computations ?: ?(?P<computations>{_NUMBER}) Replicas ?: ?(?P<replicas>{_NUMBER})(?P<lists>.*)"
_OLDER_COMPUTATION = r"(?i)Computation ?([0-9]{1,9}) ?:([-0-9 ]*)"


class XlaAssignment(NamedTuple):
    """XLA calls a logical core a computation. `ids` has a list for each, with a device id for each replica."""

    replicas: int
    computations: int
    ids: Sequence[Sequence[int]]


def write_xla_proto(assignment: XlaAssignment) -> bytes:
    return protos.serialize(
        protos.ASSIGNMENT,
        replica_count=assignment.replicas,
        computation_count=assignment.computations,
        computation_devices=[{"replica_device_ids": ids} for ids in assignment.ids],
    )


def read_xla_proto(content: bytes, file_name: str) -> XlaAssignment:
    message = protos.parse(protos.ASSIGNMENT, content, file_name)
    _check_device_count(len(message.computation_devices), file_name)  # each should have at least one
    ids = [computation.replica_device_ids for computation in message.computation_devices]
    if not ids:
        raise protos.not_a(protos.ASSIGNMENT, file_name)
    _check_device_count(sum(map(len, ids)), file_name)
    return XlaAssignment(message.replica_count, message.computation_count, ids)


def write_xla_text(assignment: XlaAssignment) -> str:
    counts = f"replica_count={assignment.replicas}, computation_count={assignment.computations}"
    lists = (f"Computation{number}{{{' '.join(map(str, ids))}}}" for number, ids in enumerate(assignment.ids))
    return f"DeviceAssignment{{{counts}, {' '.join(lists)}}}"


def read_xla_text(text: str, file_name: str) -> XlaAssignment | None:
    """None if the text does not begin as an XLA assignment does."""
    if re.match(r"\s*DeviceAssignment\s*\{", text, re.IGNORECASE):
        form, computation = _WHOLE_TEXT, _COMPUTATION
    elif re.match(r"\s*Computations\s*:", text, re.IGNORECASE):
        form, computation = _OLDER_TEXT, _OLDER_COMPUTATION
    else:
        return None
    protos.check_length(text, file_name)
    whole = re.fullmatch(form, " ".join(text.split()))
    if not whole or re.sub(computation, "", whole["lists"]).strip():
        raise _malformed(file_name)
    ids = []
    for expected_label, (label, listed) in enumerate(re.findall(computation, whole["lists"])):
        words = listed.split()
        if int(label) != expected_label or not all(re.fullmatch(_NUMBER, word) for word in words):
            raise _malformed(file_name)
        ids.append([int(word) for word in words])
    _check_device_count(sum(map(len, ids)), file_name)
    return XlaAssignment(int(whole["replicas"]), int(whole["computations"]), ids)


def parse_xla(assignment: XlaAssignment, stated: StatedHardware | None, file_name: str) -> ParsedPlacement:
    replicas, cores, ids_by_core = assignment
    check_mesh(REPLICA_AXES, (replicas, cores), file_name)
    if stated is None:
        raise InputError(
            f"{file_name} is an XLA assignment, which names no hardware",
            "Add a type, as in `accelerator_type='v5p-32'`.",
        )
    violations = []
    if len(ids_by_core) != cores:
        violations.append(Violation("length", f"{counted(len(ids_by_core), 'computation')} listed, not {cores}"))
    devices = []
    for core, ids in enumerate(ids_by_core[:cores]):
        if len(ids) != replicas:
            problem = f"computation {core} lists {counted(len(ids), 'device')}, not {replicas}"
            violations.append(Violation("length", problem, replica=min(len(ids), replicas), logical_core=core))
        devices += [ParsedDevice(replica * cores + core, id=number) for replica, number in enumerate(ids[:replicas])]
    devices.sort(key=lambda device: device.flat_index)
    slices = (slice_of(stated.accelerator),)
    return ParsedPlacement(
        "xla", REPLICA_AXES, (replicas, cores), slices=slices, devices=devices, violations=violations
    )


def _check_device_count(count: int, file_name: str) -> None:
    if count > MAX_DEVICES:
        raise InputError(
            f"{file_name} is past the limit of {MAX_DEVICES:,} devices", "Check that it is the right file."
        )


def _malformed(file_name: str) -> InputError:
    return InputError(
        f"{file_name} is a cut or malformed XLA assignment",
        "It should read DeviceAssignment{replica_count=2, computation_count=1, Computation0{0 1}}.",
    )
