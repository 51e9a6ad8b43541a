"""A search of zones and types: what moves it on, what stops it, and what it says at its end."""

import pytest

from tests.support.cloud import Fault
from tests.support.compute_service import INTERNAL, METRIC
from tests.support.tpu_service import NO_CAPACITY, Zone
from tests.support.world import ZONES, World
from tpuctl.core.base.errors import AccessError, InputError, NotReadyError

A, B, C = ZONES
MAY_NOT_QUEUE = (
    f'User does not have permission to submit requests into this queue for accelerator type "v5p-16" in location {A}'
)
NOT_AVAILABLE = f"Accelerator type v5p-16 as preemptible (true) and reserved (false) is not available in zone {A}"
NOT_OFFERED = Fault(400, f"Cloud TPU received a bad request. the accelerator v5p-16 was not found in zone {A}")
CLOSED = Fault(403, f"Location {A} is not found or access is unauthorized.")
INTERNAL_ERROR = {"code": 13, "message": "an internal error has occurred"}
ILL = {"health": "UNHEALTHY_MAINTENANCE"}


def creating(zones=(A, B), timeout=1800, **spec):
    return World(zones, goal={"until": "ready", "delete_after": None, "timeout": timeout}, spot=True, **spec)


def failing(code, message):
    return Zone(False, {"code": code, "message": message})


@pytest.mark.parametrize("no_queue", [False, True])
@pytest.mark.parametrize(
    ("zone", "alone"),
    [
        (failing(5, "Reservation not found"), NotReadyError),
        (failing(7, MAY_NOT_QUEUE), AccessError),
        (failing(3, NOT_AVAILABLE), InputError),
        (Zone(refusal=Fault(404, "Reservation not found")), NotReadyError),
        (Zone(refusal=Fault(403, MAY_NOT_QUEUE)), AccessError),
        (Zone(refusal=NOT_OFFERED), InputError),
        (Zone(closed=CLOSED), AccessError),
    ],
)
def test_a_refusal_about_one_zone_moves_on_and_alone_keeps_its_kind(zone, alone, no_queue):
    world = creating(no_queue=no_queue)
    world.service.zones[A] = zone
    assert world.run() is None and list(world.service.states()) == [f"{B}/train"]
    world = creating((A,), no_queue=no_queue)
    world.service.zones[A] = zone
    assert isinstance(world.run(), alone) and world.service.states() == {}


@pytest.mark.parametrize("kind", ["v5p-8", "v5p-16"])
@pytest.mark.parametrize(
    ("zone", "goes_on_in"),
    [
        (Zone(has_capacity=False), B),
        (Zone(False, INTERNAL), B),
        (Zone(quota=0), C),
        (Zone(refusal=Fault(403, "Quota 'TPU_V5P' exceeded.  Limit: 0.0 in region us-east5.")), C),
        (Zone(refusal=Fault(400, f"Machine type with name 'ct5p-hightpu-4t' does not exist in zone '{A}'.")), B),
        (Zone(refusal=Fault(400, "No default subnetwork was found in the region of the instance.")), C),
        (Zone(refusal=Fault(412, f"Location ZONE:{A} violates constraint constraints/gcp.resourceLocations.")), B),
        (Zone(refusal=Fault(503, f"The zone '{A}' does not have enough resources available.")), B),
        (Zone(closed=Fault(403, f"Permission denied on 'locations/{A}' (or it may not exist).")), B),
    ],
)
def test_the_same_on_compute_engine(kind, zone, goes_on_in):
    world = creating(ZONES, source="compute", accelerator_type=kind)
    world.service.zones[A] = zone
    assert world.run() is None and [each.zone for each in world.service.wholes()] == [goes_on_in]
    assert {each.zone for each in world.service.parts()} <= {goes_on_in}


NO_ADDRESS = f"Constraint constraints/compute.vmExternalIpAccess violated. Add projects/demo/zones/{A}/instances/train."


@pytest.mark.parametrize(
    ("source", "zone", "kind"),
    [
        ("tpu", failing(5, f"The network ml was not found in zone {A}"), InputError),
        (
            "tpu",
            failing(7, f"Permission 'tpu.nodes.create' denied on 'projects/demo/locations/{A}/nodes/train'"),
            AccessError,
        ),
        (
            "compute",
            Zone(refusal=Fault(404, "The resource 'projects/demo/global/networks/ml' was not found")),
            InputError,
        ),
        (
            "compute",
            Zone(refusal=Fault(403, f"Required 'compute.instances.create' permission for 'zones/{A}'")),
            AccessError,
        ),
        ("compute", Zone(refusal=Fault(412, NO_ADDRESS)), InputError),
        ("compute", Zone(False, {"code": "CONDITION_NOT_MET", "message": NO_ADDRESS, "status": 412}), InputError),
    ],
)
@pytest.mark.parametrize("types", ["v5p-8,v5p-16", "v5p-16,v5p-8"])
def test_one_that_holds_everywhere_stops_and_leaves_nothing(source, zone, kind, types):
    world = creating(source=source, accelerator_type=types)
    world.service.zones[A] = zone
    error = world.run()
    assert type(error) is kind and world.service.states() == {} and world.driver.state.asks == 1
    assert ("internal_ips" in error.hint) == ("vmExternalIpAccess" in str(error))


