"""The use cases that join the parts of the core, such as a TPU's name to its slices."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tpuctl.core.errors import InputError, counted
from tpuctl.core.settings import Log, Settings, ignore

if TYPE_CHECKING:
    from tpuctl.core.cluster.listing import Listing
    from tpuctl.core.cluster.model import Cluster
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.hardware.slices import Slice
    from tpuctl.core.placement.verify.rules import Report


def resolve(
    query: "TpuQuery | None" = None,
    settings: Settings | None = None,
    progress: Log = ignore,
    *,
    find_rank: bool = False,
) -> "Cluster":
    """The workers of a TPU. `progress` hears of each change in a wait; `find_rank` asks which one this machine is."""
    from tpuctl.core.cluster.lookup import Lookup
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.cluster.resolver import find_cluster, with_this_rank

    lookup = Lookup(query or TpuQuery(), settings, progress)
    cluster = find_cluster(lookup)
    return with_this_rank(cluster, lookup) if find_rank else cluster


def list_tpus(
    query: "TpuQuery | None" = None,
    settings: Settings | None = None,
    *,
    states: Sequence[str] = (),
    labels: Mapping[str, str | None] | None = None,
) -> "Listing":
    """A project's TPUs that are in any of `states` and have all of `labels`, where None matches any value."""
    from tpuctl.core.cluster.listing import list_nodes
    from tpuctl.core.cluster.lookup import Lookup
    from tpuctl.core.cluster.query import TpuQuery

    return list_nodes(Lookup(query or TpuQuery(), settings), states, labels or {})


def find_slices(
    accelerator_type: str | None = None,
    topology: str | None = None,
    count: int | None = None,
    *,
    query: "TpuQuery | None" = None,
    settings: Settings | None = None,
    warn: Log = ignore,
) -> "tuple[Slice, ...]":
    """The slices of a type, or of the TPUs or the file that `query` names. With neither, those of this machine."""
    from tpuctl.core.hardware.slices import catalog_slice, copies

    if accelerator_type is not None and query is None:
        return copies(catalog_slice(accelerator_type, topology), count or 1)
    slices = _described_slices(accelerator_type, topology, query, settings, warn)
    if count in (None, len(slices)):
        return slices
    if len(slices) > 1:
        raise InputError(f"--slices is {count}, but there are {counted(len(slices), 'slice')}", "Leave out --slices.")
    return copies(slices[0], count or 1)


def verify(
    path: str | os.PathLike[str],
    accelerator_type: str | None = None,
    topology: str | None = None,
    weights: Mapping[str, float] | None = None,
) -> "Report":
    """Check the placement in a file. A broken rule is in the report; a file that cannot be read is an error."""
    from tpuctl.core.hardware.capture import StatedType
    from tpuctl.core.inputs.files import read_file
    from tpuctl.core.placement.verify.rules import verify_file

    return verify_file(read_file(path), StatedType(accelerator_type, topology), weights or {})


def _described_slices(
    accelerator_type: str | None, topology: str | None, query: "TpuQuery | None", settings: Settings | None, warn: Log
) -> "tuple[Slice, ...]":
    from tpuctl.core.cluster.lookup import Lookup
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.cluster.resolver import find_cluster
    from tpuctl.core.hardware.capture import StatedType
    from tpuctl.core.hardware.slices import joined, slice_of
    from tpuctl.core.placement.formats.readers import read_slices

    stated = StatedType(accelerator_type, topology)
    lookup = Lookup(query or TpuQuery(), settings)
    if lookup.file and (measured := read_slices(lookup.file, stated)):
        if lookup.query.names:
            raise InputError(f"{lookup.file.name} is a topology, and names no TPU", "Leave out the name.")
        return measured
    cluster = find_cluster(lookup)
    for note in cluster.notes:
        warn(note)
    given, slices = stated.accelerator(), []
    for tpu in cluster.slices * (cluster.member_of.slices if cluster.member_of else 1):
        accelerator = given if given and not tpu.accelerator_type else tpu.accelerator()
        if given and (
            given.name != accelerator.name or (topology and given.topology.shape != accelerator.topology.shape)
        ):
            raise InputError(
                f"{tpu.title} is a {accelerator.name} ({accelerator.topology}), not a {given.name} ({given.topology})",
                "Leave out -t and --topology.",
            )
        slices.append(slice_of(given if given and topology else accelerator, len(tpu.workers)))
    return joined(slices)
