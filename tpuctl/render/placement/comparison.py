"""The strategies side by side."""

from collections.abc import Mapping
from typing import Any

from tpuctl.core.errors import PlacementError
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.model import Assignment
from tpuctl.render.documents import SCHEMA
from tpuctl.render.placement.figures import axis_records, overall_record, slice_record, summary
from tpuctl.render.text import lines, padded_table, printable

Results = Mapping[str, Assignment | PlacementError]


def table(results: Results, colour: bool) -> str:
    placed = _placed(results)
    first = next(iter(placed.values()))
    labels = [*((cost.name, cost.size) for cost in first.costs), ("overall", None)]
    columns = [[*(cost.figures for cost in each.costs), overall(each.costs)] for each in placed.values()]
    rows = [
        (*label, *(" / ".join(f"{figure:.4g}" for figure in figures) for figures in row))
        for label, *row in zip(labels, *columns, strict=True)
    ]
    refusals = [printable(f"{name} refuses: {result}") for name, result in results.items() if name not in placed]
    heading = lines([summary(first), "gather / load / hops; lower is cheaper under the model"])
    return heading + padded_table(("axis", "size", *placed), rows, colour) + lines(refusals)


def document(results: Results, colour: bool) -> dict[str, Any]:
    strategies = [
        {"strategy": name, "overall": overall_record(result), "axes": axis_records(result)}
        if isinstance(result, Assignment)
        else {"strategy": name, "refused": str(result)}
        for name, result in results.items()
    ]
    return {"schema": SCHEMA, "slice": slice_record(next(iter(_placed(results).values()))), "strategies": strategies}


def _placed(results: Results) -> dict[str, Assignment]:
    return {name: result for name, result in results.items() if isinstance(result, Assignment)}
