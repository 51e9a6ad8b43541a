"""Assigning: placing a request on some slices, with one strategy or with each of them."""

from collections.abc import Sequence

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import PlacementError
from tpuctl.core.base.messages import warn
from tpuctl.core.hardware.slices import Slice
from tpuctl.core.placement import placer
from tpuctl.core.placement.model import Assignment
from tpuctl.core.placement.request import PlacementRequest


def assign(slices: Slice | Sequence[Slice], request: PlacementRequest | None = None) -> Assignment:
    """Place a request on a slice or a multislice from `find_slices`. With no request, each device is a replica."""
    slices = _checked_slices(slices)
    request = arguments.instance_or_default("request", request, PlacementRequest)
    assignment = placer.place(slices, request)
    warn(*assignment.notes)
    return assignment


def compare(
    slices: Slice | Sequence[Slice], request: PlacementRequest | None = None
) -> dict[str, Assignment | PlacementError]:
    """By name, each strategy's assignment of one mesh, or its refusal. A baseline has an entry too."""
    slices = _checked_slices(slices)
    request = arguments.instance_or_default("request", request, PlacementRequest)
    results = placer.place_with_each_strategy(slices, request)
    warn(*next(result for result in results.values() if isinstance(result, Assignment)).notes)
    return results


def _checked_slices(slices: object) -> tuple[Slice, ...]:
    checked = arguments.sequence_of(arguments.instance_of(Slice))(
        "slices", [slices] if isinstance(slices, Slice) else slices
    )
    if not checked or not all(tpu_slice.devices for tpu_slice in checked):
        raise arguments.wrong_argument("slices", "one or more slices that have devices", slices)
    return checked
