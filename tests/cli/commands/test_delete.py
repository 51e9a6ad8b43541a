import os

import pytest

from tests.support.cloud import ZONE, Fault


def test_names_in_any_state_and_one_that_is_gone(tpuctl, service):
    service.add("direct", queued=False)
    service.add("multi", slices=2)
    service.add("request").body["tpu"]["nodeSpec"][0]["nodeId"] = "its-node"
    service.add("elsewhere", "z-2")
    assert "--yes" in tpuctl.fails(2, "delete direct")
    assert "one of the 2 slices" in tpuctl.fails(2, "delete direct multi-1 --yes") and service.writes == []
    error = tpuctl.fails(2, "delete direct multi-0 multi-1 its-node elsewhere --yes")
    assert service.states() == {"z-2/elsewhere": "ACTIVE"} and len(service.writes) == 3
    assert (
        "queued resource elsewhere in z-2 is ACTIVE" in error
        and "`tpuctl delete elsewhere --project demo --zone z-2`" in error
    )
    assert tpuctl("delete direct --yes").out == ""


def test_a_name_in_several_zones_or_in_one_out_of_reach(tpuctl, cloud, service):
    for zone in ("z-1", "z-2"):
        service.add("twin", zone)
    assert "z-2/queuedResources/twin" in tpuctl.fails(2, "delete twin --all-zones --yes")
    tpuctl("delete twin --zone z-2,z-3 --yes")
    cloud.routes = {"GET .*/-/nodes": lambda *_: {"unreachable": ["z-3"]}} | cloud.routes
    tpuctl.fails(7, "delete other --all-zones --yes")
    tpuctl("delete other --zone us-east5 --yes")
    assert list(service.states()) == ["z-1/twin"]


def test_dead_takes_just_what_list_marks(tpuctl, service):
    names = ["preempted", "suspended", "active", "partly", "stopped", "live"]
    for name in names:
        service.add(name, queued=name in names[1:4], slices=1 + (name == "partly"))
    service.find("stopped").state = "STOPPED"
    service.preempt(service.find("suspended", "nodes"))
    service.states()
    service.stuck = {"ACTIVE"}
    for name in ("preempted", "active", "partly-1"):
        service.preempt(service.find(name, "nodes"))
    listing = tpuctl("list -o json").json
    assert {row["name"] for row in listing["tpus"] + listing["queued_resources"] if row["dead"]} == set(names[:3])
    assert len(tpuctl("delete --dead --dry-run").json["requests"]) == 3 and service.writes == []
    service.shows_active_while_forced, service.seconds = True, lambda state: 0.2
    assert tpuctl("delete --dead --yes").err.count("is deleted") == 3
    assert list(service.states()) == [f"{ZONE}/{name}" for name in names[3:]]


@pytest.mark.parametrize(("answer", "code", "left"), [("y", 0, 0), ("", 2, 1)])
def test_on_a_terminal_it_asks(tpuctl, service, answer, code, left):
    service.add("train")
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    result = tpuctl.on_terminal("delete train", stdin=theirs)
    os.close(ours), os.close(theirs)
    assert (result[0], len(service.states())) == (code, left)
    assert f"train in {ZONE}: v5p-16, ACTIVE, in project demo" in result[1]


def deleted_after(tpuctl, arguments, meanwhile):
    """The exit code of a delete whose question is answered with yes once `meanwhile` has happened."""
    ours, theirs = os.openpty()
    process = tpuctl.start("delete", arguments, stdin=theirs)
    assert any("in project demo" in line for line in process.stderr)
    meanwhile()
    os.write(ours, b"y\n")
    code = process.wait(30)
    os.close(ours), os.close(theirs)
    return code


@pytest.mark.parametrize("queued", [False, True])
def test_one_that_is_replaced_during_the_question_is_left(tpuctl, service, queued):
    shown = service.add("train", queued=queued)
    assert deleted_after(tpuctl, "train", lambda: service.replace(shown)) == 0 and service.writes == []


def test_a_dead_one_that_is_started_during_the_question_is_left(tpuctl, service):
    for name in ("started", "dead"):
        service.add(name, queued=False)
        service.preempt(service.find(name))
    assert deleted_after(tpuctl, "--dead", lambda: service.revive(service.find("started"))) == 0
    assert service.states() == {f"{ZONE}/started": "READY"}


def test_what_could_not_be_deleted_is_named(tpuctl, service):
    service.add("refused")
    service.states()
    service.stuck = {"PROVISIONING"}
    service.add("slow")
    service.faults["DELETE"] = [(Fault(403, "Permission 'tpu.nodes.delete' denied"), False)]
    error = tpuctl.fails(4, "delete refused slow --yes --timeout 0.5")
    assert error.count("still exists") == 2 and "cannot be deleted until" in error and "roles/tpu.admin" in error
    assert service.writes == []


@pytest.mark.parametrize("arguments", ["--yes", "a --dead --yes", "a/b --yes"])
def test_it_never_guesses_a_name(tpuctl, cloud, arguments):
    tpuctl.fails(2, f"delete {arguments}", env={"TPU_NAME": "train"})
    assert cloud.seen == []
