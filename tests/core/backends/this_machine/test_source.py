"""A pod or a VM that looks for its own slice."""

import pytest

from tests.support.cloud import ZONE, Fault, as_metadata_server, node
from tests.support.situations import (
    COMPUTE_ENGINE,
    INSTANCES,
    JOB,
    SECOND,
    SITUATIONS,
    attributes,
    endpoints,
    evaluated,
    pod,
    tpu_vm,
)

VM = tpu_vm()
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


def test_a_projects_number_is_compared_where_the_vm_knows_its_own(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, tpu_vm(CONSUMER_PROJECT_NUMBER=123))
    for project, code in (("123", 0), ("456", 2)):
        described = node("train") | {"name": f"projects/{project}/locations/{ZONE}/nodes/train"}
        tpuctl("resolve -o env --from", tpuctl.write("n.json", described), code=code)


@pytest.mark.parametrize("situation", [name for name, each in SITUATIONS.items() if not each.arguments])
@pytest.mark.parametrize("options", ["", "--self-contained", "--framework torch-xla", "--framework tensorflow"])
def test_launch_settings_do_not_change_the_answer(tpuctl, cloud, situation, options):
    _, variables, metadata, _ = SITUATIONS[situation]
    before = as_metadata_server(cloud, metadata) | variables
    after = evaluated(tpuctl, tpuctl("resolve -o env", options, env=before, code=None).out, **before)
    after |= dict.fromkeys(before.keys() - after.keys())
    for command in ("resolve -o json", "assign -o json"):
        then, now = (tpuctl(command, env=env, code=None) for env in (before, after))
        assert (now.code, now.out, now.err) == (then.code, then.out, then.err)
    assert then.code == 0


@pytest.mark.parametrize("situation", ["two containers in a LeaderWorkerSet", "two containers in KubeRay"])
def test_a_process_is_not_a_host(tpuctl, situation):
    job, variables = SITUATIONS[situation][:2]
    saved = tpuctl("resolve -o json", env=variables)
    assert (saved.json["this_rank"], saved.json["slices"][0]["processes_per_host"]) == (3, 2)
    assert "4 workers on 2 hosts" in tpuctl("resolve", env=variables).out
    assert tpuctl("resolve --from - -o hosts", stdin=saved.raw).lines == list(job.hosts)
    assert tpuctl("resolve -o ansible", env=variables).out.count("ansible_host") == 2
    assert tpuctl("assign -o json", env=variables).raw == tpuctl("assign -t tpu7x-16 -o json").raw
    assert "2 processes" in tpuctl.fails(2, "resolve -o cluster-spec", env=variables)
    ours = tpuctl("resolve -o dotenv", env=variables).variables
    assert {name: ours[name] for name in ours if name in variables}.items() <= variables.items()
    first = tpuctl("resolve --from - --rank 0 -o dotenv", stdin=saved.raw).variables
    assert first["TPU_PROCESS_ADDRESSES"].startswith(f"{job.hosts[0]}:{first['TPU_PROCESS_PORT']},")


def test_the_list_of_processes_may_be_in_a_file_or_stand_alone(tpuctl):
    variables = SITUATIONS["two containers in KubeRay"].variables
    path = tpuctl.write("list", variables["TPU_PROCESS_ADDRESSES"] + "\n")
    in_file = {"TPU_PROCESS_ADDRESSES": None, "TPU_PROCESS_ADDRESSES_PATH": str(path)}
    for changed in (in_file, {"TPU_WORKER_HOSTNAMES": None}, {"TPU_PROCESS_PORT": None, "TPU_WORKER_ID": "1"}):
        assert "JAX_NUM_PROCESSES=4" in tpuctl("resolve -o env", env=variables | changed).out


def test_a_pods_own_list_of_one_process_for_each_host_is_kept(tpuctl):
    listed = {"TPU_PROCESS_ADDRESSES": endpoints(JOB, [8476]), "TPU_PROCESS_PORT": "8476"}
    assert tpuctl("resolve -o dotenv", env=pod(JOB, 1, **listed)).variables.items() >= listed.items()


def test_tpu_name_is_a_cloud_tpus_only_outside_a_pod(tpuctl, cloud):
    cloud.add(node("other", SECOND))
    single = {"TPU_SKIP_MDS_QUERY": "true", "TPU_ACCELERATOR_TYPE": "tpu7x-8"}
    runner = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "TPU_ACCELERATOR_TYPE": "v4-8"}  # a CI job with no TPU
    after_eval = {"TPU_WORKER_HOSTNAMES": "10.0.0.9,10.0.0.2"}
    for env, hosts in (
        (POD, ["job-0.svc", "job-1.svc"]),
        (single, ["localhost"]),
        (runner | single, ["localhost"]),
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, ["localhost"]),
        (runner, list(SECOND)),
        (after_eval, list(SECOND)),
        (after_eval | as_metadata_server(cloud, VM), list(SECOND)),
    ):
        assert tpuctl("resolve -o hosts", env=env | {"TPU_NAME": "other"}).lines == hosts


