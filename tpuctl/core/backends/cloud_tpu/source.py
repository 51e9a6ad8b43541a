"""Asking the Cloud TPU API for TPUs and queued resources by name.

One look has three steps:

1. Targets with no zone are searched for, in one list of all zones for each project. The zone is then remembered.
2. Each target is read, all at once. A node is a slice. An ACTIVE queued resource gives the names of its nodes. A short
   name that no node has may be a queued resource's, and is then remembered as that.
3. Those nodes are read, all at once.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from tpuctl.core.backends.cloud_tpu import NoSuchMethodError, resources, states
from tpuctl.core.backends.context import Context
from tpuctl.core.base.errors import AccessError, InputError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster import API_VERSIONS
from tpuctl.core.cluster.listing import Listing, in_zones, merged
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.source import (
    Inventory,
    LoginKeys,
    SliceOrError,
    SliceReport,
    check_distinct,
    incomplete_search_error,
    listing_hint,
)
from tpuctl.core.cluster.targets import Target, not_a_name
from tpuctl.core.gcp.names import ALL_ZONES, checked_zone, is_resource_id
from tpuctl.core.inputs.fields import Field

if TYPE_CHECKING:
    from tpuctl.core.backends.cloud_tpu.client import TpuClient

_Found = SliceReport | list[Target] | TpuctlError
_Searches = dict[tuple[str, bool], "AllZones"]  # by project, and by whether it is of queued resources
SECONDS_FOR_A_HINT = 5.0  # for a search that only says where else a name is


class CloudTpuSource(Inventory):
    """`version` of the API outranks the query's. `notes` are warnings about what was found."""

    known_states = tuple(dict.fromkeys([*states.NODES, *states.REQUESTS]))

    def __init__(self, context: Context, version: str | None = None) -> None:
        self.notes: set[str] = set()
        self._default_place = context.default_place
        self._context = context
        self._version = version or context.query.api_version or API_VERSIONS[0]
        self._located: dict[Target, Target] = {}  # each target as given, with all that is known of its place
        self._seen: set[Target] = set()  # so that one which disappears is gone, and not merely unknown

    def login_keys(self) -> LoginKeys:
        from tpuctl.core.backends.cloud_tpu.login_keys import NodeLoginKeys

        return NodeLoginKeys(self.client, self._context.connection)

    def listing(self) -> Listing:
        listing = merged([self._list_place(place) for place in self._default_place.places()])
        return in_zones(listing, self._default_place.covers)

    def brief_listing(self, seconds: float) -> Listing:
        return self._list_place(Place(self._default_place.project, ALL_ZONES), seconds)

    def look_at(self, targets: Sequence[Target]) -> list[list[SliceOrError]]:
        """For each target, its slices, or else why it cannot be seen."""
        self._fill_in_places(targets)
        found = self._look_at_all(targets)
        self._look_for_requests(targets, found)
        members = [node for each in found if isinstance(each, list) for node in each]
        located = [self._located[target] for target in targets]
        check_distinct([target for target in located if target.zone != ALL_ZONES] + members)
        member_outcomes = dict(zip(members, in_parallel(self._look_at_member, members), strict=True))
        return [[member_outcomes[node] for node in each] if isinstance(each, list) else [each] for each in found]

    def other_zones(self, given: Target) -> list[str]:
        """Where a name is that was not in its zone. It is one brief try, for a hint."""
        target = self._located[given]
        if target.zone != ALL_ZONES:
            everywhere = Place(str(target.project), ALL_ZONES)
            for queued in [target.queued] if target.queued or target.is_full_name else [False, True]:
                page = self.client.list_all(everywhere, queued=queued, seconds=SECONDS_FOR_A_HINT)
                if zones := AllZones(page).zones_of(target):
                    return zones
        return []

    def _list_place(self, place: Place, seconds: float | None = None) -> Listing:
        """The TPUs can be listed without the queued resources, which take another permission."""
        from tpuctl.core.backends.cloud_tpu.inventory import listing_of

        client = self.client
        nodes, requests = in_parallel(
            lambda queued: client.list_all(place, queued=queued, seconds=seconds), [False, True]
        )
        if isinstance(nodes, TpuctlError):
            raise nodes
        if not isinstance(requests, TpuctlError):
            return listing_of(nodes, requests, place)
        listing = listing_of(nodes, resources.Page([], [], None), place)
        if isinstance(requests, NoSuchMethodError):
            return listing
        return replace(listing, unreadable=(*listing.unreadable, f"queued resources are left out: {requests}"))

    @cached_property
    def client(self) -> "TpuClient":
        from tpuctl.core.backends.cloud_tpu.client import open_client

        return open_client(self._context.connection, self._version)

    def _fill_in_places(self, targets: Sequence[Target]) -> None:
        for target in targets:
            if target not in self._located:
                self._located[target] = self._default_place.placed(target)
        check_distinct([self._located[target] for target in targets])

    def _look_at_all(self, targets: Sequence[Target]) -> list[_Found]:
        searches = self._search_all_zones([self._located[target] for target in targets])
        return in_parallel(lambda target: self._look_at(target, searches), targets)

    def _look_for_requests(self, targets: Sequence[Target], found: list[_Found]) -> None:
        """Where that second look is refused, or finds nothing either, the first answer stands."""
        missing = {
            index: self._located[given]
            for index, given in enumerate(targets)
            if isinstance(found[index], NotFoundError) and not (given.queued or given.is_full_name)
        }
        if not missing:
            return
        self._located |= {targets[index]: replace(target, queued=True) for index, target in missing.items()}
        try:
            answers = self._look_at_all([targets[index] for index in missing])
        except TpuctlError as error:
            answers = [error] * len(missing)
        for (index, target), answer in zip(missing.items(), answers, strict=True):
            if isinstance(answer, TpuctlError):
                self._located[targets[index]] = target
            if not isinstance(answer, (NotFoundError, AccessError, NoSuchMethodError)):
                found[index] = answer

    def _search_all_zones(self, targets: Sequence[Target]) -> _Searches:
        client = self.client  # opened here, before there are threads that could each open one
        needed = {(str(target.project), target.queued) for target in targets if target.zone == ALL_ZONES}
        return {
            (project, queued): AllZones(client.list_all(Place(project, ALL_ZONES), queued=queued))
            for project, queued in sorted(needed)
        }

    def _look_at(self, given: Target, searches: _Searches) -> SliceReport | list[Target]:
        """The report on a target; or for an ACTIVE queued resource, its nodes."""
        target = self._located[given]
        if target.zone == ALL_ZONES:
            search = searches[str(target.project), target.queued]
            resource = search.find(target)
            if unreachable := search.unreachable(target):
                self.notes.add(f"some zones could not be searched for another {target}: {', '.join(unreachable)}")
            zone = checked_zone(resources.target_of(resource).zone or "")
            target = self._located[given] = replace(target, zone=zone)
        elif (answer := self.client.find(target)) is not None:
            resource = answer
        elif target in self._seen:
            return states.deleted_report(target)
        else:
            raise _not_found(target)
        self._seen.add(target)
        return _queue_or_its_nodes(resource, target) if target.queued else _node_report(resource, target)

    def _look_at_member(self, node: Target) -> SliceReport:
        resource = self.client.find(node)
        return states.promised_report(node) if resource is None else _node_report(resource, node)


