"""Finding the slices to place on: from the catalog, from a capture, or from a real TPU's description."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError, blaming, counted
from tpuctl.core.base.messages import Listener, warnings_to
from tpuctl.core.hardware.catalog import Accelerator
from tpuctl.core.hardware.slices import Slice, as_multislice, copies, slice_of
from tpuctl.core.hardware.stated import StatedHardware, stated_beside_file, stated_hardware
from tpuctl.core.settings import Settings

if TYPE_CHECKING:
    from tpuctl.core.cluster.model import Tpu
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.inputs.files import InputFile
    from tpuctl.core.usecases.resolve import Resolution


def find_slices(
    accelerator_type: str | None = None,
    topology: str | None = None,
    count: int | None = None,
    *,
    query: "TpuQuery | None" = None,
    settings: Settings | None = None,
    warn: Listener | None = None,
) -> tuple[Slice, ...]:
    """The slices of a type, or of the TPUs or the file that `query` names. With neither, those of this machine.

    Beside a query, the type and `topology` say what a capture leaves out, and must agree with a real TPU. `count` makes
    a multislice of that many copies. `warn` hears this call's warnings, as `warnings_to` would.
    """
    count = arguments.optional(arguments.positive_count)("count", count)
    settings = arguments.instance_or_default("settings", settings, Settings)
    listening = nullcontext() if warn is None else warnings_to(arguments.function("warn", warn))
    slices: tuple[Slice, ...]
    if query is None and (stated := stated_hardware(accelerator_type, topology)):
        slices = (slice_of(stated.accelerator),)
    else:
        with listening:
            slices = _described_slices(stated_beside_file(accelerator_type, topology), query, settings)
    if count is None or count == len(slices):
        return slices
    if len(slices) > 1:
        raise InputError(f"`count` is {count}, but there are {counted(len(slices), 'slice')}", "Leave out `count`.")
    with blaming("count"):
        return copies(slices[0], count)


def _described_slices(stated: StatedHardware | None, given: object, settings: Settings) -> tuple[Slice, ...]:
    # Imported here so that a placement from the catalog starts quickly.
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.inputs.kinds import naming_wrong_kinds
    from tpuctl.core.usecases.resolve import Resolution

    query = arguments.instance_or_default("query", given, TpuQuery)
    if stated and not query.paths:
        _ = stated.accelerator  # only a capture can complete it, so a mistake is reported before anything is asked
    resolution = Resolution(query, settings)
    with naming_wrong_kinds(resolution.files, "assign"):
        lone_file = resolution.files[0] if len(resolution.files) == 1 else None
        return _captured_slices(lone_file, stated, query) or _real_slices(resolution, stated)


def _captured_slices(file: "InputFile | None", stated: StatedHardware | None, query: "TpuQuery") -> tuple[Slice, ...]:
    from tpuctl.core.placement.formats.readers import read_slices

    captured = read_slices(file, stated) if file else None
    if file and captured and query.names:
        raise InputError(f"{file.name} is a topology, and names no TPU", "Leave out the name.")
    return captured or ()


def _real_slices(resolution: "Resolution", stated: StatedHardware | None) -> tuple[Slice, ...]:
    if planned := resolution.planned_slices():
        return as_multislice([_planned_slice(tpu, stated) for tpu in planned])
    cluster = resolution.find_cluster()
    slices = [slice_of(_accelerator_of(tpu, stated), len(tpu.hosts)) for tpu in cluster.slices]
    if cluster.member_of:  # this machine sees only its own slice, and the others are like it
        return copies(slices[0], cluster.member_of.slices)
    return as_multislice(slices)


def _planned_slice(tpu: "Tpu", stated: StatedHardware | None) -> Slice:
    accelerator = _accelerator_of(tpu, stated)
    return slice_of(accelerator, tpu.chips_per_host and accelerator.topology.chips // tpu.chips_per_host)


def _accelerator_of(tpu: "Tpu", stated: StatedHardware | None) -> Accelerator:
    """What the TPU says outranks what the caller states, and that outranks what was only assumed."""
    if stated is None:
        return tpu.accelerator()
    if not tpu.accelerator_type:
        return stated.accelerator
    own, given = tpu.accelerator(), stated.accelerator
    shapes_clash = stated.has_topology and not tpu.is_topology_assumed and given.topology.shape != own.topology.shape
    if given.name != own.name or shapes_clash:
        raise InputError(
            f"{tpu.title} is a {own.name} ({own.topology}), not a {given.name} ({given.topology})",
            "Leave out `accelerator_type` and `topology`.",
        )
    return given if stated.has_topology else own  # the API does not say whether a torus is twisted
