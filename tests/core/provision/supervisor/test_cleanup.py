"""Giving back, on every way out."""

import re
import signal

import pytest

from tests.support.cloud import Fault
from tests.support.world import MARK, ZONES, Crash, World, throw
from tpuctl.core.base.errors import AccessError, ApiError, NotReadyError, Signalled, WorkerError
from tpuctl.core.jobs.model import InUseError
from tpuctl.core.jobs.request import JobRequest

A = ZONES[0]
COMMAND = f"`tpuctl delete train --project demo --zone {A}` deletes it"


def in_state(world, state, exception):
    world.when(lambda: world.service.states().get(f"{A}/train") == state, lambda: throw(exception))


@pytest.mark.parametrize("state", ["CREATING", "WAITING_FOR_RESOURCES", "PROVISIONING", "ACTIVE", "DELETING"])
def test_an_interrupt_at_any_stage(state):
    world = World(seconds=lambda state: 60)
    in_state(world, state, KeyboardInterrupt)
    assert isinstance(world.run(), KeyboardInterrupt) and world.service.states() == {}
    assert world.service.sent() == [f"POST {A}", f"DELETE {A}"]  # so none was sent in a state that refuses it
    assert ("force" in world.service.writes[1][2]) == (state not in ("CREATING", "WAITING_FOR_RESOURCES"))


@pytest.mark.parametrize("exception", [BrokenPipeError(), ZeroDivisionError()])
def test_a_closed_pipe_or_a_bug(exception):
    world = World()
    in_state(world, "ACTIVE", exception)
    with pytest.raises(type(exception)):
        world.run()
    assert world.service.states() == {}


def test_provisioning_is_waited_for_within_the_timeout_and_then_reported():
    world = World(goal={"timeout": 300})
    world.service.stuck = {"PROVISIONING"}
    assert isinstance(world.run(), NotReadyError) and 600 < world.clock.now < 610
    assert world.service.sent() == [f"POST {A}"] and any(COMMAND in line for line in world.said)


def test_a_second_interrupt_still_sends_the_delete_but_does_not_wait_for_it():
    world = World(seconds=lambda state: 600 if state == "DELETING" else 1)
    for _ in range(2):
        in_state(world, "ACTIVE", KeyboardInterrupt)
    assert isinstance(world.run(), KeyboardInterrupt) and world.clock.now < 20
    assert world.service.states() == {f"{A}/train": "DELETING"} and any(COMMAND in line for line in world.said)


@pytest.mark.parametrize(("fault", "kind"), [(Fault(403), AccessError), (Fault(503), ApiError)])
@pytest.mark.parametrize("deaths", [0, 1])
def test_a_tpu_that_cannot_be_deleted_is_an_error_unless_there_is_one_already(fault, kind, deaths):
    world = World()
    world.deaths, world.service.faults["DELETE"] = deaths, [(fault, False)] * 999
    assert isinstance(world.run(), WorkerError if deaths else kind) and any(COMMAND in line for line in world.said)


def test_a_delete_that_does_nothing_is_repeated_as_a_new_request():
    world = World()
    world.service.faults["DELETE"] = [({"name": "projects/demo/locations/z/operations/x", "done": True}, False)] * 2
    assert world.run() is None and world.service.states() == {}


@pytest.mark.parametrize("labels", [{}, {"tpuctl-owner": "x-1"}, {"tpuctl-owner": "x-1", "tpuctl-give-back": "other"}])
def test_one_that_was_only_found_is_left(labels):
    world = World()
    world.service.add("train", labels=labels)
    assert world.run() is None and world.service.writes == [] and "only found it" in world.said[-1]


@pytest.mark.parametrize("state", ["WAITING_FOR_RESOURCES", "ACTIVE"])
def test_one_that_a_killed_run_left_is_adopted(state):
    world = World()
    in_state(world, state, Crash)
    assert isinstance(world.run(), Crash) and world.run() is None
    assert world.service.sent() == [f"POST {A}", f"DELETE {A}"] and world.work_left == 0


def test_but_not_while_another_runs_job_is_on_it():
    world = World()
    world.service.add("train", labels={"tpuctl-owner": "x-1", "tpuctl-give-back": MARK})

    def work(action, seconds):
        assert action.purpose == "check-free"
        raise InUseError("in use")

    world.work = work
    assert "in use" in str(world.run()) and world.service.writes == [] and world.clock.now < 100


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, Signalled(signal.SIGTERM)])
def test_nothing_is_deleted_under_another_job(ending):
    world = World()
    world.on_start = lambda nodes: world.machines.start(nodes, JobRequest(command=["notebook"]))
    world.when(lambda: ending and world.work_left < 90, lambda: throw(ending))
    assert bool(world.run()) == bool(ending) and world.service.sent() == [f"POST {A}"]
    assert re.search(r"still exists, since job \S+ is still running on it \(notebook\), .* deletes it", world.said[-1])


def test_a_bug_of_ours_leaves_the_job_and_its_tpu():
    world = World()
    world.when(lambda: world.work_left < 90, lambda: throw(ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        world.run()
    assert world.machines.running() and world.service.sent() == [f"POST {A}"]


def test_a_request_that_is_to_be_deleted_expires_with_the_wait():
    world = World(goal={"timeout": 900})
    world.service.zones[A].has_capacity = False
    in_state(world, "WAITING_FOR_RESOURCES", Crash)
    world.run()
    world.clock.now += 900
    assert world.service.states() == {f"{A}/train": "FAILED"}
