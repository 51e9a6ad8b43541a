"""TPU VMs and their groups, by name."""

import pytest

from tests.support.cloud import ZONE, Fault, as_metadata_server, node
from tests.support.compute import FORBIDDEN, LINKS, REGION, SECRET, SWITCHED_OFF, Group, errors, vm
from tests.support.situations import attributes
from tpuctl import core
from tpuctl.core import TpuQuery, launch_environment

REGIONAL = {"scope": f"regions/{REGION}", "zone": "us-east5-b"}
FLEX_START = {"scheduling": {"provisioningModel": "FLEX_START"}}


@pytest.fixture
def resolve(tpuctl, compute):
    """By the library, and on Compute Engine alone unless a test says otherwise."""
    return lambda *names, **query: core.resolve(
        TpuQuery(names=names, **{"source": "compute"} | query), tpuctl.settings()
    )


def hosts(cluster):
    return [[worker.name for worker in tpu.workers] for tpu in cluster.slices]


def test_a_vm(tpuctl, compute):
    compute.add(vm("one", machine="tpu7x-standard-4t"))
    result = tpuctl("resolve one -o json -v")
    (described,) = result.json["slices"]
    worker = {"worker": 0, "rank": 0, "internal_ip": "10.0.0.9", "external_ip": "203.0.113.9", "port": 8470}
    assert described == {
        "name": "one",
        "project": "demo",
        "zone": ZONE,
        "state": "RUNNING",
        "health": None,
        "accelerator_type": "tpu7x-8",
        "topology": "2x2x1",
        "workers": [worker | {"name": "one"}],
        "id": compute.vms[0]["id"],
        "source": "compute",
        "phase": "ready",
        "symptoms": [],
        "worker_order": "reported",
    }
    assert SECRET not in result.out + result.err and result.err.count("credentials: from") == 1


@pytest.mark.parametrize("zone", [ZONE, "-", f"europe-west4-a,{ZONE}"])
@pytest.mark.parametrize("where", [{}, REGIONAL])
def test_a_group_is_one_slice(resolve, compute, where, zone):
    compute.page_size = 3
    group = compute.add(Group("train", **where))
    compute.add(vm("train-stray", "10.0.0.77", where.get("zone", ZONE)))
    compute.add(vm("train", machine="e2-medium"))
    (tpu,) = resolve("train", zone=zone).slices
    assert [worker.name for worker in tpu.workers] == sorted(group.names) != group.names
    assert (tpu.accelerator_type, tpu.topology, tpu.zone) == ("v6e-16", "4x4", where.get("zone", ZONE))


def test_an_assumed_order_is_said_and_its_settings_stand_alone_also_once_saved(tpuctl, compute):
    compute.add(Group("train", 2, "2x4"))
    result = tpuctl("resolve train -o json")
    assert "order of train is assumed" in result.err and result.json["slices"][0]["worker_order"] == "assumed"
    variables = tpuctl("resolve --from - --rank 1 -o dotenv", stdin=result.raw).variables
    names = ("TPU_SKIP_MDS_QUERY", "TPU_ACCELERATOR_TYPE", "TPU_HOST_BOUNDS", "TPU_CHIPS_PER_HOST_BOUNDS")
    assert [variables[name] for name in names] == ["true", "v6e-8", "1,2,1", "2,2,1"]
    assert tpuctl("resolve --from - -o json", stdin=result.raw).raw == result.raw
    assert "2 hosts" in tpuctl("assign train").lines[0]


