"""What every provider must do. A new one adds a class to HARNESSES, with the same few methods over its own fake."""

from dataclasses import replace

import pytest

from tests.support.cloud import Fault
from tests.support.world import ZONES, World
from tpuctl.core import AccessError, ApiError, InputError, TpuSpec
from tpuctl.core.backends.registry import BACKENDS
from tpuctl.core.cluster.model import LIVE, OVER
from tpuctl.core.cluster.targets import Target
from tpuctl.core.provision.order import checked_orders
from tpuctl.core.provision.provider import Accepted, Ask, Delete, Look, Refused, Unconfirmed, Unread
from tpuctl.core.usecases.create import shown_writes

ZONE, OTHER_ZONE = ZONES[:2]
SECRET = "a-long-secret"


class CloudTpu:
    source = "tpu"
    impossible = TpuSpec(accelerator_type="tpu7x-8")
    closed = Fault(403, f"Location {OTHER_ZONE} is not found or access is unauthorized.")

    def __init__(self, **spec):
        self._world = World(metadata={"key": SECRET}, source=self.source, spot=True, **spec)
        self._service = self._world.service
        self.order, self.clock, self.provider_for = self._world.order, self._world.clock, self._world.provider

    def sent(self):
        return [(method, path, body) for method, path, _, body in self._service.writes]

    def preempt(self):
        self._service.preempt(self._world.node())

    def replace(self):
        self._service.replace(self._service.find("train"))

    def run_out_of_capacity(self):
        self._service.zones[ZONE].has_capacity, self._service.zones[ZONE].failure = False, self._service.FAILURES[0]

    def close_other_zone(self):
        self._service.zones[OTHER_ZONE].closed = self.closed

    def fail(self, method, fault, takes_effect=False):
        self._service.faults[method] += [(fault, takes_effect)] * (9 if method == "GET" else 1)


class Compute(CloudTpu):
    source = "compute"
    impossible = TpuSpec(accelerator_type="v4-8")
    closed = Fault(403, f"Permission denied on 'locations/{OTHER_ZONE}' (or it may not exist).")

    def preempt(self):
        """One VM would delete itself, and leave nothing to look at."""
        self._world.node().body["scheduling"] = self._world.node().body["scheduling"] | {
            "instanceTerminationAction": "STOP"
        }
        super().preempt()

    def run_out_of_capacity(self):
        """A group would wait for anything else."""
        self._service.zones[ZONE].quota = 0


HARNESSES = {
    "queued resource": (CloudTpu, {}),
    "multislice": (CloudTpu, {"slices": 2}),
    "node": (CloudTpu, {"no_queue": True}),
    "group": (Compute, {}),
    "VM": (Compute, {"accelerator_type": "v5p-8"}),
}


class Case:
    """A provider, used as the supervisor would: the first write, and then a look."""

    def __init__(self, backend):
        self.backend = backend
        self.provider = backend.provider_for([backend.order])
        choice = self.provider.check(backend.order, waits=True)
        self.target = replace(choice.target, zone=ZONE)
        self.ask = Ask(choice._replace(target=self.target), "run-1", delete_after="mark")

    def look(self, provider=None, operations=(), zones=(ZONE,)):
        return (provider or self.provider).find(Look(self.target, zones, operations=operations), 60)

    def send(self, action):
        return self.provider.send(action, 60)

    def wait(self):
        for _ in range(12):  # a fake may move on by one state at a time
            self.backend.clock.sleep(5)

    def settled(self):
        self.wait()
        return self.look().allocations

    def ask_for_all(self):
        """The reply to the last write."""
        ask = self.ask
        while len(self.provider.next_writes(ask)) > 1:
            assert isinstance(self.send(ask), Accepted)
            ask = ask._replace(made=self.settled())
            assert {each.status for each in ask.made} == {"partial"}
        return self.send(ask)

    def make(self):
        assert isinstance(self.ask_for_all(), Accepted)
        (made,) = self.settled()
        return made

    def delete(self, allocation):
        while allocation:
            assert isinstance(self.send(Delete(allocation, allocation.identity)), Accepted)
            allocation = next(iter(self.settled()), None)


@pytest.fixture(params=HARNESSES)
def case(request):
    harness, spec = HARNESSES[request.param]
    return Case(harness(**spec))


def test_each_registered_provider_is_here():
    assert {harness.source for harness, _ in HARNESSES.values()} == {n for n, b in BACKENDS.items() if b.provider}


