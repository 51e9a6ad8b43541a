"""Bare pods and Deployments. Nothing numbers their pods, so each is a slice of one host."""

from tpuctl.core.backends.gke.kinds.described import Described
from tpuctl.core.backends.gke.pod_groups import PodGroup
from tpuctl.core.base.limits import MAX_DEVICES


def pod_alone(seen: Described) -> list[PodGroup]:
    """The pod is its own owner. One that is only a manifest is not among the pods."""
    template = seen.template(seen.owner) if seen.owner else None
    if not (template and template.containers):
        return []
    return [PodGroup(name=seen.name.name, size=1, template=template, pods=[(0, pod) for pod in seen.pods])]


def deployment_groups(seen: Described) -> list[PodGroup]:
    """By their pods' names. During an update there are more pods than replicas, and those that run are taken first."""
    with_tpus = [pod for pod in seen.pods if pod.containers]
    template = seen.template(seen.owner["spec"]["template"]) if seen.owner else next(iter(with_tpus), None)
    if not (template and template.containers):
        return []
    pods = sorted(with_tpus, key=lambda pod: (not pod.is_live, not pod.is_running, pod.name))
    if seen.owner:
        replicas = seen.owner["spec"]["replicas"]
        wanted = replicas.integer(0, MAX_DEVICES) if replicas else 1
    else:
        wanted = sum(pod.is_live for pod in pods)
    count = max(1, wanted, sum(pod.is_live and pod.is_running for pod in pods))
    pods = sorted(pods[:count], key=lambda pod: pod.name)
    replica_sets = {each["name"].text() for pod in pods for each in pod.record["metadata"]["ownerReferences"].items()}
    makers = tuple(("ReplicaSet", name) for name in sorted(replica_sets))
    return [
        PodGroup(
            name=f"{seen.name.name}-{index}" if count > 1 else seen.name.name,
            size=1,
            template=template,
            pods=[(0, pod) for pod in pods[index : index + 1]],
            stands_alone=count > 1,
            are_pods_replaced=True,
            makers=makers,
        )
        for index in range(count)
    ]
