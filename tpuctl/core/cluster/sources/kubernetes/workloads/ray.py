"""RayClusters. Each replica of a group is a slice, and they are independent unless the group's variables join them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpuctl.core.cluster.sources.kubernetes.crews import Crew
from tpuctl.core.cluster.sources.kubernetes.names import Name
from tpuctl.core.cluster.sources.kubernetes.pods import Pod, Template
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES

_HEAD = "headgroup"  # KubeRay's name for the head's group


class _Group(NamedTuple):
    name: str
    replicas: int
    hosts: int | None
    template: Template


def ray_crews(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[Crew]:
    by_group: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.containers and pod.is_live:  # KubeRay replaces a pod however it ends
            by_group[pod.labels["ray.io/group"].text()].append(pod)
    if owner:
        groups = [group for group in _groups_in(owner["spec"]) if group.template.containers]
    else:
        groups = [_Group(group, 0, None, its_pods[0]) for group, its_pods in sorted(by_group.items())]
    # A cluster that has scaled every group to nothing is pending, and not a cluster without TPUs.
    fewest = 0 if by_group or any(group.replicas for group in groups) else 1
    return [crew for group in groups for crew in _crews(name, group, by_group[group.name], fewest)]


def _groups_in(spec: Field) -> Iterator[_Group]:
    yield _Group(_HEAD, 1, 1, Template(spec["headGroupSpec"]["template"]))
    for group in spec["workerGroupSpecs"].items(MAX_SLICES):
        counts = (group[key].integer(0, MAX_SLICES) for key in ("replicas", "minReplicas") if group[key])
        hosts = group["numOfHosts"].integer(1, MAX_DEVICES) if group["numOfHosts"] else 1
        yield _Group(group["groupName"].text(), max(counts, default=0), hosts, Template(group["template"]))


def _crews(name: Name, group: _Group, pods: Sequence[Pod], fewest: int) -> list[Crew]:
    """Scaling down leaves gaps among the replicas' numbers, and a new replica takes the lowest that is free."""
    by_replica: dict[int, list[tuple[int, Pod]]] = defaultdict(list)
    for place, pod in enumerate(sorted(pods, key=lambda pod: pod.name)):
        replica, host = _position(pod, place, group.hosts)
        by_replica[replica].append((host, pod))
    is_joined = group.template.has_variable(runtime_vars.MEGASCALE_NUM_SLICES)
    stated = group.template.number_in(runtime_vars.MEGASCALE_NUM_SLICES) or 0
    missing = max(group.replicas, min(stated, MAX_SLICES), fewest) - len(by_replica)
    free = (number for number in itertools.count() if number not in by_replica)
    replicas = sorted([*by_replica, *itertools.islice(free, max(0, missing))])
    is_joined = is_joined and stated != 1 and len(replicas) > 1
    return [
        Crew(
            name=f"{name.name}-{group.name}-{replica}",
            size=group.hosts,
            template=group.template,
            pods=by_replica[replica],
            address=(group.name, str(replica)),
            joint=(group.name,) if is_joined else (group.name, str(replica)),
            is_in_multislice=is_joined,
        )
        for replica in replicas
    ]


def _position(pod: Pod, place_by_name: int, hosts: int | None) -> tuple[int, int]:
    """Its replica, and its host within that. Before KubeRay 1.5, only the TPU webhook's marks tell."""
    replica, host = pod.labels["ray.io/worker-group-replica-index"], pod.labels["ray.io/replica-host-index"]
    if not replica and (older := pod.labels["replicaIndex"]):
        replica = older.with_value(older.text().rpartition("-")[2])  # GROUP-REPLICA
    if not host and (worker := pod.number_in(runtime_vars.WORKER_ID)) is not None:
        host = host.with_value(worker // len(pod.containers))
    if hosts in (None, 1):
        replica, host = replica or replica.with_value(place_by_name), host or host.with_value(0)
    return replica.integer(0, MAX_DEVICES), host.integer(0, MAX_DEVICES)
