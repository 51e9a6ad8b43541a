"""`auto` against JAX's `create_device_mesh` on the recorded meshes, and the cost model against real timings."""

import statistics

from tests.support.command import recorded
from tests.support.programs import published_timings
from tpuctl.core import Assignment, PlacementRequest, assign, find_slices
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.cost.figures import Figures


def measure(tpuctl):
    rows = recorded("meshes.jsonl")
    for title, is_stated in (("With the weights stated", True), ("By default", False)):
        ours = [placed(row, is_stated) for row in rows]
        yield from ((f"{title}: {what}", found, target * is_stated) for what, found, target in compared(rows, ours))
    for row, modelled in published_timings():
        what = f"{row['kind']} of {row['bytes']:,} bytes on {row['slices']} x {row['type']}"
        yield f"Published over modelled seconds: {what}", f"{row['seconds'] / modelled:.2f}x", ""


def placed(row, is_stated):
    """Stated weights are those of the default, but nothing bounds the search."""
    weights = {f"axis{axis}": 4**axis for axis in range(len(row["mesh"])) if is_stated}
    return assign(find_slices(row["type"]), PlacementRequest(mesh=row["mesh"], weights=weights))


def compared(rows, ours):
    figures = [overall(assignment.costs) for assignment in ours]
    for name, target in zip(Figures._fields, ("1.09x", "1x", "1.8x"), strict=True):
        gain = statistics.geometric_mean(
            row["jax"][name] / getattr(own, name) for row, own in zip(rows, figures, strict=True)
        )
        yield f"JAX's {name} over ours, geometric mean of {len(rows)} meshes", f"{gain:.3f}x", target
    jaxs = [
        Assignment(own.slices, own.mesh, tuple(own.slices[0].devices[number] for number in row["jax_ids"]), "jax")
        for row, own in zip(rows, ours, strict=True)
    ]
    shares = [statistics.mean(each.costs[-1].figures.hops <= 1 for each in side) for side in (ours, jaxs)]
    yield "Meshes whose busiest axis is a one-hop ring", f"{shares[0]:.1%}; JAX {shares[1]:.1%}", "94%"
    for rival, title in (("jax", "JAX"), ("best_known", "a search without mirroring")):
        pairs = [
            ([round(value, 4) for value in own], [round(row[rival][name], 4) for name in Figures._fields])
            for row, own in zip(rows, figures, strict=True)
        ]
        ahead, behind = sum(own < other for own, other in pairs), sum(own > other for own, other in pairs)
        yield f"Ranked against {title}", f"ahead on {ahead}, behind on {behind}", "never behind"
