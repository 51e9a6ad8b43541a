"""The two parts that every table about a placement has: a line on the slices, and a row for each axis."""

from tpuctl.core.errors import counted
from tpuctl.core.placement.cost.axes import AxisCost
from tpuctl.core.placement.formats.saved.writer import chips_present, plain_weight
from tpuctl.core.placement.model import Assignment
from tpuctl.render.colours import GOOD, Styled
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
    hosts_used = counted(len({device.task for device in assignment.devices}), "host")
    return f"{name}: {chips}, {devices}, {hosts}; {devices_used} used on {hosts_used}"


def axes_table(assignment: Assignment, colour: bool) -> str:
    rows = [(cost.name, cost.size, plain_weight(cost), *cost.figures, _remark(cost)) for cost in assignment.costs]
    return padded_table(("axis", "size", "weight", "gather", "load", "hops", ""), rows, colour)


def _remark(cost: AxisCost) -> str | Styled:
    if cost.slices > 1:
        return f"crosses {cost.slices} slices; the figures are within each"
    return Styled("optimal", GOOD) if cost.optimal and cost.size > 1 else ""