@pytest.mark.parametrize(
    ("key", "values", "order"),
    [
        ("agent-worker-number", lambda names: [2, 0, 3, 1], [1, 3, 0, 2]),
        ("worker-id", lambda names: [3, 2, 1, 0], [3, 2, 1, 0]),
        ("tpu-env", lambda names: [f"TOPOLOGY: '4x4'\nTPU_WORKER_ID: '{n}'\n" for n in (1, 0, 2, 3)], [1, 0, 2, 3]),
        ("worker-network-endpoints", lambda names: [",".join(reversed(names))] * 4, [3, 2, 1, 0]),
        ("agent-worker-number", lambda names: [0, 0, 1, 2], None),
        ("agent-worker-number", lambda names: [0, 1, 2, "x"], None),
        ("worker-network-endpoints", lambda names: [",".join(names[1:])] * 4, None),
    ],
)
def test_the_order_comes_from_metadata_only_if_that_places_every_vm(resolve, compute, key, values, order):
    group = compute.add(Group("train"))
    group.tell(key, values(group.names))
    cluster = resolve("train")
    assert hosts(cluster) == [[group.names[place] for place in order] if order else sorted(group.names)]
    assert ("TPU_SKIP_MDS_QUERY" in launch_environment(cluster, 0)) == (order is None) == bool(cluster.notes)
    assert launch_environment(cluster, 0, framework="tensorflow")["TPU_NAME"].startswith("grpc://")


def test_a_vm_finds_its_own_rank(tpuctl, cloud, compute):
    group = compute.add(Group("train"))
    own = {"worker-network-endpoints": ",".join(group.names), "agent-worker-number": "0"}
    variables = tpuctl("resolve train -o dotenv", env=as_metadata_server(cloud, attributes(**own))).variables
    assert variables["TPU_WORKER_ID"] == str(sorted(group.names).index(group.names[0])) != "0"


def test_a_group_with_no_topology_is_separate_slices(resolve, compute):
    names = sorted(compute.add(Group("fleet", 3, None)).names)
    cluster = resolve("fleet")
    assert hosts(cluster) == [[name] for name in names] and "3 separate one-host slices" in cluster.notes[0]
    alone, joined = launch_environment(cluster, 2), launch_environment(resolve(*names), 2)
    keys = ("JAX_NUM_PROCESSES", "JAX_PROCESS_ID", "MEGASCALE_NUM_SLICES")
    assert [[each[key] for key in keys] for each in (alone, joined)] == [["1", "0", "1"], ["3", "2", "3"]]
    assert alone["JAX_COORDINATOR_ADDRESS"] == f"{cluster.workers[2].internal_ip}:8482"
    assert core.tf_config(cluster, 2)["cluster"] == {"worker": [cluster.workers[2].endpoint]}
    with pytest.raises(core.InputError, match="named twice"):
        resolve("fleet", names[0])


def lose_topology(group):
    del group.status["appliedAcceleratorTopologies"]


def empty(group):
    group.vms.clear()
    lose_topology(group)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda group: group.vms[2].update(status="TERMINATED"), core.GoneError, "which is TERMINATED"),
        (lambda group: group.actions.update({group.names[1]: "DELETING"}), core.GoneError, "which is DELETING"),
        (lambda group: group.applied.update(state="FAILED"), core.GoneError, "is FAILED"),
        (lambda group: group.applied.update(state="REACTIVATING"), core.NotReadyError, "is REACTIVATING"),
        (lambda group: group.vms[0].update(status="REPAIRING"), core.NotReadyError, "REPAIRING, with 3 of 4 VMs"),
        (lambda group: group.vms.pop(), core.NotReadyError, "3 of 4 VMs"),
        (lambda group: group.status.update(bulkInstanceOperation={"inProgress": True}), core.NotReadyError, "PENDING"),
        (empty, core.NotReadyError, "0 of 4 VMs running: flex-start is waiting"),
        (lambda group: (empty(group), group.manager.update(targetSize=0)), core.NotReadyError, "target size of 0"),
        (
            lambda group: (empty(group), group.unborn.append({"lastAttempt": {"errors": errors(f"No {SECRET} here")}})),
            core.NotReadyError,
            r"No \(hidden\) here",
        ),
        (
            lambda group: (group.applied.update(state="INCOMPLETE"), group.vms[0].update(status="STOPPING")),
            core.GoneError,
            "STOPPING",
        ),
        (
            lambda group: (
                lose_topology(group),
                group.policy["workloadPolicy"].update(acceleratorTopologyMode="PROVISION_ONLY"),
            ),
            core.InputError,
            "not one slice by itself",
        ),
        (lambda group: (lose_topology(group), setattr(group, "policy", None)), core.InputError, "in its policy"),
    ],
    ids=range(13),
)
def test_a_group_that_is_not_ready(resolve, compute, change, error, words):
    change(compute.add(Group("train", **FLEX_START)))
    with pytest.raises(error, match=words):
        resolve("train")


