"""The balancer: the ordinal selector in memory, where a choice takes the same time however much is in flight.

It chooses by `policy.least_busy`, as the ledger does. But the ledger adds up the outstanding work for each choice, and
this keeps running totals. A request counts as its key's mean time, so when a mean moves, the totals move with it:

    Group 0 has 3 requests of key "a" in flight, whose mean is 10, and 2 of a key that has no mean yet. Its total is 30
    and 2 untimed, and with 10 as the mean of all means its outstanding work is 30 + 2 * 10.
    One "a" ends after 40, which moves that mean to 25. The total loses 10, and gains 15 for each of the other two.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from tpuctl.core.base.limits import MAX_LEDGER_ENTRIES, MAX_LEDGER_KEYS
from tpuctl.core.host.chips import Host
from tpuctl.core.selector import policy
from tpuctl.core.selector.model import (
    Demand,
    History,
    KeyHistory,
    never_issued,
    overlap,
    too_many_requests,
    wrong_pair,
)

_NEW_KEY = KeyHistory()


class _Request(NamedTuple):
    key: str
    cores: range
    groups: list[int]  # the places of those that it loads: two, if it asked for an ordinal between them
    since: int


class Balancer:
    """For one thread at a time. `clock` gives monotonic nanoseconds."""

    def __init__(self, host: Host, cores: int, why_withheld: dict[int, str], clock: Callable[[], int]) -> None:
        self._host = host
        self._demand = Demand(cores, shared=True, withheld=frozenset(why_withheld))
        self._why_withheld = why_withheld
        self._clock = clock
        self._groups = policy.groups_for(host, self._demand)
        self._loaded_by_ordinal: dict[int, list[int]] = {}
        self._requests: dict[int, _Request] = {}
        self._newest_id = 0
        self._keys: OrderedDict[str, KeyHistory] = OrderedDict()  # the one used longest ago comes first
        self._last_ordinal = -1
        self._sum_of_means = self._timed_keys = 0
        self._in_flight: dict[str, list[int]] = {}  # by key, the number on each group
        self._timed_work = [0] * len(self._groups)
        self._untimed_requests = [0] * len(self._groups)

    def take(self, key: str, ordinal: int | None) -> tuple[int, int]:
        """The first core, and the request's id."""
        if ordinal is None:
            ordinal = self._choose(key)
        groups = self._groups_loaded_by(ordinal)
        if len(self._requests) >= MAX_LEDGER_ENTRIES:
            raise too_many_requests()
        request = _Request(key, range(ordinal, ordinal + self._demand.cores), groups, int(self._clock()))
        self._newest_id += 1
        self._requests[self._newest_id] = request
        self._note_choice(key, ordinal)
        self._count(request, +1)
        return ordinal, self._newest_id

    def end(self, request_id: int, ordinal: int | None) -> None:
        request = self._requests.get(request_id)
        if request is None:
            if not 0 < request_id <= self._newest_id:
                raise never_issued(request_id)
            return
        if ordinal is not None and ordinal not in request.cores:
            raise wrong_pair(request_id, ordinal)
        elapsed = int(self._clock()) - request.since
        del self._requests[request_id]
        self._count(request, -1)
        if known := self._keys.get(request.key):
            self._keys[request.key] = now = KeyHistory(known.runs + 1, known.nanoseconds + elapsed, known.last_ordinal)
            self._move_mean(request.key, policy.mean_time(known), policy.mean_time(now))

    def _choose(self, key: str) -> int:
        if not self._groups:
            policy.check_fits(self._host, self._demand, self._why_withheld)
        each_untimed = policy.work_of(policy.mean_time_of_new_key(self._sum_of_means, self._timed_keys))
        totals = zip(self._timed_work, self._untimed_requests, strict=True)
        outstanding = [work + untimed * each_untimed for work, untimed in totals]
        return policy.least_busy(self._groups, outstanding, key, History(self._keys, self._last_ordinal)).start

    def _groups_loaded_by(self, ordinal: int) -> list[int]:
        if ordinal not in self._loaded_by_ordinal:
            policy.check_fits(self._host, self._demand._replace(ordinal=ordinal), self._why_withheld)
            cores = range(ordinal, ordinal + self._demand.cores)
            self._loaded_by_ordinal[ordinal] = [at for at, group in enumerate(self._groups) if overlap(cores, group)]
        return self._loaded_by_ordinal[ordinal]

    def _note_choice(self, key: str, ordinal: int) -> None:
        self._last_ordinal = ordinal
        runs, nanoseconds, _ = self._keys.pop(key, _NEW_KEY)
        self._keys[key] = KeyHistory(runs, nanoseconds, ordinal)
        if len(self._keys) > MAX_LEDGER_KEYS:
            oldest, known = self._keys.popitem(last=False)
            self._move_mean(oldest, policy.mean_time(known), None)

    def _count(self, request: _Request, change: int) -> None:
        known = self._keys.get(request.key)
        mean = policy.mean_time(known) if known else None
        counts = self._in_flight.setdefault(request.key, [0] * len(self._groups))
        for group in request.groups:
            counts[group] += change
            self._add_work(group, mean, change)
        if not any(counts):
            del self._in_flight[request.key]

    def _move_mean(self, key: str, old: int | None, new: int | None) -> None:
        self._sum_of_means += (new or 0) - (old or 0)
        self._timed_keys += (new is not None) - (old is not None)
        for group, count in enumerate(self._in_flight.get(key, ())):
            self._add_work(group, old, -count)
            self._add_work(group, new, count)

    def _add_work(self, group: int, mean: int | None, requests: int) -> None:
        if mean is None:
            self._untimed_requests[group] += requests
        else:
            self._timed_work[group] += requests * policy.work_of(mean)
