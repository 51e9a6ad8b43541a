"""LeaderWorkerSets. Each group is an independent replica, whose leader has the index 0 and may have no TPUs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.cluster.sources.kubernetes.crews import Crew
from tpuctl.core.cluster.sources.kubernetes.names import Name
from tpuctl.core.cluster.sources.kubernetes.pods import Pod, Template
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES

_SET = "leaderworkerset.sigs.k8s.io/"
_FIRST_PORT = 8476


class _Plan(NamedTuple):
    """What every group is like. Its `size` counts the leader."""

    size: int
    subgroup_size: Field
    template: Template
    leader_has_tpus: bool
    workers_have_tpus: bool = True


def lws_crews(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[Crew]:
    by_group: dict[int, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_group[pod.stated(f"{_SET}group-index").integer(0, MAX_SLICES)].append(pod)
    plan = _plan_in_the_spec(owner["spec"]["leaderWorkerTemplate"]) if owner else _plan_in_the_labels(pods)
    if plan is None:
        return []
    replicas = owner["spec"]["replicas"] if owner else None
    count = (replicas.integer(0, MAX_SLICES) if replicas else 1) if owner else max(by_group) + 1
    first = 0 if plan.leader_has_tpus else 1
    return [
        Crew(
            name=f"{name.name}-{group}",
            size=plan.size - first if plan.workers_have_tpus else 1,
            template=plan.template,
            pods=[(_index(pod) - first, pod) for pod in _of_the_leader(by_group[group]) if pod.containers],
            address=(str(group),),
            joint=(str(group),),
            slice_size=plan.subgroup_size.integer(1) if plan.subgroup_size else None,
            first_port=_FIRST_PORT,
        )
        for group in range(max(1, count))
    ]


def _plan_in_the_spec(spec: Field) -> _Plan | None:
    worker, leader = Template(spec["workerTemplate"]), Template(spec["leaderTemplate"] or spec["workerTemplate"])
    size = spec["size"].integer(1, MAX_DEVICES) if spec["size"] else 1
    workers_have_tpus = size > 1 and bool(worker.containers)
    if not (workers_have_tpus or leader.containers):
        return None
    template = worker if workers_have_tpus else leader
    return _Plan(size, spec["subGroupPolicy"]["subGroupSize"], template, bool(leader.containers), workers_have_tpus)


def _plan_in_the_labels(pods: Sequence[Pod]) -> _Plan | None:
    example = next((pod for pod in pods if pod.containers), None)
    if example is None:
        return None
    leader = next((pod for pod in pods if _index(pod) == 0), None)
    return _Plan(
        size=example.stated(f"{_SET}size").integer(1, MAX_DEVICES),
        subgroup_size=example.stated(f"{_SET}subgroup-size"),
        template=example,
        leader_has_tpus=bool(leader.containers) if leader else example.stated(f"{_SET}leader-requests-tpus").flag(),
        workers_have_tpus=all(pod.containers for pod in pods if _index(pod) > 0),
    )


def _of_the_leader(pods: Sequence[Pod]) -> Sequence[Pod]:
    """A group is made again from its leader down. Until then, workers of another revision are the earlier group's."""
    pods = [pod for pod in pods if not pod.has_ended]  # which are replaced, however they ended
    leaders = [pod for pod in pods if _index(pod) == 0]
    if any(leader.is_terminating for leader in leaders):
        return []
    revisions = {_revision(leader) for leader in leaders}
    return [pod for pod in pods if not revisions or _revision(pod) in (*revisions, None)]


def _revision(pod: Pod) -> str | None:
    return pod.labels[f"{_SET}template-revision-hash"].optional_text()


def _index(pod: Pod) -> int:
    return pod.stated(f"{_SET}worker-index").integer(0, MAX_DEVICES)
