"""What the real cluster is given, and what tpuctl should then say. The same cases run on it and on its recording."""

from tests.support.command import wait_until
from tests.support.kubernetes import manifests
from tests.support.kubernetes.manifests import conditions, container_status, job, job_spec, jobset, node, template

SAVING = (
    "get pods,nodes,jobs,jobsets,leaderworkersets,rayclusters,deployments,rayjobs,rayservices,pathwaysjobs,"
    "resourceclaimtemplates,events,workloads -o json"
)
LISTINGS = [
    f"list --source gke{rest}"
    for rest in ("", " --context pod-reader", " -A", " -A --context tenant", " -A --context pod-reader")
]
QUEUE = {"kueue.x-k8s.io/queue-name": "research"}


def _at(network, count, start=0):
    return [f"10.8.{network}.{number}" for number in range(start, start + count)]


# Each has the type of its slices, and the addresses of each slice's workers in order.
READY = {
    "job/train": ("v5p-128", [[*_at(1, 3), "10.8.1.99", *_at(1, 12, 4)]]),
    "job/lone": ("v6e-8", [_at(2, 1)]),
    "job/sweep": ("v6e-4", [_at(3, 1), _at(3, 1, 1)]),
    "job/by-class": ("v6e-8", [_at(4, 2)]),
    "job/queued --namespace later": ("v6e-8", [_at(5, 2)]),
    "jobset/xpk": ("tpu7x-16", [_at(6, 2)]),
    "jobset/pathways": ("v6e-8", [_at(7, 2, 1), _at(7, 2, 3)]),
    "jobset/pathways --context pod-reader": ("v6e-8", [_at(7, 2, 1), _at(7, 2, 3)]),
    "pathways --source gke": ("v6e-8", [_at(7, 2, 1), _at(7, 2, 3)]),
    "lws/serve/1": ("v6e-8", [_at(9, 2, 2)]),
    "lws/led": ("tpu7x-16", [["10.8.10.1", "10.8.10.1", "10.8.10.2", "10.8.10.2"]]),
    "raycluster/ray/tpu/1": ("v6e-8", [_at(11, 2, 3)]),
    "raycluster/joined": ("v6e-8", [_at(12, 2, 1), _at(12, 2, 3)]),
    "pod/notebook": ("v6e-4", [_at(14, 1)]),
    "notebook --source gke": ("v6e-4", [_at(14, 1)]),
    "deployment/web": ("v6e-4", [_at(15, 1), _at(15, 1, 1)]),
    "deployment/web --context pod-reader": ("v6e-4", [_at(15, 1), _at(15, 1, 1)]),
    "rayjob/tune": ("v6e-8", [_at(16, 2, 1)]),
    "rayservice/chat": ("v6e-8", [_at(17, 2, 1)]),
    "pathwaysjob/paths": ("v6e-8", [_at(18, 2, 1)]),
    "paths --source gke": ("v6e-8", [_at(18, 2, 1)]),
    "job/claimed": ("v6e-8", [_at(19, 2)]),
    "job/pinned": ("v6e-8", [_at(20, 2)]),
    "nodepool/slice": ("v6e-8", [["10.9.0.2", "10.9.0.1"]]),
    "nodepool/singles": ("v6e-8", [["10.9.0.3"], ["10.9.0.4"]]),
}
# Each has its exit code, and words of its error or its hint.
REFUSED = {
    "job/queued": (5, "is SUSPENDED: it waits in the queue research"),
    "job/starting": (5, "1 of 2 pods running: 0/5 nodes are available"),
    "job/failed": (6, "is FAILED: Job has reached the specified backoff limit"),
    "job/looping": (5, "is in CrashLoopBackOff, and last exited with code 1"),
    "job/split": (2, "2 node pools, and so are no slice: repairing, slice"),
    "job/stranded": (5, "the node gke-repairing-b of pod"),
    "job/stranded --context pod-reader": (5, "the node gke-repairing-b of pod"),
    "job/evicted": (6, "COMPLETED in part: the pod of index 1 has finished"),
    "jobset/drained": (6, "COMPLETED in part: the pod of index 1 has finished"),
    "job/capped": (5, "no PriorityClass with name absent"),
    "jobset/refused": (5, "no PriorityClass with name absent"),
    "job/unmounted": (5, 'cannot start: secret "code" not found'),
    "job/unmounted --context pod-reader": (5, "0 of 1 pod running: ContainerCreating"),
    "jobset/behind": (5, "it waits in the queue research: The flavor v6e is 8 chips short."),
    "job/claimed --context pod-reader": (3, "claims that could not be read: all-chips"),
    "rayjob/unmade": (5, "0 of 2 pods"),
    "pathwaysjob/unmade": (5, "0 of 2 pods"),
    "deployment/absent": (3, "--namespace"),
    "job/cpu": (3, "asks for no TPUs"),
    "job/absent": (3, "--namespace"),
    "jobset/half": (5, "half-slice-job-1 of jobset/half is PENDING, with 0 of 2 pods"),
    "jobset/restarting": (5, "0 of 2 pods"),
    "jobset/broken": (6, "is FAILED"),
    "lws/serve": (2, "lws/serve/0, lws/serve/1"),
    "lws/serve/2": (3, "there is no lws/serve/2"),
    "raycluster/ray": (2, "raycluster/ray/tpu/0, raycluster/ray/tpu/1"),
    "nodepool/repairing": (5, "1 node ready, where a slice of 2x4 takes 2"),
    "nodepool/default": (3, "has no TPUs"),
    "nodepool/absent": (3, "has no nodes"),
    "job/train --context forbidden": (4, "roles/container.viewer"),
    "nodepool/slice --context pod-reader": (4, "roles/container.viewer"),
    "job/train --context stranger": (4, "does not accept your credentials"),
    "job/train --context no-plugin": (4, "gcloud components install gke-gcloud-auth-plugin"),
    "job/train --context failing-plugin": (4, "gave no token"),
    "job/train --context unreachable": (7, "authorized networks"),
    "job/train --context untrusted": (7, "made again"),
    "job/train --context absent": (2, "get-contexts"),
}
BEFORE_ANY_CONTROLLER = "jobset/early"  # asked of a cluster that does not know the kind


