"""An assignment in the forms that TensorFlow and XLA take."""

import math
from typing import Any

from tpuctl.core.errors import InputError
from tpuctl.core.hardware.slices import Position, Slice
from tpuctl.core.placement.formats.wire import TopologyMessage, XlaMessage
from tpuctl.core.placement.model import Assignment


def topology_proto(assignment: Assignment) -> bytes:
    """The serialized TopologyProto of the assignment's slice."""
    return _topology(_only_slice(assignment), rank=4)


def xla_proto(assignment: Assignment) -> bytes:
    """The serialized DeviceAssignmentProto."""
    return _xla(assignment).serialized()


def xla_text(assignment: Assignment) -> str:
    return _xla(assignment).text()


def replicate_attributes(assignment: Assignment, *, layout_2017: bool = False) -> dict[str, Any]:
    """The attributes of TPUReplicate, with `topology` as bytes."""
    part, rank = _only_slice(assignment), 3 if layout_2017 else 4
    cores = (
        {"computation_shape": _block_2017(assignment)}
        if layout_2017
        else {"num_cores_per_replica": assignment.mesh.cores_per_replica}
    )
    return {
        "num_replicas": assignment.mesh.replicas,
        **cores,
        "topology": _topology(part, rank),
        "device_assignment": [at for device in assignment.devices for at in _in_rank(device.position, rank)],
    }


def _only_slice(assignment: Assignment) -> Slice:
    if len(assignment.slices) > 1:
        raise InputError(
            f"TensorFlow's and XLA's formats describe one slice, and this assignment has {len(assignment.slices)}",
            "Use -o json, or assign one slice at a time.",
        )
    return assignment.slices[0]


def _in_rank(position: Position, rank: int) -> tuple[int, ...]:
    return position if rank == 4 else (position[0], position[1], position[3])


def _topology(part: Slice, rank: int) -> bytes:
    counts = sorted({len(devices) for devices in part.hosts.values()})
    if len(counts) > 1:
        raise InputError(
            f"a TopologyProto needs as many devices on every host, but these have from {counts[0]} to {counts[-1]}",
            "Use a dump of whole hosts, or -o json.",
        )
    coordinates = [
        at for devices in part.hosts.values() for device in devices for at in _in_rank(device.position, rank)
    ]
    feature = part.hardware_feature if rank == 4 else None
    return TopologyMessage(_in_rank(part.bounds, rank), len(part.hosts), counts[0], coordinates, feature).serialized()


def _xla(assignment: Assignment) -> XlaMessage:
    _only_slice(assignment)
    cores = assignment.mesh.cores_per_replica
    ids = [[device.id for device in assignment.devices[core::cores]] for core in range(cores)]
    return XlaMessage(assignment.mesh.replicas, cores, ids)


def _block_2017(assignment: Assignment) -> list[int]:
    topology = assignment.slices[0].topology
    if topology.shape[2] > 1:
        raise InputError(f"the 2017 layout is 2D and cannot describe {topology}", "Use -o tpu-replicate.")
    blocks = {
        tuple(len(set(column)) for column in zip(*(_in_rank(device.position, 3) for device in replica), strict=True))
        for replica in assignment.replicas
    }
    if len(blocks) > 1 or math.prod(block := blocks.pop()) != assignment.mesh.cores_per_replica:
        raise InputError(
            "the 2017 layout needs every replica to be a 2D block of one shape, and these are not",
            "Use -o tpu-replicate, or choose a block with --computation-shape.",
        )
    return list(block)
