"""Input feeds: which host feeds which replica, and with what part of the batch."""

from dataclasses import dataclass

from tpuctl.core import arguments
from tpuctl.core.errors import InputError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.messages import warn
from tpuctl.core.placement.model import Assignment


@dataclass(frozen=True)
class FedReplica:
    """A replica, and its rows of the global batch if a size was given."""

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


def input_feeds(assignment: Assignment, batch_size: int | None = None, job_name: str = "worker") -> list[HostFeed]:
    """One for each host in use. As in TensorFlow, a replica is fed by the host of its logical core 0."""
    arguments.instance_of(Assignment)("assignment", assignment)
    job_name = arguments.text("job_name", job_name)
    rows = None if batch_size is None else _rows_per_replica(batch_size, assignment.mesh.replicas)
    device_by_task = {device.task: device for device in assignment.devices}
    fed_by_task: dict[int, list[FedReplica]] = {task: [] for task in device_by_task}
    for replica, devices in enumerate(assignment.replicas):
        batch = range(replica * rows, (replica + 1) * rows) if rows else None
        fed_by_task[devices[0].task].append(FedReplica(replica, devices, batch))
    warn_of_assumed_tasks(assignment.slices[0])
    return [
        HostFeed(device.slice, device.host, task, device.host_device(job_name), tuple(fed_by_task[task]))
        for task, device in sorted(device_by_task.items())
    ]


def warn_of_assumed_tasks(tpu_slice: Slice) -> None:
    """For any format that ties task numbers to chips, which only a capture can do for certain."""
    if not tpu_slice.measured and len(tpu_slice.hosts) > 1:
        warn(
            "the host order is assumed, and a real slice may number its tasks differently; "
            "give its TopologyProto or device dump with `from_file`"
        )


def _rows_per_replica(batch_size: int, replicas: int) -> int:
    batch_size = arguments.whole_number("batch_size", batch_size)
    if batch_size < 1 or batch_size % replicas:
        below = max(batch_size, 0) // replicas * replicas
        raise InputError(
            f"`batch_size`: a batch of {batch_size} does not divide among {replicas} replicas",
            f"Use {' or '.join(str(size) for size in (below, below + replicas) if size)}.",
        )
    return batch_size // replicas