def check_case(tpuctl, arguments):
    result = tpuctl(f"resolve {arguments} -o json", code=None)
    assert manifests.SECRET not in result.out + result.err
    if arguments in REFUSED:
        code, words = REFUSED[arguments]
        assert (result.code, result.out) == (code, "") and words in result.err, result.err
    else:
        assert result.code == 0, result.err
        slices = result.json["slices"]
        addresses = [[worker["internal_ip"] for worker in each["workers"]] for each in slices]
        assert ({each["accelerator_type"] for each in slices}, addresses) == (
            {READY[arguments][0]},
            READY[arguments][1],
        )


def populate(server):
    server.start_controller()
    _set_up(server)
    _add_jobs(server)
    _add_jobsets(server)
    _add_other_kinds(server)
    _add_troubles(server)
    two_containers = template("2x2x2", "tpu7x", containers=2)
    joined = template(variables={"MEGASCALE_NUM_SLICES": "2"})
    for network, objects in {
        9: manifests.lws("serve", 2, 2, template()),
        10: manifests.lws("led", 1, 3, two_containers, leader=template(chips=0)),
        11: manifests.ray("ray", 2, 2, template()),
        12: manifests.ray("joined", 2, 2, joined),
    }.items():
        _start_pods(server, objects, network)


def _start_pods(server, objects, network):
    """An owner, and the pods that its controller would make."""
    owner, *pods = objects
    server.create(owner)
    for pod, address in zip(pods, _at(network, len(pods)), strict=True):
        server.run(server.create(pod)["metadata"]["name"], address)


def start(server, manifest, addresses, namespace="default", **where):
    """Run as many of a Job's pods as there are addresses."""
    name = server.create(manifest, namespace)["metadata"]["name"]
    pods = server.pods_of(name, manifest["spec"]["completions"], namespace)
    for pod, address in zip(pods, addresses, strict=False):
        server.run(pod, address, namespace=namespace, **where)
    return pods


