"""The shortlist: the few plans that are worth choosing between, each with the reasons why it is there.

`fastest` is the cheapest plan within 5% of the least time, and a mesh must gain 1% for each further axis.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from tpuctl.core.planning.candidates import Candidates
from tpuctl.core.planning.estimate import SAFE_SHARE, TOO_BIG, Estimate, Estimator
from tpuctl.core.planning.request import PlanRequest
from tpuctl.core.planning.search import Figures, Search
from tpuctl.core.planning.wanted import Wanted

# What a quicker plan may cost, over the cheapest. With no bound, the fastest is always the largest machine there is.
FASTER_COST, FASTEST_COST = 1.15, 3
_WORTH_NAMING = 1.2  # times as fast
_ALIKE = 1.05  # times, or shares of HBM, that are this close differ by less than the model's error

Shortlist = list[tuple[Estimate, list[str]]]


def shortlist(
    candidates: Candidates,
    estimator: Estimator,
    request: PlanRequest,
    wanted: Sequence[Wanted],
    prices: Mapping[str, float],
) -> Shortlist:
    """The best first. A plan that fits comes before a tight one, unless only the tight one is in time."""
    choosers = []
    for room in (SAFE_SHARE, 1):
        choosers.append(_Chooser(Search(candidates, estimator, prices, room), request))
        if found := choosers[-1].in_time(wanted):
            return found
    for chooser in choosers if request.within else ():
        if found := chooser.late():
            return found
    nearest = Search(candidates, estimator, prices, 0).least(lambda each: each.fill, lambda each: True)
    if nearest is None:
        return []
    if nearest[1].verdict == TOO_BIG:
        return [(nearest[1], ["nearest"])]
    return _Chooser(Search(candidates, estimator, prices, nearest[0].fill * _ALIKE), request).nearest(nearest[1])


def _cost(figures: Figures) -> tuple[float, float]:
    return round(math.log(figures.cost * figures.handicap), 9), figures.token_seconds


def _time(figures: Figures) -> float:
    return figures.token_seconds * figures.handicap


class _Chooser:
    def __init__(self, search: Search, request: PlanRequest) -> None:
        self._search = search
        self._slowest = request.within / request.tokens if request.within and request.tokens else math.inf

    def _least(
        self, key: Callable[[Figures], object], admits: Callable[[Figures], bool] = lambda each: True
    ) -> tuple[Figures, Estimate] | None:
        room, slowest = self._search.room, self._slowest
        return self._search.least(
            key, lambda each: each.fill <= room and each.token_seconds <= slowest and admits(each)
        )

    def _fastest(self, most_cost: float) -> tuple[Figures, Estimate] | None:
        """The cheapest of those that are about as fast as any."""
        if not (fastest := self._least(_time, lambda each: each.cost <= most_cost)):
            return None
        longest = _time(fastest[0]) * _ALIKE
        return self._least(_cost, lambda each: _time(each) <= longest) or fastest

    def _cheapest_of(self, wanted: Wanted) -> tuple[Figures, Estimate] | None:
        return self._least(_cost, lambda each: wanted.includes(each.hardware))

    def in_time(self, wanted: Sequence[Wanted]) -> Shortlist:
        if not (cheapest := self._least(_cost)):
            return []
        found: dict[str, tuple[Figures, Estimate] | None] = {"cheapest": cheapest}
        faster, fastest = (self._fastest(cheapest[0].cost * most) or cheapest for most in (FASTER_COST, FASTEST_COST))
        if _time(fastest[0]) * _WORTH_NAMING <= _time(faster[0]) <= _time(cheapest[0]) / _WORTH_NAMING:
            found["faster"] = faster
        found["fastest"] = fastest
        found["smallest"] = self._least(lambda each: (each.hardware.chips, _cost(each)))
        for one in wanted:
            if not any(each and one.includes(each[0].hardware) for each in found.values()):
                found[f"cheapest {one.name}"] = self._cheapest_of(one)
        plans: dict[object, tuple[Estimate, list[str]]] = {}
        for reason, each in found.items():
            if each:
                plans.setdefault(each[1].layout, (each[1], []))[1].append(reason)
        return list(plans.values())

    def late(self) -> Shortlist:
        self._slowest = math.inf
        fastest = self._least(_time)
        return [(fastest[1], ["fastest"])] if fastest else []

    def nearest(self, least_memory: Estimate) -> Shortlist:
        """The cheapest of those that take about as little memory as any, unless that changes the verdict."""
        self._slowest = math.inf
        cheapest = self._least(_cost)
        is_alike = cheapest and cheapest[1].verdict == least_memory.verdict
        return [(cheapest[1] if cheapest and is_alike else least_memory, ["nearest"])]
