"""Asking: zones in order, replies that are lost, and whatever has the name already."""

import pytest

from tests.support.cloud import Fault, html
from tests.support.tpu_service import NO_CAPACITY, RATE_LIMIT, Zone, quota_fault
from tests.support.world import ZONES, World
from tpuctl.core.base.errors import AccessError, ApiError, GoneError, InputError, NotReadyError, TransientApiError

A, B, C = ZONES
OURS = {"tpuctl-owner": "earlier-1"}


def creating(zones=(A,), until="ready", timeout=1800, **spec):
    return World(zones, goal={"until": until, "delete_after": None, "timeout": timeout}, **spec)


@pytest.mark.parametrize(
    ("zone", "no_queue", "clears"),
    [
        (Zone(quota=0), False, False),
        (Zone(quota=0), True, False),
        (Zone(has_capacity=False), True, False),
        (Zone(has_capacity=False), False, True),
        (Zone(False, NO_CAPACITY), False, True),
        (Zone(False, {"code": 9, "message": "Insufficient reserved capacity"}), True, False),
        (Zone(False, {"code": 3, "message": "Cloud TPU received a bad request: its state is PREEMPTED"}), True, False),
        (Zone(False, {"code": 13, "message": "an internal error has occurred"}), True, False),
        (Zone(False, {"code": 3, "message": "Quota 'IN_USE_ADDRESSES' exceeded"}), False, True),
    ],
)
def test_a_zone_that_fails_is_cleared_before_the_next(zone, no_queue, clears):
    world = creating((A, B), no_queue=no_queue)
    world.service.zones[A] = zone
    assert world.run() is None and list(world.service.states()) == [f"{B}/train"]
    assert world.service.sent() == [f"POST {A}", *[f"DELETE {A}"] * clears, f"POST {B}"]


def test_no_zone_has_any():
    world = creating(ZONES, valid_for=60)
    world.service.zones |= {A: Zone(quota=0), B: Zone(False, NO_CAPACITY), C: Zone(has_capacity=False)}
    error = world.run()
    assert isinstance(error, NotReadyError) and world.service.states() == {}
    assert all(words in str(error) for words in (f"{A}: Quota", f"{B}: There is no more", f"{C}: The request was not"))


def test_the_default_wait_in_a_zone_is_five_minutes_and_then_the_zones_come_round_again():
    world = creating((A, B))
    world.service.zones |= {A: Zone(has_capacity=False), B: Zone(has_capacity=False)}
    world.when(lambda: world.clock.now > 500, lambda: world.service.zones.pop(A))
    assert world.run() is None and 600 < world.clock.now < 700
    assert world.service.sent() == [f"POST {A}", f"DELETE {A}", f"POST {B}", f"DELETE {B}", f"POST {A}"]
    assert world.service.writes[0][3]["queueingPolicy"] == {"validUntilDuration": "300s"}


def test_a_request_that_outstays_its_limit_is_taken_back_without_force():
    world = creating((A, B), valid_for=60)
    world.service.stuck = {"WAITING_FOR_RESOURCES"}
    world.when(lambda: f"POST {B}" in world.service.sent(), world.service.stuck.clear)
    assert world.run() is None and world.service.sent() == [f"POST {A}", f"DELETE {A}", f"POST {B}"]
    assert "force" not in world.service.writes[1][2]


def test_in_one_zone_a_request_stays_in_the_queue_past_the_timeout():
    world = creating()
    world.service.zones[A].has_capacity = False
    assert "timed out" in str(world.run()) and world.service.states() == {f"{A}/train": "WAITING_FOR_RESOURCES"}
    assert "tpuctl delete train" in world.said[-1] and "queueingPolicy" not in world.service.writes[0][3]


@pytest.mark.parametrize(("failure", "zone"), [(None, A), (NO_CAPACITY, B)])
def test_without_waiting_only_a_prompt_failure_moves_on(failure, zone):
    world = creating((A, B), "queued")
    world.service.zones[A] = Zone(False, failure)
    assert world.run() is None and list(world.service.states()) == [f"{zone}/train"] and world.clock.now < 60


def test_a_regions_quota_skips_its_other_zones():
    world = creating(ZONES)
    world.service.faults["POST"] = [(quota_fault("region us-east5"), False)]
    assert world.run() is None and world.service.sent() == [f"POST {C}"]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [(Fault(400, "no such network"), InputError), (Fault(403, "Permission 'tpu.nodes.create' denied"), AccessError)],
)
def test_a_bad_request_is_not_tried_elsewhere(fault, kind):
    world = creating((A, B))
    world.service.faults["POST"] = [(fault, False)]
    assert isinstance(world.run(), kind) and world.service.writes == []


