"""What can be resolved: names, queued resources, files and this machine."""

import json

import pytest
import yaml
from googleapiclient.discovery_cache import get_static_doc

from tests.support.cloud import ZONE, Fault, as_metadata_server, node, queued

SECOND = ("10.0.1.7", "10.0.1.3")
VM = {
    "project/project-id": "demo",
    "instance/zone": f"projects/123/zones/{ZONE}",
    "instance/attributes/instance-id": "train",
    "instance/attributes/accelerator-type": "v5p-16",
    "instance/attributes/agent-worker-number": "1",
    "instance/attributes/worker-network-endpoints": "unknown:unknown:10.0.0.9,unknown:unknown:10.0.0.2",
    "instance/attributes/tpu-env": "ACCELERATOR_TYPE: 'v5p-16'\nTOPOLOGY: '2x2x2'\nWORKER_ID: '1'\n",
}
POD = {"TPU_WORKER_HOSTNAMES": "job-0.svc,job-1.svc", "TPU_WORKER_ID": "1", "TPU_ACCELERATOR_TYPE": "v5p-16"}


def test_the_json_document(tpuctl, cloud):
    cloud.add(node("train", networkEndpoints=[{"ipAddress": "10.0.0.9", "accessConfig": {}}], kind="v5p-8"))
    worker = {"worker": 0, "rank": 0, "internal_ip": "10.0.0.9", "external_ip": None, "port": 8470}
    place = {"name": "train", "project": "demo", "zone": ZONE, "state": "READY", "health": "HEALTHY"}
    assert tpuctl("resolve train -o json").json == {
        "schema": 1,
        "master": "grpc://10.0.0.9:8470",
        "coordinator": "10.0.0.9:8482",
        "slices": [{**place, "accelerator_type": "v5p-8", "topology": "2x2x1", "workers": [worker]}],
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


@pytest.mark.parametrize("name", ["a?alt=media", "a#b", "../a", "a,b", "a b", "", "projects/demo/locations/x?/nodes/a"])
def test_a_bad_name_never_reaches_a_url(tpuctl, cloud, name):
    tpuctl.fails(2, "resolve", [name])
    assert cloud.seen == []


def test_a_name_given_twice(tpuctl, cloud):
    assert "twice" in tpuctl.fails(2, f"resolve a projects/demo/locations/{ZONE}/nodes/a")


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


def test_grpc_lists_need_no_api(tpuctl):
    spec = tpuctl("resolve grpc://10.0.0.5:8471,grpc://host-b grpc://[fd00::1]:9 -o cluster-spec").json
    assert spec == {"worker": ["10.0.0.5:8471", "host-b:8470", "[fd00::1]:9"]}


@pytest.mark.parametrize(
    "name", ["grpc://", "grpc://a:0", "grpc://a:x", "grpc://a,,b", "grpc://a;b", "grpc://a,a", "grpc://1.2.3"]
)
def test_bad_grpc_lists(tpuctl, name):
    tpuctl.fails(2, "resolve", name)


def test_tensorflows_variables_in_order(tpuctl, cloud):
    cloud.add(node("named"))
    cloud.add(node("configured", SECOND, zone="b-2"))
    env = {"TPUCTL_ZONE": None, "TPU_CONFIG": json.dumps({"tpu_node_name": "configured", "zone": "b-2"})}
    assert tpuctl("resolve -o hosts", env=env | {"TPU_NAME": "local"}).lines == list(SECOND)
    env["TPU_NAME"] = "named"
    assert tpuctl("resolve -o hosts", env=env).lines[0] == "10.0.0.9"
    assert tpuctl("resolve -o hosts", env=env | {"KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS": "grpc://k:1"}).lines == ["k"]
    assert "TPU_CONFIG" in tpuctl.fails(2, "resolve", env={"TPU_CONFIG": "{"})


def test_a_gke_pod(tpuctl):
    variables = tpuctl("resolve -o dotenv", env=POD).variables
    assert (variables["JAX_PROCESS_ID"], variables["JAX_COORDINATOR_ADDRESS"]) == ("1", "job-0.svc:8482")
    assert "TPU_WORKER_ID" in tpuctl.fails(2, "resolve", env=POD | {"TPU_WORKER_ID": "2"})
    assert "TPU_WORKER_ID" in tpuctl.fails(2, "resolve", env=POD | {"TPU_WORKER_ID": None})


def test_one_slice_of_a_multislice_is_never_passed_off_as_the_whole(tpuctl):
    env = POD | {"MEGASCALE_NUM_SLICES": "3", "MEGASCALE_SLICE_ID": "2", "MEGASCALE_COORDINATOR_ADDRESS": "lead:81"}
    variables = tpuctl("resolve -o dotenv", env=env).variables
    names = ("JAX_PROCESS_ID", "JAX_NUM_PROCESSES", "JAX_COORDINATOR_ADDRESS", "MEGASCALE_PORT")
    assert [variables[name] for name in names] == ["5", "6", "lead:8482", "81"]
    assert "slice 2 of 3" in tpuctl.fails(2, "resolve -o hosts", env=env)


def test_this_tpu_vm(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, VM)
    document = tpuctl("resolve -o json").json
    assert (document["this_rank"], document["slices"][0]["name"], document["slices"][0]["zone"]) == (1, "train", ZONE)
    assert tpuctl("assign -o json").json["slice"]["accelerator_type"] == "v5p-16"


def test_a_worker_finds_its_own_rank_in_a_named_cluster(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, VM) | {"TPUCTL_PROJECT": None, "TPUCTL_ZONE": None}
    cloud.add(node("other", SECOND))
    cloud.add(node("train"))
    assert tpuctl("resolve other train -o dotenv").variables["JAX_PROCESS_ID"] == "3"
    assert "--rank" in tpuctl.fails(2, "resolve other -o env")


def test_a_failing_metadata_server_is_not_taken_for_a_missing_value(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, VM | {"instance/attributes/tpu-env": Fault(503)})
    assert "tpu-env" in tpuctl.fails(7, "resolve")


def test_nothing_to_resolve(tpuctl):
    assert "TPU_NAME" in tpuctl.fails(2, "resolve")


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump_all([node("a"), node("b", SECOND)], explicit_start=True),
        json.dumps([node("a"), node("b", SECOND)]),
        json.dumps({"nodes": [node("a"), node("b", SECOND)]}),
    ],
    ids=["gcloud yaml", "gcloud json", "api reply"],
)
def test_saved_lists(tpuctl, text):
    assert tpuctl("resolve --from - -o hosts", stdin=text).lines == ["10.0.0.9", "10.0.0.2", *SECOND]
    assert tpuctl("resolve b --from - -o hosts", stdin=text).lines == list(SECOND)
    assert "a (us-east5-a)" in tpuctl.fails(3, "resolve c --from -", stdin=text)


