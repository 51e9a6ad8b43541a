"""Nodes and queued resources by name."""

import json

import pytest
from googleapiclient.discovery_cache import get_static_doc

from tests.support.cloud import ZONE, Fault, node, queued

SECOND = ("10.0.1.7", "10.0.1.3")


def test_the_json_document(tpuctl, cloud):
    cloud.add(node("train", networkEndpoints=[{"ipAddress": "10.0.0.9", "accessConfig": {}}], kind="v5p-8"))
    worker = {"worker": 0, "rank": 0, "internal_ip": "10.0.0.9", "external_ip": None, "port": 8470}
    place = {"name": "train", "project": "demo", "zone": ZONE, "state": "READY", "health": "HEALTHY"}
    origin = {"source": "tpu", "phase": "ready", "symptoms": [], "worker_order": "reported"}
    assert tpuctl("resolve train -o json").json == {
        "schema": 1,
        "master": "grpc://10.0.0.9:8470",
        "coordinator": "10.0.0.9:8482",
        "slices": [{**place, "accelerator_type": "v5p-8", "topology": "2x2x1", "workers": [worker], **origin}],
    }


def test_slices_and_workers_keep_their_order(tpuctl, cloud):
    cloud.add(node("a"))
    cloud.add(node("b", SECOND, zone="europe-west4-b"))
    hosts = tpuctl("resolve projects/demo/locations/europe-west4-b/nodes/b a -o hosts").lines
    assert hosts == [*SECOND, "10.0.0.9", "10.0.0.2"]


def test_a_worker_on_two_networks_counts_once(tpuctl, cloud):
    cloud.add(node("a", ["10.0.0.9", "10.9.0.1", "10.0.0.2", "10.9.0.2"], networkConfigs=[{}, {}]))
    assert tpuctl("resolve a -o hosts").lines == ["10.0.0.9", "10.0.0.2"]


def test_a_v1_node_with_one_address(tpuctl, cloud):
    cloud.add(node("a", networkEndpoints=None, metadata=None, ipAddress="10.1.0.2", port="8471", kind="v3-8"))
    assert tpuctl("resolve a --api-version v1 -o cluster-spec").json == {"worker": ["10.1.0.2:8471"]}
    assert "no queuedResources" in tpuctl.fails(2, "resolve a --api-version v1 --queued-resource")


def test_types_missing_or_unknown(tpuctl, cloud):
    cloud.add(node("a", kind=None, acceleratorConfig={"type": "V5LITE_POD", "topology": "2x4"}))
    cloud.add(node("b", kind="tpu8t-16"))
    slices = tpuctl("resolve a b -o json").json["slices"]
    assert [(tpu["accelerator_type"], tpu["topology"]) for tpu in slices] == [
        ("v5litepod-8", "2x4"),
        ("tpu8t-16", None),
    ]
    assert "tpu8t-16" in tpuctl.fails(2, "assign b")


@pytest.mark.parametrize(
    ("version", "specs", "names"),
    [
        ("v2", [{"nodeId": "b"}, {"nodeId": "a"}], ["b", "a"]),
        ("v2", [{"multisliceParams": {"nodeCount": 2, "nodeIdPrefix": "p"}}], ["p-0", "p-1"]),
        ("v2alpha1", [{"multiNodeParams": {"nodeCount": 11}}], [f"q-{number}" for number in range(11)]),
    ],
)
def test_a_queued_resource(tpuctl, cloud, version, specs, names):
    cloud.add(queued("q", "ACTIVE", *specs))
    for name in names:
        cloud.add(node(name))
    slices = tpuctl(f"resolve q --queued-resource --api-version {version} -o json").json["slices"]
    assert [tpu["name"] for tpu in slices] == names


def test_with_no_zone_every_page_of_every_zone_is_searched(tpuctl, cloud):
    del tpuctl.env["TPUCTL_ZONE"]
    cloud.page_size = 1
    for name, zone in [("twin", "a-1"), ("twin", "b-2"), ("only", "c-3")]:
        cloud.add(node(name, zone=zone))
    assert tpuctl("resolve only -o json").json["slices"][0]["zone"] == "c-3"
    assert "a-1, b-2" in tpuctl.fails(2, "resolve twin")
    assert tpuctl("resolve twin --zone b-2,c-3 -o json").json["slices"][0]["zone"] == "b-2"
    assert "GKE" in tpuctl.fails(3, "resolve other")
    cloud.unreachable = ["d-4"]
    assert "d-4" in tpuctl.fails(7, "resolve other")
    assert "d-4" in tpuctl("resolve only").err


def test_discovery_from_a_url_or_a_file(tpuctl, cloud):
    del tpuctl.env["TPUCTL_API_ENDPOINT"]
    cloud.add(node("a"))
    tpuctl("resolve a", env={"TPU_API_DISCOVERY_URL": cloud.url + "/discovery/{api}/{apiVersion}"})
    assert [("authorization" in seen.headers) for seen in cloud.seen] == [False, True]
    saved = tpuctl.write("api.json", json.loads(get_static_doc("tpu", "v2")) | {"rootUrl": f"{cloud.url}/"})
    assert len(tpuctl("resolve a -o hosts --discovery-url", saved).lines) == 2
    assert "discovery" in tpuctl.fails(2, "resolve a --discovery-url", tpuctl.write("other.json", {}))


def test_a_name_in_another_zone_is_found_for_the_hint(tpuctl, cloud):
    cloud.add(None, name="a")
    cloud.add(node("a", zone="europe-west4-b"))
    assert "europe-west4-b" in tpuctl.fails(3, "resolve a").splitlines()[-1]
    cloud.add(Fault(503), name="projects/demo/locations/-/nodes")
    assert "tpuctl list" in tpuctl.fails(3, "resolve a").splitlines()[-1]


@pytest.mark.parametrize("zone", [ZONE, "-"])
def test_a_name_that_no_node_has_may_be_a_queued_resources(tpuctl, cloud, zone):
    cloud.add(None, name="q")
    cloud.add(*(queued("q", state, {"nodeId": "a"}) for state in ("ACCEPTED", "ACCEPTED", "ACTIVE")))
    cloud.add(node("a"))
    assert "queued resource q is ACCEPTED" in tpuctl.fails(5, f"resolve q --zone {zone}")
    assert len(tpuctl(f"resolve q --zone {zone} --wait -o hosts").lines) == 2


def test_a_node_costs_no_second_look_and_a_refused_one_changes_nothing(tpuctl, cloud):
    cloud.add(node("a"))
    tpuctl("resolve a")
    assert len(cloud.seen) == 1
    cloud.add(None, name="q")
    cloud.add(Fault(403), queued("q", "ACCEPTED"), name=f"projects/demo/locations/{ZONE}/queuedResources/q")
    for name in ("q", f"projects/demo/locations/{ZONE}/nodes/q"):
        assert "TPU q was not found" in tpuctl.fails(3, f"resolve {name}")
