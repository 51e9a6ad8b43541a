"""JobSets, whose Jobs with TPUs are the slices of a multislice."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from tpuctl.core.backends.gke.kinds.described import Described
from tpuctl.core.backends.gke.kinds.jobs import SET, completed_in, numbered, size_of
from tpuctl.core.backends.gke.kinds.stages import current_in_the_pods, current_in_the_spec
from tpuctl.core.backends.gke.names import JOB, JOBSET, Name
from tpuctl.core.backends.gke.pod_groups import PodGroup
from tpuctl.core.backends.gke.pods import Pod, Template
from tpuctl.core.base.errors import NotReadyError
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.inputs.fields import Field

_Replicated = tuple[str, int, int | None, Template]  # a name, a count of Jobs, the pods of each, and their template


def jobset_groups(seen: Described) -> list[PodGroup]:
    """In the order of the set's own list, and then of each Job's index. Jobs with no TPUs take no place in it."""
    name, owner = seen.name, seen.owner
    attempt, pods = _latest_attempt([pod for pod in seen.pods if seen.own(pod.labels, f"{SET}jobset-uid")], owner)
    by_role: dict[str, list[Pod]] = defaultdict(list)
    by_job: dict[tuple[str, int], list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.containers:
            role = pod.stated(f"{SET}replicatedjob-name").text()
            by_role[role].append(pod)
            by_job[role, pod.stated(f"{SET}job-index").integer(0)].append(pod)
    wanted = _jobs_in_the_spec(seen, owner) if owner else _jobs_in_the_labels(name, pods)
    with_tpus = {role: by_role[role] for role, count, _, _ in wanted if count}
    pods_wanted = {role: count * (size or 1) for role, count, size, _ in wanted}
    current = current_in_the_spec(owner, with_tpus, pods_wanted) if owner else current_in_the_pods(with_tpus)
    wanted = [each for each in wanted if each[0] in current]
    jobs = [(role, index, size, template) for role, count, size, template in wanted for index in range(count)]
    return [
        PodGroup(
            name=(job := f"{name.name}-{role}-{index}"),
            size=size,
            template=template,
            pods=numbered(name, by_job[role, index], size),
            is_in_multislice=len(jobs) > 1,
            makers=((JOB.title, job), (JOBSET.title, name.name)),
            completed=partial(_completed, seen, job, attempt),
        )
        for role, index, size, template in jobs
    ]


def _completed(seen: Described, name: str, attempt: int) -> list[range]:
    """Only the set's own Job knows."""
    for job in seen.related.find(JOB.resource, seen.namespace, selector=f"{JOBSET.label}={seen.name.name}"):
        labels = job["metadata"]["labels"]
        if job["metadata"]["name"].value == name and seen.own(labels, f"{SET}jobset-uid"):
            return completed_in(job) if _attempt_in(labels[f"{SET}restart-attempt"]) == attempt else []
    return []


def _jobs_in_the_spec(seen: Described, owner: Field) -> list[_Replicated]:
    jobs: list[_Replicated] = []
    for replicated in owner["spec"]["replicatedJobs"].items(MAX_SLICES):
        spec = replicated["template"]["spec"]
        if (template := seen.template(spec["template"])).containers:
            count = replicated["replicas"].integer(0, MAX_SLICES) if replicated["replicas"] else 1
            jobs.append((replicated["name"].text(), count, size_of(seen.name, spec), template))
    return jobs


def _jobs_in_the_labels(name: Name, pods: Sequence[Pod]) -> list[_Replicated]:
    """A Job that has no pods yet leaves no trace in them but in the count of all Jobs."""

    def place(pod: Pod) -> int:
        index = pod.stated(f"{SET}job-global-index")
        return index.integer() if index else 0

    examples = {pod.stated(f"{SET}replicatedjob-name").text(): pod for pod in sorted(pods, key=place)}
    counts = {role: pod.stated(f"{SET}replicatedjob-replicas").integer(1, MAX_SLICES) for role, pod in examples.items()}
    in_all = pods[0].stated(f"{SET}global-replicas") if pods else None
    if in_all and (unseen := in_all.integer() - sum(counts.values())) > 0:
        cause = (
            f"{unseen} of the {in_all.integer()} Jobs of {name} have no pods, and only the JobSet says what they are"
        )
        raise NotReadyError(cause, "Try again later; or save the JobSet too, with `kubectl get pods,jobsets -o json`.")
    return [(role, counts[role], None, pod) for role, pod in examples.items() if pod.containers]


def _latest_attempt(pods: Sequence[Pod], owner: Field | None) -> tuple[int, list[Pod]]:
    """Its number and its pods. The set counts a restart before it has ended the pods of the attempt before."""
    attempts = [_attempt_in(pod.stated(f"{SET}restart-attempt")) for pod in pods]
    latest = max([_attempt_in(owner["status"]["restarts"]) if owner else 0, *attempts])
    return latest, [pod for pod, attempt in zip(pods, attempts, strict=True) if attempt == latest]


def _attempt_in(field: Field) -> int:
    return field.integer(0) if field else 0
