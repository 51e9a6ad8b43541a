"""A pod or a VM that looks for its own slice."""

from tests.support.cloud import ZONE, Fault, as_metadata_server, node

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


def test_a_tpu_of_the_same_name_in_another_project_is_not_this_one(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, VM)
    for project, code in (("demo", 0), ("123", 0), ("other", 2)):
        described = node("train") | {"name": f"projects/{project}/locations/{ZONE}/nodes/train"}
        tpuctl("resolve -o env --from", tpuctl.write("n.json", described), code=code)


def test_the_runtimes_wraparound_reaches_the_placement_and_its_file(tpuctl):
    pod = {"TPU_WORKER_HOSTNAMES": ",".join(f"w{n}" for n in range(16)), "TPU_WORKER_ID": "0"}
    pod |= {"TPU_ACCELERATOR_TYPE": "v5p-128", "TPU_TOPOLOGY": "4x4x4"}
    usual = tpuctl("assign -o json", env=pod)
    reported = tpuctl("assign -o json", env=pod | {"TPU_TOPOLOGY_WRAP": "false,false,true"})
    assert (usual.json["slice"]["wrap"], reported.json["slice"]["wrap"]) == ([True] * 3, [False, False, True])
    assert reported.json["overall"]["gather"] > usual.json["overall"]["gather"]
    assert tpuctl("verify - -o json", stdin=reported.raw).json["axes"] == reported.json["axes"]
    unreadable = tpuctl("assign -o json", env=pod | {"TPU_TOPOLOGY_WRAP": "maybe"})
    assert unreadable.raw == usual.raw and "TPU_TOPOLOGY_WRAP" in unreadable.err


def test_only_the_runtimes_exact_names_are_read(tpuctl):
    assert tpuctl("resolve -o hosts", env=POD | {"megascale_num_slices": "4"}).lines == ["job-0.svc", "job-1.svc"]
