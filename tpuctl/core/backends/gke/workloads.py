"""Each kind of workload: its state, and the pod groups that its owner and pods describe. A file may lack either."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpuctl.core.backends.gke import pod_groups
from tpuctl.core.backends.gke.names import Name
from tpuctl.core.backends.gke.pod_groups import PodGroup, WorkloadState
from tpuctl.core.backends.gke.pods import Pod, Template, condition, explanation
from tpuctl.core.base.errors import InputError, NotReadyError
from tpuctl.core.base.limits import MAX_DEVICES, MAX_SLICES
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.fields import Field

# A Job has the second of each pair while its pods are still being ended.
_ENDINGS = {
    "Failed": pod_groups.FAILED,
    "FailureTarget": pod_groups.FAILED,
    "Complete": pod_groups.COMPLETED,
    "SuccessCriteriaMet": pod_groups.COMPLETED,
    "Completed": pod_groups.COMPLETED,
}
_QUEUE = "kueue.x-k8s.io/queue-name"
_INDEX = "batch.kubernetes.io/job-completion-index"
_JOBSET = "jobset.sigs.k8s.io/"
_MAKE_IT_INDEXED = "Give it completionMode: Indexed, with as much parallelism as it has completions."
_Replicated = tuple[str, int, int | None, Template]  # a name, a count of Jobs, the pods of each, and their template
_LWS = "leaderworkerset.sigs.k8s.io/"
_FIRST_PORT = 8476
_HEAD = "headgroup"  # KubeRay's name for the head's group


def state_of(owner: Field | None, pods: Sequence[Pod]) -> WorkloadState | None:
    """None where it is left to the pods. With no owner, it has ended if all those with TPUs have."""
    if owner is None:
        with_tpus = [pod for pod in pods if pod.containers]
        has_failed = all(pod.has_ended for pod in with_tpus) and any(pod.phase == "FAILED" for pod in with_tpus)
        return WorkloadState(pod_groups.FAILED, "all of its pods have ended") if has_failed else None
    status = owner["status"]
    for kind, state in _ENDINGS.items():
        if ending := condition(status, kind):
            return WorkloadState(state, explanation(ending))
    word = (status["terminalState"].optional_text() or status["state"].optional_text() or "").title()
    if word in _ENDINGS:
        return WorkloadState(_ENDINGS[word])
    if status["failedIndexes"]:
        return WorkloadState(
            pod_groups.FAILED, f"these indexes will not be tried again: {status['failedIndexes'].text()}"
        )
    if owner["metadata"]["deletionTimestamp"]:
        return WorkloadState(pod_groups.DELETING)
    if owner["spec"]["suspend"].flag():
        queue = owner["metadata"]["labels"][_QUEUE].optional_text()
        return WorkloadState(pod_groups.SUSPENDED, queue and f"it waits in the queue {queue}")
    return None


def job_groups(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[PodGroup]:
    """A pod's number is its completion index."""
    pods = [pod for pod in _owned(pods, owner, "batch.kubernetes.io/controller-uid") if pod.containers]
    template = Template(owner["spec"]["template"]) if owner else next(iter(pods), None)
    if not (template and template.containers):
        return []
    size = _size(name, owner["spec"]) if owner else None
    siblings = template.stated(f"{_JOBSET}replicatedjob-replicas")
    group = PodGroup(
        name=name.name,
        size=size,
        template=template,
        pods=_numbered(name, pods, size),
        is_in_multislice=bool(siblings) and siblings.integer() > 1,
        are_hosts_separate=True,
    )
    return [group]


