"""Which host feeds which replica, and with what part of the batch."""

from dataclasses import dataclass

from tpuctl.core.errors import InputError
from tpuctl.core.hardware.slices import Device
from tpuctl.core.placement.model import Assignment


@dataclass(frozen=True)
class FedReplica:
    replica: int
    devices: tuple[Device, ...]
    batch: range | None


@dataclass(frozen=True)
class HostFeed:
    slice: int
    host: int
    task: int
    input_device: str
    replicas: tuple[FedReplica, ...]


def input_feeds(assignment: Assignment, batch_size: int | None = None, job_name: str = "worker") -> list[HostFeed]:
    """An entry for each host in use. As in TensorFlow, a replica is fed by the host of its logical core 0."""
    count = assignment.mesh.replicas
    if batch_size is not None and (batch_size < 1 or batch_size % count):
        below = max(batch_size, 0) // count * count
        raise InputError(
            f"a batch of {batch_size} does not divide among {count} replicas",
            f"Use {' or '.join(str(size) for size in (below, below + count) if size)}.",
        )
    hosts = {device.task: device for device in assignment.devices}
    fed: dict[int, list[FedReplica]] = {task: [] for task in hosts}
    for replica, devices in enumerate(assignment.replicas):
        batch = range(replica * batch_size // count, (replica + 1) * batch_size // count) if batch_size else None
        fed[devices[0].task].append(FedReplica(replica, devices, batch))
    return [
        HostFeed(device.slice, device.host, task, device.host_device(job_name), tuple(fed[task]))
        for task, device in sorted(hosts.items())
    ]
