"""Jobs, and JobSets of them. A pod's number is its completion index, and each Job of a set is a slice."""

from collections import defaultdict
from collections.abc import Sequence

from tpuctl.core.cluster.sources.kubernetes.crews import Crew
from tpuctl.core.cluster.sources.kubernetes.names import Name
from tpuctl.core.cluster.sources.kubernetes.pods import Pod, Template
from tpuctl.core.errors import InputError, NotReadyError
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_DEVICES, MAX_SLICES

_INDEX = "batch.kubernetes.io/job-completion-index"
_SET = "jobset.sigs.k8s.io/"
_MAKE_IT_INDEXED = "Give it completionMode: Indexed, with as much parallelism as it has completions."


def job_crews(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[Crew]:
    pods = [pod for pod in _owned(pods, owner, "batch.kubernetes.io/controller-uid") if pod.containers]
    template = Template(owner["spec"]["template"]) if owner else next(iter(pods), None)
    if not (template and template.containers):
        return []
    size = _size(name, owner["spec"]) if owner else None
    siblings = template.stated(f"{_SET}replicatedjob-replicas")
    crew = Crew(
        name=name.name,
        size=size,
        template=template,
        pods=_numbered(name, pods, size),
        is_in_multislice=bool(siblings) and siblings.integer() > 1,
        are_hosts_separate=True,
    )
    return [crew]


def jobset_crews(name: Name, owner: Field | None, pods: Sequence[Pod]) -> list[Crew]:
    """In the order of the set's own list, and then of each Job's index. Jobs with no TPUs take no place in it."""
    pods = _of_the_latest_attempt(_owned(pods, owner, f"{_SET}jobset-uid"), owner)
    by_job: dict[tuple[str, int], list[Pod]] = defaultdict(list)
    for pod in pods:
        if pod.containers:
            job = pod.stated(f"{_SET}replicatedjob-name").text(), pod.stated(f"{_SET}job-index").integer(0)
            by_job[job].append(pod)
    wanted = _jobs_in_the_spec(name, owner) if owner else _jobs_in_the_labels(name, pods)
    jobs = [(role, index, size, template) for role, count, size, template in wanted for index in range(count)]
    return [
        Crew(
            name=f"{name.name}-{role}-{index}",
            size=size,
            template=template,
            pods=_numbered(name, by_job[role, index], size),
            is_in_multislice=len(jobs) > 1,
        )
        for role, index, size, template in jobs
    ]


_Replicated = tuple[str, int, int | None, Template]  # a name, a count of Jobs, the pods of each, and their template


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
        index = pod.stated(f"{_SET}job-global-index")
        return index.integer() if index else 0

    examples = {pod.stated(f"{_SET}replicatedjob-name").text(): pod for pod in sorted(pods, key=place)}
    counts = {
        role: pod.stated(f"{_SET}replicatedjob-replicas").integer(1, MAX_SLICES) for role, pod in examples.items()
    }
    in_all = pods[0].stated(f"{_SET}global-replicas") if pods else None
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
    fields = [pod.stated(f"{_SET}restart-attempt") for pod in pods]
    attempts = [field.integer(0) if field else 0 for field in fields]
    restarts = owner["status"]["restarts"].integer(0) if owner and owner["status"]["restarts"] else 0
    latest = max(restarts, *attempts, 0)
    return [pod for pod, attempt in zip(pods, attempts, strict=True) if attempt == latest]
