"""A TPU of three resources, a queue that never expires, and ends that only the zone's operations explain."""

import itertools
import signal

import pytest

from tests.support.cloud import Fault
from tests.support.compute_service import GROUPS, METRIC, POLICIES, TEMPLATES, VMS
from tests.support.world import ZONES, Crash, World, throw
from tpuctl.core.base.errors import AccessError, GoneError, InputError, NotReadyError, Signalled

A, B, C = ZONES
REGION = "us-east5"
MAKING = [f"POST {TEMPLATES} {REGION}", f"POST {POLICIES} {REGION}", f"POST {GROUPS} {A}"]
DELETING = [f"DELETE {GROUPS} {A}", f"DELETE {TEMPLATES} {REGION}", f"DELETE {POLICIES} {REGION}"]
either_kind = pytest.mark.parametrize("kind", ["v5p-8", "v5p-16"], ids=["VM", "group"])


def running(kind="v5p-16", zones=(A,), seconds=lambda state: 5, tier=None, **goal):
    return World(zones, seconds, goal, "compute", accelerator_type=kind, **tier or {"spot": True})


def creating(kind="v5p-16", zones=(A,), until="ready", **rest):
    return running(kind, zones, until=until, delete_after=None, **rest)


def waiting(**options):
    world = creating(**options)
    world.service.zones[A].has_capacity = False
    return world


def once_filling(world, ending):
    world.when(lambda: world.driver.state.waiting_for.endswith("Waiting for resources"), lambda: throw(ending))


def under_the_job(world, happens):
    world.when(lambda: world.starts and world.work_left < 95, lambda: happens(world.node()))


def made(world):
    return sum(each.startswith((f"POST {GROUPS}", f"POST {VMS}")) for each in world.service.sent())


@pytest.mark.parametrize("lists_pending", [False, True])
def test_each_write_is_sent_once_and_in_order(lists_pending):
    world = running()
    world.service.lists_pending = lists_pending
    assert world.run() is None and world.service.sent() == MAKING + DELETING
    assert len({query["requestId"] for _, _, query, _ in world.service.writes}) == 6


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("upset", [Crash(), Fault(503), KeyboardInterrupt()], ids=["crash", "lost reply", "Ctrl-C"])
@pytest.mark.parametrize("unlucky", range(6))
def test_whichever_write_goes_wrong_the_job_is_finished_and_nothing_is_left(unlucky, upset, arrives):
    world, writes = running(), itertools.count()
    world.service.on_make = lambda whole: world.service.wholes() == [whole] or pytest.fail("two at once")

    def exchange(method, arrive, deadline):
        if method == "GET" or next(writes) != unlucky:
            return arrive()
        arrives and arrive()
        if isinstance(upset, BaseException):
            raise upset
        return upset

    world.exchange = exchange
    ending = world.run()
    assert (world.run() if isinstance(ending, Crash) else ending) is (
        upset if isinstance(upset, KeyboardInterrupt) else None
    )
    assert world.service.states() == {}


def test_a_group_is_not_asked_for_until_its_parts_are_ready():
    world = creating(seconds=lambda state: 30 if state == "CREATING" else 1)
    world.service.faults["POST"] = [(None, True), (Fault(503), True)]
    assert world.run() is None and len(world.service.states()) == 3


@pytest.mark.parametrize("before", [POLICIES, GROUPS])
def test_a_part_that_somebody_deletes_meanwhile_is_made_again(before):
    world, lost = creating(), []
    handle = world.service.handle

    def lose_the_template(method, path, *rest):
        if (method, path.rpartition("/")[2]) == ("POST", before) and not lost:
            lost.append(world.service.resources.pop(world.service.find("train", TEMPLATES).key))
        return handle(method, path, *rest)

    world.service.handle = lose_the_template
    assert world.run() is None and lost and len(world.service.states()) == 3


@pytest.mark.parametrize(
    "ending", [None, KeyboardInterrupt(), Signalled(signal.SIGTERM)], ids=["timeout", "Ctrl-C", "TERM"]
)
def test_a_waiting_group_is_cancelled_with_its_parts(ending):
    world = waiting()
    if ending:
        once_filling(world, ending)
    error = world.run()
    assert error is ending or (type(error) is NotReadyError and "Waiting for resources" in str(error))
    assert world.service.sent() == MAKING + DELETING and not any("still exists" in line for line in world.said)
    assert any("never expires: if tpuctl is killed, run `tpuctl delete train" in line for line in world.said)


def test_one_that_has_been_granted_is_left_at_ctrl_c():
    world = running(delete_after=None)
    under_the_job(world, lambda node: throw(KeyboardInterrupt()))
    assert isinstance(world.run(), KeyboardInterrupt) and world.service.sent() == MAKING


