"""The supervisor on a backend whose TPU takes three writes, and which cannot tell a preemption from a stop."""

import itertools

import pytest

from tests.support.clock import FakeClock
from tests.support.world import Crash
from tpuctl.core import ApiError, GoneError, InputError, WorkerError
from tpuctl.core.cluster.targets import Target
from tpuctl.core.provision.driver import Driver, drive
from tpuctl.core.provision.provider import Accepted, Allocation, Ask, Refusal, Refused, Seen, Unconfirmed, Write
from tpuctl.core.provision.supervisor import machine
from tpuctl.core.provision.supervisor.state import Goal

PARTS = ["template", "policy", "group"]
MAKING, DELETING = [f"POST {part}" for part in PARTS], [f"DELETE {part}" for part in reversed(PARTS)]


class InParts:
    """`replies` has, by a write's number, what to answer or raise in place of accepting it."""

    def __init__(self, replies=()):
        self.parts, self.sent, self.replies = {}, [], dict(replies)
        self.status = "ready"
        self._runs = itertools.count()

    def find(self, look, seconds):
        if not self.parts:
            return Seen(())
        token, status = self.parts["template"], self.status if "group" in self.parts else "partial"
        ended_by = "unknown" if status == "dead" else "service"
        target = Target("train", "demo", "z")
        return Seen((Allocation(target, status, status, token, "plain", token=token, ended_by=ended_by),))

    def next_writes(self, action):
        if isinstance(action, Ask):
            assert bool(action.made) == bool(self.parts)
            return [Write(part, "POST", "", {"token": action.token}) for part in PARTS if part not in self.parts]
        return [Write(part, "DELETE", "", {}) for part in reversed(self.parts)]

    def send(self, write, seconds):
        reply = self.replies.get(len(self.sent), Accepted())
        self.sent.append(f"{write.method} {write.name}")
        if write.method == "DELETE":
            del self.parts[write.name]
        elif not isinstance(reply, Refused):
            self.parts[write.name] = write.query["token"]
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def run(self, job=lambda action, seconds: None, **goal):
        goal = Goal(Target("train", "demo"), ("z",), "job-done", f"run{next(self._runs)}", 600, **goal)
        drive([Driver(machine.start(goal, 0), self, FakeClock(), run_job=job)])


@pytest.mark.parametrize("unconfirmed", [None, *range(6)])
def test_each_write_is_sent_once_and_in_order(unconfirmed):
    backend = InParts({unconfirmed: Unconfirmed(ApiError("no reply"))})
    backend.run(delete_after="mark")
    assert backend.sent == MAKING + DELETING and backend.parts == {}


def test_a_refusal_midway_leaves_no_part():
    backend = InParts({2: Refused(Refusal("bad", InputError("bad")))})
    with pytest.raises(InputError, match="bad"):
        backend.run()
    assert backend.parts == {}


def test_the_parts_that_a_crash_left_are_cleared_by_the_next_run():
    backend = InParts({1: Crash()})
    with pytest.raises(Crash):
        backend.run()
    backend.run()
    assert backend.sent == MAKING[:2] + DELETING[1:] + MAKING


def test_an_end_of_unknown_cause_is_not_replaced_by_this_run_or_the_next():
    backend = InParts()

    def job(action, seconds):
        backend.status = "dead"
        raise WorkerError("the command failed")

    with pytest.raises(GoneError, match="nothing says that it was preempted"):
        backend.run(job)
    with pytest.raises(InputError, match="perhaps by a person"):
        backend.run()
    assert backend.sent == MAKING
