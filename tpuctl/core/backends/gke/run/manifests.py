"""The objects that are submitted: a JobSet or a Job, a Job's Service, and Secrets.

For the same type, xpk 1.16.0 and tpuctl ask for the same slices, pods, chips, selectors, tolerations and node pools.
They differ in the rest:

- Restarts. xpk: None by default; with some, for exit codes 42 and 127 to 255. Here: Up to 100, for a disruption and for
  codes 143 and 255. An abort, running out of memory and a mistyped command are bugs. 255 is the code after a node's
  reboot.
- Old pods. xpk: They may overlap the new ones. Here: `BlockingRecreate`. Two attempts must not write one checkpoint.
- The first process. xpk: It signals one child, and exits with its status. Here: It signals every process, and exits 143
  after a TERM. An evicted rank must not count as done.
- Grace period. xpk: 30 s. Here: 32 s. The script needs a moment after the job's 30 s.
- Queue, priority, pull secret. xpk: `multislice-queue`, `medium`, and one named `None`. Here: None unless asked for. A
  cluster may have none of them, and a missing class blocks every pod.
- Privilege. xpk: Privileged. Here: None. GKE has not needed it since 1.28.
- The host's network. xpk: Always. Here: For several slices. It costs Workload Identity.
- Capacity. xpk: Selected only where pools are made automatically. Here: Selected whenever it is asked for. `--spot`
  must not run at the full price.
- TPU7x's placement policy. xpk: Selected by a name that xpk makes. Here: Not selected. tpuctl makes no policy, and does
  not guess a name.
- Deleted after its end. xpk: In 12 hours. Here: Never. A job that ends on Friday has its logs on Monday.
- Code. xpk: In an image that it builds. Here: In Secrets. Nothing has to be built or pushed.
- Names in DNS. xpk: JobSet's default. Here: Stated, and before a pod is Ready. The launch settings use them.
"""

import base64
import math
from typing import Any, NamedTuple

from tpuctl.core.backends.gke.kinds.jobs import SET
from tpuctl.core.backends.gke.names import JOB, JOBSET, POD, POOL
from tpuctl.core.backends.gke.pods import EXCLUSIVE_TOPOLOGY, PROVISIONING_LABEL, QUEUE_LABEL, TPU_RESOURCE
from tpuctl.core.backends.gke.run.order import SLICES, Order
from tpuctl.core.backends.gke.run.patches import CONTAINER, SERVICE, Manifest, patched
from tpuctl.core.backends.gke.run.payload import Payload
from tpuctl.core.backends.gke.run.records import JOB_LABEL, RECORD, WORD, Record
from tpuctl.core.backends.gke.run.target import VERSIONS
from tpuctl.core.backends.gke.run.wrapper import RESTART_STATUSES, wrapper_for
from tpuctl.core.backends.secrets import HIDDEN
from tpuctl.core.hardware.gke import ACCELERATOR_LABEL, TOPOLOGY_LABEL
from tpuctl.core.jobs.runner import JobPlan
from tpuctl.core.provision import MAX_PREEMPTIONS

_GKE = "cloud.google.com/"
_BY_A_BUG = ["PodFailurePolicy"]  # a Job's reason for failing; after a disruption it is BackoffLimitExceeded


class Manifests(NamedTuple):
    """`job` and `pod` are what the `workload` will make. Its `dependents` are to be owned by it."""

    workload: Manifest
    dependents: list[Manifest]
    job: Manifest
    pod: Manifest

    @property
    def shown(self) -> list[Manifest]:
        """With nothing secret."""
        hidden = base64.b64encode(HIDDEN.encode()).decode()
        return [
            each | {"data": dict.fromkeys(each["data"], hidden)} if "data" in each else each
            for each in (self.workload, *self.dependents)
        ]


def manifests_for(order: Order, plan: JobPlan, record: Record, payload: Payload) -> Manifests:
    """What is not named by the user has a part of the job's id, so that it is never mistaken for an earlier job's."""
    name, job_id = order.name.name, record.job.id
    unique, labels = f"{name}-{job_id[-6:]}", {**order.spec.labels, JOB_LABEL: job_id}

    def manifest(version: str, kind: str, own_name: str, **parts: Any) -> Manifest:
        return {"apiVersion": version, "kind": kind, "metadata": {"name": own_name, "labels": labels}, **parts}

    secrets = {file: f"{unique}-{file.replace('.', '-')}" for file in payload}
    dependents = [
        manifest("v1", "Secret", secrets[file], immutable=True, data={file: base64.b64encode(content).decode()})
        for file, content in payload.items()
    ]
    host_name = f"{name}-{SLICES}-SLICE-INDEX.{name}" if order.name.kind is JOBSET else f"{name}-INDEX.{unique}"
    pod: Manifest = {"metadata": {"labels": labels}, "spec": _pod_spec(order, plan, record, secrets, host_name)}
    if order.name.kind is JOB:
        pod["spec"] |= {"subdomain": unique, **_in_one_pool(order, job_id)}
        headless = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {JOB_LABEL: job_id}}
        dependents.insert(0, patched(manifest("v1", SERVICE, unique, spec=headless), SERVICE, order.patches))
    job_spec = _job_spec(order, patched(pod, POD.title, order.patches))
    if order.name.kind is JOB:
        workload = manifest(VERSIONS[JOB], JOB.title, name, spec=job_spec)
    else:
        set_spec = _set_spec(order, plan, patched({"spec": job_spec}, JOB.title, order.patches))
        workload = manifest(VERSIONS[JOBSET], JOBSET.title, name, spec=set_spec)
    _add_metadata(workload["metadata"], order, record)
    job = workload = patched(workload, order.name.kind.title, order.patches)
    if order.name.kind is JOBSET:
        job = manifest(VERSIONS[JOB], JOB.title, unique, spec=workload["spec"]["replicatedJobs"][0]["template"]["spec"])
    template = job["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": POD.title, **template, "metadata": {**template["metadata"], "name": unique}}
    return Manifests(workload, dependents, job, pod)


