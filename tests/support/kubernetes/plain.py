"""A Job as any tool would submit it to a `cluster`."""

from tests.support.command import wait_until
from tests.support.kubernetes.pools import TPU
from tests.support.kubernetes.rest import name_of

RULES = [
    {"action": "Count", "onPodConditions": [{"type": "DisruptionTarget"}]},
    {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [143]}},
]


def plain_job(cluster, script, pods=1, mounts=(), **spec):
    container = {"name": "main", "image": cluster.image, "command": ["bash", "-c", script]}
    container |= {"resources": {"limits": {TPU: 4}}, "volumeMounts": [cluster.shared_mount, *mounts]}
    spec |= {"containers": [container], "restartPolicy": "Never", "tolerations": [{"key": TPU, "operator": "Exists"}]}
    spec["volumes"] = [cluster.shared_volume, *spec.get("volumes", [])]
    counts = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "backoffLimit": 0}
    spec = counts | {"podFailurePolicy": {"rules": RULES}, "template": {"spec": spec}}
    return {"kind": "Job", "metadata": {"name": "train"}, "spec": spec}


def running(cluster, count, selector=None):
    """The pods, once each has printed something."""
    wait_until(lambda: [pod["status"]["phase"] for pod in cluster.list("Pod", selector)] == ["Running"] * count)
    pods = cluster.list("Pod", selector)
    wait_until(lambda: all(cluster.log(name_of(pod)) for pod in pods))
    return pods
