"""The rules that hold in every history.

No two TPUs live at once, nothing is deleted that is not ours, and nothing is left unreported. No job is stopped without
a word from the user, runs twice at once, or is a success though it was preempted.
"""

import itertools

import pytest

from tests.support.cloud import Fault
from tests.support.histories import History, go_through
from tests.support.world import ZONES, Crash, World
from tpuctl.core.backends.compute import allocations
from tpuctl.core.backends.compute.endings import Ending
from tpuctl.core.backends.compute.ownership import Mark
from tpuctl.core.jobs.attempts import Attempts
from tpuctl.core.jobs.judge import Judge
from tpuctl.core.provision import driver
from tpuctl.core.provision.supervisor import acquiring, state


@pytest.mark.parametrize(("source", "count"), [("tpu", 300), ("compute", 150)])
def test_seeded_histories(source, count):
    broken, seen = go_through(range(count), source)
    assert broken == {}
    wanted = ["crash", "adoption", "preemption survived", "person", "stranger", "leftover", "deletion of the live"]
    wanted += ["stall", "reset", "notice", "reboot", "lost client", "job taken up", "TPU kept for a job"]
    wanted += ["TPU that was never healthy"]
    assert all(seen[what] for what in [*wanted, "failed write, with effect late", "ended by KeyboardInterrupt"])


@pytest.mark.parametrize(
    ("where", "name", "mistake", "rule", "source", "first_seed"),  # which only saves the time of getting to it
    [
        (state.State, "has_pending_write", False, "two at once|not reported", "tpu", 18),
        (acquiring, "obstacle", lambda state: None, "is not ours|deleted while", "tpu", 0),
        (driver, "leftovers", lambda state: [], "not reported", "tpu", 3),
        (Attempts, "_survey", lambda _, runner, ranks: (runner.jobs() and {}, set()), "twice at once", "tpu", 2),
        (Attempts, "check_is_idle", lambda _, runner: runner.jobs(), "deleted under a job", "tpu", 15),
        (Judge, "verdict", lambda *_: None, "though the job had not", "tpu", 2),
        (Judge, "_consider_silent", lambda judge, *rank: judge._give_up(*rank[:2]), "without a word|blamed", "tpu", 6),
        (Judge, "_note_notices", lambda *_: None, "under a notice", "tpu", 50),
        (
            state.State,
            "clears",
            lambda self, it: self.goal.delete_after and self.owns(it),
            "without end",
            "compute",
            36,
        ),
        (allocations, "mark_on", lambda _, it: Mark("train", it.location, "other"), "is not ours", "compute", 197),
        (allocations, "ending_of", lambda *_: Ending(was_taken=True), "a person had deleted", "compute", 54),
    ],
)
def test_the_histories_catch_a_mistake(monkeypatch, where, name, mistake, rule, source, first_seed):
    monkeypatch.setattr(where, name, mistake)
    for history in (History(seed, source) for seed in range(first_seed, 2000)):
        history.live()
        if any(part in line for line in history.broken for part in rule.split("|")):
            return
    pytest.fail("no history noticed")


@pytest.mark.parametrize("no_queue", [False, True])
@pytest.mark.parametrize("upset", [Crash(), Fault(503)], ids=["crash", "lost reply"])
def test_a_preempted_job_is_finished_whichever_request_goes_wrong(no_queue, upset):
    for unlucky in itertools.count():
        world = World(ZONES[:2], lambda state: 0.5, spot=True, no_queue=no_queue)
        world.when(lambda world=world: world.starts, lambda world=world: world.service.preempt(world.node()))
        world.service.on_make = lambda made, world=world: world.service.wholes() == [made] or pytest.fail("two at once")
        requests = itertools.count()

        def exchange(method, arrive, deadline, requests=requests, unlucky=unlucky):
            reply = arrive()
            if next(requests) != unlucky:
                return reply
            if isinstance(upset, Crash):
                raise upset
            return upset

        world.exchange = exchange
        ending = world.run()
        assert (world.run() if isinstance(ending, Crash) else ending) is None, unlucky
        assert (world.work_left, world.service.states()) == (0, {})
        if next(requests) <= unlucky:
            break
    assert unlucky > 30