def test_the_policy_gives_a_topology_that_is_not_applied_and_a_degraded_one_warns(resolve, compute):
    group = compute.add(Group("train"))
    group.applied |= {"state": "ACTIVE_DEGRADED", "stateDetails": {"error": errors("A link is down")}}
    assert "ACTIVE_DEGRADED: A link is down" in resolve("train").notes[0]
    with pytest.raises(core.NotReadyError):
        resolve("train", require_healthy=True)
    lose_topology(group)
    assert resolve("train").slices[0].topology == "4x4"


def test_a_group_of_single_hosts_makes_a_preempted_vm_again(resolve, compute):
    group = compute.add(Group("fleet", 2, None))
    group.vms[0]["status"] = "TERMINATED"
    with pytest.raises(core.GoneError):
        resolve("fleet")
    group.actions[group.names[0]] = "RECREATING"
    with pytest.raises(core.NotReadyError):
        resolve("fleet")


@pytest.mark.parametrize(("ending", "outcome"), [("RUNNING", None), ("TERMINATED", "TERMINATED"), (None, "deleted")])
def test_waiting_for_flex_start(tpuctl, compute, ending, outcome):
    compute.add(vm("one", status="PENDING", **FLEX_START))
    news = []

    def listen(line):
        news.append(line)
        compute.vms[:] = [vm("one", status=ending)] if ending else []

    try:
        said = core.resolve(TpuQuery(names="one", wait=True), tpuctl.settings(), listen).master
    except core.GoneError as error:
        said = str(error)
    assert news == ["VM one is PENDING: flex-start is waiting for capacity"] and (outcome or "10.0.0.9") in said


def test_what_is_no_slice(resolve, compute):
    compute.add(vm("cpu", machine="e2-medium"))
    compute.add(Group("gpus", 2, "1x72", machine="a4x-highgpu-4g"))
    compute.add(Group("idle-cpus", 0, None, machine="e2-medium"))
    compute.add(Group("gke-pool", metadata={"kube-labels": SECRET}))
    member = compute.add(Group("train")).names[0]
    for name in ("cpu", "gpus", "idle-cpus"):
        with pytest.raises(core.NotFoundError, match="has no TPUs"):
            resolve(name)
    for name, words in (("gke-pool", "belongs to GKE"), (member, "one of the 4 hosts of group train")):
        with pytest.raises(core.InputError, match=words):
            resolve(name)


def test_a_later_generation_has_no_type(resolve, compute):
    compute.add(Group("next", 2, "2x2x2", machine="tpu8i-standard-4t"))
    (tpu,) = (cluster := resolve("next")).slices
    assert (tpu.accelerator_type, tpu.topology, len(tpu.workers)) == (None, "2x2x2", 2)
    with pytest.raises(core.InputError, match="an assumed worker order needs"):
        launch_environment(cluster, 0)


def test_one_name_for_two_things_takes_a_full_name(resolve, compute):
    compute.add(vm("train"))
    compute.add(Group("train"))
    with pytest.raises(core.InputError, match=r"instances/train, .*instanceGroupManagers/train"):
        resolve("train")
    names = (f"projects/demo/zones/{ZONE}/instances/train", f"{LINKS}/zones/{ZONE}/instanceGroupManagers/train")
    assert [len(resolve(name, source=None).workers) for name in names] == [1, 4]


