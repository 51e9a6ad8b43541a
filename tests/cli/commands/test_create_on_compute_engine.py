"""`create`, `list` and `delete` with two APIs, regions, and lists of types."""

import re

import pytest

from tests.support.cloud import HANG, ZONE, Fault
from tests.support.command import wait_until
from tests.support.compute import FORBIDDEN, SWITCHED_OFF
from tests.support.compute_service import GROUPS, METRIC, POLICIES, TEMPLATES, VMS
from tests.support.tpu_service import NO_CAPACITY, Zone

CENTRAL = "us-central1-b"


@pytest.mark.parametrize(("kind", "collection"), [("tpu7x-8", VMS), ("tpu7x-32", GROUPS)])
def test_tpu7x_is_made_found_and_deleted_with_the_same_flags(tpuctl, service, engine, kind, collection):
    name = f"projects/demo/zones/{CENTRAL}/{collection}/train"
    for given in ("train --zone us-central1", name):
        assert tpuctl(f"create {given} -t {kind} --spot --wait").out == f"{name}\n"
    (tpu,) = tpuctl("resolve train --zone us-central1 -o json").json["slices"]
    assert (tpu["accelerator_type"], tpu["zone"]) == (kind, CENTRAL)
    assert tpuctl("list --zone us-central1 --source compute -o names").lines == ["train"]
    assert "it is spot, not on-demand" in tpuctl.fails(2, f"create train -t {kind} --zone any")
    assert len(tpuctl(f"delete {name} --dry-run").json["requests"]) == len(engine.writes)
    tpuctl("delete train --zone us-central1 --yes")
    assert (engine.states(), service.writes) == ({}, [])


def test_a_list_of_types_goes_through_both_apis_and_ends_in_a_table(tpuctl, service, engine):
    engine.zones |= {CENTRAL: Zone(quota=0), "europe-west2-a": Zone(has_capacity=False)}
    service.zones |= {ZONE: Zone(False, NO_CAPACITY), "us-east5-b": Zone(refusal=Fault(404, "Reservation not found"))}
    service.zones["europe-west4-a"].closed = Fault(
        403, "Location europe-west4-a is not found or access is unauthorized."
    )
    command = "create train -t tpu7x-8,v6e-16,v4-8 --spot --zone any --wait"
    error = tpuctl.fails(5, command)
    rows = [
        re.split("  +", line.strip()) for line in error.partition("error: no TPU could be had\n")[2].splitlines()[1:-1]
    ]
    assert [(kind, zone, reason[:16]) for kind, zone, reason in rows] == [
        ("tpu7x-8", CENTRAL, "no quota of comp"),
        ("tpu7x-8", "us-central1-c", "no quota of comp"),
        ("tpu7x-8", "europe-west2-a", "Waiting for reso"),
        ("v6e-16", ZONE, "There is no more"),
        ("v6e-16", "us-east5-b", "Reservation not "),
    ]
    assert (
        METRIC in rows[0][2] and "warning: no zone offers v4-8" in error and not {**engine.states(), **service.states()}
    )
    del service.zones["us-east5-b"]
    assert tpuctl(command).out == "projects/demo/locations/us-east5-b/queuedResources/train\n"
    engine.zones.clear(), engine.writes.clear()
    tpuctl(command)
    assert engine.writes == [] and len(service.states()) == 1


def test_an_alias_may_have_a_list_of_types_and_a_region(tpuctl, service):
    tpuctl.env["TPUCTL_ZONE"] = None
    tpuctl.configure("clusters: {train: {type: [v6e-8, v5p-8], zone: us-east5}}")
    assert "/us-east5-b/" in tpuctl("create train").out
    assert len(tpuctl("resolve train -o hosts").lines) == 1
    assert "no zone of europe-west4 offers" in tpuctl.fails(2, "create train --zone europe-west4")
    tpuctl("delete train --yes")
    assert service.states() == {}


def test_a_name_that_the_other_api_has_is_not_made_twice(tpuctl, service, engine):
    service.add("old")
    engine.add("new")
    assert "its type is v5p-16" in tpuctl.fails(2, "create old -t tpu7x-8")
    assert tpuctl("create new -t v5p-16").out == f"projects/demo/zones/{ZONE}/{GROUPS}/new\n"
    assert engine.writes == service.writes == []
    engine.faults["GET"] = [(FORBIDDEN, False)] * 9
    tpuctl("create other -t v5p-16")


def crashed_after(tpuctl, engine, writes):
    engine.faults["POST"] = [(None, True)] * (writes - 1) + [(HANG, True)]
    killed = tpuctl.start("create train -t tpu7x-16", env={"XDG_STATE_HOME": str(tpuctl.folder / "elsewhere")})
    wait_until(lambda: len(engine.writes) == writes)
    killed.kill(), killed.wait()


@pytest.mark.parametrize(
    ("writes", "command"),
    [(1, "delete train --yes"), (2, "delete train --all-zones --yes"), (2, "delete --dead --yes")],
)
def test_what_a_crash_leaves_is_listed_and_deleted(tpuctl, engine, writes, command):
    crashed_after(tpuctl, engine, writes)
    assert f"train in {ZONE} (LEFTOVER)" in tpuctl("list").err
    (row,) = tpuctl("list --source compute -o json").json["tpus"]
    assert (row["name"], row["zone"], row["dead"], row["chips"]) == ("train", ZONE, True, 0)
    assert tpuctl(command).err.count("is deleted") == writes and engine.states() == {}


