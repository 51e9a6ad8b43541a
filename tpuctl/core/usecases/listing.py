"""Listing: a project's TPUs, from the sources that a caller chooses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tpuctl.core import arguments
from tpuctl.core.cluster import COMPUTE, GKE, SOURCES, TPU_API
from tpuctl.core.cluster.listing import Listing, in_states, merged, with_labels
from tpuctl.core.cluster.query import TpuQuery, source_name
from tpuctl.core.cluster.sources.base import OutOfUseError
from tpuctl.core.cluster.sources.registry import Sources
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import TpuctlError, blaming, counted
from tpuctl.core.gcp.faults import SwitchedOffError
from tpuctl.core.gcp.names import ALL_ZONES
from tpuctl.core.messages import warn
from tpuctl.core.settings import Settings
from tpuctl.core.threads import in_parallel


def list_tpus(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    states: Iterable[str] = (),
    labels: Mapping[str, str | None] | None = None,
    sources: Iterable[str] = (),
    everywhere: bool = False,
) -> Listing:
    """The TPUs in the query's project and zone that are in any of `states` and have all of `labels`.

    A label whose value is None matches any value. With no `sources`, the query's own or else the Cloud TPU API is
    asked. `everywhere` means all zones, and with no source chosen, each that is within reach. The query's names and
    files are not used.
    """
    query = arguments.instance_or_default("query", query, TpuQuery)
    states = arguments.collection_of(arguments.text)("states", states)
    labels = arguments.mapping_of(arguments.optional(arguments.text))("labels", labels)
    chosen = arguments.collection_of(source_name)("sources", sources) or ([query.source] if query.source else [])
    settings = arguments.instance_or_default("settings", settings, Settings)
    if everywhere := arguments.flag("everywhere", everywhere):
        query = replace(query, zone=ALL_ZONES)
    names = [name for name in SOURCES if name in chosen] or list(SOURCES if everywhere else [TPU_API])
    registry = Sources(query, settings, Deadline(query.seconds))
    listing = _listing(registry, names, settings, needs_all=bool(chosen))
    with blaming("states"):
        listing = in_states(listing, states, [each for name in names for each in registry.inventory(name).known_states])
    warn(*listing.notes)
    return with_labels(listing, labels)


def _listing(registry: Sources, names: Sequence[str], settings: Settings, *, needs_all: bool) -> Listing:
    """Unless it `needs_all`, one source is enough. Those that are not in use here are not worth a warning."""
    inventories = [registry.inventory(name) for name in names]
    answers = dict(zip(names, in_parallel(lambda inventory: inventory.listing(), inventories), strict=True))
    listings = {name: answer for name, answer in answers.items() if isinstance(answer, Listing)}
    left_out = []
    for name, answer in answers.items():
        if isinstance(answer, TpuctlError):
            if needs_all or not listings:
                raise answer
            line = f"the source {name} is left out: {answer}"
            if isinstance(answer, (OutOfUseError, SwitchedOffError)):
                settings.log(line)
            else:
                left_out.append(line)
    if COMPUTE in listings:
        unlisted = registry.compute.gke_nodes - (registry.kubernetes.nodes if GKE in listings else set())
        if unlisted:
            count = counted(len(unlisted), "TPU VM")
            left_out.append(f"GKE has {count} that only `source='gke'` lists, with its cluster's `context`")
    listing = merged(list(listings.values()))
    return replace(listing, unreadable=(*listing.unreadable, *left_out), sources=tuple(names))
