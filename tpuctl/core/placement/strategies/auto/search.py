"""The search for the best regular placement: branch and bound over the ways of giving digits to logical axes.

The axes choose in order of weight, the busiest first, each from the digits that are left. An axis's figures depend on
its own digits alone, so the cost so far is a plain weighted sum. Adding the lower bounds of the axes that have yet to
choose gives the least that a branch could come to, and a branch that could not beat the best so far is cut.

A worked example: data=2, model=8 on an open 4x4 slice. The weights are 0.2 and 0.8, so `model` chooses first. It has
four choices, and tries the cheapest first. Wherever `data` goes, its gather is at least 0.5.

    model takes                   its gather   least total                       outcome
    all of x, and y in pairs      0.4375       0.8 * 0.4375 + 0.2 * 0.5 = 0.45   data is left y at stride 2: 0.55
    x in pairs, and all of y      0.4375       0.45                              0.55 again, which is no better
    all of x, and y at stride 2   0.875        0.8 * 0.875 + 0.2 * 0.5 = 0.8     cut, with all that follow
    x at stride 2, and all of y   0.875

>>> from tpuctl.core import PlacementRequest, assign, find_slices
>>> placed = assign(find_slices("v6e-16"), PlacementRequest(mesh="data=2,model=8"))
>>> [cost.figures.gather for cost in placed.costs], [device.id for device in placed.replicas[0]]
([1.0, 0.4375], [0, 1, 2, 3, 7, 6, 5, 4])

Each axis has a rule, such as a limit on its gather. Choices that break it are never tried, so the result is the best of
those that keep every rule, and there may be none.

Ties go to the choice that is tried first, which is the one whose groups lie on the fewest hosts and then along x. That
keeps a busy group's input on few machines, and makes the result the same on every run. For the same reason the search
is limited by work and never by the clock. A search that reaches the limit returns the best that it has found.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tpuctl.core.hardware.slices import Slice
from tpuctl.core.placement.cost.bounds import lower_bounds
from tpuctl.core.placement.cost.figures import FREE, SCORE_RESOLUTION, Figures, Score, in_preferred_order, score
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.strategies.auto.blocks import Block
from tpuctl.core.placement.strategies.auto.digit_choices import Leftovers, all_free, digit_choices
from tpuctl.core.placement.strategies.auto.digits import AxisDigits
from tpuctl.core.placement.strategies.auto.rules import UNRULED, Rule

WORK_LIMIT = 250_000  # in choices weighed
_WORK_PER_STEP = 5  # what a step costs besides its choices
_FIRST_LOOK_WORK = WORK_LIMIT // 4  # shared among the blocks
_WORST = Score((math.inf,) * 3, (math.inf,) * 3)


class Layout(NamedTuple):
    """A block, and the digits of each axis longer than 1, in the mesh's order."""

    block: Block
    axes: tuple[AxisDigits, ...]


class _Option(NamedTuple):
    """One choice for the axis that is choosing."""

    figures: Figures
    digits: AxisDigits
    leftovers: Leftovers


