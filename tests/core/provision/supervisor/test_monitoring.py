"""Why a job died, and what follows."""

import math
from collections import defaultdict

import pytest

from tests.support.cloud import Fault, html
from tests.support.tpu_service import NO_CAPACITY, Zone
from tests.support.world import ZONES, World
from tpuctl.core.base.errors import ApiError, GoneError, NotReadyError, WorkerError
from tpuctl.core.gcp.faults import UnreachableError

A, B, C = ZONES
WITHOUT_END = {"recovers_without_end": True}
OFFLINE = UnreachableError("no route")


def at_start(world, number, happens):
    world.when(lambda: len(world.starts) == number, lambda: happens(world.node()))


def first(world):
    return world.machines.jobs[-1].processes[0].machine


def notice(world, status, kind="preemption", seconds=30):
    """Rank 0 exits at once, and rank 1 takes longer than the grace period to save."""
    job = world.machines.jobs[-1]
    job.status_on_term, job.saves_in = status, (0, 18)
    world.machines.give_notice(first(world), kind, seconds)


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


@pytest.mark.parametrize(("lag", "kind"), [(55, type(None)), (175, type(None)), (200, WorkerError)])
def test_the_api_has_three_minutes_for_a_worker_that_went_without_a_word(lag, kind):
    world = World(seconds=lambda state: lag if state == "going down" else 1, slices=2)
    at_start(world, 1, world.service.preempt)
    assert type(world.run()) is kind


@pytest.mark.parametrize("status", [0, 1, 143])
@pytest.mark.parametrize("spec", [{}, {"no_queue": True}, {"slices": 2}])
def test_a_notice_is_a_preemption_whatever_the_status_and_however_late_the_api(status, spec):
    world, stopped = World(seconds=lambda state: 900 if state == "going down" else 1, spot=True, **spec), []
    world.machines.on_stop = stopped.append
    at_start(world, 1, lambda _: notice(world, status))
    assert (world.run(), world.work_left, len(world.starts), world.driver.state.preemptions) == (None, 0, 2, 1)
    assert stopped == []


def test_a_failure_on_healthy_workers_is_judged_within_seconds_and_not_retried():
    world, times = World(goal={"delete_after": None}), []
    world.deaths = 9
    world.when(lambda: world.deaths < 9, lambda: times.append(world.clock.now))
    assert isinstance(world.run(), WorkerError) and len(world.starts) == 1 and world.clock.now - times[0] <= 10


@pytest.mark.parametrize("kind", ["reboot", "maintenance"])
def test_a_reboot_that_the_api_never_shows_starts_the_job_again(kind):
    world = World(goal={"max_preemptions": 0})
    at_start(world, 1, lambda node: notice(world, 0, kind) if kind != "reboot" else world.machines.reboot(first(world)))
    assert (world.run(), world.starts, world.service.sent()) == (None, [A, A], [f"POST {A}", f"DELETE {A}"])


def test_the_job_is_not_started_again_while_a_notice_of_maintenance_stands():
    world = World(goal=WITHOUT_END)
    at_start(world, 1, lambda _: notice(world, 0, "maintenance", 2000))
    assert (world.run(), world.starts) == (None, [A, A]) and world.clock.now > 2000


@pytest.mark.parametrize("seconds", [60, 10 * 3600])
def test_a_client_that_is_offline_changes_nothing(seconds):
    world = World(goal=WITHOUT_END)

    def go_offline(_):
        world.machines.offline_until, exchange = world.clock.now + seconds, world.exchange
        world.exchange = lambda *args: exchange(*args) if world.clock.now >= world.machines.offline_until else OFFLINE

    at_start(world, 1, go_offline)
    assert (world.run(), world.starts, world.service.states()) == (None, [A], {})


