"""Why a job died, and what follows."""

import pytest

from tests.support.cloud import Fault, html
from tests.support.world import ZONES, World
from tpuctl.core.base.errors import GoneError, NotReadyError, WorkerError

A, B, C = ZONES


def at_start(world, number, happens):
    world.when(lambda: len(world.starts) == number, lambda: happens(world.node()))


@pytest.mark.parametrize("spec", [{}, {"no_queue": True}, {"slices": 2}])
def test_each_preemption_goes_on_in_the_next_zone(spec):
    world = World(ZONES, spot=True, **spec)
    for number in (1, 2, 3):
        at_start(world, number, world.service.preempt)
    assert world.run() is None and world.starts == [A, B, C, A] and world.service.states() == {}
    assert world.service.sent() == [f"{method} {zone}" for zone in world.starts for method in ("POST", "DELETE")]


@pytest.mark.parametrize("even_while_forced", [False, True])
def test_a_request_that_stays_active_with_a_preempted_slice(even_while_forced):
    world = World(slices=2)
    world.service.stuck, world.service.shows_active_while_forced = {"ACTIVE"}, even_while_forced
    at_start(world, 1, world.service.preempt)
    assert world.run() is None and world.starts == [A, A]


@pytest.mark.parametrize(("lag", "kind"), [(24, type(None)), (31, WorkerError)])
def test_the_api_has_a_grace_period_to_report_a_preemption(lag, kind):
    world = World(seconds=lambda state: lag if state == "going down" else 1)
    at_start(world, 1, world.service.preempt)
    assert type(world.run()) is kind


def test_a_failure_is_judged_within_30_seconds_and_not_retried():
    world, times = World(goal={"delete_after": None}), []
    world.deaths = 9
    world.when(lambda: world.deaths < 9, lambda: times.append(world.clock.now))
    assert isinstance(world.run(), WorkerError) and len(world.starts) == 1 and 20 < world.clock.now - times[0] <= 30


@pytest.mark.parametrize(
    ("retries", "max_preemptions", "kind", "starts"),
    [(2, 2, type(None), 5), (1, 9, WorkerError, 4), (9, 1, GoneError, 2)],
)
def test_preemptions_and_failures_have_a_budget_each(retries, max_preemptions, kind, starts):
    world = World(goal={"retries": retries, "max_preemptions": max_preemptions})
    world.deaths = 2
    for number in (1, 2):
        at_start(world, number, world.service.preempt)
    assert (type(world.run()), len(world.starts), world.service.states()) == (kind, starts, {})


@pytest.mark.parametrize("state", ["REPAIRING", "RESTARTING", "UNKNOWN", "SOMETHING_NEW", "maintenance"])
def test_repair_and_maintenance_are_waited_out_on_neither_budget(state):
    world = World(seconds=lambda state: 600 if state == "REPAIRING" else 1, goal={"max_preemptions": 0})

    def upset(node):
        world.service.repair(node)
        node.status = (
            {"state": "READY", "health": "UNHEALTHY_MAINTENANCE"} if state == "maintenance" else {"state": state}
        )
        world.when(lambda: node.is_up, node.status.clear)

    at_start(world, 1, upset)
    assert world.run() is None and world.starts == [A, A] and world.service.sent() == [f"POST {A}", f"DELETE {A}"]


def test_a_tpu_that_fails_under_every_start_is_given_up_after_100_repairs():
    world = World(seconds=lambda state: 15 if state == "REPAIRING" else 1)
    world.on_start = lambda nodes: len(world.starts) > 101 or world.service.repair(nodes[0])
    ending = world.run()
    assert isinstance(ending, NotReadyError) and "after 100 repairs" in str(ending)
    assert (len(world.starts), world.service.states()) == (101, {})


def test_a_repair_without_end_deletes_nothing_unasked():
    world = World(goal={"delete_after": None})
    world.service.stuck = {"REPAIRING"}
    at_start(world, 1, world.service.repair)
    assert isinstance(world.run(), NotReadyError) and world.service.sent() == [f"POST {A}"]


@pytest.mark.parametrize("fault", [Fault(503), Fault(403), html(404)])
def test_an_api_that_cannot_be_read_is_no_preemption(fault):
    world = World(goal={"delete_after": None})
    world.deaths = 1
    world.when(lambda: world.starts, lambda: world.service.faults["GET"].extend([(fault, False)] * 999))
    assert isinstance(world.run(), WorkerError) and world.service.sent() == [f"POST {A}"]


@pytest.mark.parametrize(("spec", "which"), [({}, "slice"), ({}, "whole"), ({"no_queue": True}, "whole")])
def test_what_a_person_deleted_is_not_made_again(spec, which):
    world = World(goal={"retries": 9}, **spec)
    at_start(
        world, 1, lambda node: world.service.delete_as_a_person(node if which == "slice" else node.request or node)
    )
    assert isinstance(world.run(), GoneError) and world.service.sent().count(f"POST {A}") == 1
    assert world.service.states() == {}


def test_nor_is_what_a_person_put_in_its_place_used_or_deleted():
    world = World(no_queue=True)

    def replace(node):
        node.is_up = False
        del world.service.resources[node.key]
        world.service.add("train", queued=False)

    at_start(world, 1, replace)
    assert isinstance(world.run(), GoneError) and world.service.sent() == [f"POST {A}"]


def test_the_end_of_flex_start_is_no_preemption():
    world = World(flex_start=3600)
    at_start(world, 1, world.service.preempt)
    assert "time is up" in str(world.run()) and world.service.sent() == [f"POST {A}", f"DELETE {A}"]


@pytest.mark.parametrize(("labels", "kind", "left"), [({}, GoneError, 1), ({"tpuctl-owner": "x-1"}, type(None), 0)])
def test_one_that_was_found_is_replaced_only_if_tpuctl_made_it(labels, kind, left):
    world = World()
    world.service.add("train", labels=labels)
    at_start(world, 1, world.service.preempt)
    assert (type(world.run()), len(world.service.states()), bool(world.service.writes)) == (kind, left, not left)
