"""Pod groups: the pods that a controller numbers together, and the slices that those should make.

A pod group is a Job, one Job of a JobSet, a group of a LeaderWorkerSet, a replica of a Ray group, or one pod by itself.
Its size comes from its owner or from labels, and never from counting pods. It is nearly always one slice. But eight
pods that each ask for a whole 2x2 are eight slices of one host, and a LeaderWorkerSet can cut a group into subgroups.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tpuctl.core.backends.gke.pods import Hardware, Pod, Template
from tpuctl.core.base.errors import coming_from
from tpuctl.core.cluster import GKE
from tpuctl.core.cluster.model import Status, Tpu, phase_of
from tpuctl.core.hardware.gke import type_of
from tpuctl.core.hardware.topology import parse_topology

STATES: dict[str, Status] = {
    "RUNNING": "ready",
    "PENDING": "provisioning",
    "SUSPENDED": "waiting",
    "FAILED": "dead",
    "COMPLETED": "dead",
    "DELETING": "deleting",
}
RUNNING, PENDING, SUSPENDED, FAILED, COMPLETED, DELETING = STATES
_USUAL_CHIPS = 4


class WorkloadState(NamedTuple):
    """What holds for all of a workload, whatever its pods are doing."""

    state: str
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class PodGroup:
    """`own_parts` follow a workload's name to choose just this group, and `cluster_parts` to choose its cluster."""

    name: str
    size: int | None  # None where only the topology tells
    template: Template
    pods: Sequence[tuple[int, Pod]]  # each with its number
    own_parts: tuple[str, ...] = ()
    cluster_parts: tuple[str, ...] = ()
    slice_size: int | None = None  # where it is cut into several
    is_in_multislice: bool = False
    are_hosts_separate: bool = False  # so pods that are each a whole slice do not work together
    stands_alone: bool = False  # it does not work together with the other groups either
    are_pods_replaced: bool = False  # however they end
    first_port: int = 8471
    makers: tuple[tuple[str, str], ...] = ()  # the kind and name of each object that is told when a pod is refused
    completed: Callable[[], Sequence[range]] = tuple  # the numbers that are done, though their pods may be gone


def bare_slice(name: str, hardware: Hardware, state: str) -> Tpu:
    """With no workers."""
    with coming_from(name):
        chips = parse_topology(hardware.topology, None).chips if hardware.topology else None
    return Tpu(
        workers=(),
        name=name,
        state=state,
        phase=phase_of(STATES[state]),
        accelerator_type=type_of((hardware.family or "").lower(), chips),
        topology=hardware.topology and hardware.topology.lower(),
        spot=hardware.tier == "spot",
        vm_metadata="incomplete",
        source=GKE,
        chips_per_host=hardware.chips,
    )


def hosts_in(hardware: Hardware) -> int | None:
    """Those of one slice, if its topology is known."""
    return max(1, parse_topology(hardware.topology, None).chips // hardware.chips) if hardware.topology else None


def pod_count(group: PodGroup, hardware: Hardware) -> int:
    return group.size or max(hosts_in(hardware) or 1, *(number + 1 for number, _ in group.pods), 1)


def usual_chips(group: PodGroup, hardware: Hardware) -> int:
    """Those of a host, for a pod that claims all of an unknown node's. A 2x4 is one host if it has one pod."""
    with coming_from(group.name):
        topology = parse_topology(hardware.topology, None) if hardware.topology else None
    if topology is None:
        return _USUAL_CHIPS
    is_one_pod = (group.size or 1 + max((number for number, _ in group.pods), default=0)) == 1
    is_one_large_host = is_one_pod and str(hardware.topology).lower() == "2x4"
    return topology.chips if is_one_large_host else min(topology.chips, _USUAL_CHIPS)
