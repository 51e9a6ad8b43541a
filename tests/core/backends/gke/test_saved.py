"""What kubectl saved. The recorded objects are also changed here into states that the real cluster was not put in."""

import copy
import json
from functools import partial

import pytest
import yaml

from tests.support.kubernetes import saved, scene
from tests.support.kubernetes.manifests import GKE, LWS, SECRET, SET
from tests.support.kubernetes.replay import as_list, saved_objects
from tests.support.kubernetes.saved import addresses
from tpuctl import core


@pytest.fixture
def resolve(tpuctl):
    return partial(saved.resolve, tpuctl)


def pods_among(objects):
    return [each for each in objects if each["kind"] == "Pod"]


@pytest.mark.parametrize("name", [name for name in scene.READY if " " not in name])
def test_a_file_gives_what_the_cluster_gives_even_with_no_owners(kubectl, resolve, name):
    everything, live = (
        saved_objects(name.partition("/")[2].split("/")[0], "gke-", "all-chips"),
        core.resolve(core.TpuQuery(names=name)),
    )
    assert resolve(everything, name) == live
    needed = ("Pod", "Node", "ResourceClaimTemplate", "RayJob", "RayService", "PathwaysJob")
    assert resolve([each for each in everything if each["kind"] in needed], name) == live


def test_yaml_in_several_files_with_no_name(tpuctl):
    objects = saved_objects("pathways", "gke-", "cpu")
    tpuctl.write("pods.yaml", yaml.safe_dump(as_list(pods_among(objects))))
    tpuctl.write("rest.json", as_list([each for each in objects if each["kind"] != "Pod"]))
    result = tpuctl("resolve --from pods.yaml --from rest.json -o hosts")
    assert result.lines == [f"10.8.7.{number}" for number in (1, 2, 3, 4)] and result.err == ""
    assert "none of its pods" in tpuctl.fails(2, "resolve --from rest.json")
    assert tpuctl("assign --from rest.json -o json").raw == tpuctl("assign --from pods.yaml -o json").raw


def test_choosing_in_a_file(resolve):
    both = saved_objects("lone", "xpk")
    with pytest.raises(core.InputError, match="several workloads") as caught:
        resolve(both)
    assert (
        "job/lone" in caught.value.hint and "jobset/xpk" in caught.value.hint and "slice-job" not in caught.value.hint
    )
    assert resolve(both, "xpk") == resolve(both, "jobset/xpk")
    assert addresses(resolve(saved_objects("gke-slice", "gke-default"))) == scene.READY["nodepool/slice"][1]
    elsewhere = json.loads(
        json.dumps(both).replace('"namespace": "default"', '"namespace": "other"').replace("10.8.", "10.7.")
    )
    with pytest.raises(core.InputError, match="in the namespace other"):
        resolve(both + elsewhere, "job/lone")
    assert resolve(both + elsewhere, "job/lone", namespace="other").addresses() == ["10.7.2.0"]


def test_a_raw_list_and_a_page_of_one(resolve):
    items = [{key: each[key] for key in ("metadata", "spec", "status")} for each in pods_among(saved_objects("xpk"))]
    raw = {"apiVersion": "v1", "kind": "PodList", "items": items}
    assert len(resolve(raw).workers) == 2
    with pytest.raises(core.InputError, match="only part"):
        resolve(raw | {"metadata": {"continue": "more"}})


def without(prefix):
    return lambda objects: [each for each in pods_among(objects) if not each["metadata"]["name"].startswith(prefix)]


def changing(kind, change, every=False):
    def changed(objects):
        for each in [each for each in objects if each["kind"] == kind][None if every else -1 :]:
            change(each)
        return objects

    return changed


def labelled(key, value, **options):
    return changing("Pod", lambda pod: pod["metadata"]["labels"].update({key: value}), **options)


def ask_for_4x4(pod):
    pod["spec"]["nodeSelector"][f"{GKE}gke-tpu-topology"] = "4x4"


def twin_of_the_last(objects):
    twin = copy.deepcopy(pods_among(objects)[-1])
    twin["metadata"]["name"] += "-twin"
    return [*objects, twin]


