"""Input feeds: which host feeds which replica, and with what part of the batch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, quoted, suggest
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.model import Assignment

_Share = tuple[int, tuple[Device, ...]]  # a part of the batch by number, and the devices that one host feeds it to


@dataclass(frozen=True)
class FedReplica:
    """A replica, and its rows of the global batch if a size was given. With `batch_axes`, a shard on one host."""

    replica: int
    devices: tuple[Device, ...]
    batch: range | None


@dataclass(frozen=True)
class HostFeed:
    """What one host's input pipeline, which runs on `input_device`, has to feed. That may be no replica at all."""

    slice: int
    host: int
    task: int
    input_device: str
    replicas: tuple[FedReplica, ...]


def input_feeds(
    assignment: Assignment,
    batch_size: int | None = None,
    job_name: str = "worker",
    *,
    batch_axes: Sequence[str] | None = None,
) -> list[HostFeed]:
    """One for each host in use. As in TensorFlow, a replica is fed by the host of its logical core 0.

    With `batch_axes`, the batch is sharded over those axes as in JAX, and a host feeds each shard that it holds.
    """
    arguments.instance_of(Assignment)("assignment", assignment)
    job_name = arguments.text("job_name", job_name)
    shares = _replicas(assignment) if batch_axes is None else _shards(assignment, batch_axes)
    count = max(number for number, _ in shares) + 1
    rows = None if batch_size is None else _rows_each(batch_size, count, "shards" if batch_axes else "replicas")
    device_by_task = {device.task: device for device in assignment.devices}
    fed_by_task: dict[int, list[FedReplica]] = {task: [] for task in device_by_task}
    for number, devices in shares:
        batch = range(number * rows, (number + 1) * rows) if rows else None
        fed_by_task[devices[0].task].append(FedReplica(number, devices, batch))
    warn_of_assumed_tasks(assignment.slices)
    return [
        HostFeed(device.slice, device.host, task, device.host_device(job_name), tuple(fed_by_task[task]))
        for task, device in sorted(device_by_task.items())
    ]


def warn_of_assumed_tasks(slices: Sequence[Slice]) -> None:
    """For any format that ties task numbers to chips, which only a capture can do for certain."""
    if any(not each.measured and len(each.hosts) > 1 for each in slices):
        warn(
            "the host order is assumed, and a real slice may number its tasks differently; "
            "give its TopologyProto or device dump with `from_file`"
        )


def _replicas(assignment: Assignment) -> list[_Share]:
    mesh = assignment.mesh
    if mesh.replicas == 1 and assignment.hosts_used > 1 and not mesh.is_replica_form:
        warn(f"one host feeds everything, since the first axis is {mesh.names[0]}=1; name the batch's in `batch_axes`")
    return list(enumerate(assignment.replicas))


def _shards(assignment: Assignment, batch_axes: Sequence[str]) -> list[_Share]:
    """A shard's number counts along the axes in the order given, the last fastest, as in a PartitionSpec."""
    mesh, names = assignment.mesh, arguments.sequence_of(arguments.text)("batch_axes", batch_axes)
    if unknown := [name for name in names if name not in mesh.names]:
        cause = f"`batch_axes` names {quoted(unknown[0])}, which is not an axis"
        raise InputError(cause, suggest(unknown[0], mesh.names))
    if not 0 < len(names) == len(set(names)):
        raise InputError("`batch_axes` names an axis twice, or none", "Name each axis that splits the batch once.")
    axes = list(map(mesh.names.index, names))
    members: dict[tuple[int, int], list[Device]] = defaultdict(list)  # by shard and host
    for placed in assignment.select():
        shard = 0
        for axis in axes:
            shard = shard * mesh.sizes[axis] + placed.index[axis]
        members[shard, placed.device.task].append(placed.device)
    return [(shard, tuple(devices)) for (shard, _), devices in sorted(members.items())]


def _rows_each(batch_size: int, count: int, nouns: str) -> int:
    batch_size = arguments.whole_number("batch_size", batch_size)
    if batch_size < 1 or batch_size % count:
        below = max(batch_size, 0) // count * count
        raise InputError(
            f"`batch_size`: a batch of {batch_size} does not divide among {count} {nouns}",
            f"Use {' or '.join(str(size) for size in (below, below + count) if size)}.",
        )
    return batch_size // count