@pytest.mark.parametrize("way_out", ["no wait", "no permission"])
def test_on_any_other_way_out_it_is_named_with_its_parts(way_out):
    world = waiting(until="queued" if way_out == "no wait" else "ready")
    world.service.faults["DELETE"] = [(Fault(403), False)]
    assert (world.run() is None) == (way_out == "no wait") and len(world.service.states()) == 3
    (line,) = (line for line in world.said if "deletes it" in line)
    assert "never expires" in line and "--source compute`" in line and line.count("train-tpuctl-") == 2


@pytest.mark.parametrize(("first", "is_ours"), [("killed", True), ("killed elsewhere", False), ("not waiting", False)])
def test_only_a_group_that_nobody_else_waits_for_is_cancelled(first, is_ours):
    world = waiting(zones=(A, B))
    goal = world.goal
    world.goal = goal._replace(
        **{"killed": {}, "killed elsewhere": {"waiter": "other"}, "not waiting": {"until": "queued"}}[first]
    )
    if first != "not waiting":
        once_filling(world, Crash())
    world.run()
    world.goal = goal
    assert (world.run() is None) == is_ours
    assert [each.zone for each in world.service.wholes()] == [B if is_ours else A] and made(world) == 1 + is_ours


def test_a_group_that_is_granted_as_it_is_cancelled_is_not_used():
    world = waiting(zones=(A, B), seconds=lambda state: 0)
    world.service.faults["DELETE"] = [(Fault(503), False)]
    world.when(lambda: not world.service.faults["DELETE"], lambda: world.service.zones.pop(A))
    assert world.run() is None and [each.zone for each in world.service.wholes()] == [B]


def test_a_killed_runs_cancel_that_arrives_late_does_not_take_the_next_runs_group():
    world, late = waiting(zones=(A, B), seconds=lambda state: 0), []

    def exchange(method, arrive, deadline):
        if method == "DELETE" and not late:
            late.append((world.clock.now + 8, arrive))
            raise Crash
        return arrive()

    world.exchange = exchange
    assert isinstance(world.run(), Crash)
    world.service.zones.pop(A)
    world.when(lambda: world.clock.now > late[0][0], late[0][1])
    assert world.run() is None and not world.script and len(world.service.wholes()) == 1 and made(world) == 2


def test_one_flex_start_vm_expires_with_the_wait_and_is_asked_for_again_after_two_hours():
    world = waiting(kind="v5p-8", tier={"flex_start": 3600}, timeout=9000)
    world.when(lambda: world.clock.now > 60, lambda: setattr(world.clock, "now", 7190))
    world.when(lambda: world.clock.now > 7300, lambda: setattr(world.clock, "now", 8970))
    assert "no TPU could be had" in str(world.run()) and world.service.states() == {}
    waits = [int(body["params"]["requestValidForDuration"]["seconds"]) for *_, body in world.service.writes]
    assert len(waits) == 2 and waits[0] == 7200 and 1700 < waits[1] <= 1800


@pytest.mark.parametrize(
    ("timeout", "words"), [(600, METRIC), (30, "the quota PREEMPTIBLE-TPU-V5P-per-project-region")]
)
def test_a_flex_start_vm_that_lacks_quota_only_waits_and_still_the_quota_is_named(timeout, words):
    world = creating("v5p-8", tier={"flex_start": 3600}, timeout=timeout)
    world.service.zones[A].quota = 0
    assert words in str(world.run()) and made(world) == 1


def test_without_waiting_a_group_whose_insert_fails_is_no_success():
    world = creating(until="queued")
    failure = {"code": "SERVICE_ACCOUNT_ACCESS_DENIED", "message": "no access to the account", "status": 403}
    world.when(lambda: world.driver.state.held, lambda: world.service.fail(world.service.find("train"), failure))
    assert type(world.run()) is AccessError and world.service.states() == {}


def test_a_group_that_a_person_emptied_is_not_made_again():
    world = running(tier={"flex_start": 86_400}, delete_after=None)
    resize = f"/compute/v1/projects/demo/zones/{A}/{GROUPS}/train/resize"
    under_the_job(world, lambda node: world.service.handle("POST", resize, {"size": "0"}, None))
    assert type(world.run()) is GoneError and world.service.sent()[:-1] == MAKING


def test_a_vm_that_fails_after_a_lost_reply_is_not_taken_for_one_that_a_person_deleted():
    world = waiting(kind="v5p-8", zones=(A, B), seconds=lambda state: 30)
    world.service.faults["POST"] = [(Fault(503), True)]
    assert world.run() is None and f"no v5p-8 in {A}: Waiting for resources." in world.said