def _node_report(node: Field, target: Target) -> SliceReport:
    # The name is ours, because the reply may have the project's number in place of its id.
    tpu = replace(resources.read_node(node), name=target.name, project=target.project, zone=target.zone)
    return states.node_report(tpu)


def _queue_or_its_nodes(resource: Field, target: Target) -> SliceReport | list[Target]:
    queue = resources.read_queued_resource(resource)
    if not queue.node_names:
        return states.queue_report(target, queue.state, queue.reason)
    for name in queue.node_names:
        if not is_resource_id(name):
            raise resource.error(f"has a bad node: {not_a_name(name)}")
    return [replace(target, name=name, queued=False) for name in queue.node_names]


class AllZones:
    """A project's nodes or queued resources, by name."""

    def __init__(self, page: resources.Page) -> None:
        self._unreachable = page.unreachable
        self._by_name: dict[str, list[Field]] = defaultdict(list)
        for resource in page.resources:
            self._by_name[resources.short_name(resource)].append(resource)  # the rest is read only if it is asked for

    def unreachable(self, target: Target) -> list[str]:
        """The zones that it may be in, and that could not be searched."""
        return list(filter(target.may_be_in, self._unreachable))

    def zones_of(self, target: Target) -> list[str]:
        return sorted({str(resources.target_of(match).zone) for match in self._by_name.get(target.name, [])})

    def find(self, target: Target) -> Field:
        matches = self._by_name.get(target.name, [])
        if target.among:
            matches = [match for match in matches if target.may_be_in(str(resources.target_of(match).zone))]
        if len(matches) == 1:
            return matches[0]
        if matches:
            cause = f"{target} is in several zones: {', '.join(self.zones_of(target))}"
            raise InputError(cause, "Choose one with `zone`.")
        self.check_is_absent(target)
        raise _not_found(target)

    def check_is_absent(self, target: Target) -> None:
        """Not finding something shows that it is absent only if every zone could be searched."""
        if unreachable := self.unreachable(target):
            raise incomplete_search_error(target, unreachable)


def _not_found(target: Target) -> NotFoundError:
    return NotFoundError(
        f"{target} was not found in project {target.project}, in {target.searched}",
        f"{listing_hint(target)} On GKE, name a workload, as in jobset/NAME.",
    )
