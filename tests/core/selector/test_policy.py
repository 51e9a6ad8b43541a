"""The product's own queue under any order of requests, wake-ups and releases, against the manual's promises.

Each request is a real `Acquisition` on a real ledger. Only the sleeping is left out, so that the test says who wakes.
"""

import os
from pathlib import Path

from hypothesis import settings, strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.leases import quick_folder
from tpuctl.core import DEFERRED_ORDINAL, CoreRequest, PlacementError, Settings
from tpuctl.core.selector.leasing import Acquisition
from tpuctl.core.selector.pool import Pool

HOSTS = {"v6e-8": (8, 1), "v3-8": (4, 2), "v4-8": (4, 1)}  # chips, and cores on each
REQUESTS = strategies.builds(
    CoreRequest,
    cores_per_replica=strategies.sampled_from([1, 1, 1, 2, 3, 4, 8]),
    shared=strategies.booleans(),
    ordinal=strategies.sampled_from([DEFERRED_ORDINAL] * 9 + list(range(9))),
)


class Queue(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = quick_folder()
        self.pool = None
        self.holders = []  # a request and its lease
        self.waiters = []  # a request and its acquisition, oldest first

    def teardown(self):
        for _, acquisition in self.waiters:
            acquisition.drop_locks()
        self.folder.cleanup()

    @initialize(
        kind=strategies.sampled_from(list(HOSTS)), broken=strategies.sets(strategies.integers(0, 3), max_size=1)
    )
    def start(self, kind, broken):
        (self.chips, self.per_chip), self.broken = HOSTS[kind], broken
        config = Path(self.folder.name, "config.yaml")
        config.write_text(f"host: {{out_of_service: {list(broken)}}}")
        # Time stands still, so that every shared request weighs the same.
        self.pool = Pool(kind, config.with_name("state"), Settings(config, os.environ), clock=lambda: 0)

    @rule(request=REQUESTS)
    def ask(self, request):
        self.waiters.append((request, Acquisition(self.pool, request, "caller")))
        try:
            self.wake(len(self.waiters) - 1)
        except PlacementError:
            assert self.groups(request) == []
            self.waiters.pop()

    @precondition(lambda self: self.waiters)
    @rule(data=strategies.data())
    def wake_anyone(self, data):
        self.wake(data.draw(strategies.integers(0, len(self.waiters) - 1)))

    @precondition(lambda self: self.waiters)
    @rule(data=strategies.data())
    def give_up(self, data):
        self.waiters.pop(data.draw(strategies.integers(0, len(self.waiters) - 1)))[1].drop_locks()

    @precondition(lambda self: self.holders)
    @rule(data=strategies.data())
    def release(self, data):
        _, lease = self.holders.pop(data.draw(strategies.integers(0, len(self.holders) - 1)))
        assert self.pool.release(lease.request_id)

    def wake(self, place):
        request, acquisition = self.waiters[place]
        outcome = acquisition.try_once()
        assert self.groups(request), "it waits for what can never fit"
        taken = self.chips_kept_from(request, earlier=self.waiters[:place])
        free = [group for group in self.groups(request) if taken.isdisjoint(self.chips_of(group))]
        if not isinstance(outcome, list):
            assert free == [], "it waits without cause"
            return
        (outcome,) = outcome
        assert outcome.cores in free, "it took a holder's chip, or passed an earlier waiter"
        if request.shared:
            assert self.sharers(outcome.cores) == min(map(self.sharers, free))
        else:
            assert self.largest_left(outcome.cores, taken) == max(self.largest_left(group, taken) for group in free)
        acquisition.drop_locks()
        del self.waiters[place]
        self.holders.append((request, outcome))

    def chips_of(self, cores):
        return {core // self.per_chip for core in cores}

    def groups(self, request):
        """Every run of cores that the manual says could serve a request."""
        count, total = request.cores_per_replica, self.chips * self.per_chip
        size = count if request.shared else min(n * self.per_chip for n in (1, 2, 4, 8) if n * self.per_chip >= count)
        groups = [range(first, first + size) for first in range(0, total, size)]
        if request.ordinal != DEFERRED_ORDINAL:
            asked = range(request.ordinal, request.ordinal + count)
            groups = [asked] if request.shared else [group for group in groups if set(asked) <= set(group)]
        return [tuple(group) for group in groups if group.stop <= total and not self.broken & self.chips_of(group)]

    def chips_kept_from(self, request, earlier):
        others = [(other, [lease.cores]) for other, lease in self.holders]
        others += [(other, self.groups(other)) for other, _ in earlier]
        rivals = [groups for other, groups in others if not (other.shared and request.shared)]
        return {chip for groups in rivals for group in groups for chip in self.chips_of(group)}

    def sharers(self, cores):
        return sum(bool(set(cores) & set(lease.cores)) for _, lease in self.holders)

    def largest_left(self, cores, taken):
        free = set(range(self.chips)) - taken - self.broken - self.chips_of(cores)
        blocks = [range(first, first + size) for size in (1, 2, 4, 8) for first in range(0, 8, size)]
        return max((len(block) for block in blocks if free.issuperset(block)), default=0)

    @invariant()
    def the_ledger_agrees(self):
        with self.pool.transaction(write=False) as transaction:
            held = {entry.id: tuple(entry.cores) for entry in transaction.entries.values() if entry.cores}
            assert held == {lease.request_id: lease.cores for _, lease in self.holders}
            assert len(transaction.entries) == len(self.holders) + len(self.waiters)


TestQueue = Queue.TestCase
TestQueue.settings = settings(max_examples=80, stateful_step_count=30)