def test_a_pod_never_asks_its_nodes_metadata(tpuctl, cloud):
    assert tpuctl("resolve -o hosts", env=as_metadata_server(cloud, VM) | pod(JOB, 0)).lines == list(JOB)
    assert cloud.seen == []


def test_another_jobs_variables_yield_to_the_vm(tpuctl, cloud):
    stale = {"TPU_WORKER_HOSTNAMES": "10.9.9.1,10.9.9.2", "TPU_WORKER_ID": "0"}
    result = tpuctl("resolve -o json", env=as_metadata_server(cloud, VM) | stale)
    assert result.json["this_rank"] == 1 and "TPU_WORKER_HOSTNAMES" in result.err
    failing = as_metadata_server(cloud, VM | attributes(tpu_env=Fault(503)))
    result = tpuctl("resolve -o hosts", env=failing | stale)
    assert result.lines == ["10.9.9.1", "10.9.9.2"] and "metadata server failed" in result.err


def test_variables_may_put_a_vms_workers_in_another_order(tpuctl, cloud):
    tpuctl.env |= as_metadata_server(cloud, VM) | {"TPU_WORKER_HOSTNAMES": "10.0.0.2,10.0.0.9"}
    for number, rank in (("0", 0), ("1", 1)):  # the second contradicts the list, so the VM's own order stands
        document = tpuctl("resolve -o json", env={"TPU_WORKER_ID": number}).json
        assert document["this_rank"] == rank and document["slices"][0]["workers"][rank]["internal_ip"] == "10.0.0.2"


@pytest.mark.parametrize("own", [attributes(worker_id="1"), {"instance/name": INSTANCES[1]}])
def test_the_other_places_where_compute_engine_says_which_worker_this_is(tpuctl, cloud, own):
    metadata = COMPUTE_ENGINE | attributes(accelerator_type="v6e-8", tpu_env=None) | own
    assert tpuctl("resolve -o json", env=as_metadata_server(cloud, metadata)).json["this_rank"] == 1


def test_too_few_workers_is_not_ready(tpuctl):
    assert "3 of the 4" in tpuctl.fails(5, "resolve", env=pod(JOB[:3], 0))
    unlisted = pod(JOB, 0, TPU_WORKER_HOSTNAMES=None)
    assert "TPU_WORKER_HOSTNAMES" in tpuctl.fails(5, "resolve", env=unlisted)
    half = pod(JOB[:1], 0, TPU_ACCELERATOR_TYPE="v6e-8", TPU_TOPOLOGY="2x4", TPU_HOST_BOUNDS="1,2,1")
    assert "1 of the 2" in tpuctl.fails(5, "resolve", env=half)


@pytest.mark.parametrize(
    ("bounds", "devices"),
    [({"TPU_HOST_BOUNDS": "1,1,1"}, 4), ({"TPU_PROCESS_BOUNDS": "1,1,1", "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1"}, 1)],
)
def test_bounds_may_narrow_a_pod_or_a_vm_to_one_host(tpuctl, cloud, bounds, devices):
    on_vm = as_metadata_server(cloud, VM) | {"TPU_WORKER_HOSTNAMES": "localhost"}
    for env in (pod(["localhost"], 0) | bounds, on_vm | bounds):
        after = evaluated(tpuctl, tpuctl("resolve -o env", env=env).out, **env)
        assert after["JAX_NUM_PROCESSES"] == "1" and after.items() >= bounds.items()
        assert len(tpuctl("assign -o json", env=env).json["devices"]) == devices
    assert tpuctl("resolve -o hosts", env=on_vm).lines == ["10.0.0.9", "10.0.0.2"]


@pytest.mark.parametrize(
    "variable",
    ["TPU_WORKER_ID", "TPU_WORKER_HOSTNAMES", "MEGASCALE_NUM_SLICES", "TPU_TOPOLOGY", "TPU_ACCELERATOR_TYPE"],
)
def test_an_error_about_a_variable_names_it(tpuctl, variable):
    error = tpuctl.fails(2, "assign", env=pod(JOB, 0) | {variable: "not it"})
    assert variable in error and "file" not in error