@pytest.mark.parametrize("writes", [2, 3])
def test_or_is_completed_by_the_next_create(tpuctl, engine, writes):
    crashed_after(tpuctl, engine, writes)
    tpuctl("create train -t tpu7x-16 --wait")
    assert (
        sorted(engine.states().values()) == ["ACTIVE", "READY", "READY"]
        and engine.sent().count(f"POST {GROUPS} {ZONE}") == 1
    )


def test_a_template_or_a_policy_that_is_not_ours_is_never_deleted(tpuctl, engine):
    engine.add("train")
    tpuctl("delete train --yes")
    theirs = {f"{TEMPLATES}/train": "READY", f"{POLICIES}/train": "READY"}
    assert engine.states() == theirs
    tpuctl("create train -t tpu7x-16")
    for part in engine.parts():
        part.body["description"] = part.body.get("description", "").replace("name=train", "name=copied")
    tpuctl("delete train --yes"), tpuctl("delete --dead --yes")
    assert len(engine.parts()) == 4 and engine.wholes() == []
    assert "is not tpuctl's to replace" in tpuctl.fails(2, "create train -t tpu7x-16")


def test_a_vm_with_no_tpus_or_of_a_group_is_never_deleted(tpuctl, engine):
    engine.add("web", hosts=1, machine="e2-medium")
    group = engine.add("train")
    engine.states()
    assert "nothing in zone" in tpuctl("delete web --yes").err
    assert "is in the way" in tpuctl.fails(2, "create web -t tpu7x-8")
    assert "Name the group: train" in tpuctl.fails(2, "delete --yes", group.nodes[0].name) and engine.writes == []


def test_dead_takes_only_what_google_ended_of_ours(tpuctl, engine):
    for name in ("preempted", "stopped", "live"):
        tpuctl(f"create {name} -t tpu7x-16 --spot")
    engine.add("theirs", spot=True)
    engine.states()
    engine.stop(engine.find("stopped").nodes[0])
    for name in ("preempted", "theirs"):
        engine.preempt(engine.find(name).nodes[0])
    assert [row["name"] for row in tpuctl("list --source compute -o json").json["tpus"] if row["dead"]] == ["preempted"]
    tpuctl("delete --dead --yes")
    assert {each.name for each in engine.wholes()} == {"stopped", "live", "theirs"} and len(engine.parts()) == 6


def test_delete_names_what_it_leaves_and_fails_only_if_it_deleted_nothing(tpuctl, service, engine):
    service.add("train")
    engine.add("train"), engine.add("far", CENTRAL, hosts=1)
    service.add("dead", "z-2", queued=False), service.preempt(service.find("dead"))
    assert f"warning: group train in {ZONE} has that name too" in tpuctl("delete train --yes").err
    assert f"`tpuctl delete train --project demo --zone {ZONE} --source compute`" in tpuctl.fails(
        2, "delete train --source tpu --yes"
    )
    assert f"VM far in {CENTRAL} is RUNNING" in tpuctl.fails(2, "delete far --yes")
    assert "is left PREEMPTED" in tpuctl("delete dead --yes").err
    tpuctl(f"delete projects/demo/zones/{ZONE}/instances/far --yes")
    assert engine.writes == [] and list(service.states()) == ["z-2/dead"]


def test_delete_with_one_api_out_of_reach(tpuctl, cloud, service, engine):
    engine.add("train", hosts=1)
    engine.faults["GET"] = [(Fault(503, headers={"Retry-After": "600"}), False)] * 99
    tpuctl.fails(7, "delete train --yes")
    engine.faults["GET"] = [(FORBIDDEN, False)] * 99
    assert "one source was not searched" in tpuctl("delete train --yes").err
    engine.faults.clear()
    cloud.routes = {"GET /v2/.*": lambda *_: SWITCHED_OFF} | cloud.routes
    for _ in range(2):
        assert "warning" not in tpuctl("delete train --yes").err and engine.states() == {}


@pytest.mark.parametrize(
    ("options", "told_of"),
    [
        ("", ["far", "queued", "here", "there"]),
        (f"--zone {ZONE}", ["here"]),
        ("--all-zones", ["here", "there"]),
        ("--source tpu", ["far", "queued"]),
        ("--source compute", ["there"]),
        ("--zone us-east5 --source tpu", []),
        ("--all", []),
    ],
)
def test_list_tells_of_what_a_default_hides(tpuctl, service, engine, options, told_of):
    service.add("near"), service.add("far", "europe-west4-a"), service.states()
    service.stuck = {"WAITING_FOR_RESOURCES"}
    service.add("queued", "europe-west4-a")
    engine.add("here", hosts=1), engine.add("there", CENTRAL)
    result = tpuctl("list -o names", options)
    assert sorted(re.findall(r"(\w+) in [\w-]+ \(", result.err)) == sorted(told_of) and not set(told_of) & set(
        result.lines
    )
