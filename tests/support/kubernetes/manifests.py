"""Workloads and nodes as people and controllers write them.

Only the Job controller is real here. The labels of JobSet, LeaderWorkerSet, KubeRay and GKE follow their sources.
"""

SECRET = "the-secret"
GKE, SET, LWS = "cloud.google.com/", "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"


def template(topology="2x4", family="tpu-v6e-slice", chips=4, *, containers=1, labels=None, variables=None, **spec):
    """With no chips it is a CPU's, and with no topology it selects no node."""
    variables = [{"name": name, "value": value} for name, value in ({"TOKEN": SECRET} | (variables or {})).items()]
    limits = {"google.com/tpu": chips // containers} if chips else {"cpu": 1}
    container = {"image": "trainer", "env": variables, "resources": {"limits": limits}}
    if chips and topology:
        spec["nodeSelector"] = {f"{GKE}gke-tpu-accelerator": family, f"{GKE}gke-tpu-topology": topology}
    spec["containers"] = [{"name": f"main-{number}", **container} for number in range(containers)]
    return {"metadata": {"labels": labels or {}}, "spec": {"restartPolicy": "Never", **spec}}


def job_spec(pods, pod_template, **spec):
    return {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "template": pod_template, **spec}


def job(name, pods=2, pod_template=None, labels=None, **spec):
    spec = job_spec(pods, pod_template or template(subdomain=name), **spec)
    return {"kind": "Job", "metadata": {"name": name, "labels": labels or {}}, "spec": spec}


def jobset(name, roles, labels=None, status=None, **spec):
    """`roles` maps each replicated job's name to its replicas and its Job's spec."""
    jobs = [{"name": role, "replicas": count, "template": {"spec": each}} for role, (count, each) in roles.items()]
    metadata = {"name": name, "labels": labels or {}}
    return {"kind": "JobSet", "metadata": metadata, "spec": {"replicatedJobs": jobs, **spec}, "status": status or {}}


def jobs_of(created, attempt=0):
    """What the JobSet controller would make of a set that the server has stored."""
    name, roles = created["metadata"]["name"], created["spec"]["replicatedJobs"]
    places = [(role, index) for role in roles for index in range(role["replicas"])]
    for overall, (role, index) in enumerate(places):
        marks = {
            "jobset-name": name,
            "jobset-uid": created["metadata"]["uid"],
            "replicatedjob-name": role["name"],
            "replicatedjob-replicas": role["replicas"],
            "global-replicas": len(places),
            "job-index": index,
            "job-global-index": overall,
            "restart-attempt": attempt,
        }
        labels, spec = {SET + key: str(value) for key, value in marks.items()}, role["template"]["spec"]
        pods = {"metadata": {"labels": labels}, "spec": spec["template"]["spec"] | {"subdomain": name}}
        yield job(f"{name}-{role['name']}-{index}", spec["completions"], pods, labels)


def pod(name, pod_template, labels, annotations=None, **spec):
    metadata = {"name": name, "labels": {key: str(value) for key, value in labels.items()}}
    return {
        "kind": "Pod",
        "metadata": metadata | {"annotations": annotations or {}},
        "spec": pod_template["spec"] | spec,
    }


def lws(name, replicas, size, worker, leader=None):
    """The set, and then its pods."""
    group_template = {"size": size, "workerTemplate": worker} | ({"leaderTemplate": leader} if leader else {})
    spec = {"replicas": replicas, "leaderWorkerTemplate": group_template}
    yield {"kind": "LeaderWorkerSet", "metadata": {"name": name}, "spec": spec}
    for group in range(replicas):
        for index in range(size):
            own = f"{name}-{group}-{index}" if index else f"{name}-{group}"
            labels = {f"{LWS}name": name, f"{LWS}group-index": group, f"{LWS}worker-index": index}
            chosen = worker if index else leader or worker
            yield pod(own, chosen, labels, {f"{LWS}size": str(size)}, hostname=own, subdomain=name)


def ray(name, replicas, hosts, worker):
    """The cluster, and then its pods, whose names say nothing of their order."""
    head = template(chips=0)
    group = {"groupName": "tpu", "replicas": replicas, "numOfHosts": hosts, "template": worker}
    spec = {"headGroupSpec": {"template": head}, "workerGroupSpecs": [group]}
    yield {"kind": "RayCluster", "metadata": {"name": name}, "spec": spec}
    yield pod(f"{name}-head", head, {"ray.io/cluster": name, "ray.io/group": "headgroup"})
    for replica in range(replicas):
        for host in range(hosts):
            labels = {"ray.io/cluster": name, "ray.io/group": "tpu"}
            labels |= {"ray.io/worker-group-replica-index": replica, "ray.io/replica-host-index": host}
            names = {"hostname": f"tpu-{replica}-{host}", "subdomain": f"{name}-headless"}
            yield pod(f"{name}-tpu-worker-{'zyxw'[replica * hosts + host]}", worker, labels, **names)


def deployment(name, replicas, pod_template, pods=None):
    """The Deployment, and then as many pods as it has replicas, or `pods`."""
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}
    spec["template"] = {
        "metadata": {"labels": {"app": name}},
        "spec": pod_template["spec"] | {"restartPolicy": "Always"},
    }
    yield {"kind": "Deployment", "metadata": {"name": name}, "spec": spec}
    maker = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-5d8f7", "uid": f"uid-of-{name}"}
    for index in range(replicas if pods is None else pods):
        each = pod(f"{name}-5d8f7-{'abcd'[index]}", spec["template"], {"app": name, "pod-template-hash": "5d8f7"})
        each["metadata"]["ownerReferences"] = [maker]
        yield each