def _add_metadata(metadata: Manifest, order: Order, record: Record) -> None:
    spec, annotations = order.spec, {RECORD: record.text}
    if order.name.kind is JOBSET and order.shape.hosts > 1:
        annotations[EXCLUSIVE_TOPOLOGY] = POOL.label
    if spec.queue and spec.flex_start:
        annotations["provreq.kueue.x-k8s.io/maxRunDurationSeconds"] = str(math.ceil(spec.flex_start))
    metadata["labels"] = metadata["labels"] | ({QUEUE_LABEL: spec.queue} if spec.queue else {})
    metadata["annotations"] = annotations


def _set_spec(order: Order, plan: JobPlan, job: Manifest) -> Manifest:
    """A JobSet has one count of restarts. With retries it counts those, and an attached run counts the preemptions."""
    request = plan.request
    if request.retries:
        most = request.retries
        rules = [
            {"name": "retry", "action": "RestartJobSet", "onJobFailureReasons": _BY_A_BUG},
            {"name": "preemption", "action": "RestartJobSetAndIgnoreMaxRestarts"},
        ]
    else:
        most = MAX_PREEMPTIONS if request.max_preemptions is None else request.max_preemptions
        rules = [{"name": "bug", "action": "FailJobSet", "onJobFailureReasons": _BY_A_BUG}]
    return {
        "network": {"enableDNSHostnames": True, "publishNotReadyAddresses": True},
        "failurePolicy": {"maxRestarts": most, "restartStrategy": "BlockingRecreate", "rules": rules},
        "replicatedJobs": [{"name": SLICES, "replicas": order.slices, "template": job}],
    }


def _job_spec(order: Order, pod: Manifest) -> Manifest:
    on_exit = {"containerName": CONTAINER, "operator": "NotIn", "values": RESTART_STATUSES}
    rules = [
        {"action": "Count", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": on_exit},
    ]
    return {
        "completionMode": "Indexed",
        "completions": order.shape.hosts,
        "parallelism": order.shape.hosts,
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": rules},
        "template": pod,
    }


def _pod_spec(order: Order, plan: JobPlan, record: Record, secrets: dict[str, str], host_name: str) -> Manifest:
    shape, wrapper = order.shape, wrapper_for(order, plan, record.job, secrets, host_name)
    capacity = _capacity_labels(order)
    taints = [TPU_RESOURCE, *capacity, *([PROVISIONING_LABEL] if order.spec.spot else [])]
    fields = {"TPUCTL_POD": "metadata.name"}
    if order.name.kind is JOBSET:
        fields["TPUCTL_SLICE"] = f"metadata.labels['{SET}job-index']"
        fields["TPUCTL_RESTARTS"] = f"metadata.labels['{SET}restart-attempt']"
    word = {"path": "word", "fieldRef": {"fieldPath": f"metadata.annotations['{WORD}']"}}
    volumes: dict[str, Manifest] = {
        "/dev/shm": {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        "/run/tpuctl/word": {"name": "tpuctl-word", "downwardAPI": {"items": [word]}},
    }
    if secrets:
        sources = [{"secret": {"name": name}} for name in secrets.values()]
        volumes["/run/tpuctl/files"] = {"name": "tpuctl-files", "projected": {"sources": sources}}
    container = {
        "name": CONTAINER,
        "image": order.spec.image,
        "command": ["bash", "-c", _as_text(wrapper.script), "tpuctl"],
        "args": [_as_text(each) for each in plan.request.command],
        "env": [
            *({"name": name, "value": _as_text(value)} for name, value in wrapper.variables.items()),
            *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()),
        ],
        "resources": {"limits": {TPU_RESOURCE: str(shape.chips)}},
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
    }
    return {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": wrapper.seconds_to_end,
        "nodeSelector": {ACCELERATOR_LABEL: shape.family.label, TOPOLOGY_LABEL: shape.topology, **capacity},
        "tolerations": [{"key": key, "operator": "Exists"} for key in taints],
        **({"serviceAccountName": order.spec.service_account} if order.spec.service_account else {}),
        **({"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"} if order.slices > 1 else {}),
        "containers": [container],
        "volumes": list(volumes.values()),
    }


def _capacity_labels(order: Order) -> dict[str, str]:
    spec = order.spec
    if spec.reservation:
        return {f"{_GKE}reservation-name": spec.reservation}
    if spec.flex_start:
        return {f"{_GKE}{'gke-queued' if spec.queue else 'gke-flex-start'}": "true"}
    return {f"{_GKE}gke-spot": "true"} if spec.spot else {}


def _in_one_pool(order: Order, job_id: str) -> Manifest:
    """Its pods keep together, and away from those of other Jobs, with which it could deadlock in one pool."""
    if order.shape.hosts == 1:
        return {}
    others = [{"key": JOB.label, "operator": "Exists"}, {"key": JOB_LABEL, "operator": "NotIn", "values": [job_id]}]
    terms: dict[str, Manifest] = {
        "podAffinity": {"labelSelector": {"matchLabels": {JOB_LABEL: job_id}}},
        "podAntiAffinity": {"labelSelector": {"matchExpressions": others}, "namespaceSelector": {}},
    }
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    return {"affinity": {kind: {required: [term | {"topologyKey": POOL.label}]} for kind, term in terms.items()}}


def _as_text(word: str) -> str:
    """Kubernetes would expand $(NAME), and makes one dollar sign of two."""
    return word.replace("$", "$$")
