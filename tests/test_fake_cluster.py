"""The fake cluster does what a real one does: `make test` runs these on the first, and `make lab` on the second."""

import base64
import json
import re
from contextlib import closing
from functools import partial
from http.client import HTTPException

import pytest

from tests.support.command import wait_until
from tests.support.kubernetes.jobsets import EXCLUSIVE, SET
from tests.support.kubernetes.plain import plain_job, running
from tests.support.kubernetes.pools import GKE, TPU
from tests.support.kubernetes.rest import Client, Refusal, UnixConnection, condition, name_of, reference_to

WAITS = "trap 'exit 143' TERM; echo up; sleep 600 & wait"


def reached(cluster, state, kind="Job"):
    return wait_until(lambda: condition(cluster.get(kind, "train"), state))


def refusal(call, *args, **options):
    with pytest.raises(Refusal) as caught:
        call(*args, **options)
    return f"{caught.value.code} {caught.value.reason}: {caught.value}"


def warning(cluster, reason):
    return wait_until(lambda: cluster.list("Event", fields=f"reason={reason}"))[0]["message"]


@pytest.fixture
def user(tpuctl, cluster):
    """The API as the command sees it."""
    proxy = tpuctl.start_program("kubectl", "proxy", f"--unix-socket={(path := tpuctl.folder / 'p')}")
    assert proxy.stdout.readline() == f"Starting to serve on {path}\n"
    return Client(partial(UnixConnection, path), cluster.namespace)


def test_a_pod_waits_for_its_secret_hears_of_an_annotation_and_goes_with_its_job(tpuctl, cluster, user):
    note = {"path": "note", "fieldRef": {"fieldPath": "metadata.annotations['note']"}}
    volumes = [{"name": "code", "projected": {"sources": [{"secret": {"name": "code"}}]}}]
    volumes.append({"name": "notes", "downwardAPI": {"items": [note]}})
    mounts = [{"name": name, "mountPath": f"/run/tpuctl/{name}"} for name in ("code", "notes")]
    script = "cd /run/tpuctl; echo $$$$ $(JOB_COMPLETION_INDEX) $(<code/a); until [ -s notes/note ]; do sleep .02; done"
    made = user.create(plain_job(cluster, f"{script}; cat notes/note >&2", mounts=mounts, volumes=volumes))
    assert warning(cluster, "FailedMount") == 'MountVolume.SetUp failed for volume "code" : secret "code" not found'
    pod = name_of(user.list("Pod", "batch.kubernetes.io/job-name=train")[0])
    assert (
        refusal(user.log, pod)
        == f'400 BadRequest: container "main" in pod "{pod}" is waiting to start: ContainerCreating'
    )
    metadata = {"name": "code", "ownerReferences": [reference_to(made)]}
    user.create({"kind": "Secret", "metadata": metadata, "data": {"a": base64.b64encode(b"text").decode()}})
    running(cluster, 1)

    execute = partial(tpuctl.program, "kubectl", "exec", "--stdin", pod, "--container=main", "--")
    done = execute("sh", "-c", "cat - /run/tpuctl/code/a; echo $JOB_COMPLETION_INDEX >&2; exit 3", stdin="given ")
    assert (done.code, done.out, done.err) == (3, "given text", "0\ncommand terminated with exit code 3\n")
    user.patch("Pod", pod, {"metadata": {"annotations": {"note": "go\n"}}})
    assert user.log(pod, follow="true") == "1 0 text\ngo\n"
    reached(cluster, "Complete")
    assert "cannot exec into a container in a completed pod; current phase is Succeeded" in execute("true").err
    stamp = re.fullmatch(r"(\S{19}\.\d{9}Z) go\n", user.log(pod, timestamps="true", tailLines=1))[1]
    assert user.log(pod, sinceTime=stamp[:20] + "999999999Z").endswith("go\n")
    assert user.log(pod, limitBytes=3) == "1 0"

    assert refusal(user.delete, "Job", "train", preconditions={"uid": "other"}).startswith("409 Conflict")
    assert refusal(user.patch, "Job", "train", {"metadata": {"uid": "other"}}).startswith("422 Invalid")
    user.delete("Job", "train", propagationPolicy="Foreground")
    wait_until(lambda: not user.get("Job", "train"))
    assert user.list("Pod") == user.list("Secret") == []


def test_a_bug_fails_the_job_and_only_its_pod_stays(cluster):
    script = f"[ $JOB_COMPLETION_INDEX = 1 ] || {{ {WAITS}; }}; echo up; cd {cluster.shared}"
    cluster.create(plain_job(cluster, f"{script}; until [ -e go ]; do sleep .02; done; exit 7", pods=2))
    pod = name_of(running(cluster, 2)[1])
    wait_until(lambda: cluster.count("sleep 600") == 1)
    (cluster.shared / "go").touch()
    failed = reached(cluster, "Failed")
    cause = f"Container main for pod {cluster.namespace}/{pod} failed with exit code 7 matching FailJob rule at index 1"
    assert (failed["reason"], failed["message"]) == ("PodFailurePolicy", cause)
    wait_until(lambda: list(map(name_of, cluster.list("Pod"))) == [pod])
    assert cluster.count("sleep 600") == 0