def best_layout(
    mesh: Mesh, blocks: Sequence[Block], tpu_slice: Slice, prefer: str, rules: Sequence[Rule]
) -> Layout | None:
    """The best regular placement of `mesh` on any of `blocks`, each of which has exactly its size."""
    search = _Search(mesh, tpu_slice, prefer, rules)
    if len(blocks) > 1:
        # A short look at every block comes first. Otherwise a poor one could use up all the work, and this way the
        # full search has a good placement to cut against.
        for block in blocks:
            search.explore(block, until_work=search.work + _FIRST_LOOK_WORK // len(blocks))
    for block in blocks:
        search.explore(block, until_work=WORK_LIMIT)
    return search.best()


class _Search:
    """Lists that go by `depth` are in the order in which the axes choose."""

    def __init__(self, mesh: Mesh, tpu_slice: Slice, prefer: str, rules: Sequence[Rule]) -> None:
        self.work = 0
        self._may_find_none = any(rule._replace(is_all_to_all=False) != UNRULED for rule in rules)
        self._prefer = prefer
        long_axes = [axis for axis, size in enumerate(mesh.sizes) if size > 1]
        self._axes = sorted(long_axes, key=lambda axis: (mesh.weights[axis], axis), reverse=True)
        self._sizes = [mesh.sizes[axis] for axis in self._axes]
        self._weights = [mesh.weights[axis] / (math.fsum(mesh.weights) or 1) for axis in self._axes]
        self._rules = [rules[long_axes.index(axis)] for axis in self._axes]
        self._floors = [FREE]  # by depth, the least that the axes from there on can add
        for size, weight, rule in zip(self._sizes[::-1], self._weights[::-1], self._rules[::-1], strict=True):
            bound = lower_bounds(size, tpu_slice.topology, tpu_slice.devices_per_chip)
            self._floors.insert(
                0, _plus(self._floors[0], weight, bound._replace(gather=0) if rule.is_all_to_all else bound)
            )
        self._best: Layout | None = None  # with its axes by depth
        self._best_score = _WORST

    def best(self) -> Layout | None:
        if self._best is None:
            return None
        digits_by_axis = dict(zip(self._axes, self._best.axes, strict=True))
        return Layout(self._best.block, tuple(digits_by_axis[axis] for axis in sorted(digits_by_axis)))

    def explore(self, block: Block, until_work: int) -> None:
        """Search one block, until `work` has passed that total."""
        self._block = block
        self._work_limit = until_work
        self._known_figures: list[dict[AxisDigits, Figures | None]] = [{} for _ in self._axes]
        self._cheapest_arrival: dict[tuple[int, Leftovers], Figures] = {}
        self._descend(tuple(all_free(line) for line in block.lines), FREE, ())

    def _descend(self, free: Leftovers, cost: Figures, taken: tuple[AxisDigits, ...]) -> None:
        depth = len(taken)
        if depth == len(self._axes):
            if (final := score(cost, self._prefer)) < self._best_score:
                self._best, self._best_score = Layout(self._block, taken), final
            return
        for option in self._options(free, depth):
            if self.work > self._work_limit and (self._best or self._may_find_none):
                return
            new_cost = _plus(cost, self._weights[depth], option.figures)
            at_best = score(_plus(new_cost, 1, self._floors[depth + 1]), self._prefer)
            if at_best.coarse[0] > self._best_score.coarse[0]:
                return  # the options are sorted by that figure, so the rest are no better
            if at_best < self._best_score and self._could_do_better(depth, option.leftovers, new_cost):
                self._descend(option.leftovers, new_cost, (*taken, option.digits))

    def _options(self, free: Leftovers, depth: int) -> list[_Option]:
        """The choices for the axis at this depth, the most promising first."""
        lines, known, options = self._block.lines, self._known_figures[depth], []
        choices = digit_choices(self._sizes[depth], free, lines, later_axes=len(self._axes) - depth - 1)
        for digits, leftovers in choices:
            if digits not in known:
                known[digits] = self._rules[depth].ranked_figures(digits, lines)
            if figures := known[digits]:
                options.append(_Option(figures, digits, leftovers))
        self.work += len(choices) + _WORK_PER_STEP
        return sorted(options, key=lambda each: (in_preferred_order(each.figures, self._prefer), _spread(each.digits)))

    def _could_do_better(self, depth: int, leftovers: Leftovers, cost: Figures) -> bool:
        """Whether it is worth going on from leftovers that an earlier branch may have reached too.

        The later axes see only the leftovers, so they add the same to both branches, and the one that costs more on
        arrival costs more at the end. There is one exception. If its gather is higher by less than a score can see, the
        two may end in a tie on gather, which it would then win with a lower load or fewer hops.
        """
        earlier = self._cheapest_arrival.get((depth, leftovers))
        if earlier is None or score(cost, self._prefer).exact < score(earlier, self._prefer).exact:
            self._cheapest_arrival[depth, leftovers] = cost
            return True
        may_tie = self._prefer == "gather" and cost.gather - earlier.gather < SCORE_RESOLUTION
        return may_tie and (cost.load, cost.hops) < (earlier.load, earlier.hops)


def _plus(cost: Figures, weight: float, more: Figures) -> Figures:
    return Figures(cost.gather + weight * more.gather, cost.load + weight * more.load, cost.hops + weight * more.hops)


def _spread(digits: AxisDigits) -> tuple[int, int, int]:
    """Lower for a group that reaches over fewer hosts, which hold 2x2x1 chips; then for one that lies along x."""
    x, y, z, _ = (digit.radix * digit.stride for digit in digits)
    hosts = ((x + 1) // 2) * ((y + 1) // 2) * z
    return hosts, z, y
