"""What every table about a placement has: a line on the slices, and its costs."""

from collections.abc import Sequence

from tpuctl.core.errors import counted
from tpuctl.core.placement.cost.axes import AxisCost, overall
from tpuctl.core.placement.formats.saved.writer import chips_present, plain_weight
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment
from tpuctl.render.colours import GOOD, Styled
from tpuctl.render.placement.step import step_tables
from tpuctl.render.text import padded_table


def summary(assignment: Assignment) -> str:
    """Such as: `2 x v5p-32 (2x2x4): 32 chips, 32 devices, 8 hosts; 16 devices used on 4 hosts`."""
    slices, first = assignment.slices, assignment.slices[0]
    name = f"{first.accelerator_type} ({first.topology})" if first.generation else f"{first.topology} slice"
    if len(slices) > 1:
        name = f"{len(slices)} x {name}"
    chips = counted(sum(map(chips_present, slices)), "chip")
    devices = counted(sum(len(tpu_slice.devices) for tpu_slice in slices), "device")
    hosts = counted(sum(len(tpu_slice.hosts) for tpu_slice in slices), "host")
    devices_used = counted(len(assignment.devices), "device")
    hosts_used = counted(assignment.hosts_used, "host")
    return f"{name}: {chips}, {devices}, {hosts}; {devices_used} used on {hosts_used}"


def shown_axes(mesh: Mesh) -> Sequence[int]:
    """Of a mesh's own axes, those of size 1 are left out."""
    return range(len(mesh.names)) if mesh.is_replica_form else mesh.long_axes


def cost_tables(assignment: Assignment, colour: bool, *, with_overall: bool = False) -> str:
    """A row for each axis, and then where the time of any program goes."""
    return "\n".join([_axes_table(assignment, colour, with_overall), *step_tables(assignment, colour)])


def _axes_table(assignment: Assignment, colour: bool, with_overall: bool) -> str:
    baselines = [assignment.baseline] if assignment.baseline else []
    headings = ("axis", "size", "weight", "gather", "load", "hops", *(f"{each.strategy} gather" for each in baselines))
    rows: list[tuple[object, ...]] = []
    for axis in shown_axes(assignment.mesh):
        cost = assignment.costs[axis]
        figures = (*cost.figures, *(each.costs[axis].figures.gather for each in baselines))
        known = [None] * len(figures) if cost.only_crosses else figures
        rows.append((cost.name, cost.size, plain_weight(cost), *known, _remark(cost)))
    if with_overall:
        figures = (*overall(assignment.costs), *(overall(each.costs).gather for each in baselines))
        rows.append(("overall", "", "", *figures, ""))
    return padded_table((*headings, ""), rows, colour)


def _remark(cost: AxisCost) -> str | Styled:
    if cost.slices > 1:
        return f"crosses {cost.slices} slices" + ("" if cost.only_crosses else "; the figures are within each")
    return Styled("optimal", GOOD) if cost.optimal and cost.size > 1 else ""
