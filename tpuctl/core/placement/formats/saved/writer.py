"""The writer of a saved assignment. Reports and comparisons use its records for the slice and the axes too."""

from collections.abc import Sequence
from typing import Any

from tpuctl.core.hardware.slices import Slice, positions
from tpuctl.core.hardware.topology import can_twist
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.placement.cost.axes import AxisCost, overall
from tpuctl.core.placement.model import Assignment, Placed


def assignment_document(
    assignment: Assignment, shown: Sequence[Placed], *, is_partial: bool, job_name: str
) -> dict[str, Any]:
    """One that `is_partial` shows only some of the devices, and cannot be read back."""
    return {
        "schema": SCHEMA,
        "strategy": assignment.strategy,
        **({"partial": True} if is_partial else {}),
        "slices": len(assignment.slices),
        "slice": slice_record(assignment),
        "axes": axis_records(assignment),
        "overall": overall_record(assignment),
        **host_fit_field(assignment),
        "notes": assignment.notes,
        "devices": [_device_record(placed, job_name) for placed in shown],
    }


def slice_record(assignment: Assignment) -> dict[str, Any]:
    """One record stands for all the slices, which are alike."""
    first = assignment.slices[0]
    record: dict[str, Any] = {
        "accelerator_type": first.accelerator_type,
        "topology": str(first.topology),
        "wrap": first.topology.wrap[: first.topology.dimensions],
        "chips": chips_present(first),
        "devices": len(first.devices),
        "hosts": len(first.hosts),
        "host_order": host_order(assignment.slices),
    }
    if first.generation and can_twist(first.topology.shape, first.generation):
        record["twist_assumed"] = first.topology.is_twist_assumed
    if first.measured:  # the catalog cannot tell a reader these
        record["devices_per_chip"] = first.devices_per_chip
        if missing := _missing_devices(assignment.slices):
            record["missing"] = missing
        if record["host_order"] == "assumed":  # the later slices are copies
            record["measured_slices"] = sum(each.measured for each in assignment.slices)
    return record


def axis_records(assignment: Assignment) -> list[dict[str, Any]]:
    return [
        {
            "name": cost.name,
            "size": cost.size,
            **cost.figures._asdict(),
            "weight": plain_weight(cost),
            "slices": cost.slices,
            "optimal": cost.optimal,
            "lower_bound": cost.lower_bound._asdict() if cost.lower_bound else None,
            **({} if cost.all_to_all is None else {"all_to_all": cost.all_to_all}),
        }
        for cost in assignment.costs
    ]


def overall_record(assignment: Assignment) -> dict[str, float]:
    return overall(assignment.costs)._asdict()


def host_fit_field(assignment: Assignment | None) -> dict[str, Any]:
    """Empty where there is nothing to remark on."""
    return {"host_fit": assignment.host_fit._asdict()} if assignment and any(assignment.host_fit) else {}


def plain_weight(cost: AxisCost) -> float:
    """4 and not 4.0."""
    return int(cost.weight) if cost.weight == int(cost.weight) else cost.weight


def host_order(slices: Sequence[Slice]) -> str:
    return "measured" if all(each.measured for each in slices) else "assumed"


def chips_present(tpu_slice: Slice) -> int:
    return len({device.coords for device in tpu_slice.devices}) if tpu_slice.has_holes else tpu_slice.topology.chips


def _missing_devices(slices: Sequence[Slice]) -> list[dict[str, Any]]:
    return [
        {"slice": index, "coords": position[:3], "core": position[3]}
        for index, tpu_slice in enumerate(slices)
        if tpu_slice.has_holes
        for position in positions(tpu_slice.bounds)
        if position not in tpu_slice.at
    ]


def _device_record(placed: Placed, job_name: str) -> dict[str, Any]:
    device = placed.device
    return {
        "index": placed.index,
        "id": device.id,
        "slice": device.slice,
        "host": device.host,
        "ordinal": device.ordinal,
        "coords": device.coords,
        "core": device.core,
        "tpu_device": device.tpu_device(job_name),
        "host_device": device.host_device(job_name),
    }