def ray_parent(kind, name, cluster, **status):
    """A RayJob or a RayService that would make this RayCluster."""
    spec = {"rayClusterSpec" if kind == "RayJob" else "rayClusterConfig": cluster["spec"]}
    return {"kind": kind, "metadata": {"name": name}, "spec": spec, "status": status}


def pathways_job(name, slices=2, machine="ct6e-standard-4t", topology="2x4"):
    workers = [{"type": machine, "topology": topology, "numSlices": slices}]
    return {"kind": "PathwaysJob", "metadata": {"name": name}, "spec": {"workers": workers}}


def claiming(claim, topology="2x4", **options):
    """A pod's template that has its devices from the claim template of this name."""
    made = template(topology, resourceClaims=[{"name": "devices", "resourceClaimTemplateName": claim}], **options)
    for container in made["spec"]["containers"]:
        container["resources"] = {"claims": [{"name": "devices"}]}
    return made


def claim_template(name, device_class="tpu.google.com", **amount):
    request = {"name": "chips", "exactly": {"deviceClassName": device_class, **(amount or {"allocationMode": "All"})}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    return {"kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": spec}


def warning(kind, name, reason, message, uid=None, **fields):
    """An event about the object of that kind and name."""
    about = {"kind": kind, "name": name, "namespace": "default"} | ({"uid": uid} if uid else {})
    event = {"type": "Warning", "reason": reason, "message": message, "involvedObject": about}
    return {"kind": "Event", "metadata": {"name": f"{name}.{reason.lower()}"}, **event, **fields}


def admission(uid, **status):
    """Kueue's Workload for the object with that uid."""
    metadata = {"name": f"for-{uid}", "labels": {"kueue.x-k8s.io/job-uid": uid}}
    return {"kind": "Workload", "metadata": metadata, "status": status}


def conditions(message=None, **values):
    said = {"message": message} if message else {}
    return {"conditions": [{"type": kind, "status": str(value), **said} for kind, value in values.items()]}


def container_status(state, name="main-0", last=None, **details):
    status = {"name": name, "image": "trainer", "imageID": "", "ready": False, "restartCount": 0}
    return status | {"state": {state: details}, "lastState": {"terminated": last} if last else {}}


def node(name, pool, address, machine="ct6e-standard-4t", topology="2x4", ready="True"):
    labels = {f"{GKE}gke-nodepool": pool, "node.kubernetes.io/instance-type": machine}
    status = {
        "addresses": [{"type": "InternalIP", "address": address}, {"type": "Hostname", "address": name}],
        "conditions": [{"type": "Ready", "status": ready}],
    }
    if topology:
        labels |= {f"{GKE}gke-tpu-accelerator": "tpu-v6e-slice", f"{GKE}gke-tpu-topology": topology}
        status["capacity"] = {"google.com/tpu": machine[-2]}
    spec = {"providerID": f"gce://demo/us-east5-a/{name}"}
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}


def definition(kind, group, version):
    """It keeps any field, a status too."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    return {"kind": "CustomResourceDefinition", "metadata": {"name": f"{plural}.{group}"}, "spec": spec}
