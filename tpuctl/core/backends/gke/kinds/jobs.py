"""Jobs, alone or in a JobSet."""

import re
from collections.abc import Sequence
from functools import partial

from tpuctl.core.backends.gke.kinds.described import Described
from tpuctl.core.backends.gke.names import JOB, Name
from tpuctl.core.backends.gke.pod_groups import PodGroup
from tpuctl.core.backends.gke.pods import Pod
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_DEVICES
from tpuctl.core.inputs.fields import Field

SET = "jobset.sigs.k8s.io/"  # how the labels of a JobSet begin
_INDEX = "batch.kubernetes.io/job-completion-index"
_MAKE_IT_INDEXED = "Give it completionMode: Indexed, with as much parallelism as it has completions."


def job_groups(seen: Described) -> list[PodGroup]:
    """A pod's number is its completion index."""
    name, owner = seen.name, seen.owner
    pods = [pod for pod in seen.pods if pod.containers and seen.own(pod.labels, "batch.kubernetes.io/controller-uid")]
    template = seen.template(owner["spec"]["template"]) if owner else next(iter(pods), None)
    if not (template and template.containers):
        return []
    size = size_of(name, owner["spec"]) if owner else None
    siblings = template.stated(f"{SET}replicatedjob-replicas")
    group = PodGroup(
        name=name.name,
        size=size,
        template=template,
        pods=numbered(name, pods, size),
        is_in_multislice=bool(siblings) and siblings.integer() > 1,
        are_hosts_separate=True,
        makers=((JOB.title, name.name),),
        completed=partial(completed_in, owner),
    )
    return [group]


def completed_in(job: Field | None) -> list[range]:
    """The indexes that have succeeded, which a Job writes as 1,3-5."""
    if not (job and (listed := job["status"]["completedIndexes"])):
        return []
    runs = [re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", each) for each in listed.text().split(",")]
    if not all(runs):
        raise listed.expected("indexes such as 1,3-5")
    return [range(int(run[1]), int(run[2] or run[1]) + 1) for run in runs if run]


def size_of(name: Name, spec: Field) -> int | None:
    """None for a paused Job that does not say."""
    parallelism = spec["parallelism"].integer(0, MAX_DEVICES) if spec["parallelism"] else 1
    completions = spec["completions"].integer(0, MAX_DEVICES) if spec["completions"] else parallelism
    if 0 < parallelism < completions:  # Kueue and people set it to 0 for a pause
        raise InputError(f"{name} runs only {parallelism} of its {completions} pods at a time", _MAKE_IT_INDEXED)
    if completions > 1 and (spec["completionMode"].optional_text() or "").lower() == "nonindexed":
        raise _not_indexed(name)
    return completions or None


def numbered(name: Name, pods: Sequence[Pod], size: int | None) -> list[tuple[int, Pod]]:
    """A Job of one pod needs no index."""
    indexes = [pod.stated(_INDEX) for pod in pods]
    if not all(indexes) and (size or sum(pod.is_live for pod in pods)) > 1:
        raise _not_indexed(name)
    return [(index.integer(0, MAX_DEVICES) if index else 0, pod) for index, pod in zip(indexes, pods, strict=True)]


def _not_indexed(name: Name) -> InputError:
    return InputError(f"{name} is not Indexed, so its pods have no order", _MAKE_IT_INDEXED)
