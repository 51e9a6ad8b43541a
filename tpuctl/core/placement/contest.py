"""The contest behind `auto`: its searches against the other strategies and the baseline, under the exact model.

A search looks only among placements of its own kind, and now and then a simpler rule finds a better one outside them.
So every strategy's answer on as few hosts takes part, and `auto` is never behind one. With a baseline, those that make
any axis's gather dearer are out. The baseline itself wins a tie, since a change that gains nothing is only a risk.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tpuctl.core.errors import PlacementError
from tpuctl.core.placement import PROGRAM_SEARCH, STRATEGIES
from tpuctl.core.placement.cost.axes import axis_cost, overall
from tpuctl.core.placement.cost.figures import FREE, score
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.model import Assignment, keeps_limits, rank, relabelled
from tpuctl.core.placement.request import PlacementRequest, gather_limits, is_cautious
from tpuctl.core.placement.task import Task

_RIVALS = (STRATEGIES["tensorflow"], STRATEGIES["xla"])
_WORTH_SAYING = 0.01  # the share of a step's time that a bound must cost, to get a note


def best_assignment(
    task: Task, baseline: Assignment | None, *, is_bound: bool = True, rivals: Sequence[str] = _RIVALS
) -> Assignment:
    """A baseline that is not a bound only takes part. `rivals` are the modules of the other strategies."""
    plain = replace(task.request, computation_shape=None, computation_stride=None, order=None, baseline=None)
    task = replace(task, request=plain)
    given, notes = [baseline] if baseline else [], []
    bounded = replace(task, request=replace(plain, baseline=baseline)) if baseline and is_bound else task
    if plain.program is None:
        winner = _winner(bounded, given, rivals)
    else:
        # With no baseline, a program's times stand beside those of the placement that would be made without it.
        unaware = replace(task, request=replace(plain, program=None), mesh=make_mesh(task.mesh.names, task.mesh.sizes))
        given.append(task.assignment(_winner(unaware, [], rivals).devices, "default"))
        winner = free = _winner(task, given, rivals)
        if not keeps_limits(free, gather_limits(bounded.request)):
            winner = _winner(bounded, given, rivals)
            notes = _price_notes(winner, free)
    return relabelled(winner, strategy="auto", baseline=next(iter(given), None), notes=(*winner.notes, *notes))


def _winner(task: Task, given: Sequence[Assignment], rivals: Sequence[str]) -> Assignment:
    request, limits = task.request, gather_limits(task.request)
    searched = list(_attempts(task, [STRATEGIES["auto"], PROGRAM_SEARCH] if request.program else [STRATEGIES["auto"]]))
    best = _best([each for each in (*given, *searched) if keeps_limits(each, limits)], request)
    if best.program or not all(cost.optimal for cost in best.costs):
        most_hosts = best.hosts_used
        for rival in _attempts(task, rivals):
            is_entrant = rival.hosts_used <= most_hosts and _may_beat(rival, best, request.prefer)
            if is_entrant and keeps_limits(rival, limits):
                best = _best([best, rival], request)
    # What the search had to give up, no other entrant on so few hosts has kept.
    return relabelled(best, notes=searched[0].notes) if searched and best.hosts_used == searched[0].hosts_used else best


def _attempts(task: Task, modules: Sequence[str]) -> Iterator[Assignment]:
    for module in modules:
        with suppress(PlacementError):
            yield task.fill(module, "auto")


def _best(entrants: Sequence[Assignment], request: PlacementRequest) -> Assignment:
    if is_cautious(request):
        return min(entrants, key=lambda each: (overall(each.costs).gather, each.hosts_used))
    return min(entrants, key=lambda each: (rank(each, request.prefer), each.hosts_used))


def _may_beat(rival: Assignment, best: Assignment, prefer: str) -> bool:
    """A quick no, where the busiest axes already cost too much even if the others meet their lower bounds."""
    if rival.program:
        return True
    to_beat = score(overall(best.costs), prefer).coarse[0]
    at_best = [replace(cost, figures=cost.lower_bound or FREE) for cost in best.costs]
    for axis in sorted(best.mesh.long_axes, key=lambda axis: -best.mesh.weights[axis]):
        at_best[axis] = axis_cost(rival.slices, rival.mesh, rival.devices, axis)
        if score(overall(at_best), prefer).coarse[0] > to_beat:
            return False
    return True


def _price_notes(bounded: Assignment, free: Assignment) -> list[str]:
    assert bounded.step and free.step
    gain = 1 - free.step.seconds / bounded.step.seconds if bounded.step.seconds else 0
    if gain < _WORTH_SAYING:
        return []
    return [f"`baseline` lets no axis get dearer; without it, the step would take {gain:.0%} less time in the model"]