@pytest.mark.parametrize(
    ("name", "change", "error", "words"),
    [
        ("jobset/pathways", without("pathways-worker-1"), core.NotReadyError, "pathways-worker-1 of"),
        ("jobset/pathways", without("pathways-worker"), core.NotReadyError, "2 of the 3 Jobs"),
        ("jobset/xpk", labelled(f"{SET}restart-attempt", "1"), core.NotReadyError, "1 of 2 pods"),
        ("jobset/xpk", labelled(f"{SET}jobset-uid", "earlier", every=True), core.NotReadyError, "0 of 2 pods"),
        ("jobset/xpk", changing("JobSet", lambda it: it["spec"].update(suspend=True)), core.NotReadyError, "SUSPENDED"),
        ("jobset/xpk", twin_of_the_last, core.NotReadyError, "two pods have the index 1"),
        ("job/train", without("train-15"), core.NotReadyError, "15 of 16"),
        ("job/train", changing("Pod", lambda it: it["status"].update(phase="Succeeded")), core.GoneError, "finished"),
        ("job/train", changing("Job", lambda it: it["spec"].update(parallelism=4)), core.InputError, "only 4 of"),
        ("job/sweep", changing("Pod", ask_for_4x4, every=True), core.InputError, "a slice of 4x4 takes 4"),
        (
            "job/train",
            changing("Job", lambda it: it["spec"].update(completions=32, parallelism=32)),
            core.InputError,
            "takes 16",
        ),
        (
            "job/train",
            changing("Job", lambda it: it["spec"].update(completionMode="NonIndexed")),
            core.InputError,
            "not Indexed",
        ),
        (
            "job/lone",
            changing("Job", lambda it: it["metadata"].update(deletionTimestamp="now")),
            core.GoneError,
            "DELETING",
        ),
        (
            "job/lone",
            lambda objects: changing("Pod", lambda it: it["status"].update(phase="Failed"))(pods_among(objects)),
            core.GoneError,
            "FAILED",
        ),
        (
            "job/lone",
            changing("Pod", lambda it: it["status"].update(podIP="$(touch marker)")),
            core.InputError,
            "podIP",
        ),
        (
            "job/lone",
            changing("Pod", lambda it: it["spec"].update(containers={"a": SECRET})),
            core.InputError,
            "not a mapping",
        ),
        ("job/lone", changing("Pod", lambda it: it.update(kind="Pod.")), core.InputError, "a kind such as Pod"),
        ("lws/led", without("led-0-2"), core.NotReadyError, "1 of 2 pods"),
        ("raycluster/joined", without("joined-tpu-worker-w"), core.NotReadyError, "joined-tpu-1 of"),
        (
            "raycluster/joined",
            changing("RayCluster", lambda it: it.update(status={"state": "failed"})),
            core.GoneError,
            "FAILED",
        ),
    ],
    ids=range(20),
)
def test_it_is_all_slices_or_an_error(resolve, name, change, error, words):
    with pytest.raises(error, match=words) as caught:
        resolve(change(saved_objects(name.partition("/")[2])), name)
    assert SECRET not in str(caught.value)


def test_a_pod_that_is_about_to_go_warns(resolve):
    coming = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}
    cluster = resolve(changing("Pod", lambda pod: pod["status"].update(conditions=[coming]))(saved_objects("lone")))
    assert "about to be ended (TerminationByKubelet)" in cluster.notes[0]


def test_an_annotation_or_an_affinity_gives_the_topology(resolve):
    def move(pod):
        selector = pod["spec"].pop("nodeSelector") | {f"{GKE}gke-tpu-topology": "4x4x4"}
        expressions = [{"key": key, "operator": "In", "values": [value]} for key, value in selector.items()]
        required = {"nodeSelectorTerms": [{"matchExpressions": expressions}]}
        pod["spec"]["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
        pod["metadata"]["annotations"][f"{GKE}gke-tpu-slice-topology"] = "2x2x2"

    assert resolve(changing("Pod", move, every=True)(saved_objects("xpk"))).slices[0].accelerator_type == "tpu7x-16"


def test_subgroups_are_slices_and_an_earlier_revision_is_left_out(resolve):
    pods = pods_among(saved_objects("serve"))
    for pod, index in zip(pods, range(4), strict=True):
        pod["metadata"]["labels"] |= {f"{LWS}group-index": "0", f"{LWS}worker-index": str(index)}
        pod["metadata"]["labels"][f"{LWS}template-revision-hash"] = "new"
        pod["metadata"]["annotations"] |= {f"{LWS}size": "4", f"{LWS}subgroup-size": "2"}
    assert addresses(resolve(pods)) == [["10.8.9.0", "10.8.9.1"], ["10.8.9.2", "10.8.9.3"]]
    with pytest.raises(core.NotReadyError, match="1 of 2 pods"):
        resolve(labelled(f"{LWS}template-revision-hash", "old")(pods))


def test_ray_before_its_own_indexes_and_after_scaling_down(resolve):
    objects = saved_objects("ray")
    for pod in pods_among(objects):
        labels = pod["metadata"]["labels"]
        if "ray.io/replica-host-index" in labels:
            labels["replicaIndex"] = f"tpu-{int(labels.pop('ray.io/worker-group-replica-index')) * 5}"
            pod["spec"]["containers"][0]["env"] += [
                {"name": "TPU_WORKER_ID", "value": labels.pop("ray.io/replica-host-index")}
            ]
    assert addresses(resolve(objects, "raycluster/ray/tpu/5")) == scene.READY["raycluster/ray/tpu/1"][1]
    with pytest.raises(core.NotFoundError):
        resolve(objects, "raycluster/ray/tpu/1")


def test_a_pool_whose_chips_are_not_connected_is_no_slice_but_is_listed(kubectl, resolve):
    mode = {f"{GKE}gke-accelerator-topology-mode": "PROVISION_ONLY"}
    nodes = changing("Node", lambda node: node["metadata"]["labels"].update(mode), every=True)(
        saved_objects("gke-slice")
    )
    with pytest.raises(core.InputError, match="not a slice by itself"):
        resolve(nodes)
    kubectl.answer_with("get nodes --output=json", as_list(nodes))
    (pool,) = (row for row in core.list_tpus(sources=["gke"]).tpus if not row.is_workload)
    assert (pool.state, pool.accelerator_type, pool.chips) == ("RUNNING", None, 8)
