"""Listing: a project's TPUs, from the sources that a caller chooses."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from tpuctl.core.backends.registry import Backends
from tpuctl.core.base import arguments
from tpuctl.core.base.deadline import Deadline
from tpuctl.core.base.errors import TpuctlError, blaming
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster import COMPUTE, GKE, SOURCES, TPU_API
from tpuctl.core.cluster.listing import Listing, in_states, in_zones, merged, with_labels
from tpuctl.core.cluster.query import TpuQuery, source_name
from tpuctl.core.cluster.source import NotConfiguredError
from tpuctl.core.gcp.faults import SwitchedOffError
from tpuctl.core.gcp.names import ALL_ZONES
from tpuctl.core.settings import Settings

_SECONDS_FOR_A_SURVEY = 5
_ROWS_NAMED = 5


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
    A warning tells of TPUs that only a default zone or source keeps out of it.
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
    # What a default leaves out, and the caller did not, may hide a TPU that bills.
    is_narrowed = query.zone is None and set(names) != {GKE} and not backends.default_place.is_everywhere
    surveyed = [*(names if is_narrowed else ()), *(() if everywhere or chosen else [COMPUTE])]
    inventories = {name: backends.inventory(name) for name in (*names, *surveyed)}

    def ask(job: tuple[str, bool]) -> Listing:
        inventory, is_a_survey = inventories[job[0]], job[1]
        if is_a_survey:
            return inventory.brief_listing(_SECONDS_FOR_A_SURVEY)
        return inventory.listing_of_all_namespaces() if all_namespaces else inventory.listing()

    def is_hidden(source: str, zone: str) -> bool:
        is_covered = backends.default_place.covers(zone)
        return not is_covered if source in names else is_covered or is_narrowed

    answers = in_parallel(ask, [*((name, False) for name in names), *((name, True) for name in surveyed)])
    for name, survey in zip(surveyed, answers[len(names) :], strict=True):
        if isinstance(survey, TpuctlError):
            settings.log(f"the source {name} was not searched for other TPUs: {survey}")
        else:
            _tell_of(in_zones(survey, partial(is_hidden, name)), name)
    listing = _merged(backends, dict(zip(names, answers, strict=False)), settings, needs_all=bool(chosen))
    listing = replace(listing, sources=tuple(names), all_namespaces=all_namespaces)
    with blaming("states"):
        listing = in_states(listing, states, [each for name in names for each in backends.inventory(name).known_states])
    warn(*listing.notes)
    return with_labels(listing, labels)


def _tell_of(hidden: Listing, source: str) -> None:
    with_tpus = {(tpu.zone, tpu.queued_resource) for tpu in hidden.tpus}
    rows = [f"{tpu.name} in {tpu.zone} ({tpu.state})" for tpu in hidden.tpus] + [
        f"{request.name} in {request.zone} ({request.state})"
        for request in hidden.queued_resources
        if (request.zone, request.name) not in with_tpus
    ]
    if rows:
        named = rows[:_ROWS_NAMED]
        more = f" and {len(rows) - len(named)} more" if len(rows) > len(named) else ""
        where = "Compute Engine has" if source == COMPUTE else "other zones have"
        command = "`tpuctl list --all-zones`" if source == TPU_API else f"`tpuctl list --all-zones --source {source}`"
        warn(f"{where} {len(rows)} that this list leaves out: {', '.join(named)}{more}; {command} shows them")


def _merged(
    backends: Backends, answers: Mapping[str, Listing | TpuctlError], settings: Settings, *, needs_all: bool
) -> Listing:
    """Unless it `needs_all`, one source is enough. Those that are not in use here are not worth a warning."""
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
    return replace(listing, unreadable=unreadable)
