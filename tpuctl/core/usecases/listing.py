"""Listing: a project's TPUs, from every source that can list a place."""

from collections.abc import Iterable, Mapping

from tpuctl.core import arguments
from tpuctl.core.cluster.listing import Listing, in_states, merged, with_labels
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.cluster.sources.registry import Sources
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import blaming
from tpuctl.core.messages import warn
from tpuctl.core.settings import Settings


def list_tpus(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    states: Iterable[str] = (),
    labels: Mapping[str, str | None] | None = None,
) -> Listing:
    """The TPUs in the query's project and zone that are in any of `states` and have all of `labels`.

    A label whose value is None matches any value. The query's names and file are not used.
    """
    query = arguments.instance_or_default("query", query, TpuQuery)
    states = arguments.collection_of(arguments.text)("states", states)
    labels = arguments.mapping_of(arguments.optional(arguments.text))("labels", labels)
    settings = arguments.instance_or_default("settings", settings, Settings)
    registry = Sources(query, settings, Deadline(query.seconds))
    project, zones = registry.default_place.project(), registry.default_place.zones().split(",")
    sources = registry.in_order()
    listing = merged([source.list_place(Place(project, zone)) for source in sources for zone in zones])
    with blaming("states"):
        listing = in_states(listing, states, [state for source in sources for state in source.known_states])
    warn(*listing.notes)
    return with_labels(listing, labels)
