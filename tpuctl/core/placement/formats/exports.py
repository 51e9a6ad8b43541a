"""Exports: an assignment in the forms that TensorFlow and XLA take. Each describes one whole slice."""

import math
from typing import Any

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware.capture import CapturedTopology
from tpuctl.core.hardware.slices import Position, Slice
from tpuctl.core.placement.formats.input_feeds import warn_of_assumed_tasks
from tpuctl.core.placement.formats.protos import write_topology_proto
from tpuctl.core.placement.formats.xla import XlaAssignment, write_xla_proto, write_xla_text
from tpuctl.core.placement.model import Assignment


def topology_proto(assignment: Assignment) -> bytes:
    """The serialized TopologyProto of the assignment's slice."""
    return _topology(_only_slice(assignment), layout_2017=False)


def xla_proto(assignment: Assignment) -> bytes:
    """The serialized DeviceAssignmentProto."""
    return write_xla_proto(_for_xla(assignment))


def xla_text(assignment: Assignment) -> str:
    """The assignment as XLA prints one."""
    return write_xla_text(_for_xla(assignment))


def replicate_attributes(assignment: Assignment, *, layout_2017: bool = False) -> dict[str, Any]:
    """The attributes of TPUReplicate, with `topology` as bytes. The 2017 layout has no z, and a `computation_shape`."""
    tpu_slice, layout_2017 = _only_slice(assignment), arguments.flag("layout_2017", layout_2017)
    attributes: dict[str, Any] = {"num_replicas": assignment.mesh.replicas}
    if layout_2017:
        attributes["computation_shape"] = _block_2017(assignment)
    else:
        attributes["num_cores_per_replica"] = assignment.mesh.cores_per_replica
    attributes["topology"] = _topology(tpu_slice, layout_2017)
    attributes["device_assignment"] = [
        at for device in assignment.devices for at in _in_layout(device.position, layout_2017)
    ]
    return attributes


def _only_slice(assignment: Assignment) -> Slice:
    slices = arguments.instance_of(Assignment)("assignment", assignment).slices
    if len(slices) > 1:
        raise InputError(
            f"TensorFlow's and XLA's formats describe one slice, and this assignment has {len(slices)}",
            "Use `Assignment.devices`, or assign one slice at a time.",
        )
    return slices[0]


def _in_layout(position: Position, layout_2017: bool) -> tuple[int, ...]:
    x, y, _, core = position
    return (x, y, core) if layout_2017 else position


def _topology(tpu_slice: Slice, layout_2017: bool) -> bytes:
    hosts = tpu_slice.hosts
    counts = sorted({len(devices) for devices in hosts.values()})
    if len(counts) > 1:
        raise InputError(
            f"a TopologyProto needs as many devices on every host, but these have from {counts[0]} to {counts[-1]}",
            "Use a dump of whole hosts, or `Assignment.devices`.",
        )
    warn_of_assumed_tasks([tpu_slice])
    if tpu_slice.measured and list(hosts) != list(range(len(hosts))):
        warn("the hosts' numbers have gaps, and a TopologyProto counts its tasks from 0 in the same order")
    devices = [device for on_host in hosts.values() for device in on_host]
    captured = CapturedTopology(
        mesh_shape=_in_layout(tpu_slice.bounds, layout_2017),
        tasks=len(hosts),
        devices_per_task=counts[0],
        coordinates=[at for device in devices for at in _in_layout(device.position, layout_2017)],
        hardware_feature=None if layout_2017 else tpu_slice.hardware_feature,
    )
    return write_topology_proto(captured)


def _for_xla(assignment: Assignment) -> XlaAssignment:
    _only_slice(assignment)
    cores = assignment.mesh.cores_per_replica
    ids = [[device.id for device in assignment.devices[core::cores]] for core in range(cores)]
    return XlaAssignment(assignment.mesh.replicas, cores, ids)


def _block_2017(assignment: Assignment) -> list[int]:
    """The sides that every replica has. One that is a block has as many devices as their product."""
    topology = assignment.slices[0].topology
    if topology.shape[2] > 1:
        raise InputError(f"the 2017 layout is 2D and cannot describe {topology}", "Use `layout_2017=False`.")
    outlines = set()
    for replica in assignment.replicas:
        columns = zip(*(_in_layout(device.position, layout_2017=True) for device in replica), strict=True)
        outlines.add(tuple(len(set(column)) for column in columns))
    sides = outlines.pop()
    if outlines or math.prod(sides) != assignment.mesh.cores_per_replica:
        raise InputError(
            "the 2017 layout needs every replica to be a 2D block of one shape, and these are not",
            "Use `layout_2017=False`, or choose a block with `computation_shape`.",
        )
    return list(sides)
