"""The reader for TPUReplicate's attributes, in today's layout or that of 2017. `exports` writes them."""

import math
from collections.abc import Sequence

from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.hardware.capture import UnevenTasksError, slice_from_topology, to_position
from tpuctl.core.hardware.slices import slice_of
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.inputs.fields import Field
from tpuctl.core.placement.formats.parsed import ParsedDevice, ParsedPlacement, Violation, check_mesh, length_violations
from tpuctl.core.placement.formats.protos import from_base64, read_topology_proto
from tpuctl.core.placement.mesh import REPLICA_AXES

METADATA_KIND = "tpu-replicate-metadata"


def is_replicate_attributes(document: Field) -> bool:
    return "num_replicas" in document


def parse_replicate(attributes: Field, stated: StatedHardware | None) -> ParsedPlacement:
    block = attributes["computation_shape"].integers(1, MAX_DEVICES)
    if len(block) not in (0, 3, 4):
        raise attributes["computation_shape"].expected("a list of 3 or 4 numbers")
    stated_cores = attributes["num_cores_per_replica"]
    cores = stated_cores.integer(0, MAX_DEVICES) if stated_cores else math.prod(block)
    replicas = attributes["num_replicas"].integer(0, MAX_DEVICES)
    check_mesh(REPLICA_AXES, (replicas, cores), attributes.origin)
    parsed = ParsedPlacement(_kind(attributes, block), REPLICA_AXES, (replicas, cores))
    violations = []
    if block and math.prod(block) != cores:
        violations.append(Violation("cores", f"computation_shape holds {math.prod(block)} cores, not {cores}"))
    coordinates = attributes["device_assignment"].integers()
    if not attributes["topology"]:
        problems, notes = _without_topology(replicas, cores, coordinates, stated)
        violations += [Violation("no-topology", f"with no topology, {problem}") for problem in problems]
        return parsed._replace(violations=violations, notes=notes)

    proto_name = f"{attributes.origin}: topology"
    proto = from_base64(attributes["topology"].text(), proto_name)
    if proto is None:
        raise attributes["topology"].expected("a TopologyProto in base64")
    captured = read_topology_proto(proto, proto_name)
    axes = len(captured.mesh_shape)  # which TensorFlow calls its rank
    if block and len(block) != axes:
        violations.append(Violation("rank", f"computation_shape has rank {len(block)}, but the topology has {axes}"))
    violations += length_violations("device_assignment", len(coordinates), (replicas, cores, axes))
    try:
        tpu_slice = slice_from_topology(captured, stated, proto_name)
    except UnevenTasksError as error:
        violations.append(Violation("tasks", f"not every task has the same number of devices: {error}"))
        return parsed._replace(violations=violations)
    listed = range(min(replicas * cores, len(coordinates) // axes))
    devices = [ParsedDevice(index, to_position(coordinates[index * axes : (index + 1) * axes])) for index in listed]
    return parsed._replace(slices=(tpu_slice,), devices=devices, violations=violations)


def _kind(attributes: Field, block: Sequence[int]) -> str:
    if (attributes["op"].optional_text() or "").lower() == "tpureplicatemetadata":
        return METADATA_KIND
    return "tpu-replicate-2017" if block else "tpu-replicate"


def _without_topology(
    replicas: int, cores: int, coordinates: Sequence[int], stated: StatedHardware | None
) -> tuple[list[str], list[str]]:
    """The problems, and notes on what could not be checked. TensorFlow then uses one device, or all of them."""
    problems, notes = [], []
    if cores != 1:
        problems.append(f"a replica has one core, not {cores}")
    if coordinates:
        problems.append(f"device_assignment is empty, but it has {len(coordinates)} entries")
    if replicas > 1:
        if stated is None:
            needed = f"{replicas} replicas need exactly {replicas} devices"
            notes.append(f"with no topology, {needed}; give `accelerator_type` to check that")
        elif replicas != (device_count := len(slice_of(stated.accelerator).devices)):
            problems.append(f"there is 1 replica or one for each of the {device_count} devices, not {replicas}")
    return problems, notes
