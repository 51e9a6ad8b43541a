"""LeaderWorkerSets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.backends.gke.kinds.described import Described
from tpuctl.core.backends.gke.pod_groups import PodGroup
from tpuctl.core.backends.gke.pods import Pod, Template
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.inputs.fields import Field

_LWS = "leaderworkerset.sigs.k8s.io/"
_FIRST_PORT = 8476


class _GroupShape(NamedTuple):
    """What every group is like. Its `size` counts the leader."""

    size: int
    subgroup_size: Field
    template: Template
    leader_has_tpus: bool
    workers_have_tpus: bool = True


def lws_groups(seen: Described) -> list[PodGroup]:
    """Each group is an independent replica, whose leader has the index 0 and may have no TPUs."""
    name, owner, pods = seen.name, seen.owner, seen.pods
    shape = _shape_in_the_spec(seen, owner["spec"]["leaderWorkerTemplate"]) if owner else _shape_in_the_labels(pods)
    if shape is None:
        return []
    by_group: dict[int, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_group[pod.stated(f"{_LWS}group-index").integer(0, MAX_SLICES)].append(pod)
    replicas = owner["spec"]["replicas"] if owner else None
    count = (replicas.integer(0, MAX_SLICES) if replicas else 1) if owner else max(by_group) + 1
    first = 0 if shape.leader_has_tpus else 1
    return [
        PodGroup(
            name=f"{name.name}-{group}",
            size=shape.size - first if shape.workers_have_tpus else 1,
            template=shape.template,
            pods=[(_index(pod) - first, pod) for pod in _of_the_leader(by_group[group]) if pod.containers],
            own_parts=(str(group),),
            cluster_parts=(str(group),),
            slice_size=shape.subgroup_size.integer(1) if shape.subgroup_size else None,
            are_pods_replaced=True,
            first_port=_FIRST_PORT,
            makers=(("StatefulSet", name.name), ("StatefulSet", f"{name.name}-{group}")),  # of leaders, and of workers
        )
        for group in range(max(1, count))
    ]


def _shape_in_the_spec(seen: Described, spec: Field) -> _GroupShape | None:
    worker, leader = map(seen.template, (spec["workerTemplate"], spec["leaderTemplate"] or spec["workerTemplate"]))
    size = spec["size"].integer(1, MAX_DEVICES) if spec["size"] else 1
    workers_have_tpus = size > 1 and bool(worker.containers)
    if not (workers_have_tpus or leader.containers):
        return None
    template = worker if workers_have_tpus else leader
    return _GroupShape(
        size, spec["subGroupPolicy"]["subGroupSize"], template, bool(leader.containers), workers_have_tpus
    )


def _shape_in_the_labels(pods: Sequence[Pod]) -> _GroupShape | None:
    example = next((pod for pod in pods if pod.containers), None)
    if example is None:
        return None
    leader = next((pod for pod in pods if _index(pod) == 0), None)
    return _GroupShape(
        size=example.stated(f"{_LWS}size").integer(1, MAX_DEVICES),
        subgroup_size=example.stated(f"{_LWS}subgroup-size"),
        template=example,
        leader_has_tpus=bool(leader.containers) if leader else example.stated(f"{_LWS}leader-requests-tpus").flag(),
        workers_have_tpus=all(pod.containers for pod in pods if _index(pod) > 0),
    )


def _of_the_leader(pods: Sequence[Pod]) -> Sequence[Pod]:
    """A group is made again from its leader down. Until then, workers of another revision are the earlier group's."""
    leaders = [pod for pod in pods if _index(pod) == 0 and not pod.has_ended]
    if any(leader.is_terminating for leader in leaders):
        return []
    revisions = {_revision(leader) for leader in leaders}
    return [pod for pod in pods if not revisions or _revision(pod) in (*revisions, None)]


def _revision(pod: Pod) -> str | None:
    return pod.labels[f"{_LWS}template-revision-hash"].optional_text()


def _index(pod: Pod) -> int:
    return pod.stated(f"{_LWS}worker-index").integer(0, MAX_DEVICES)
