"""What every report of a placement says about the slice and the axes."""

from typing import Any

from tpuctl.core.errors import counted
from tpuctl.core.hardware.slices import Slice, positions
from tpuctl.core.placement.cost.axes import AxisCost, overall
from tpuctl.core.placement.model import Assignment
from tpuctl.render.text import padded_table


def summary(assignment: Assignment) -> str:
    slices, first = assignment.slices, assignment.slices[0]
    name = f"{first.accelerator_type} ({first.topology})" if first.generation else f"{first.topology} slice"
    sizes = (
        counted(sum(map(_chips, slices)), "chip"),
        counted(sum(len(part.devices) for part in slices), "device"),
        counted(sum(len(part.hosts) for part in slices), "host"),
    )
    hosts = counted(len({device.task for device in assignment.devices}), "host")
    times = f"{len(slices)} x " if len(slices) > 1 else ""
    return f"{times}{name}: {', '.join(sizes)}; {counted(len(assignment.devices), 'device')} used on {hosts}"


def slice_record(assignment: Assignment) -> dict[str, Any]:
    part = assignment.slices[0]
    record = {
        "accelerator_type": part.accelerator_type,
        "topology": str(part.topology),
        "wrap": part.topology.wrap[: part.topology.dimensions],
        "chips": _chips(part),
        "devices": len(part.devices),
        "hosts": len(part.hosts),
        "host_order": "measured" if part.measured else "assumed",
    }
    if not part.measured:
        return record
    # The catalog cannot tell a reader these of a measured slice.
    missing = [
        {"slice": index, "coords": position[:3], "core": position[3]}
        for index, each in enumerate(assignment.slices)
        for position in (positions(each.bounds) if each.has_holes else ())
        if position not in each.at
    ]
    return record | {"devices_per_chip": part.devices_per_chip} | ({"missing": missing} if missing else {})


def axis_records(assignment: Assignment) -> list[dict[str, Any]]:
    return [
        {
            "name": cost.name,
            "size": cost.size,
            **cost.figures._asdict(),
            "weight": _plain(cost.weight),
            "slices": cost.slices,
            "optimal": cost.optimal,
            "lower_bound": cost.lower_bound and cost.lower_bound._asdict(),
        }
        for cost in assignment.costs
    ]


def overall_record(assignment: Assignment) -> dict[str, float]:
    return overall(assignment.costs)._asdict()


def axes_table(assignment: Assignment, colour: bool) -> str:
    rows = [(cost.name, cost.size, _plain(cost.weight), *cost.figures, remark(cost)) for cost in assignment.costs]
    return padded_table(("axis", "size", "weight", "gather", "load", "hops", ""), rows, colour)


def remark(cost: AxisCost) -> str:
    if cost.slices > 1:
        return f"crosses {cost.slices} slices; the figures are within each"
    return "optimal" if cost.optimal and cost.size > 1 else ""


def _chips(part: Slice) -> int:
    return len({device.coords for device in part.devices}) if part.has_holes else part.topology.chips


def _plain(weight: float) -> float:
    return int(weight) if weight == int(weight) else weight