@either_kind
def test_each_preemption_is_recovered_in_the_next_zone(kind):
    world = running(kind, ZONES)
    for number in (1, 2):
        world.when(lambda number=number: len(world.starts) == number, lambda: world.service.preempt(world.node()))
    assert (world.run(), world.starts, world.service.states(), world.driver.state.preemptions) == (
        None,
        [A, B, C],
        {},
        2,
    )


@either_kind
@pytest.mark.parametrize(("late", "has_notice", "starts"), [(40, False, 2), (9999, True, 2), (9999, False, 1)])
def test_a_preemption_takes_its_record_or_a_workers_word(kind, late, has_notice, starts):
    world, hidden = running(kind), {}

    def preempt(node):
        world.machines.give_notice(world.machines.of([node])[0]) if has_notice else world.service.preempt(node)

    def hide():
        hidden.update(each for each in world.service.operations.items() if "preempted" in each[1]["operationType"])
        [world.service.operations.pop(path) for path in hidden]
        world.when(
            lambda until=world.clock.now + late: world.clock.now > until,
            lambda: world.service.operations.update(hidden),
        )

    under_the_job(world, preempt)
    world.when(lambda: "preempted" in str(world.service.operations), hide)
    ending = world.run()
    assert len(world.starts) == starts and (ending is None if starts == 2 else "nothing says" in str(ending))


@either_kind
@pytest.mark.parametrize(
    "tier", [{"spot": True}, {"flex_start": 86_400}, {"reserved": False}], ids=["spot", "flex-start", "on demand"]
)
@pytest.mark.parametrize("how", ["stop", "delete", "compute.instances.guestTerminate", None])
def test_a_persons_stop_is_not_undone(kind, tier, how):
    world = running(kind, tier=tier, delete_after=None, retries=9)
    under_the_job(world, lambda node: world.service.stop(node, how))
    assert (
        type(world.run()) is GoneError
        and made(world) == 1
        and not any("DELETE" in each for each in world.service.sent())
    )
    world.clock.sleep(60)
    if world.service.wholes():
        assert type(world.run()) is InputError and made(world) == 1


def test_an_earlier_vms_preemption_is_not_this_ones():
    world = running("v5p-8", delete_after=None)
    world.when(lambda: len(world.starts) == 1, lambda: world.service.preempt(world.node()))
    world.when(lambda: len(world.starts) == 2, lambda: world.service.stop(world.node(), None))
    assert type(world.run()) is GoneError and made(world) == 2


def test_a_group_that_a_person_deleted_is_not_made_again_and_its_parts_are_cleared():
    world = running(delete_after=None)
    under_the_job(world, lambda node: world.service.delete_as_a_person(node.request))
    assert "not by this run" in str(world.run()) and made(world) == 1
    assert world.service.states() == {}


@either_kind
def test_a_repair_is_waited_out(kind):
    world = running(kind, seconds=lambda state: 600 if state == "REPAIRING" else 1, max_preemptions=0)
    under_the_job(world, world.service.repair)
    assert (world.run(), world.starts, made(world)) == (None, [A, A], 1)


def test_a_topology_that_fails_with_every_vm_running_is_made_again():
    world = running(tier={"reservation": "r"})

    def fail(node):
        node.is_up, node.request.has_failed = False, True

    under_the_job(world, fail)
    assert (world.run(), world.starts, made(world)) == (None, [A, A], 2)


@either_kind
@pytest.mark.parametrize(("taken_at", "starts"), [(200, 2), (3600, 1)])
def test_flex_start_is_replaced_only_well_before_its_end(kind, taken_at, starts):
    world = running(kind, tier={"flex_start": 3600})
    world.work_left = 3700

    def take_back():
        for node in world.service.nodes():
            world.service.stop(node, "compute.instances.deferredDelete", "system")

    world.when(lambda: world.clock.now > taken_at, take_back)
    ending = world.run()
    assert len(world.starts) == starts and (ending is None if starts == 2 else "time is up" in str(ending))
    assert world.service.states() == {}


def test_nothing_is_made_where_operations_may_not_be_read_and_a_vm_has_stopped():
    world = running(delete_after=None)
    send = world.send
    world.send = lambda request, *rest, **more: (
        throw(AccessError("no")) if "/operations?" in request.uri else send(request, *rest, **more)
    )
    under_the_job(world, world.service.preempt)
    assert "nothing says that it was preempted" in str(world.run()) and made(world) == 1


def test_a_part_that_another_group_uses_is_given_up_soon():
    world = creating()
    assert world.run() is None
    other = world.service.add("other")
    other.body["instanceTemplate"] = f"projects/demo/{world.service.find('train', TEMPLATES).key}"
    error = world.delete()
    assert type(error) is InputError and "already being used" in str(error) and world.clock.now < 200