def test_with_a_timeout_an_offline_client_gives_up_and_deletes_nothing_under_the_job():
    world = World(goal={"timeout": 100})
    world.work_left = 10_000
    at_start(world, 1, lambda _: setattr(world.machines, "offline_until", math.inf))
    world.when(lambda: True, lambda: world.service.faults["GET"].extend([(Fault(503), False)] * 30))
    assert isinstance(world.run(), ApiError) and world.service.sent() == [f"POST {A}"] and world.machines.running()
    assert "may still be running on it" in world.said[-1]


@pytest.mark.parametrize(
    "shortage", [{"has_capacity": False}, {"has_capacity": False, "failure": NO_CAPACITY}, {"quota": 0}]
)
@pytest.mark.parametrize("no_queue", [False, True])
@pytest.mark.parametrize(("goal", "kind"), [(WITHOUT_END, type(None)), ({"timeout": 1900}, NotReadyError)])
def test_after_a_preemption_the_wait_has_no_end_but_a_given_timeout(shortage, no_queue, goal, kind):
    world = World(ZONES[:2], goal=goal, spot=True, no_queue=no_queue)

    def run_out(node):
        world.service.preempt(node)
        world.service.zones = defaultdict(lambda: Zone(**shortage))

    at_start(world, 1, run_out)
    world.when(lambda: world.clock.now > 4000, lambda: setattr(world.service, "zones", defaultdict(Zone)))
    assert (type(world.run()), world.service.states()) == (kind, {}) and 1900 < world.clock.now < 4300
    assert any(("as long as it takes" if goal is WITHOUT_END else "up to 1900 s") in line for line in world.said)
    assert len(world.service.writes) < 200


@pytest.mark.parametrize("has_notice", [False, True])
def test_a_node_that_vanishes_is_replaced_only_on_a_workers_word(has_notice):
    world = World(no_queue=True, spot=True)
    at_start(world, 1, lambda _: has_notice and world.machines.give_notice(first(world), signals=False))
    world.when(
        lambda: world.machines.jobs[0].processes[0].written > 6, lambda: world.service.delete_as_a_person(world.node())
    )
    ending = world.run()
    assert len(world.starts) == 1 + has_notice
    assert ending is None if has_notice else "Google may have taken it back" in str(ending)


@pytest.mark.parametrize(
    ("retries", "max_preemptions", "kind", "starts"),
    [(2, 2, type(None), 5), (1, 9, WorkerError, 4), (9, 1, GoneError, 2)],
)
def test_preemptions_and_failures_have_a_budget_each(retries, max_preemptions, kind, starts):
    world = World(goal={"retries": retries, "max_preemptions": max_preemptions})
    for number in (1, 2):
        at_start(world, number, world.service.preempt)
    at_start(world, 3, lambda _: setattr(world, "deaths", 2))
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


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize(("taken_at", "starts"), [(20, 2), (2800, 2), (3500, 1), (3700, 1)])
def test_flex_start_is_preempted_only_well_before_its_end(is_stated, taken_at, starts):
    world = World(flex_start=7200 if is_stated else 3600)
    if is_stated:
        world.service.describe = lambda _: {"schedulingConfig": {"terminationTimestamp": "1970-01-01T01:00:00.5Z"}}
    world.work_left = 4000
    world.when(
        lambda: world.starts and world.clock.now > taken_at,
        lambda: world.service.take_back(world.service.find("train")),
    )
    ending = world.run()
    assert len(world.starts) == starts and (ending is None if starts == 2 else "time is up" in str(ending))


@pytest.mark.parametrize(("labels", "kind", "left"), [({}, GoneError, 1), ({"tpuctl-owner": "x-1"}, type(None), 0)])
def test_one_that_was_found_is_replaced_only_if_tpuctl_made_it(labels, kind, left):
    world = World()
    world.service.add("train", labels=labels)
    at_start(world, 1, world.service.preempt)
    assert (type(world.run()), len(world.service.states()), bool(world.service.writes)) == (kind, left, not left)