def jobset_groups(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[PodGroup]:
    """In the order of the set's own list, and then of each Job's index. Jobs with no TPUs take no place in it."""
    pods = _of_the_latest_attempt(_owned(pods, owner, f"{_JOBSET}jobset-uid"), owner)
    by_job: dict[tuple[str, int], list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.containers:
            job = pod.stated(f"{_JOBSET}replicatedjob-name").text(), pod.stated(f"{_JOBSET}job-index").integer(0)
            by_job[job].append(pod)
    wanted = _jobs_in_the_spec(name, owner) if owner else _jobs_in_the_labels(name, pods)
    jobs = [(role, index, size, template) for role, count, size, template in wanted for index in range(count)]
    return [
        PodGroup(
            name=f"{name.name}-{role}-{index}",
            size=size,
            template=template,
            pods=_numbered(name, by_job[role, index], size),
            is_in_multislice=len(jobs) > 1,
        )
        for role, index, size, template in jobs
    ]


def _jobs_in_the_spec(name: Name, owner: Field) -> list[_Replicated]:
    jobs: list[_Replicated] = []
    for replicated in owner["spec"]["replicatedJobs"].items(MAX_SLICES):
        spec = replicated["template"]["spec"]
        if (template := Template(spec["template"])).containers:
            count = replicated["replicas"].integer(0, MAX_SLICES) if replicated["replicas"] else 1
            jobs.append((replicated["name"].text(), count, _size(name, spec), template))
    return jobs


def _jobs_in_the_labels(name: Name, pods: Sequence[Pod]) -> list[_Replicated]:
    """A Job that has no pods yet leaves no trace in them but in the count of all Jobs."""

    def place(pod: Pod) -> int:
        index = pod.stated(f"{_JOBSET}job-global-index")
        return index.integer() if index else 0

    examples = {pod.stated(f"{_JOBSET}replicatedjob-name").text(): pod for pod in sorted(pods, key=place)}
    counts = {
        role: pod.stated(f"{_JOBSET}replicatedjob-replicas").integer(1, MAX_SLICES) for role, pod in examples.items()
    }
    in_all = pods[0].stated(f"{_JOBSET}global-replicas") if pods else None
    if in_all and (unseen := in_all.integer() - sum(counts.values())) > 0:
        cause = (
            f"{unseen} of the {in_all.integer()} Jobs of {name} have no pods, and only the JobSet says what they are"
        )
        raise NotReadyError(cause, "Try again later; or save the JobSet too, with `kubectl get pods,jobsets -o json`.")
    return [(role, counts[role], None, pod) for role, pod in examples.items() if pod.containers]


def _size(name: Name, spec: Field) -> int:
    parallelism = spec["parallelism"].integer(0, MAX_DEVICES) if spec["parallelism"] else 1
    completions = spec["completions"].integer(0, MAX_DEVICES) if spec["completions"] else parallelism
    if 0 < parallelism < completions:  # Kueue and people set it to 0 for a pause
        raise InputError(f"{name} runs only {parallelism} of its {completions} pods at a time", _MAKE_IT_INDEXED)
    if completions > 1 and (spec["completionMode"].optional_text() or "").lower() == "nonindexed":
        raise _not_indexed(name)
    return max(1, completions)


def _numbered(name: Name, pods: Sequence[Pod], size: int | None) -> list[tuple[int, Pod]]:
    """A Job of one pod needs no index."""
    indexes = [pod.stated(_INDEX) for pod in pods]
    if not all(indexes) and (size or sum(pod.is_live for pod in pods)) > 1:
        raise _not_indexed(name)
    return [(index.integer(0, MAX_DEVICES) if index else 0, pod) for index, pod in zip(indexes, pods, strict=True)]


def _not_indexed(name: Name) -> InputError:
    return InputError(f"{name} is not Indexed, so its pods have no order", _MAKE_IT_INDEXED)


def _owned(pods: Sequence[Pod], owner: Field | None, label: str) -> list[Pod]:
    """Without those of an earlier owner of the same name."""
    uid = owner["metadata"]["uid"].optional_text() if owner else None
    return [pod for pod in pods if not uid or pod.labels[label].optional_text() in (uid, None)]


def _of_the_latest_attempt(pods: Sequence[Pod], owner: Field | None) -> list[Pod]:
    """The set counts a restart before it has ended the pods of the attempt before."""
    fields = [pod.stated(f"{_JOBSET}restart-attempt") for pod in pods]
    attempts = [field.integer(0) if field else 0 for field in fields]
    restarts = owner["status"]["restarts"].integer(0) if owner and owner["status"]["restarts"] else 0
    latest = max(restarts, *attempts, 0)
    return [pod for pod, attempt in zip(pods, attempts, strict=True) if attempt == latest]


class _GroupShape(NamedTuple):
    """What every group is like. Its `size` counts the leader."""

    size: int
    subgroup_size: Field
    template: Template
    leader_has_tpus: bool
    workers_have_tpus: bool = True


def lws_groups(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[PodGroup]:
    """Each group is an independent replica, whose leader has the index 0 and may have no TPUs."""
    by_group: dict[int, list[Pod]] = defaultdict(list)
    for pod in pods:
        by_group[pod.stated(f"{_LWS}group-index").integer(0, MAX_SLICES)].append(pod)
    shape = _shape_in_the_spec(owner["spec"]["leaderWorkerTemplate"]) if owner else _shape_in_the_labels(pods)
    if shape is None:
        return []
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
            first_port=_FIRST_PORT,
        )
        for group in range(max(1, count))
    ]


def _shape_in_the_spec(spec: Field) -> _GroupShape | None:
    worker, leader = Template(spec["workerTemplate"]), Template(spec["leaderTemplate"] or spec["workerTemplate"])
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
    pods = [pod for pod in pods if not pod.has_ended]  # which are replaced, however they ended
    leaders = [pod for pod in pods if _index(pod) == 0]
    if any(leader.is_terminating for leader in leaders):
        return []
    revisions = {_revision(leader) for leader in leaders}
    return [pod for pod in pods if not revisions or _revision(pod) in (*revisions, None)]


def _revision(pod: Pod) -> str | None:
    return pod.labels[f"{_LWS}template-revision-hash"].optional_text()


def _index(pod: Pod) -> int:
    return pod.stated(f"{_LWS}worker-index").integer(0, MAX_DEVICES)


class _RayGroup(NamedTuple):
    name: str
    replicas: int
    hosts: int | None
    template: Template


def ray_groups(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[PodGroup]:
    """Each replica of a Ray group is a slice, and they are independent unless the group's variables join them."""
    by_group: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.containers and pod.is_live:  # KubeRay replaces a pod however it ends
            by_group[pod.labels["ray.io/group"].text()].append(pod)
    if owner:
        groups = [group for group in _groups_in(owner["spec"]) if group.template.containers]
    else:
        groups = [_RayGroup(group, 0, None, its_pods[0]) for group, its_pods in sorted(by_group.items())]
    # A cluster that has scaled every group to nothing is pending, and not a cluster without TPUs.
    fewest = 0 if by_group or any(group.replicas for group in groups) else 1
    return [each for group in groups for each in _replicas_of(name, group, by_group[group.name], fewest)]


def _groups_in(spec: Field) -> Iterator[_RayGroup]:
    yield _RayGroup(_HEAD, 1, 1, Template(spec["headGroupSpec"]["template"]))
    for group in spec["workerGroupSpecs"].items(MAX_SLICES):
        counts = (group[key].integer(0, MAX_SLICES) for key in ("replicas", "minReplicas") if group[key])
        hosts = group["numOfHosts"].integer(1, MAX_DEVICES) if group["numOfHosts"] else 1
        yield _RayGroup(group["groupName"].text(), max(counts, default=0), hosts, Template(group["template"]))


def _replicas_of(name: Name, group: _RayGroup, pods: Sequence[Pod], fewest: int) -> list[PodGroup]:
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
        PodGroup(
            name=f"{name.name}-{group.name}-{replica}",
            size=group.hosts,
            template=group.template,
            pods=by_replica[replica],
            own_parts=(group.name, str(replica)),
            cluster_parts=(group.name,) if is_joined else (group.name, str(replica)),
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
