"""The search for the best plan by some measure: best first, with each candidate looked at no closer than it needs.

A candidate is known at first by figures that it cannot beat, and is refined when it is the most promising one left:

    hardware    its FLOPs and its HBM, as if the links were free                 microseconds
    a mesh      with each axis at the link model's lower bound, and endless HBM  tens of microseconds
    fitted      with the remat, accumulation and batch that fit                  a few times that
    placed      with the links of the placement that `assign` would give         1 to 100 milliseconds

So the first candidate to come up that cannot be refined is the best. Say that two meshes promise steps of 9.0 and
9.2 s, and all else over 10. The first is placed and comes to 9.6, so the second is placed too. At 9.3, it wins.

The work is limited by counts and never by the clock. Past `PLACING`, meshes are compared on JAX's placement, and
only the winner is placed. Past `MESHES`, further hardware is tried only with its plainest meshes.
"""

import heapq
import itertools
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

from tpuctl.core.placement.cost.figures import LEAST_GAIN, is_a_gain
from tpuctl.core.planning.candidates import Candidates
from tpuctl.core.planning.estimate import Estimate, Estimator, Floor
from tpuctl.core.planning.layout import Hardware, Layout, at_best, conventional, placed, share_of

PLACING = 700  # in all; a placement takes about as much work as the slice's dimensions to the power of the mesh's axes
MESHES = 1500
_ENDLESS = 1e30  # as a share of HBM


class Figures(NamedTuple):
    """What plans are compared by. `token_seconds` and `cost` are for one token."""

    hardware: Hardware
    fill: float
    token_seconds: float
    cost: float
    handicap: float  # each further axis must gain 1%, since a smaller gain is far within the model's error


class _Candidate:
    """`refine` gives the candidates that it stands for. One that has none is a `layout` that can be planned."""

    def __init__(
        self, figures: Figures, refine: Callable[[], list["_Candidate"]] | None, layout: Layout | None = None
    ) -> None:
        self.figures, self.refine, self.layout = figures, refine, layout

    @cached_property
    def refined(self) -> list["_Candidate"]:
        return self.refine() if self.refine else []


class Search:
    """Among the plans that take at most `room` of HBM. `prices` are for a chip and an hour, by generation."""

    def __init__(self, candidates: Candidates, estimator: Estimator, prices: Mapping[str, float], room: float) -> None:
        self.room = room
        self._candidates, self._estimator, self._prices = candidates, estimator, prices
        roots = (self._figures(each, estimator.floor(each), 1) for each in candidates.hardware)
        self._roots = [_Candidate(figures, partial(self._meshes, figures)) for figures in roots]
        self._meshes_seen = self._placing = 0
        self._shares: set[object] = set()

    def least(
        self, key: Callable[[Figures], Any], admits: Callable[[Figures], bool]
    ) -> tuple[Figures, Estimate] | None:
        """Both must be monotonic: better figures give no higher key, and are admitted if worse ones are."""
        order = itertools.count()
        heap: list[tuple[Any, int, _Candidate]] = []
        found = self._roots
        while True:
            for each in found:
                if admits(each.figures):
                    heapq.heappush(heap, (key(each.figures), next(order), each))
            if not heap:
                return None
            *_, candidate = heapq.heappop(heap)
            if candidate.layout:
                estimate = self._estimator.best(placed(candidate.layout), self.room)
                if admits(figures := self._of(estimate)):
                    return figures, estimate
            found = candidate.refined

    def _meshes(self, root: Figures) -> list[_Candidate]:
        meshes = self._candidates.meshes(root.hardware, only_plainest=self._meshes_seen > MESHES)
        layouts = [at_best(root.hardware, *each) for each in meshes]
        self._meshes_seen += len(layouts)
        return [
            _Candidate(
                self._of(self._estimator.best(layout, _ENDLESS))._replace(fill=root.fill * layout.mesh.data),
                partial(self._fitted, layout),
            )
            for layout in layouts
        ]

    def _fitted(self, layout: Layout) -> list[_Candidate]:
        figures = self._of(self._estimator.best(layout, self.room))
        return [_Candidate(figures, partial(self._placed, layout, figures))]

    def _placed(self, layout: Layout, at_least: Figures) -> list[_Candidate]:
        figures = self._of(self._estimator.best(conventional(layout), self.room))
        if is_a_gain(figures.token_seconds, at_least.token_seconds) and self._may_place(layout):
            figures = self._of(self._estimator.best(placed(layout), self.room))
        return [_Candidate(figures, None, layout)]

    def _may_place(self, layout: Layout) -> bool:
        """A slice's share of a mesh is placed once, however many slices there are."""
        accelerator, share = layout.hardware.accelerator, share_of(layout)
        work = accelerator.topology.dimensions ** len(share.names)
        if (accelerator, share) not in self._shares and self._placing + work <= PLACING:
            self._shares.add((accelerator, share))
            self._placing += work
        return (accelerator, share) in self._shares

    def _of(self, estimate: Estimate) -> Figures:
        layout = estimate.layout
        axes = len(layout.mesh.long) - (layout.crossing.data == layout.mesh.data > 1)
        floor = Floor(estimate.fill, estimate.token_seconds)
        return self._figures(layout.hardware, floor, 1 + LEAST_GAIN * max(0, axes - 1))

    def _figures(self, hardware: Hardware, floor: Floor, handicap: float) -> Figures:
        cost = floor.token_seconds / 3600 * hardware.chips * self._prices[hardware.chip.generation]
        return Figures(hardware, *floor, cost, handicap)