def test_each_type_is_tried_in_every_zone_before_the_next_and_the_error_has_them_all():
    world = creating(accelerator_type="v5p-32,v5p-16", no_queue=True)
    world.service.zones |= {A: Zone(refusal=NOT_OFFERED), B: Zone(has_capacity=False)}
    error = world.run()
    assert type(error) is NotReadyError and f"v5p-16 in {B}: There is no more capacity" in str(error)
    assert [row[:2] for row in error.table.rows] == [(kind, zone) for kind in ("v5p-32", "v5p-16") for zone in (A, B)]


def test_where_every_zone_refuses_for_good_trying_again_is_not_advised():
    world = creating()
    world.service.zones |= dict.fromkeys((A, B), Zone(refusal=NOT_OFFERED))
    assert type(error := world.run()) is InputError and len(error.table.rows) == 2


def test_a_timeout_in_a_queue_has_the_earlier_answers_too():
    world = creating(timeout=100)
    world.service.zones |= {A: Zone(False, NO_CAPACITY), B: Zone(has_capacity=False)}
    assert [row[2][:13] for row in world.run().table.rows] == ["There is no m", "WAITING_FOR_R"]


def test_a_regions_quota_skips_its_zones_for_that_type_alone_and_names_the_metric():
    world = creating(source="compute", accelerator_type="v5p-16,v5p-8")
    world.service.zones |= dict.fromkeys((A, B), Zone(has_capacity=False, quota=0))
    error = world.run()
    assert [each for each in world.service.sent() if each.endswith(A) and "POST" in each] == [
        f"POST instanceGroupManagers {A}",
        f"POST instances {A}",
    ]
    assert len(error.table.rows) == 4 and all(row[2].startswith(f"no quota of {METRIC} (") for row in error.table.rows)
    assert world.clock.now < 200 and not any(B in each for each in world.service.sent())


@pytest.mark.parametrize("source", ["tpu", "compute"])
def test_after_a_preemption_the_first_type_is_tried_first_again(source):
    world, made = World((A, B), source=source, accelerator_type="v5p-16,v5p-8", spot=True), []

    def refuse_the_larger_twice(whole):
        made.append((whole.zone, "v5p-8" in str(whole.body) or whole.collection == "instances"))
        world.service.zones[whole.zone].has_capacity = len(made) > 2

    world.service.on_make = refuse_the_larger_twice
    world.when(lambda: world.starts, lambda: world.service.preempt(world.node()))
    assert world.run() is None and made == [(A, False), (B, False), (A, True), (B, False)]


@pytest.mark.parametrize("until", ["ready", "job-done"])
def test_a_creation_that_fails_is_the_zones_refusal_and_no_preemption(until):
    world = World((A, B), lambda state: 60 if state == "SUSPENDING" else 5, {"until": until}, spot=True)
    for _ in range(9):
        world.when(
            lambda: "PROVISIONING" in world.service.states().values(),
            lambda: world.service.take_back(world.service.find("train"), INTERNAL_ERROR),
        )
    error = world.run()
    assert type(error) is NotReadyError and [row[2] for row in error.table.rows] == [INTERNAL_ERROR["message"]] * 2
    assert (world.driver.state.preemptions, world.driver.state.asks, world.service.states()) == (0, 2, {})


def test_nor_does_it_get_a_new_timeout():
    world = World(ZONES, lambda state: 40, {"timeout": 200, "delete_after": None})
    for _ in range(9):
        world.when(
            lambda: "PROVISIONING" in world.service.states().values(),
            lambda: world.service.take_back(world.service.find("train")),
        )
    assert "timed out" in str(world.run()) and world.clock.now < 210


@pytest.mark.parametrize("no_queue", [False, True])
@pytest.mark.parametrize(("zones", "second"), [((A, B), B), ((A,), A)])
def test_one_that_is_born_unhealthy_gets_three_minutes_and_is_asked_for_again(zones, second, no_queue):
    world, healths = creating(zones, no_queue=no_queue), [ILL, {}]
    world.service.describe = lambda node: healths.pop(0)
    assert world.run() is None and world.service.sent() == [f"POST {A}", f"DELETE {A}", f"POST {second}"]
    assert 180 < world.clock.now < 280


def test_one_that_gets_well_in_that_time_is_kept():
    world = creating()
    world.service.describe = lambda node: dict(ILL)
    world.when(lambda: world.clock.now > 150, lambda: world.node().status.clear())
    assert world.run() is None and world.service.sent() == [f"POST {A}"]


def test_one_that_this_run_only_found_is_never_deleted_for_its_health():
    world = creating()
    world.service.describe = lambda node: ILL
    world.service.add("train", spot=True, labels={"tpuctl-owner": "earlier-1"})
    assert "timed out" in str(world.run()) and world.service.writes == []


def test_a_zone_that_closes_under_a_tpu_is_not_taken_to_be_empty():
    world = creating()
    world.service.zones[A].has_capacity = False
    world.when(lambda: world.clock.now > 30, lambda: setattr(world.service.zones[A], "closed", CLOSED))
    assert (
        type(world.run()) is AccessError and world.service.sent() == [f"POST {A}"] and "still exists" in world.said[-1]
    )