def test_unreachable_zones(resolve, compute):
    compute.unreachable = ["zones/far-east1-a"]
    compute.add(vm("one"))
    assert "far-east1-a" in resolve("one", zone="-").notes[0]
    with pytest.raises(core.ApiError, match="could not be searched: far-east1-a"):
        resolve("other", zone="-", source=None)


def test_the_hint_names_another_zone(resolve, compute):
    compute.add(vm("one", zone="europe-west4-a"))
    for source in (None, "compute"):
        with pytest.raises(core.NotFoundError) as caught:
            resolve("one", source=source)
        assert "europe-west4-a" in caught.value.hint


def test_too_many_requests_are_a_403_that_passes(resolve, compute):
    compute.faults["instances/one"] = Fault(403, "Quota exceeded", "RATE_LIMIT_EXCEEDED")
    with pytest.raises(core.ApiError, match="Quota exceeded"):
        resolve("one", timeout=0.5)
    assert compute.asked.count(f"GET zones/{ZONE}/instances/one") > 1


def test_a_node_costs_no_extra_request_and_may_join_a_vm(resolve, cloud, compute):
    cloud.add(node("old"))
    compute.add(vm("old"))
    compute.add(vm("new", "10.0.0.5"))
    assert resolve("old", source=None).slices[0].source == "tpu" and len(cloud.seen) == 1
    assert [tpu.source for tpu in resolve("new", "old", source=None).slices] == ["compute", "tpu"]
    compute.asked.clear()
    for query in ({"source": "tpu"}, {"source": None, "queued_resource": True}):
        with pytest.raises(core.NotFoundError):
            resolve("new", **query)
    assert compute.asked == []


@pytest.mark.parametrize("zone", [ZONE, "-"])
def test_a_tpu_api_that_is_switched_off(resolve, cloud, compute, zone):
    cloud.routes["GET /v2/.*"] = lambda *_: SWITCHED_OFF
    compute.add(vm("one"))
    assert hosts(resolve("one", source=None, zone=zone)) == [["one"]]
    with pytest.raises(core.AccessError, match=r"has not been used.*Compute Engine has no TPU of that name"):
        resolve("other", source=None, zone=zone)


def test_if_the_second_look_is_refused_the_first_answer_stands(tpuctl, compute):
    compute.faults[""] = FORBIDDEN
    assert "was not found in project demo" in tpuctl.fails(3, "resolve one")
    assert "roles/compute.viewer" in tpuctl.fails(4, "resolve one --source compute")


def test_an_endpoint_for_the_tpu_api_alone_sends_nothing_to_google(tpuctl, cloud, compute):
    """The fake is the proxy too, and would see a request for any other host."""
    compute.add(vm("one"))
    env = dict.fromkeys(compute.env) | {"https_proxy": cloud.url}
    tpuctl.fails(3, "resolve one", env=env)
    assert "--compute-endpoint" in tpuctl.fails(2, "resolve one --source compute", env=env)
    assert all(seen.path.startswith("/v2/") for seen in cloud.seen)
    tpuctl(f"resolve one --compute-endpoint {cloud.url}", env=env)


@pytest.mark.parametrize("is_as_in_googles_example", [False, True])
def test_a_lack_of_quota_is_said_before_a_lack_of_capacity(tpuctl, cloud, compute, is_as_in_googles_example):
    group = compute.add(Group("train", status="PENDING"))
    listed = errors("Waiting for resources")
    listed["errors"].append({"code": "QUOTA_EXCEEDED", "message": "Quota 'TPUS_PER_TPU_FAMILY' exceeded."})
    check = listed if is_as_in_googles_example else {"error": listed}
    group.status["bulkInstanceOperation"] = {"inProgress": True, "lastProgressCheck": check}
    cloud.routes = {"GET .*/zones/.*/instanceGroupManagers/train": lambda *_: group.manager} | cloud.routes  # unchecked
    error = tpuctl.fails(5, "resolve train")
    assert "no quota: Quota 'TPUS_PER_TPU_FAMILY'" in error and "--wait" not in error
