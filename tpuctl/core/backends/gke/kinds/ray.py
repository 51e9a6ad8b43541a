"""RayClusters."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpuctl.core.backends.gke.kinds.described import Described
from tpuctl.core.backends.gke.names import RAY, Name
from tpuctl.core.backends.gke.pod_groups import PodGroup
from tpuctl.core.backends.gke.pods import Pod, Template
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.fields import Field

_HEAD = "headgroup"  # KubeRay's name for the head's group


class _RayGroup(NamedTuple):
    name: str
    replicas: int
    hosts: int | None
    template: Template


def ray_groups(seen: Described) -> list[PodGroup]:
    """Each replica of a Ray group is a slice, and they are independent unless the group's variables join them."""
    by_group: dict[str, list[Pod]] = defaultdict(list)
    for pod in seen.pods:
        if pod.containers:
            by_group[pod.labels["ray.io/group"].text()].append(pod)
    if seen.owner:
        groups = [group for group in _groups_in(seen, seen.owner["spec"]) if group.template.containers]
    else:
        groups = [_RayGroup(group, 0, None, its_pods[0]) for group, its_pods in sorted(by_group.items())]
    # A cluster that has scaled every group to nothing is pending, and not a cluster without TPUs.
    is_in_use = any(pod.containers and pod.is_live for pod in seen.pods) or any(group.replicas for group in groups)
    fewest = 0 if is_in_use else 1
    return [each for group in groups for each in _replicas_of(seen.name, group, by_group[group.name], fewest)]


def _groups_in(seen: Described, spec: Field) -> Iterator[_RayGroup]:
    yield _RayGroup(_HEAD, 1, 1, seen.template(spec["headGroupSpec"]["template"]))
    for group in spec["workerGroupSpecs"].items(MAX_SLICES):
        counts = (group[key].integer(0, MAX_SLICES) for key in ("replicas", "minReplicas") if group[key])
        hosts = group["numOfHosts"].integer(1, MAX_DEVICES) if group["numOfHosts"] else 1
        yield _RayGroup(group["groupName"].text(), max(counts, default=0), hosts, seen.template(group["template"]))


def _replicas_of(name: Name, group: _RayGroup, pods: Sequence[Pod], fewest: int) -> list[PodGroup]:
    """Scaling down leaves gaps among the replicas' numbers, and a new replica takes the lowest that is free."""
    by_replica: dict[int, list[tuple[int, Pod]]] = defaultdict(list)
    live = set()  # a pod that has ended is kept for its logs, but does not make a replica
    for place, pod in enumerate(sorted(pods, key=lambda pod: (not pod.is_live, pod.name))):
        replica, host = _position(pod, place, group.hosts)
        by_replica[replica].append((host, pod))
        if pod.is_live:
            live.add(replica)
    is_joined = group.template.has_variable(runtime_vars.MEGASCALE_NUM_SLICES)
    stated = group.template.number_in(runtime_vars.MEGASCALE_NUM_SLICES) or 0
    missing = max(group.replicas, min(stated, MAX_SLICES), fewest) - len(live)
    free = (number for number in itertools.count() if number not in live)
    replicas = sorted([*live, *itertools.islice(free, max(0, missing))])
    is_joined = is_joined and stated != 1 and len(replicas) > 1
    return [
        PodGroup(
            name=f"{name.name}-{group.name}-{replica}",
            size=group.hosts,
            template=group.template,
            pods=by_replica[replica],
            own_parts=(group.name, str(replica)),
            cluster_parts=(group.name,) if is_joined else (group.name, str(replica)),
            is_in_multislice=is_joined,
            are_pods_replaced=True,
            makers=((RAY.title, name.name),),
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
