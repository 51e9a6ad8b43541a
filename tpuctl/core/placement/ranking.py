"""How `auto` ranks its searches' results, the other strategies' and the baseline, under the exact model.

A search looks only among placements of its own kind, and now and then a simpler rule finds a better one outside them.
So every strategy's answer on as few hosts is a candidate. Those that break a constraint are dropped: the limits on each
axis, and what is asked of the hosts. A baseline stays unless another gains 1%, since a smaller gain is far within the
model's error, and any change is a risk.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from tpuctl.core.base.errors import PlacementError
from tpuctl.core.base.loading import load
from tpuctl.core.placement import PROGRAM_SEARCH, STRATEGIES
from tpuctl.core.placement.cost.axes import Limit, axis_cost, overall
from tpuctl.core.placement.cost.figures import FREE, LEAST_GAIN, is_a_gain, score
from tpuctl.core.placement.hosts import have_same_hosts
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.model import Assignment, keeps_limits, rank, relabelled
from tpuctl.core.placement.request import PlacementRequest, ranks_by_gather_alone, uses_default_weights
from tpuctl.core.placement.strategies import convention, default_weights
from tpuctl.core.placement.strategies.auto import strategy as by_weights
from tpuctl.core.placement.task import Placer, Task

_OTHERS = (STRATEGIES["tensorflow"], STRATEGIES["xla"])


@dataclass(frozen=True)
class _Constraints:
    """With `hosts_of`, each place of the mesh stays on the host that it has there."""

    limits: Sequence[Limit] | None
    hosts_of: Assignment | None
    keep_hosts: bool
    others: Sequence[str]

    def allow(self, candidate: Assignment) -> bool:
        if self.hosts_of and not have_same_hosts(candidate.devices, self.hosts_of.devices):
            return False
        return not (self.keep_hosts and any(candidate.host_fit)) and keeps_limits(candidate, self.limits)


def best_assignment(
    task: Task,
    baseline: Assignment | None,
    *,
    is_bound: bool = True,
    keeps_its_hosts: bool = False,
    others: Sequence[str] = _OTHERS,
) -> Assignment:
    """A baseline that is not a bound is only a candidate. `others` are the modules of the other strategies."""
    bound = baseline if is_bound else None
    request = replace(task.request, computation_shape=None, computation_stride=None, order=None, baseline=bound)
    task, given, notes = replace(task, request=request), [baseline] if baseline else [], []
    limits = [cost.as_limit() for cost in bound.costs] if bound else None
    constraints = _Constraints(limits, baseline if keeps_its_hosts else None, request.keep_hosts, others)
    if request.program is None:
        is_default = uses_default_weights(request) and not given
        chosen = _choose_by_default(task, constraints) if is_default else _choose(task, given, constraints)
    else:
        # With no baseline, a program's times stand beside those of the placement that would be made without it.
        given += _without_program(task, constraints)
        chosen = free = _choose(task, given, replace(constraints, limits=None))
        if not constraints.allow(free):
            chosen = _choose(task, given, constraints)
            notes = _bound_notes(chosen, free)
    if given or request.keep_hosts:
        chosen = _with_free_rings(chosen, constraints)
    return relabelled(chosen, strategy="auto", baseline=next(iter(given), None), notes=(*chosen.notes, *notes))


def _without_program(task: Task, constraints: _Constraints) -> list[Assignment]:
    """The default and the conventional placement, with the program to be timed on them."""
    if constraints.hosts_of:
        return []
    mesh = make_mesh(task.mesh.names, task.mesh.sizes, all_to_all=task.mesh.all_to_all)
    unaware = replace(task, request=replace(task.request, program=None, baseline=None), mesh=mesh)
    default = best_assignment(unaware, None, others=constraints.others)
    return [task.assignment(default.devices, "default"), *_attempts(task, [convention.place])]


def _choose_by_default(task: Task, constraints: _Constraints) -> Assignment:
    """Within the limits that guard against wrong default weights, unless the hosts cannot then be kept."""
    if all(convention.has_convention(each, task.share) for each in task.usable):
        placed = task.fill(default_weights.place, "auto")
        if not constraints.keep_hosts or constraints.allow(placed):
            return placed
    if limits := default_weights.default_limits(task.usable[0], task.share, task.request):
        with suppress(PlacementError):
            return _choose(task, [], replace(constraints, limits=limits))
    return _choose(task, [], constraints)


def _choose(task: Task, given: Sequence[Assignment], constraints: _Constraints) -> Assignment:
    request, searched = task.request, _searched(task, constraints)
    candidates = list(filter(constraints.allow, (*given, *searched)))
    if not candidates:
        raise _no_candidate(task, constraints)
    best = _best(candidates, request)
    if not constraints.hosts_of and (best.program or any(not cost.optimal or cost.all_to_all for cost in best.costs)):
        most_hosts = best.hosts_used
        for other in _attempts(task, (load(f"{module}:place") for module in constraints.others)):
            if other.hosts_used <= most_hosts and _may_beat(other, best, request.prefer) and constraints.allow(other):
                best = _best([best, other], request)
    existing = (each for each in given if each.hosts_used <= best.hosts_used and constraints.allow(each))
    best = next((each for each in existing if not _is_worth_a_change(each, best, request)), best)
    # What the search had to give up, no other candidate on so few hosts has kept.
    return relabelled(best, notes=searched[0].notes) if searched and best.hosts_used == searched[0].hosts_used else best


def _searched(task: Task, constraints: _Constraints) -> list[Assignment]:
    request = task.request
    searched: list[Assignment] = []
    if constraints.hosts_of:
        from tpuctl.core.placement.strategies.within_hosts import rearrangements

        searched += rearrangements(constraints.hosts_of, only_new_groups=request.program is None)
        if constraints.hosts_of.hosts_used > len(task.usable):  # otherwise any order within a slice will do
            return searched
    searches = [partial(by_weights.place, limits=constraints.limits)]
    if request.program:
        searches.append(partial(load(PROGRAM_SEARCH), limits=constraints.limits))
    searched += _attempts(task, searches)
    if request.keep_hosts:  # its rings may be shorter, and suit the hosts all the same
        searched += _attempts(replace(task, request=replace(request, keep_hosts=False)), searches[:1])
    return searched


def _attempts(task: Task, placers: Iterable[Placer]) -> Iterator[Assignment]:
    for placer in placers:
        with suppress(PlacementError):
            yield task.fill(placer, "auto")


def _no_candidate(task: Task, constraints: _Constraints) -> PlacementError:
    if constraints.limits:
        cause = "no placement was found that `keep_hosts` allows, and in which no axis costs more than in the baseline"
        return PlacementError(cause, "Leave out `baseline` or `keep_hosts`.")
    return PlacementError(
        f"the mesh {task.mesh.brief} cannot be cut into a box for each host, with no replica split that fits in one",
        "Ask for fewer replicas, or for a size that divides a host's devices, or leave out `keep_hosts`.",
    )


def _best(candidates: Sequence[Assignment], request: PlacementRequest) -> Assignment:
    if ranks_by_gather_alone(request):
        return min(candidates, key=lambda each: (overall(each.costs, with_penalties=True).gather, each.hosts_used))
    return min(candidates, key=lambda each: (rank(each, request.prefer), each.hosts_used))


def _is_worth_a_change(existing: Assignment, best: Assignment, request: PlacementRequest) -> bool:
    if existing.step and best.step:
        times = [(existing.step.seconds, best.step.seconds)]
    elif ranks_by_gather_alone(request):  # any of the axes may be the busy one
        times = [(old.figures.gather, new.figures.gather) for old, new in zip(existing.costs, best.costs, strict=True)]
    else:
        return True
    return any(is_a_gain(old, new) for old, new in times)


def _may_beat(other: Assignment, best: Assignment, prefer: str) -> bool:
    """A quick no, where the busiest axes already cost too much even if the others meet their lower bounds."""
    if other.program:
        return True
    to_beat = rank(best, prefer)[1].coarse[0]
    at_best = [
        replace(cost, figures=cost.lower_bound or FREE, all_to_all=cost.all_to_all and 0, penalty=0)
        for cost in best.costs
    ]
    for axis in sorted(best.mesh.long_axes, key=lambda axis: -best.mesh.weights[axis]):
        at_best[axis] = axis_cost(other.slices, other.mesh, other.devices, axis)
        if score(overall(at_best, with_penalties=True), prefer).coarse[0] > to_beat:
            return False
    return True


def _with_free_rings(placed: Assignment, constraints: _Constraints) -> Assignment:
    """With the last axis as a ring of single hops, where that costs nothing. Under `keep_hosts`, each axis."""
    from tpuctl.core.placement.strategies.reordering import in_ring_order

    for axis in placed.mesh.long_axes[0 if constraints.keep_hosts else -1 :]:
        if placed.costs[axis].figures.hops > 1:
            ringed = in_ring_order(placed, axis, keep_hosts=bool(constraints.hosts_of) or constraints.keep_hosts)
            if (
                ringed
                and ringed.costs[axis].figures.hops == 1
                and constraints.allow(ringed)
                and _is_as_cheap(ringed, placed)
            ):
                placed = ringed
    return placed


def _is_as_cheap(new: Assignment, old: Assignment) -> bool:
    if new.step and old.step:
        return new.step.seconds <= old.step.seconds or math.isclose(new.step.seconds, old.step.seconds)
    return keeps_limits(new, [cost.as_limit() for cost in old.costs])


def _bound_notes(bounded: Assignment, free: Assignment) -> list[str]:
    assert bounded.step and free.step
    gain = 1 - free.step.seconds / bounded.step.seconds if bounded.step.seconds else 0
    if gain < LEAST_GAIN:
        return []
    return [f"`baseline` lets no axis cost more; without it, the step would take {gain:.0%} less time in the model"]