def test_an_evicted_pod_reports_its_end_before_it_goes(cluster, user):
    cluster.create(plain_job(cluster, WAITS))
    (pod,) = running(cluster, 1)
    path = user.path("Pod", watch="true", resourceVersion=pod["metadata"]["resourceVersion"])
    with closing(user.send("GET", path)) as connection:
        cluster.evict(name_of(pod))
        events = map(json.loads, connection.getresponse())
        last = next(event for event in events if event["object"]["status"]["phase"] == "Failed")
        assert last["type"] == "MODIFIED" and condition(last["object"], "DisruptionTarget")
        assert last["object"]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 143
        next(event for event in events if event["type"] == "DELETED")
    assert reached(cluster, "Failed")["reason"] == "BackoffLimitExceeded"


def test_refusals(tpuctl, cluster, user):
    manifest = plain_job(cluster, "true", nodeSelector={f"{GKE}tpu-topology": "8x8"})
    pod = {"kind": "Pod", "metadata": {"name": "a"}, "spec": manifest["spec"]["template"]["spec"]}
    unknown = pod | {"spec": pod["spec"] | {"serviceAccountName": "b"}}
    assert refusal(user.create, unknown, dryRun="All").endswith(f'{cluster.namespace}/b: serviceaccount "b" not found')
    user.create(pod)
    assert refusal(user.create, pod) == '409 AlreadyExists: pods "a" already exists'
    waiting = wait_until(lambda: condition(user.get("Pod", "a"), "PodScheduled", "False"))
    assert waiting["message"].startswith(
        "0/8 nodes are available: 8 node(s) didn't match Pod's node affinity/selector."
    )
    assert user.log("a") == ""
    cluster.set_quota(4)
    user.create(manifest)
    amounts = ", ".join(f"{word}: requests.{TPU}=4" for word in ("requested", "used", "limited"))
    assert warning(cluster, "FailedCreate").endswith(f"is forbidden: exceeded quota: chips, {amounts}")
    cluster.forbid("list", "jobs")
    assert tpuctl.program("kubectl", "get", "jobs.batch", "--output=json").err == (
        'Error from server (Forbidden): jobs.batch is forbidden: User "user" cannot list resource "jobs" '
        f'in API group "batch" in the namespace "{cluster.namespace}"\n'
    )
    cluster.remove_jobsets()
    assert refusal(user.list, "JobSet").startswith("404")
    absent = tpuctl.program("kubectl", "get", "jobsets.jobset.x-k8s.io", "--output=json")
    assert absent.err == 'error: the server doesn\'t have a resource type "jobsets"\n'


def test_a_cut_network_and_a_lost_node(cluster, user):
    cluster.create(plain_job(cluster, WAITS))
    (pod,) = running(cluster, 1)
    with closing(user.send("GET", user.path("Pod", f"{name_of(pod)}/log", follow="true"))) as connection:
        reply = connection.getresponse()
        assert reply.readline() == b"up\n"
        cluster.cut()
        with pytest.raises(HTTPException):
            reply.read()
    assert refusal(user.list, "Pod").startswith("500 None")
    cluster.restore()
    cluster.lose_node(pod["spec"]["nodeName"])
    wait_until(lambda: condition(user.get("Pod", name_of(pod)), "Ready", "False"))
    assert condition(user.get("Node", pod["spec"]["nodeName"]), "Ready", "Unknown")
    assert re.fullmatch("500 None: Get .* connection refused", refusal(user.log, name_of(pod)))
    assert cluster.count("sleep 600") == 1


def test_a_jobset_keeps_each_slice_in_a_pool_and_restarts_until_its_limit(cluster):
    roles = [{"name": "slice", "replicas": 2, "template": {"spec": plain_job(cluster, WAITS, pods=2)["spec"]}}]
    policy = {"maxRestarts": 1, "restartStrategy": "BlockingRecreate"}
    policy["rules"] = [{"action": "FailJobSet", "onJobFailureReasons": ["PodFailurePolicy"]}]
    metadata = {"name": "train", "annotations": {EXCLUSIVE: f"{GKE}nodepool"}}
    cluster.create({"kind": "JobSet", "metadata": metadata, "spec": {"replicatedJobs": roles, "failurePolicy": policy}})
    for attempt in range(2):
        pods = running(cluster, 4, f"{SET}restart-attempt={attempt}")
        pools = [cluster.get("Node", pod["spec"]["nodeName"])["metadata"]["labels"][f"{GKE}nodepool"] for pod in pods]
        assert pools[0] == pools[1] != pools[2] == pools[3]
        assert cluster.get("Service", pods[0]["spec"]["subdomain"])
        cluster.evict(name_of(pods[0]))
    assert reached(cluster, "Failed", "JobSet")["reason"] == "ReachedMaxRestarts"
    wait_until(lambda: not cluster.list("Pod"))


@pytest.mark.fake_only
def test_a_pod_that_is_deleted_before_it_has_set_its_trap_still_gets_its_term(cluster):
    script = f"echo up; cd {cluster.shared}; until [ -e go ]; do sleep .02; done; trap 'touch termed; exit' TERM"
    cluster.create(plain_job(cluster, f"{script}; sleep 600 & wait", terminationGracePeriodSeconds=600))
    cluster.evict(name_of(running(cluster, 1)[0]))
    wait_until(lambda: cluster.get("Job", "train")["status"]["terminating"])
    (cluster.shared / "go").touch()
    wait_until((cluster.shared / "termed").exists)