def _set_up(server):
    kinds = {
        "JobSet": "jobset.x-k8s.io/v1alpha2",
        "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
        **dict.fromkeys(("RayCluster", "RayJob", "RayService"), "ray.io/v1"),
        "PathwaysJob": "pathways-job.pathways.domain/v1",
        "Workload": "kueue.x-k8s.io/v1beta2",
    }
    for kind, version in kinds.items():
        server.create(manifests.definition(kind, *version.split("/")))
    server.create({"kind": "Namespace", "metadata": {"name": "later"}})
    reader = {"metadata": {"name": "pod-reader"}}
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}
    server.create({"kind": "ClusterRole", **reader, "rules": [rule]})
    role, user = {"kind": "ClusterRole", **reader["metadata"]}, {"kind": "User", **reader["metadata"]}
    server.create({"kind": "ClusterRoleBinding", **reader, "roleRef": role, "subjects": [user]})
    tenant = {"metadata": {"name": "tenant"}}  # who may read anything, but in one namespace
    server.create({"kind": "ClusterRole", **tenant, "rules": [rule | {"apiGroups": ["*"], "resources": ["*"]}]})
    binding = {"roleRef": role | tenant["metadata"], "subjects": [user | tenant["metadata"]]}
    server.create({"kind": "RoleBinding", **tenant, **binding})
    for each in (
        node("gke-slice-zz", "slice", "10.9.0.1"),
        node("gke-slice-aa", "slice", "10.9.0.2"),
        node("gke-singles-a", "singles", "10.9.0.3", "ct6e-standard-8t"),
        node("gke-singles-b", "singles", "10.9.0.4", "ct6e-standard-8t"),
        node("gke-repairing-a", "repairing", "10.9.0.5"),
        node("gke-repairing-b", "repairing", "10.9.0.6", ready="Unknown"),
        node("gke-default-a", "default", "10.9.0.7", "e2-standard-4", topology=None),
    ):
        server.create(each)


def _add_jobs(server):
    # Sixteen, so that the server lists index 10 before 2. One is deleted, and stays beside its replacement.
    pods = start(server, job("train", 16, template("4x4x4", "tpu-v5p-slice", subdomain="train")), _at(1, 16))
    server.call("DELETE", "Pod", f"/{pods[3]}")
    server.run(server.pods_of("train", 16)[3], "10.8.1.99")
    start(server, job("lone", 1, template(chips=8), completionMode="NonIndexed"), _at(2, 1))
    start(server, job("sweep", 2, template("2x2")), _at(3, 2))
    start(server, job("by-class", 2, template(topology=None)), _at(4, 2), node="gke-slice-aa")
    start(server, job("cpu", 1, template(chips=0)), _at(0, 1))
    server.create(job("queued", labels=QUEUE, suspend=True))
    start(server, job("queued", labels=QUEUE), _at(5, 2), "later")
    unscheduled = {"type": "PodScheduled", "status": "False", "message": "0/5 nodes are available"}
    server.set_status(start(server, job("starting"), _at(0, 1, 1))[1], {"conditions": [unscheduled]})
    server.set_status(start(server, job("failed", backoffLimit=0), _at(0, 2, 2))[0], {"phase": "Failed"})
    wait_until(lambda: server.call("GET", "Job", "/failed")["status"].get("conditions"), 120)


def _start_set(server, manifest, network, jobs=None):
    addresses = iter(_at(network, 99))
    for child in list(manifests.jobs_of(server.create(manifest)))[:jobs]:
        start(server, child, [next(addresses) for _ in range(child["spec"]["completions"])])


def _add_jobsets(server):
    pair, head = job_spec(2, template()), job_spec(1, template(chips=0))
    of_xpk = job_spec(2, template("2x2x2", "tpu7x", hostNetwork=True))
    _start_set(server, jobset("xpk", {"slice-job": (1, of_xpk)}, {"xpk.google.com/workload": "xpk"}), 6)
    _start_set(server, jobset("pathways", {"pathways-head": (1, head), "worker": (2, pair)}), 7)
    _start_set(server, jobset("half", {"slice-job": (2, pair)}), 8, jobs=1)
    _start_set(server, jobset("restarting", {"slice-job": (1, pair)}, status={"restarts": 1}), 13)
    server.create(jobset("broken", {"slice-job": (1, pair)}, status={"terminalState": "Failed"}))


