"""The stages of a JobSet. A replicated Job that waits for another to be Complete never runs together with it.

Each function takes the pods of every replicated Job with TPUs, by its name, and returns the names that run now or next.
"""

from collections.abc import Collection, Mapping, Sequence

from tpuctl.core.backends.gke.pods import Pod
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.limits import MAX_SLICES
from tpuctl.core.inputs.fields import Field


def current_in_the_spec(owner: Field, pods: Mapping[str, Sequence[Pod]], wanted: Mapping[str, int]) -> Collection[str]:
    """`wanted` is how many pods each should have. When all are done, the last stage stands for the set."""
    jobs = owner["spec"]["replicatedJobs"].items(MAX_SLICES)
    before = {role: earlier & pods.keys() for role, earlier in _complete_before(jobs).items() if role in pods}
    if not any(before.values()):
        return pods.keys()
    replicas = {job["name"].text(): job["replicas"].integer() if job["replicas"] else 1 for job in jobs}
    done = {role for role in pods if sum(pod.phase == "SUCCEEDED" for pod in pods[role]) >= wanted[role]}
    for status in owner["status"]["replicatedJobsStatus"].items():
        role = status["name"].text()
        if status["succeeded"] and status["succeeded"].integer() >= replicas.get(role, 1):
            done.add(role)
    started = {role for role in pods if pods[role] or before[role] <= done}
    return started.difference(*(before[role] for role in started))


def _complete_before(jobs: Sequence[Field]) -> dict[str, set[str]]:
    """For each, all that must be Complete first, through any others. One may depend only on those listed above it."""
    before: dict[str, set[str]] = {}
    for job in jobs:
        earlier: set[str] = set()
        for dependency in job["dependsOn"].items():
            other = dependency["name"].text()
            if other not in before:
                raise dependency["name"].expected("the name of an earlier replicated Job")
            earlier |= before[other] | ({other} if dependency["status"].text().lower() == "complete" else set())
        before[job["name"].text()] = earlier
    return before


def current_in_the_pods(pods: Mapping[str, Sequence[Pod]]) -> Collection[str]:
    """With no JobSet to read, an earlier stage is one that had succeeded before another's first pod was made."""
    if len(pods) < 2:
        return pods.keys()
    made = {role: min(_time(pod.record["metadata"]["creationTimestamp"]) for pod in pods[role]) for role in pods}
    latest = max(made.values())
    return [role for role in pods if made[role] == latest or not all(_done_by(pod, latest) for pod in pods[role])]


def _done_by(pod: Pod, moment: float) -> bool:
    statuses = pod.record["status"]["containerStatuses"].items()
    ended = max((_time(each["state"]["terminated"]["finishedAt"]) for each in statuses), default=0)
    return pod.phase == "SUCCEEDED" and 0 < ended <= moment


def _time(field: Field) -> float:
    return timestamp(field.optional_text()) or 0