def test_checking_and_planning_send_nothing(case):
    (impossible,) = checked_orders("train", "demo", [ZONE], case.backend.impossible)
    assert case.provider.has(case.backend.order.size) and not case.provider.has(impossible.size)
    with pytest.raises(InputError):
        case.backend.provider_for([impossible]).check(impossible, waits=True)
    assert case.provider.next_writes(case.ask) == case.provider.next_writes(case.ask) != []
    assert case.target.name == "train" and case.look().allocations == () and case.backend.sent() == []


def test_a_dry_run_shows_the_very_requests_without_their_secrets(case):
    planned, shown = case.provider.next_writes(case.ask), shown_writes(case.provider, (), [case.ask])
    case.make()
    assert case.backend.sent() == [(write.method, write.path, write.body) for write in planned]
    assert (
        SECRET in repr(planned)
        and SECRET not in repr(shown)
        and [each[:4] for each in shown] == [each[:4] for each in planned]
    )


def test_what_is_made_is_found_with_its_labels_and_slices(case):
    made = case.make()
    assert (made.status, made.token, made.delete_after, made.differences) == ("ready", "run-1", "mark", ())
    assert made.target == case.target and len(made.slices) == case.backend.order.slices
    deleter = case.backend.provider_for(())
    for place in (ZONE, "-"):
        assert deleter.find_named([Target(name, "demo", place) for name in ("train", "other")], 60) == [[made], []]
    assert deleter.find_everywhere([Target("train", "demo"), Target("other", "demo")], 60) == [made]
    assert deleter.find_named([Target("train", "demo", "-", among=("europe-west4",))], 60) == [[]]


def test_another_order_is_told_how_it_differs(case):
    case.make()
    other = checked_orders("train", "demo", [ZONE], replace(case.backend.order.spec, accelerator_type="v5p-32"))
    (found,) = case.look(case.backend.provider_for(other)).allocations
    assert any("v5p-32" in difference for difference in found.differences)
    (found,) = case.look(case.backend.provider_for([*other, case.backend.order])).allocations
    assert found.differences == ()


def test_the_identity_lasts_through_every_state_and_no_copy_has_it(case):
    made = case.make()
    case.backend.preempt()
    (dead,) = case.settled()
    case.backend.replace()
    (copy,) = case.settled()
    assert dead.identity == made.identity != copy.identity and copy.token == made.token


def test_a_preempted_one_is_dead_and_can_be_deleted(case):
    case.make()
    assert case.provider.find_dead(60) == []
    case.backend.preempt()
    (dead,) = case.settled()
    assert (dead.status, dead.ended_by) == ("dead", "service") and case.provider.find_dead(60) == [dead]
    case.delete(dead)
    assert case.provider.find_dead(60) == []


def test_deleting_may_be_repeated(case):
    made = case.make()
    case.delete(made)
    assert isinstance(case.send(Delete(made, "again")), Accepted) and case.settled() == ()


def test_a_lost_reply_is_unconfirmed_and_never_sent_again_unasked(case):
    case.backend.fail("POST", Fault(503), takes_effect=True)
    assert isinstance(case.send(case.ask), Unconfirmed) and len(case.backend.sent()) == 1
    (found,) = case.settled()
    assert found.token == "run-1" and found.status in (*LIVE, "partial")


def test_a_lack_of_permission_is_final_and_quotes_no_secret(case):
    case.backend.fail("POST", Fault(403, f"Permission 'tpu.nodes.create' denied for {SECRET}"))
    reply = case.send(case.ask)
    assert isinstance(reply, Refused) and isinstance(reply.refusal.error, AccessError) and SECRET not in repr(reply)


def test_a_lack_of_capacity_leaves_other_zones_open(case):
    case.backend.run_out_of_capacity()
    reply = case.ask_for_all()
    case.wait()
    seen = case.look(operations=tuple(filter(None, [getattr(reply, "operation", None)])))
    said = [getattr(reply, "refusal", None), *seen.finished.values(), *(each.failure for each in seen.allocations)]
    assert {refusal.error for refusal in said if refusal} == {None}
    assert all(each.status in OVER or (each.never_expires and each.failure) for each in seen.allocations)


def test_a_zone_that_may_not_be_used_does_not_hide_the_others(case):
    made = case.make()
    case.backend.close_other_zone()
    seen = case.look(zones=(OTHER_ZONE, ZONE))
    assert seen.allocations == (made,) and list(seen.closed) == [(case.backend.source, OTHER_ZONE)]


def test_an_api_that_cannot_be_read_is_never_absence(case):
    case.make()
    case.backend.fail("GET", Fault(503))
    seen = case.look()
    assert isinstance(seen, Unread) and isinstance(seen.error, ApiError)