def _add_other_kinds(server):
    server.create(manifests.pod("notebook", template("2x2"), {"job-name": "Nightly_Report"}))
    server.run("notebook", "10.8.14.0")
    _start_pods(server, manifests.deployment("web", 2, template("2x2")), 15)
    cluster, *pods = manifests.ray("tune-x7k2p", 1, 2, template())
    _start_pods(server, [cluster, *pods], 16)
    server.create(manifests.ray_parent("RayJob", "tune", cluster, rayClusterName="tune-x7k2p"))
    server.create(manifests.ray_parent("RayJob", "unmade", cluster))
    _start_pods(server, manifests.ray("chat-m4q9d", 1, 2, template()), 17)
    server.create(
        manifests.ray_parent("RayService", "chat", cluster, activeServiceStatus={"rayClusterName": "chat-m4q9d"})
    )
    roles = {"pathways-head": (1, job_spec(1, template(chips=0))), "worker": (1, job_spec(2, template()))}
    _start_set(server, jobset("paths", roles), 18)
    for name in ("paths", "unmade"):
        server.create(manifests.pathways_job(name, slices=1))
    server.create(manifests.claim_template("all-chips"))
    start(server, job("claimed", 2, manifests.claiming("all-chips")), _at(19, 2))
    in_one_pool = template()
    in_one_pool["spec"]["nodeSelector"][f"{manifests.GKE}gke-nodepool"] = "slice"
    for pod in start(server, job("pinned", 2, in_one_pool), _at(20, 2), node="gke-slice-zz"):
        server.set_status(pod, conditions(Ready=True))


def _add_troubles(server):
    def start_on(name, network, *nodes):
        pods = start(server, job(name), [])
        for pod, address, each in zip(pods, _at(network, 2), nodes, strict=True):
            server.run(pod, address, each)
        return pods

    start_on("split", 21, "gke-slice-aa", "gke-repairing-a")
    stranded = start_on("stranded", 22, "gke-repairing-a", "gke-repairing-b")[1]
    server.set_status(stranded, conditions(Ready=False, ContainersReady=True))
    looping = start(server, job("looping", 2, template(restartPolicy="OnFailure")), _at(23, 2))[1]
    crashed = container_status("waiting", reason="CrashLoopBackOff", last={"exitCode": 1})
    server.set_status(looping, {"containerStatuses": [crashed]})
    start(server, job("evicted"), _at(24, 2))
    _start_set(server, jobset("drained", {"slice-job": (1, job_spec(2, template()))}), 25)
    for name in ("evicted", "drained-slice-job-0"):
        _finish_and_delete(server, name)
    (unmounted,) = start(server, job("unmounted", 1, template("2x2")), [])
    server.set_status(unmounted, {"containerStatuses": [container_status("waiting", reason="ContainerCreating")]})
    server.create(manifests.warning("Pod", unmounted, "FailedMount", 'secret "code" not found'))
    behind = server.create(jobset("behind", {"slice-job": (1, job_spec(2, template()))}, QUEUE, suspend=True))
    short = conditions("The flavor v6e is 8 chips short.", QuotaReserved=False)
    server.create(manifests.admission(behind["metadata"]["uid"], **short))
    # The server itself refuses these pods, and the Job controller writes the events.
    unwanted = template(priorityClassName="absent")
    server.create(job("capped", 2, unwanted))
    server.create(next(manifests.jobs_of(server.create(jobset("refused", {"slice-job": (1, job_spec(2, unwanted))})))))

    def refused():
        events = server.call("GET", "Event", "?fieldSelector=reason=FailedCreate")["items"]
        return {event["involvedObject"]["name"] for event in events}

    wait_until(lambda: refused() >= {"capped", "refused-slice-job-0"}, 120)


def _finish_and_delete(server, name):
    """The second pod of a Job, as when it exits 0 on being evicted."""
    pod = server.pods_of(name, 2)[1]
    server.set_status(pod, {"phase": "Succeeded"})
    wait_until(lambda: server.call("GET", "Job", f"/{name}")["status"].get("completedIndexes"), 120)
    server.call("DELETE", "Pod", f"/{pod}")
