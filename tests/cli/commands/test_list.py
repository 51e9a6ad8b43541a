import csv
import json
import time

import pytest

from tests.support.cloud import ZONE, Fault, node, queued

SOON = "2027-01-02T03:00:00Z"


@pytest.fixture(autouse=True)
def fleet(cloud):
    cloud.page_size = 2
    cloud.add(node("train", labels={"team": "vision"}, schedulingConfig={"spot": True}))
    cloud.add(node("eval", labels={"team": "text"}, upcomingMaintenance={"windowStartTime": SOON}))
    cloud.add(node("new", [], zone="europe-west4-b", state="CREATING", health=None, kind="v6e-4"))


def test_the_json_document(tpuctl):
    listed = {"name": "train", "project": "demo", "zone": ZONE, "state": "READY", "health": "HEALTHY"}
    listed |= {"accelerator_type": "v5p-16", "topology": "2x2x2", "workers": 2, "spot": True, "maintenance": None}
    listed |= {"labels": {"team": "vision"}, "created": None, "chips": 8, "tier": "spot"}
    total = {"tpus": 1, "chips": 8, "ready_chips": 8, "waiting": 0, "waiting_chips": 0, "dead": 0, "dead_chips": 0}
    total |= {"workloads": 0}
    tpus = [listed | {"queued_resource": None, "dead": False, "source": "tpu", "phase": "ready", "slices": 1}]
    tpus[0]["namespace"] = None
    expected = {"schema": 1, "tpus": tpus, "unreachable": [], "queued_resources": [], "total": total}
    assert tpuctl("list --label team=vision -o json").json == expected


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("", ["eval", "train"]),
        ("--all-zones", ["new", "eval", "train"]),
        (f"--zone {ZONE},europe-west4-b,z-3", ["new", "eval", "train"]),
        ("--zone - --state creating --state stopped", ["new"]),
        ("--all-zones --label team", ["eval", "train"]),
        ("--state PREEMPTED", []),
    ],
)
def test_zones_and_filters(tpuctl, options, names):
    assert tpuctl(f"list -o names {options}").lines == names


def test_a_mistyped_state_is_not_an_empty_list(tpuctl):
    assert "READY" in tpuctl.fails(2, "list --state REDY")


def test_csv_columns_and_formulas(tpuctl, cloud):
    cloud.add(node('=cmd("a,b")'))
    rows = list(csv.reader(tpuctl("list -o csv").lines))
    assert ",".join(rows[0]) == "name,zone,state,health,accelerator_type,topology,workers,spot,maintenance"
    assert rows[1][0] == '\'=cmd("a,b")'
    assert rows[2] == ["eval", ZONE, "READY", "HEALTHY", "v5p-16", "2x2x2", "2", "false", SOON]


def test_unreachable_zones_are_named(tpuctl, cloud):
    cloud.unreachable = ["asia-east1-c"]
    assert "asia-east1-c" in tpuctl("list --all-zones").err


def test_pages_that_never_end(tpuctl, cloud):
    cloud.add(Fault(200, body=b'{"nextPageToken": "again"}'), name=f"projects/demo/locations/{ZONE}/nodes")
    assert "never end" in tpuctl.fails(7, "list")


NODES = f"projects/demo/locations/{ZONE}/nodes"


def test_a_node_on_two_pages_counts_once_as_it_was_seen_last(tpuctl, cloud):
    def pages():
        return {"nodes": [node("a", state="CREATING")], "nextPageToken": "2"}, {"nodes": [node("a")]}

    cloud.add(*pages(), name=NODES)
    assert [(tpu["name"], tpu["state"]) for tpu in tpuctl("list -o json").json["tpus"]] == [("a", "READY")]
    cloud.add(*pages(), name=NODES.replace(ZONE, "-"))
    assert len(tpuctl("resolve a --zone - -o hosts").lines) == 2


def test_one_unreadable_node_is_a_warning(tpuctl, cloud):
    page = {"nodes": [node("a"), node("odd", labels=["x"]), {"state": "READY"}, 7]}
    for place in (NODES, NODES.replace(ZONE, "-")):
        cloud.add(Fault(200, body=json.dumps(page).encode()), name=place)
    result = tpuctl("list -o names")
    assert result.lines == ["a"] and "nodes/odd is left out" in result.err and result.err.count("warning") == 3
    assert tpuctl("resolve a --zone -").err == ""


@pytest.mark.parametrize("reply", [Fault(204, body=b""), Fault(200), Fault(200, body=b'{"status": "ok"}')])
def test_what_is_no_list_is_not_an_empty_one(tpuctl, cloud, reply):
    cloud.add(reply, name=NODES)
    tpuctl.fails(7, "list")


@pytest.fixture
def requests(cloud):
    def asking(name, state, count=1, **status):
        nodes = {"multisliceParams": {"nodeCount": count}} if count > 1 else {"nodeId": name}
        labels = {"team": "text"} if count > 1 else {}
        wanted = {"acceleratorType": "v6e-16", "labels": labels, "metadata": {"startup-script": "the-secret"}}
        return queued(name, state, nodes | {"node": wanted}, **status)

    born = time.strftime("%Y-%m-%dT%H:%M:%S.123456789Z", time.gmtime(time.time() - 3.5 * 3600))
    window = {"queueingPolicy": {"validUntilTime": SOON}, "createTime": born, "reservationName": "r"}
    cloud.add(asking("waits", "WAITING_FOR_RESOURCES", 2) | window)
    cloud.add(asking("failed", "FAILED", failedData={"error": {"message": "no room\x1b for the-secret"}}))
    cloud.add(asking("taken", "SUSPENDED", stateInitiator="SERVICE") | {"spot": {}})


def test_queued_resources_with_their_reasons_and_a_total(tpuctl, requests):
    lines = [" ".join(line.split()) for line in tpuctl("list").lines]
    assert lines[4:] == [
        "QUEUED_RESOURCE ZONE STATE TYPE SLICES CHIPS TIER AGE DEAD REASON",
        rf"failed {ZONE} FAILED v6e-16 1 16 on-demand - dead no room\x1b for (hidden)",
        f"taken {ZONE} SUSPENDED v6e-16 1 16 spot - dead the service took its TPU back",
        f"waits {ZONE} WAITING_FOR_RESOURCES v6e-16 2 32 reserved 3h - it waits for capacity until {SOON}",
        "",
        "total: 2 TPUs with 16 chips, of which 16 are ready; 1 request waiting for 32 chips",
        "dead: 2, holding the quota of 32 chips for nothing; "
        "`tpuctl delete --dead --source tpu --project demo --zone us-east5-a` clears that",
    ]
    assert tpuctl("list -o names").lines == ["eval", "train"]


def test_a_queued_resource_in_json_and_the_filters(tpuctl, requests):
    (row,) = tpuctl("list --state failed,waiting_for_resources --label team -o json").json["queued_resources"]
    assert row.pop("created") and row == {
        "name": "waits",
        "project": "demo",
        "zone": ZONE,
        "state": "WAITING_FOR_RESOURCES",
        "reason": f"it waits for capacity until {SOON}",
        "accelerator_type": "v6e-16",
        "topology": "4x4",
        "nodes": ["waits-0", "waits-1"],
        "labels": {"team": "text"},
        "chips": 32,
        "tier": "reserved",
        "dead": False,
    }


def test_tpus_are_listed_where_queued_resources_may_not_be(tpuctl, cloud):
    cloud.add(Fault(403), name=NODES.replace("nodes", "queuedResources"))
    result = tpuctl("list -o names")
    assert result.lines == ["eval", "train"] and "queued resources are left out" in result.err
