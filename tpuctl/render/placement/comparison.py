"""A comparison: the strategies' figures side by side, as a table or a document."""

from collections.abc import Mapping
from typing import Any

from tpuctl.core.base.errors import PlacementError
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.placement.cost.axes import AxisCost, overall
from tpuctl.core.placement.cost.figures import Figures
from tpuctl.core.placement.formats.saved.writer import slice_record
from tpuctl.core.placement.model import Assignment
from tpuctl.render.flags import with_flags
from tpuctl.render.placement.assignment import strategy_record
from tpuctl.render.placement.summary import shown_axes, summary
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines, printable

Results = Mapping[str, Assignment | PlacementError]


def table(results: Results, screen: Screen) -> str:
    placed = _assignments(results)
    first = next(iter(placed.values()))
    rows: list[tuple[object, ...]] = [
        (first.mesh.names[axis], first.mesh.sizes[axis], *(_axis_cell(each.costs[axis]) for each in placed.values()))
        for axis in shown_axes(first.mesh)
    ]
    rows.append(("overall", None, *(_cell(overall(each.costs)) for each in placed.values())))
    if first.program:
        rows.append(("step", None, *(f"{each.step.seconds:.4g} s" for each in placed.values() if each.step)))
    refusals = [
        printable(f"{name} refuses: {with_flags(str(result))}")
        for name, result in results.items()
        if name not in placed
    ]
    heading = lines([summary(first), "gather / load / hops; lower is cheaper under the model"])
    return heading + padded_table(("axis", "size", *placed), rows, screen) + lines(refusals)


def document(results: Results) -> dict[str, Any]:
    first = next(iter(_assignments(results).values()))
    strategies = [_record(name, result) for name, result in results.items()]
    return {"schema": SCHEMA, "slice": slice_record(first), "strategies": strategies}


def _record(strategy: str, result: Assignment | PlacementError) -> dict[str, Any]:
    if isinstance(result, PlacementError):
        return {"strategy": strategy, "refused": with_flags(str(result))}
    return strategy_record(result)


def _assignments(results: Results) -> dict[str, Assignment]:
    return {name: result for name, result in results.items() if isinstance(result, Assignment)}


def _axis_cell(cost: AxisCost) -> str:
    return (
        "crosses slices" if cost.only_crosses else _cell(cost.ranked) + " (all-to-all)" * (cost.all_to_all is not None)
    )


def _cell(figures: Figures) -> str:
    return " / ".join(f"{figure:.4g}" for figure in figures)
