"""Stages, claims, single pods and parents, and which workload a pod belongs to."""

import pytest

from tests.support.kubernetes import manifests
from tests.support.kubernetes.manifests import GKE, claim_template, claiming, job, job_spec, ray_parent, template
from tests.support.kubernetes.saved import addresses, resolve, running, shapes, with_pods, within
from tpuctl import core

PAIR, ONE_HOST = job_spec(2, template()), template("2x2")


def staged(status="Complete"):
    """The last stage depends on the first only through a Job with no TPUs."""
    roles = {"warm": (1, PAIR), "sort": (1, job_spec(1, template(chips=0))), "train": (2, job_spec(4, template("4x4")))}
    owner = manifests.jobset("a", roles)
    _, sort, train = owner["spec"]["replicatedJobs"]
    sort["dependsOn"], train["dependsOn"] = [{"name": "warm", "status": status}], [{"name": "sort", "status": "Ready"}]
    return with_pods(owner)


def slice_names(cluster):
    return [tpu.name for tpu in cluster.slices]


def test_stages_are_never_one_multislice(tpuctl):
    owner, *pods = staged()
    assert shapes(tpuctl, [owner]) == [("2x4", 2)]
    first = resolve(tpuctl, [owner, *pods[:2]])
    assert slice_names(first) == ["a-warm-0"] and not first.slices[0].is_in_multislice
    for pod in pods[:2]:
        pod["status"]["phase"] = "Succeeded"
    with pytest.raises(core.NotReadyError, match="a-train-0 of jobset/a is PENDING"):
        resolve(tpuctl, [owner, *pods[:2]])
    for left in (pods, pods[2:]):
        assert slice_names(resolve(tpuctl, [owner, *left])) == ["a-train-0", "a-train-1"]
    owner["status"] = {"replicatedJobsStatus": [{"name": "warm", "succeeded": 1}]}
    assert shapes(tpuctl, [owner]) == [("4x4", 4)] * 2
    assert len(resolve(tpuctl, staged("Ready")).slices) == 3


def test_without_the_set_only_times_tell_a_stage_from_a_slice(tpuctl):
    _, *pods = staged()
    ended = manifests.container_status("terminated", exitCode=0, finishedAt="2026-01-02T00:00:00Z")
    for pod in pods[:2]:
        pod["status"] |= {"phase": "Succeeded", "containerStatuses": [ended]}
    with pytest.raises(core.GoneError, match="COMPLETED in part"):
        resolve(tpuctl, pods)
    for pod in pods[2:]:
        pod["metadata"]["creationTimestamp"] = "2026-01-02T00:00:01Z"
    assert slice_names(resolve(tpuctl, pods)) == ["a-train-0", "a-train-1"]


@pytest.mark.parametrize(
    ("pods", "topology", "amount", "hosts"),
    [(2, "2x4", {}, 2), (1, "2x4", {}, 1), (1, "1x1", {}, 1), (4, "4x4", {"count": 4}, 4)],
)
def test_chips_from_a_claim(tpuctl, pods, topology, amount, hosts):
    objects = [claim_template("chips", **amount), *with_pods(job("a", pods, claiming("chips", topology)))]
    assert [len(each) for each in addresses(resolve(tpuctl, objects))] == [hosts]
    assert shapes(tpuctl, objects[:2]) == [(topology, hosts)]


def test_only_a_claim_of_tpus_counts(tpuctl):
    objects = with_pods(job("a", 2, claiming("devices", containers=2)))
    with pytest.raises(core.NotFoundError, match=r"asks for no TPUs$"):
        resolve(tpuctl, [*objects, claim_template("devices", "netdev.google.com")], "job/a")
    with pytest.raises(core.NotFoundError, match="could not be read: devices"):
        resolve(tpuctl, [*within("here", objects), *within("there", [claim_template("devices")])], "job/a")
    requests = [{"name": "chips", "deviceClassName": "tpu.google.com", "count": 4}]  # as before v1beta2
    claim = {"kind": "ResourceClaim", "metadata": {"name": "made"}, "spec": {"devices": {"requests": requests}}}
    for pod in objects[1:]:
        pod["status"]["resourceClaimStatuses"] = [{"name": "devices", "resourceClaimName": "made"}]
    assert len(resolve(tpuctl, [*objects[1:], claim]).workers) == 2  # its two containers share the chips


def test_a_bare_pod(tpuctl):
    manifest = manifests.pod("a", ONE_HOST, {})
    (pod,) = running([manifest])
    assert shapes(tpuctl, [manifest]) == [("2x2", 1)]
    assert addresses(resolve(tpuctl, [*within("here", [pod]), manifest], "po/a")) == [["10.8.0.0"]]
    with pytest.raises(core.GoneError, match="pod/a is FAILED: Evicted"):
        resolve(tpuctl, [pod | {"status": {"phase": "Failed", "reason": "Evicted"}}])
    with pytest.raises(core.InputError, match="pod/b-0 has 1 pod with TPUs, but a slice of 2x4 takes 2"):
        resolve(tpuctl, with_pods(job("b")), "pod/b-0")


