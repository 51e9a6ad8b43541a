"""The policy under any order of requests and releases, against a plain statement of its promises."""

from hypothesis import strategies
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tpuctl.core import PlacementError
from tpuctl.core.hardware.generations import find_generation
from tpuctl.core.host.chips import Host
from tpuctl.core.selector import policy

DEMANDS = strategies.builds(
    policy.Demand,
    cores=strategies.sampled_from([1, 1, 1, 2, 3, 4, 8]),
    shared=strategies.booleans(),
    ordinal=strategies.none() | strategies.integers(0, 8),
)


class Policy(RuleBasedStateMachine):
    @initialize(
        kind=strategies.sampled_from([("v6e", 8), ("v3", 4), ("v4", 4)]),
        bad=strategies.frozensets(strategies.integers(0, 3), max_size=1),
    )
    def start(self, kind, bad):
        self.host = Host(find_generation(kind[0]), tuple(range(kind[1])), out_of_service=bad)
        self.held, self.queue = [], []

    @rule(demand=DEMANDS)
    def ask(self, demand):
        try:
            policy.groups_for(self.host, demand)
        except PlacementError:
            return
        self.queue.append(demand)
        self.serve()

    @precondition(lambda self: self.held)
    @rule(data=strategies.data())
    def release(self, data):
        self.held.pop(data.draw(strategies.integers(0, len(self.held) - 1)))
        self.serve()

    def serve(self):
        earlier = []
        for demand in self.queue:
            blocked = policy.blocked_chips(self.host, demand, self.held, earlier)
            if not (free := policy.free_groups(self.host, demand, blocked)):
                earlier.append(demand)
                continue
            if demand.shared:
                cores = policy.balance(demand, free, self.held, policy.History({}))
                assert self.sharers(cores) == min(map(self.sharers, free))
            else:
                cores = policy.pack(self.host, free, blocked)
                assert self.largest_left(cores, blocked) == max(self.largest_left(other, blocked) for other in free)
            for waiter in earlier:
                wanted = {chip for group in policy.groups_for(self.host, waiter) for chip in self.host.chips_of(group)}
                assert (waiter.shared and demand.shared) or wanted.isdisjoint(self.host.chips_of(cores))
            self.held.append((demand, cores))
        self.queue = earlier

    def sharers(self, cores):
        return sum(bool(set(cores) & set(other)) for _, other in self.held)

    def largest_left(self, taken, blocked):
        free = set(range(self.host.chips)) - blocked - self.host.out_of_service - set(self.host.chips_of(taken))
        sizes = (
            size for size in (1, 2, 4, 8) for first in range(0, 8, size) if free >= set(range(first, first + size))
        )
        return max(sizes, default=0)

    @invariant()
    def an_exclusive_holder_is_alone_on_its_chips(self):
        for chip in range(self.host.chips):
            holders = [demand for demand, cores in self.held if chip in self.host.chips_of(cores)]
            assert len(holders) <= 1 or all(demand.shared for demand in holders)
            assert not holders or chip not in self.host.out_of_service

    @invariant()
    def grants_are_what_was_asked_for(self):
        per_chip = self.host.generation.devices_per_chip
        for demand, cores in self.held:
            assert len(cores) >= demand.cores and demand.ordinal in (None, *cores) and cores.stop <= self.host.cores
            assert demand.shared or (len(cores) / per_chip in (1, 2, 4, 8) and cores.start % len(cores) == 0)

    @invariant()
    def nobody_waits_without_cause(self):
        if self.queue:
            assert any(not (self.queue[0].shared and demand.shared) for demand, _ in self.held)


TestPolicy = Policy.TestCase