def test_nor_is_one_that_fails_later_but_it_is_cleared():
    world = creating((A, B))
    world.service.zones[A] = Zone(False, {"code": 3, "message": "no such network"})
    assert isinstance(world.run(), InputError) and world.service.sent() == [f"POST {A}", f"DELETE {A}"]


@pytest.mark.parametrize("no_queue", [False, True])
@pytest.mark.parametrize("takes_effect", [False, True])
@pytest.mark.parametrize("fault", [Fault(503), Fault(409), html(200), TransientApiError("dropped"), RATE_LIMIT])
def test_after_an_unclear_reply_it_reads_and_stays_in_the_zone(fault, takes_effect, no_queue):
    world = creating((A, B), no_queue=no_queue)
    world.service.faults["POST"] = [(fault, takes_effect)]
    assert world.run() is None and world.service.sent() == [f"POST {A}"]


def test_a_repeat_is_the_same_request_and_waits_as_long_as_it_is_told():
    world, arrivals = creating(), []
    send = world.send
    world.send = lambda request, *rest, **more: (
        arrivals.append((world.clock.now, request)) or send(request, *rest, **more)
    )
    world.service.faults["POST"] = [(Fault(429, "slow down", headers={"retry-after": "40"}), False)]
    assert world.run() is None
    (before, first), (after, second) = (each for each in arrivals if each[1].method == "POST")
    assert first == second and "requestId=" in first.uri and after - before >= 40


@pytest.mark.parametrize(("fault", "kind"), [(Fault(503), ApiError), (Fault(409), InputError)])
def test_writes_that_never_get_through(fault, kind):
    world = creating((A, B), timeout=200)
    world.service.faults["POST"] = [(fault, False)] * 99
    assert type(world.run()) is kind and not any(B in line for line in world.said)


def test_what_was_accepted_and_never_seen_is_not_asked_for_again():
    world = creating()
    world.service.faults["POST"] = [({"name": "projects/demo/locations/z/operations/unknown"}, False)]
    assert isinstance(world.run(), GoneError) and world.service.writes == [] and "not known whether" in world.said[-1]


@pytest.mark.parametrize("queued", [False, True])
def test_a_live_one_that_matches_is_used_whoever_made_it_and_wherever_it_is(queued):
    world = creating((A, B))
    world.service.add("train", B, queued=queued, labels={"team": "text"})
    assert world.run() is None and world.service.writes == [] and world.driver.state.held.zone == B


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize(("labels", "sent"), [(OURS, [f"DELETE {B}", f"POST {A}"]), ({}, [])])
def test_a_dead_one_is_replaced_only_if_it_is_ours(queued, labels, sent):
    world = creating((A, B))
    world.service.add("train", B, queued=queued, acceleratorType="v4-8", labels=labels)
    settle(world)
    world.service.preempt(world.node())
    settle(world)
    assert isinstance(world.run(), InputError) == (not labels) and world.service.sent() == sent


@pytest.mark.parametrize("state", ["STOPPED", "STOPPING", "HIDDEN", "UNKNOWN", "SOMETHING_NEW"])
def test_nothing_else_of_ours_is_touched(state):
    world = creating()
    world.service.add("train", queued=False, labels=OURS).state = state
    world.service.stuck = {state}
    assert f"is {state}" in str(error := world.run()) and isinstance(error, InputError) and world.service.writes == []


@pytest.mark.parametrize(("how", "words"), [("delete_as_a_person", "a person deleted"), ("preempt", "other slices")])
def test_nor_is_a_request_that_a_person_ended_or_that_has_live_slices(how, words):
    world = creating(slices=2)
    world.service.add("train", slices=2, labels=OURS)
    settle(world)
    world.service.stuck = {"ACTIVE"}
    getattr(world.service, how)(world.node())
    settle(world)
    assert words in str(world.run()) and world.service.writes == []


def test_two_of_the_name_are_an_error():
    world = creating((A, B))
    for zone in (A, B):
        world.service.add("train", zone)
    assert "several" in str(world.run()) and world.service.writes == []


def test_nothing_is_asked_for_while_a_zone_cannot_be_read():
    world = creating((A, B), timeout=100)
    world.service.faults["GET"] = [(None, True), (None, True), (Fault(503), False), (Fault(503), False)] * 999
    assert isinstance(world.run(), ApiError) and world.service.writes == []


def settle(world):
    for _ in range(9):
        world.clock.sleep(5)
