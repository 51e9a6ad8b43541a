"""Listing Compute Engine, alone and beside the other sources."""

import pytest

from tests.support.cloud import ZONE, node
from tests.support.compute import FORBIDDEN, REGION, SECRET, SWITCHED_OFF, Group, vm
from tpuctl import core


@pytest.fixture(autouse=True)
def fleet(cloud, compute):
    compute.page_size = 4
    cloud.add(node("old"))
    compute.add(vm("one", machine="ct6e-standard-8t", scheduling={"provisioningModel": "SPOT"}, labels={"team": "a"}))
    compute.add(vm("far", zone="europe-west4-a", status="TERMINATED"))
    compute.add(vm("cpu", machine="e2-medium"))
    compute.add(Group("train"))
    compute.add(Group("web", 2, None, machine="e2-medium"))
    compute.add(Group("fleet", 1, None))
    compute.add(Group("next-door", 2, "2x4", scope=f"regions/{REGION}", zone="us-east5-b"))
    compute.add(Group("waiting", scheduling={"provisioningModel": "FLEX_START"})).vms.clear()
    nodes = compute.add(Group("gke-slice", 2, "2x4", metadata={"kube-labels": SECRET})).vms
    for each, name in zip(nodes, ("gke-slice-aa", "gke-slice-zz"), strict=True):
        each["name"] = name


def listed(tpuctl, zone=None, **options):
    return core.list_tpus(core.TpuQuery(zone=zone), tpuctl.settings(), **options)


def test_one_row_for_each_slice(tpuctl, compute):
    result = tpuctl("list --source compute -o json")
    columns = ("name", "state", "accelerator_type", "workers", "chips", "tier", "dead")
    assert [tuple(map(row.get, columns)) for row in result.json["tpus"]] == [
        (compute.groups[2].names[0], "RUNNING", "v6e-4", 1, 4, "on-demand", False),
        ("one", "RUNNING", "v6e-8", 1, 8, "spot", False),
        ("train", "ACTIVE", "v6e-16", 4, 16, "on-demand", False),
        ("waiting", "PENDING", "v6e-16", 4, 16, "flex-start", False),
    ]
    assert "GKE has 2 TPU VMs" in result.err and SECRET not in result.out + result.err


def test_zones_and_filters(tpuctl, compute):
    compute.unreachable = ["zones/far-east1-a"]

    def names(zone=None, **options):
        return [tpu.name for tpu in listed(tpuctl, zone, **options).tpus if not tpu.name.startswith("fleet")]

    assert names() == ["old"]
    assert names("us-east5-b", sources=["compute"]) == ["next-door"]
    assert names(sources=["compute", "tpu"], states=["ready"]) == ["old", "one", "train"]
    assert names("-", sources=["compute"], states=["terminated"]) == ["far"]
    assert names(sources=["compute"], labels={"team": None}) == ["one"]
    assert listed(tpuctl, "-", sources=["compute"]).unreachable == ("far-east1-a",)


def test_everything_counts_a_gke_node_once(tpuctl, kubectl):
    result = tpuctl("list --all -o json")
    pools = {row["name"]: row["chips"] for row in result.json["tpus"] if row["name"].startswith("nodepool/")}
    assert pools == {"nodepool/repairing": 8, "nodepool/singles": 16, "nodepool/slice": 8}
    assert [line for line in result.err.splitlines() if "job/split is left out" not in line] == []
    assert result.json["total"]["chips"] == 8 + (4 + 8 + 16 + 16 + 4 + 8) + 32
    assert tpuctl("list --all -o csv").lines[0].endswith("maintenance,source,phase,slices")


def test_everything_within_reach(tpuctl, cloud, compute):
    (tpuctl.folder / "bin/kubectl").unlink()
    tpuctl.env["PATH"] = str(tpuctl.folder / "bin")
    cloud.routes["GET /v2/.*"] = lambda *_: SWITCHED_OFF
    listing = listed(tpuctl, everywhere=True)
    assert {tpu.source for tpu in listing.tpus} == {"compute"} and len(listing.notes) == 1
    compute.faults[""] = FORBIDDEN
    with pytest.raises(core.AccessError):
        listed(tpuctl, everywhere=True)
    del cloud.routes["GET /v2/.*"]
    assert "the source compute is left out" in listed(tpuctl, everywhere=True).notes[0]
    with pytest.raises(core.AccessError):
        listed(tpuctl, sources=["tpu", "compute"])


def test_a_row_that_makes_no_sense_is_left_out(tpuctl, compute):
    compute.vms[0]["networkInterfaces"] = []
    listing = listed(tpuctl, ZONE, sources=["compute"])
    assert len(listing.tpus) == 3 and "one is left out" in listing.notes[0]
