"""The contest behind `auto`: its searches against the other strategies and the baseline, under the exact model.

A search looks only among placements of its own kind, and now and then a simpler rule finds a better one outside them.
So every strategy's answer on as few hosts takes part. Those that break the terms are out: the limits on each axis, and
what is asked of the hosts. A familiar placement wins unless another gains 1%, since a smaller gain is far within the
model's error, and any change is a risk.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tpuctl.core.errors import PlacementError
from tpuctl.core.loading import load
from tpuctl.core.placement import PROGRAM_SEARCH, STRATEGIES
from tpuctl.core.placement.cost.axes import Limit, axis_cost, overall
from tpuctl.core.placement.cost.figures import FREE, LEAST_GAIN, is_a_gain, score
from tpuctl.core.placement.hosts import have_same_hosts
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.model import Assignment, keeps_limits, rank, relabelled
from tpuctl.core.placement.request import PlacementRequest, is_cautious, is_guessed
from tpuctl.core.placement.strategies import convention, guess
from tpuctl.core.placement.strategies.auto import strategy as by_weights
from tpuctl.core.placement.task import Placer, Task

_RIVALS = (STRATEGIES["tensorflow"], STRATEGIES["xla"])


@dataclass(frozen=True)
class _Terms:
    """With `hosts_of`, each place of the mesh stays on the host that it has there."""

    limits: Sequence[Limit] | None
    hosts_of: Assignment | None
    keep_hosts: bool
    rivals: Sequence[str]

    def admit(self, entrant: Assignment) -> bool:
        if self.hosts_of and not have_same_hosts(entrant.devices, self.hosts_of.devices):
            return False
        return not (self.keep_hosts and any(entrant.host_fit)) and keeps_limits(entrant, self.limits)


def best_assignment(
    task: Task,
    baseline: Assignment | None,
    *,
    is_bound: bool = True,
    keeps_its_hosts: bool = False,
    rivals: Sequence[str] = _RIVALS,
) -> Assignment:
    """A baseline that is not a bound only takes part. `rivals` are the modules of the other strategies."""
    bound = baseline if is_bound else None
    request = replace(task.request, computation_shape=None, computation_stride=None, order=None, baseline=bound)
    task, given, notes = replace(task, request=request), [baseline] if baseline else [], []
    limits = [cost.as_limit() for cost in bound.costs] if bound else None
    terms = _Terms(limits, baseline if keeps_its_hosts else None, request.keep_hosts, rivals)
    if request.program is None:
        winner = _guessed_winner(task, terms) if is_guessed(request) and not given else _winner(task, given, terms)
    else:
        # With no baseline, a program's times stand beside those of the placement that would be made without it.
        given += _without_program(task, terms)
        winner = free = _winner(task, given, replace(terms, limits=None))
        if not terms.admit(free):
            winner = _winner(task, given, terms)
            notes = _price_notes(winner, free)
    if given or request.keep_hosts:
        winner = _with_free_rings(winner, terms)
    return relabelled(winner, strategy="auto", baseline=next(iter(given), None), notes=(*winner.notes, *notes))


def _without_program(task: Task, terms: _Terms) -> list[Assignment]:
    """The default and the conventional placement, with the program to be timed on them."""
    if terms.hosts_of:
        return []
    mesh = make_mesh(task.mesh.names, task.mesh.sizes, all_to_all=task.mesh.all_to_all)
    unaware = replace(task, request=replace(task.request, program=None, baseline=None), mesh=mesh)
    default = best_assignment(unaware, None, rivals=terms.rivals)
    return [task.assignment(default.devices, "default"), *_attempts(task, [convention.place])]


def _guessed_winner(task: Task, terms: _Terms) -> Assignment:
    """Within the limits that guard a guess, unless the hosts cannot then be kept."""
    if all(convention.has_convention(each, task.share) for each in task.usable):
        guessed = task.fill(guess.place, "auto")
        if not terms.keep_hosts or terms.admit(guessed):
            return guessed
    if limits := guess.guess_limits(task.usable[0], task.share, task.request):
        with suppress(PlacementError):
            return _winner(task, [], replace(terms, limits=limits))
    return _winner(task, [], terms)


def _winner(task: Task, given: Sequence[Assignment], terms: _Terms) -> Assignment:
    request, searched = task.request, _searched(task, terms)
    entrants = list(filter(terms.admit, (*given, *searched)))
    if not entrants:
        raise _no_entrant(task, terms)
    best = _best(entrants, request)
    if not terms.hosts_of and (best.program or not all(cost.optimal and not cost.all_to_all for cost in best.costs)):
        most_hosts = best.hosts_used
        for rival in _attempts(task, (load(f"{module}:place") for module in terms.rivals)):
            if rival.hosts_used <= most_hosts and _may_beat(rival, best, request.prefer) and terms.admit(rival):
                best = _best([best, rival], request)
    familiar = (each for each in given if each.hosts_used <= best.hosts_used and terms.admit(each))
    best = next((each for each in familiar if not _is_worth_a_change(each, best, request)), best)
    # What the search had to give up, no other entrant on so few hosts has kept.
    return relabelled(best, notes=searched[0].notes) if searched and best.hosts_used == searched[0].hosts_used else best


def _searched(task: Task, terms: _Terms) -> list[Assignment]:
    request = task.request
    searched: list[Assignment] = []
    if terms.hosts_of:
        from tpuctl.core.placement.strategies.within_hosts import rearrangements

        searched += rearrangements(terms.hosts_of, only_new_groups=request.program is None)
        if terms.hosts_of.hosts_used > len(task.usable):  # otherwise any order within a slice will do
            return searched
    searches = [partial(by_weights.place, limits=terms.limits)]
    if request.program:
        searches.append(partial(load(PROGRAM_SEARCH), limits=terms.limits))
    searched += _attempts(task, searches)
    if request.keep_hosts:  # its rings may be shorter, and suit the hosts all the same
        searched += _attempts(replace(task, request=replace(request, keep_hosts=False)), searches[:1])
    return searched


def _attempts(task: Task, placers: Iterable[Placer]) -> Iterator[Assignment]:
    for placer in placers:
        with suppress(PlacementError):
            yield task.fill(placer, "auto")


def _no_entrant(task: Task, terms: _Terms) -> PlacementError:
    if terms.limits:
        cause = "no placement was found that `keep_hosts` allows, and in which no axis costs more than in the baseline"
        return PlacementError(cause, "Leave out `baseline` or `keep_hosts`.")
    return PlacementError(
        f"the mesh {task.mesh.brief} cannot be cut into a box for each host, with no replica split that fits in one",
        "Ask for fewer replicas, or for a size that divides a host's devices, or leave out `keep_hosts`.",
    )


def _best(entrants: Sequence[Assignment], request: PlacementRequest) -> Assignment:
    if is_cautious(request):
        return min(entrants, key=lambda each: (overall(each.costs, with_penalties=True).gather, each.hosts_used))
    return min(entrants, key=lambda each: (rank(each, request.prefer), each.hosts_used))


def _is_worth_a_change(familiar: Assignment, best: Assignment, request: PlacementRequest) -> bool:
    if familiar.step and best.step:
        times = [(familiar.step.seconds, best.step.seconds)]
    elif is_cautious(request):  # any of the axes may be the busy one
        times = [(old.figures.gather, new.figures.gather) for old, new in zip(familiar.costs, best.costs, strict=True)]
    else:
        return True
    return any(is_a_gain(old, new) for old, new in times)


def _may_beat(rival: Assignment, best: Assignment, prefer: str) -> bool:
    """A quick no, where the busiest axes already cost too much even if the others meet their lower bounds."""
    if rival.program:
        return True
    to_beat = rank(best, prefer)[1].coarse[0]
    at_best = [
        replace(cost, figures=cost.lower_bound or FREE, all_to_all=cost.all_to_all and 0, penalty=0)
        for cost in best.costs
    ]
    for axis in sorted(best.mesh.long_axes, key=lambda axis: -best.mesh.weights[axis]):
        at_best[axis] = axis_cost(rival.slices, rival.mesh, rival.devices, axis)
        if score(overall(at_best, with_penalties=True), prefer).coarse[0] > to_beat:
            return False
    return True


def _with_free_rings(placed: Assignment, terms: _Terms) -> Assignment:
    """With the last axis as a ring of single hops, where that costs nothing. Under `keep_hosts`, each axis."""
    from tpuctl.core.placement.strategies.reordering import in_ring_order

    for axis in placed.mesh.long_axes[0 if terms.keep_hosts else -1 :]:
        if placed.costs[axis].figures.hops > 1:
            ringed = in_ring_order(placed, axis, keep_hosts=bool(terms.hosts_of) or terms.keep_hosts)
            if ringed and ringed.costs[axis].figures.hops == 1 and terms.admit(ringed) and _is_as_cheap(ringed, placed):
                placed = ringed
    return placed


def _is_as_cheap(new: Assignment, old: Assignment) -> bool:
    if new.step and old.step:
        return new.step.seconds <= old.step.seconds or math.isclose(new.step.seconds, old.step.seconds)
    return keeps_limits(new, [cost.as_limit() for cost in old.costs])


def _price_notes(bounded: Assignment, free: Assignment) -> list[str]:
    assert bounded.step and free.step
    gain = 1 - free.step.seconds / bounded.step.seconds if bounded.step.seconds else 0
    if gain < LEAST_GAIN:
        return []
    return [f"`baseline` lets no axis cost more; without it, the step would take {gain:.0%} less time in the model"]