def test_a_deployment_in_an_update_and_scaled_down(tpuctl):
    owner, *pods = running(manifests.deployment("a", 2, ONE_HOST, pods=3))
    pods[0]["status"] = {"phase": "Pending"}
    cluster = resolve(tpuctl, [owner, *pods], "deploy/a")
    assert addresses(cluster) == [["10.8.0.1"], ["10.8.0.2"]] and cluster.has_separate_slices
    with pytest.raises(core.NotReadyError, match="a-1 of deployment/a is PENDING"):
        resolve(tpuctl, [owner, pods[1]])
    owner["spec"]["replicas"] = 0
    with pytest.raises(core.NotReadyError, match="scaled to no replicas"):
        resolve(tpuctl, [owner, *pods])


def test_a_parent_alone_has_a_shape(tpuctl):
    cluster = next(manifests.ray("any", 1, 2, template()))
    unnamed = ray_parent("RayJob", "", cluster) | {"metadata": {"generateName": "a-"}}
    assert (
        shapes(tpuctl, [unnamed], "rayjob/a")
        == shapes(tpuctl, [ray_parent("RayService", "a", cluster)])
        == [("2x4", 2)]
    )
    assert shapes(tpuctl, [manifests.pathways_job("a")]) == [("2x4", 2)] * 2
    assert shapes(tpuctl, [manifests.pathways_job("a", 1, "ct6e-standard-8t")]) == [("2x4", 1)]
    with pytest.raises(core.InputError, match="a machine type with TPUs"):
        shapes(tpuctl, [manifests.pathways_job("a", 1, "e2-standard-4")])


def test_a_parent_leads_to_its_child(tpuctl):
    old, new = (within("here", running(manifests.ray(name, 1, 2, template()), at)) for at, name in enumerate("bc"))
    both = {"activeServiceStatus": {"rayClusterName": "b"}, "pendingServiceStatus": {"rayClusterName": "c"}}
    service = ray_parent("RayService", "a", old[0], **both)
    assert resolve(tpuctl, [service, *old, *new], "rayservice/a") == resolve(tpuctl, old)
    borrower = {"kind": "RayJob", "metadata": {"name": "a"}, "spec": {"clusterSelector": {"ray.io/cluster": "c"}}}
    assert resolve(tpuctl, [borrower, *new], "rayjob/a") == resolve(tpuctl, [borrower, *new]) == resolve(tpuctl, new)
    old[0]["metadata"]["ownerReferences"] = [{"kind": "RayJob", "name": "a"}]
    assert resolve(tpuctl, [ray_parent("RayJob", "a", old[0]), *old]) == resolve(tpuctl, old)
    over = ray_parent("RayJob", "a", old[0], jobDeploymentStatus="Failed", message="the driver exited")
    with pytest.raises(core.GoneError, match="rayjob/a is FAILED: the driver exited"):
        resolve(tpuctl, [over, *old], "rayjob/a")


def test_a_bare_name_passes_over_what_has_no_tpus(tpuctl):
    cluster = running(manifests.ray("b", 1, 2, template()))
    submitter = with_pods(job("a", 1, template(chips=0)))
    objects = [ray_parent("RayJob", "a", cluster[0], rayClusterName="b"), *cluster, *submitter]
    assert resolve(tpuctl, objects, "a") == resolve(tpuctl, cluster)


def test_a_manifest_with_no_namespace_goes_with_its_pods(tpuctl):
    owner, *pods = with_pods(job("a"))
    here, there = within("here", pods), within("there", running(pods, 1))
    assert resolve(tpuctl, [owner, *here]) == resolve(tpuctl, [*within("here", [owner]), *pods], "job/a")
    with pytest.raises(core.InputError, match="more than once"):
        resolve(tpuctl, [owner, *here, *there], "job/a")
    assert resolve(tpuctl, [owner, *here, *there], "job/a", namespace="there").addresses() == ["10.8.1.0", "10.8.1.1"]


@pytest.mark.parametrize(
    "labels",
    [{"job-name": "Nightly_Report"}, {"ray.io/cluster": "A_B"}, {"job-name": "a"}, {f"{manifests.LWS}name": "b"}],
)
def test_a_label_that_names_no_workload(tpuctl, labels):
    (stranger,) = running([manifests.pod("report", template(chips=0), labels)])
    stranger["metadata"]["uid"] = "stored"
    stranger["metadata"]["labels"]["version"] = 1.5  # as YAML reads it without quotes
    odd_node = manifests.node("n", "Odd_Pool", "10.9.0.1")
    assert len(resolve(tpuctl, [*with_pods(job("a")), stranger, odd_node]).workers) == 2


@pytest.mark.parametrize(("value", "is_spot"), [("spot", True), ("preemptible", True), ("standard", False)])
def test_the_provisioning_label(tpuctl, value, is_spot):
    cheap = template()
    cheap["spec"]["nodeSelector"][f"{GKE}gke-provisioning"] = value
    assert resolve(tpuctl, with_pods(job("a", 2, cheap))).slices[0].spot is is_spot