@pytest.mark.parametrize("kind", ["json", "yaml"])
@pytest.mark.parametrize("source", ["--from nodes.json", "grpc://a:1,b:2 grpc://c:3"])
def test_our_own_output_reads_back(tpuctl, kind, source):
    tpuctl.write("nodes.json", [node("010"), node("no", SECOND)])
    saved = tpuctl(f"resolve {source} --coordinator-port 99 -o {kind}").raw
    assert tpuctl(f"resolve --from - -o {kind}", stdin=saved).raw == saved


@pytest.mark.parametrize(
    ("document", "code", "named"),
    [
        (node("a", state="PREEMPTED"), 6, "PREEMPTED"),
        (node("a", state=None), 2, "state"),
        (node("a", []), 2, "networkEndpoints"),
        (node("a", ["10.0.0.999"]), 2, "ipAddress"),
        (node("a", networkEndpoints=[{"ipAddress": "10.0.0.1"}, {}]), 2, "networkEndpoints[1].ipAddress"),
        (node("a", networkEndpoints=[{"ipAddress": "10.0.0.1", "port": 70000}]), 2, "port"),
        (node("a", networkConfigs=[{}] * 3), 2, "multiple of 3"),
        ({"nodes": [node("a")], "nextPageToken": "x"}, 2, "part of a list"),
        ([node("a"), node("a")], 2, "twice"),
        (queued("q", "ACTIVE", {"nodeId": "a"}), 2, "no addresses"),
        (queued("q", "FAILED"), 6, "FAILED"),
        ({"schema": 2, "slices": []}, 2, "Upgrade"),
        ({"hello": 1}, 2, "does not describe"),
        ([], 2, "no TPU"),
    ],
)
def test_bad_descriptions(tpuctl, document, code, named):
    assert named in tpuctl.fails(code, "resolve --from -", stdin=json.dumps(document))
