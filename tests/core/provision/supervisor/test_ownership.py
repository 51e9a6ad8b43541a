"""Only the very TPU that was seen is deleted, and never a later one of its name."""

import pytest

from tests.support.cloud import Fault
from tests.support.world import MARK, ZONES, Crash, World, throw

A = ZONES[0]
LABELS = {"tpuctl-owner": "x-1", "tpuctl-give-back": MARK}
either_kind = pytest.mark.parametrize("queued", [False, True], ids=["node", "queued resource"])


def with_a_tpu(queued):
    world = World(seconds=lambda state: 60 if state in ("STARTING", "DELETING") else 0, no_queue=not queued)
    tpu = world.service.add("train", queued=queued, labels=LABELS)
    world.service.advance()
    return world, tpu


def with_a_dead_tpu(queued):
    world, _ = with_a_tpu(queued)
    world.service.stuck = {"ACTIVE"}  # so that a request keeps its dead slice
    world.service.preempt(world.node())
    return world


@either_kind
def test_delete_removes_what_it_showed(queued):
    world, _ = with_a_tpu(queued)
    assert world.delete() is None and world.service.states() == {}


@either_kind
def test_delete_leaves_a_replacement(queued):
    world, shown = with_a_tpu(queued)
    assert world.delete(lambda: world.service.replace(shown)) is None and world.service.writes == []


@pytest.mark.parametrize("same", [{"id": "7"}, {"createTime": "2026-03-14T09:00:00Z"}], ids=["id", "time"])
def test_either_the_time_or_the_id_tells_two_nodes_apart(same):
    world, shown = with_a_tpu(queued=False)
    shown.status, world.service.describe = same, lambda node: same
    assert world.delete(lambda: world.service.replace(shown)) is None and world.service.writes == []


@either_kind
def test_a_delete_that_failed_is_not_repeated_on_a_replacement(queued):
    world, shown = with_a_tpu(queued)
    world.service.faults["DELETE"] = [(Fault(400), False)]
    world.when(lambda: not world.service.faults["DELETE"], lambda: world.service.replace(shown))
    assert world.delete() is None and (world.script, world.service.writes) == ([], [])


@either_kind
def test_dead_removes_one_that_is_still_dead(queued):
    world = with_a_dead_tpu(queued)
    assert world.delete(dead=True) is None and world.service.states() == {}


@pytest.mark.parametrize(("queued", "state"), [(False, "READY"), (False, "STARTING"), (True, "READY")])
def test_dead_leaves_one_that_was_revived(queued, state):
    world = with_a_dead_tpu(queued)
    assert world.delete(lambda: world.service.revive(world.node(), state), dead=True) is None
    assert world.service.writes == []


@either_kind
def test_a_run_does_not_delete_a_replacement_that_copied_its_labels(queued):
    world = World(no_queue=not queued)
    world.when(lambda: world.starts, lambda: world.service.replace(world.node()))
    assert "was deleted, and not by this run" in str(world.run()) and world.service.sent() == [f"POST {A}"]
    assert "still exists" in world.said[-1]


@either_kind
@pytest.mark.parametrize("owner", ["x-1", "y-1"], ids=["copied", "made by the same command elsewhere"])
def test_nor_one_that_replaced_what_it_adopted(queued, owner):
    world, adopted = with_a_tpu(queued)
    world.when(lambda: world.starts, lambda: world.service.replace(adopted).labels.update({"tpuctl-owner": owner}))
    assert "was deleted, and not by this run" in str(world.run()) and world.service.writes == []


def test_a_second_node_from_a_request_that_was_sent_twice_is_deleted():
    world, delayed = World(no_queue=True, seconds=lambda state: 2), []
    world.service.zones[A].has_capacity = False

    def exchange(method, arrive, deadline):
        if method == "POST" and not delayed:
            delayed.append(arrive)
            return Fault(503)
        return arrive()

    def arrive_late():
        world.service.zones[A].has_capacity = True
        delayed[0]()

    world.exchange = exchange
    world.when(lambda: world.service.writes and not world.service.resources, arrive_late)
    world.run()
    assert (world.service.sent(), world.service.states()) == ([f"POST {A}", f"POST {A}", f"DELETE {A}"], {})


def test_a_slice_that_outlasts_its_request_is_waited_for():
    world = World()

    def outlast():
        node = world.node()
        node.request.nodes, node.due = [], world.clock.now + 60

    world.when(lambda: "DELETING" in world.service.states().values(), outlast)
    assert world.run() is None and world.service.resources == {}


@pytest.mark.parametrize("upset", [None, "lost reply", "crash", "preemption", "no capacity"])
def test_a_request_that_does_not_echo_its_labels_is_still_ours(upset):
    world = World()
    world.service.echoes_labels = False
    world.service.faults["POST"] = [(Fault(503), True)] * (upset == "lost reply")
    world.service.zones[A].has_capacity = upset != "no capacity"
    if upset == "preemption":
        world.when(lambda: world.starts, lambda: world.service.preempt(world.node()))
    if upset == "crash":
        world.when(lambda: world.starts, lambda: throw(Crash()))
        assert isinstance(world.run(), Crash)
    assert (world.run() is None, world.service.states()) == (upset != "no capacity", {})
