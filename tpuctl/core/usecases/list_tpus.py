"""Listing: a project's TPUs, from the sources that a caller chooses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tpuctl.core.backends.registry import Backends
from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError, blaming
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster import GKE, SOURCES, TPU_API
from tpuctl.core.cluster.listing import Listing, in_states, merged, with_labels
from tpuctl.core.cluster.query import TpuQuery, source_name
from tpuctl.core.cluster.source import Inventory, NotConfiguredError
from tpuctl.core.gcp.faults import SwitchedOffError
from tpuctl.core.gcp.names import ALL_ZONES
from tpuctl.core.settings import Settings


def list_tpus(
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    states: Iterable[str] = (),
    labels: Mapping[str, str | None] | None = None,
    sources: Iterable[str] = (),
    everywhere: bool = False,
    all_namespaces: bool = False,
) -> Listing:
    """The TPUs in the query's project and zone that are in any of `states` and have all of `labels`.

    A label whose value is None matches any value. With no `sources`, the query's own or else the Cloud TPU API is
    asked. `everywhere` means all zones, and with no source chosen, each that is within reach. `all_namespaces` adds
    the workloads of a cluster's other namespaces. The query's names and files are not used.
    """
    query = arguments.instance_or_default("query", query, TpuQuery)
    states = arguments.collection_of(arguments.text)("states", states)
    labels = arguments.mapping_of(arguments.optional(arguments.text))("labels", labels)
    chosen = arguments.collection_of(source_name)("sources", sources) or ([query.source] if query.source else [])
    settings = arguments.instance_or_default("settings", settings, Settings)
    if everywhere := arguments.flag("everywhere", everywhere):
        query = replace(query, zone=ALL_ZONES)
    names = [name for name in SOURCES if name in chosen] or list(SOURCES if everywhere else [TPU_API])
    backends = Backends(query, settings, Deadline(query.seconds))
    all_namespaces = arguments.flag("all_namespaces", all_namespaces) and GKE in names
    listing = _listing(backends, names, settings, needs_all=bool(chosen), all_namespaces=all_namespaces)
    with blaming("states"):
        listing = in_states(listing, states, [each for name in names for each in backends.inventory(name).known_states])
    warn(*listing.notes)
    return with_labels(listing, labels)


def _listing(
    backends: Backends, names: Sequence[str], settings: Settings, *, needs_all: bool, all_namespaces: bool
) -> Listing:
    """Unless it `needs_all`, one source is enough. Those that are not in use here are not worth a warning."""

    def ask(inventory: Inventory) -> Listing:
        return inventory.listing_of_all_namespaces() if all_namespaces else inventory.listing()

    inventories = [backends.inventory(name) for name in names]
    answers = dict(zip(names, in_parallel(ask, inventories), strict=True))
    listings = {name: answer for name, answer in answers.items() if isinstance(answer, Listing)}
    left_out = []
    for name, answer in answers.items():
        if isinstance(answer, TpuctlError):
            if needs_all or not listings:
                raise answer
            line = f"the source {name} is left out: {answer}"
            if isinstance(answer, (NotConfiguredError, SwitchedOffError)):
                settings.log(line)
            else:
                left_out.append(line)
    listing = merged(list(listings.values()))
    unreadable = (*listing.unreadable, *left_out, *backends.unlisted(listings))
    return replace(listing, unreadable=unreadable, sources=tuple(names), all_namespaces=all_namespaces)
