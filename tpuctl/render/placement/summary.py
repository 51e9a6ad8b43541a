"""What every table about a placement has: a line on the slices, and its costs."""

from collections.abc import Iterator, Sequence

from tpuctl.core.base.errors import counted
from tpuctl.core.hardware.topology import Topology
from tpuctl.core.placement.cost.axes import AxisCost, overall
from tpuctl.core.placement.formats.saved.writer import chips_present, plain_weight
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import Assignment
from tpuctl.render.colours import GOOD, Styled
from tpuctl.render.placement.step import step_tables
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines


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


def cost_tables(assignment: Assignment, screen: Screen, *, with_overall: bool = False) -> str:
    """A row for each axis, and then where the time of any program goes.

    What is awkward about the hosts is said before the axes, below the devices; or in a summary, after them.
    """
    axes, remarks = _axes_table(assignment, screen, with_overall), lines(_host_remarks(assignment))
    axes = axes + remarks if with_overall else remarks + axes
    return "\n".join([axes, *step_tables(assignment, screen)])


def optimal_for(cost: AxisCost, topology: Topology) -> str:
    """Empty unless the axis meets its lower bounds."""
    if not cost.optimal or cost.size == 1:
        return ""
    return f"optimal for gather and shift{', if not twisted' * topology.is_twist_assumed}"


def _axes_table(assignment: Assignment, screen: Screen, with_overall: bool) -> str:
    shown = shown_axes(assignment.mesh)
    has_exchange = any(assignment.costs[axis].all_to_all is not None for axis in shown)
    exchange, baselines = ["all-to-all"] * has_exchange, [assignment.baseline] if assignment.baseline else []
    theirs = [f"{each.strategy} {figure}" for each in baselines for figure in ("gather", *exchange)]
    rows: list[tuple[object, ...]] = []
    for axis in shown:
        cost = assignment.costs[axis]
        figures = [*cost.figures, *[cost.all_to_all] * has_exchange]
        for other in (each.costs[axis] for each in baselines):
            figures += [other.figures.gather, *[other.all_to_all] * has_exchange]
        known = [None] * len(figures) if cost.only_crosses else figures
        rows.append((cost.name, cost.size, plain_weight(cost), *known, _remark(cost, assignment.slices[0].topology)))
    if with_overall:
        blank = [""] * has_exchange
        means = [cell for each in baselines for cell in (overall(each.costs).gather, *blank)]
        rows.append(("overall", "", "", *overall(assignment.costs), *blank, *means, ""))
    return padded_table(("axis", "size", "weight", "gather", "load", "hops", *exchange, *theirs, ""), rows, screen)


def _remark(cost: AxisCost, topology: Topology) -> str | Styled:
    if cost.slices > 1:
        return f"crosses {cost.slices} slices" + ("" if cost.only_crosses else "; the figures are within each")
    return Styled(optimal_for(cost, topology), GOOD)


def _host_remarks(assignment: Assignment) -> Iterator[str]:
    scattered, split = assignment.host_fit
    if split:
        replicas = counted(assignment.mesh.replicas, "replica")
        yield f"split over hosts, though one host could hold each: {split} of {replicas}; see --keep-hosts"
    if scattered:
        hosts = counted(assignment.hosts_used, "host")
        yield f"not in a box of the mesh, as host-local arrays need: {scattered} of {hosts}; see --keep-hosts"
