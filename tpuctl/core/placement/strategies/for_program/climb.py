"""The search among layouts: hill climbing from many starts.

A climb takes any step to a neighbour that lowers the time, until there is none. It can stop short of the best, so there
are many climbs, from layouts that a seeded generator draws. They use the rough time, which is quick. The best few then
climb on with the fine time.

A worked example: on a ring of 4, a program gathers 100 bytes over the high digit of a partition's number, and 10 over
the low one. A climb from the plain layout, in which the high digit joins chips 0 and 2, goes like this:

    layout                                high   low    time
    plain                                 0.5    0.5    55     the high digit's pairs are two hops apart, both ways round
    with the digits changed round         0.5    0.5    55     no better, so the step is not taken
    with the low slot reflected           0.5    0.5    55     nor this

The search is limited by work and never by the clock, so that every process of a job finds the same layout.
"""

import math
import random
from collections.abc import Callable, Sequence

from tpuctl.core.placement.strategies.auto.digits import Line
from tpuctl.core.placement.strategies.for_program.estimate import Estimate, Estimator
from tpuctl.core.placement.strategies.for_program.layouts import Layout, MeshDigit, neighbours, random_layout

_MOST_CLIMBS = 60
_FINE_CLIMBS = 4
_WORST = Estimate(math.inf, math.inf)
_NOISE = 1e-12  # a gain of this share may come from rounding alone


def best_layouts(
    estimator: Estimator, digits: Sequence[MeshDigit], lines: Sequence[Line], work_limit: int
) -> list[tuple[Estimate, Layout]]:
    """A few, with their fine times. Half of the work goes to each kind of climb."""
    chance, tops = random.Random(0), {}
    for _ in range(_MOST_CLIMBS):
        start = random_layout(digits, lines, chance)
        time, top = _climb(start, lines, lambda layout, _: estimator.rough(layout), lambda: False)
        tops[top] = time
        if estimator.work > work_limit // 2:
            break
    # The first of each rough time, since those that tie are mostly the same layout turned round.
    distinct = {time: top for top, time in reversed(tops.items())}
    starts = [distinct[time] for time in sorted(distinct)[:_FINE_CLIMBS]]
    return [_climb(start, lines, estimator.fine, lambda: estimator.work > work_limit) for start in starts]


def _climb(
    layout: Layout,
    lines: Sequence[Line],
    estimate: Callable[[Layout, Estimate], Estimate],
    is_out_of_work: Callable[[], bool],
) -> tuple[Estimate, Layout]:
    best = estimate(layout, _WORST)
    while True:
        start = layout
        for near in neighbours(start, lines):
            if is_out_of_work():
                break
            to_beat = Estimate(best.excess, best.time * (1 - _NOISE))
            if (found := estimate(near, to_beat)) < to_beat:
                best, layout = found, near
        if layout is start:
            return best, layout
