"""TPUs and queued resources by name, from the Cloud TPU API."""

from dataclasses import replace

from tpuctl.core.cluster.lookup import Lookup
from tpuctl.core.cluster.model import Cluster, Tpu
from tpuctl.core.cluster.readiness import check_queue_state, ready_cluster
from tpuctl.core.cluster.sources.tpu_api.nodes import Page, identify, read_node, read_queued_resource
from tpuctl.core.cluster.targets import ALL_ZONES, Target, checked_name, checked_project, checked_zone
from tpuctl.core.cluster.waiting import wait_for
from tpuctl.core.deadline import in_parallel
from tpuctl.core.errors import GoneError, InputError, NotFoundError, NotReadyError, TpuctlError
from tpuctl.core.gcp.faults import PassingApiError
from tpuctl.core.inputs.fields import Field

_NOT_NODES = "TPUs made through Compute Engine or GKE, as TPU7x and later are, are not in this API."


def find(lookup: Lookup) -> Cluster | None:
    if not lookup.targets:
        return None
    poller = _Poller(lookup, _located(lookup))
    return wait_for(poller.poll, lookup.deadline, lookup.progress) if lookup.query.wait else poller.poll()


def _located(lookup: Lookup) -> list[Target]:
    targets = [replace(target, name=checked_name(target.name)) for target in lookup.targets]
    project = "" if all(target.project for target in targets) else lookup.project()
    zone = "" if all(target.zone for target in targets) else lookup.zone()
    targets = [
        replace(target, project=checked_project(target.project or project), zone=checked_zone(target.zone or zone))
        for target in targets
    ]
    _check_distinct(targets)
    return targets


def _check_distinct(targets: list[Target]) -> None:
    if len(set(targets)) < len(targets):
        twice = next(target for target in targets if targets.count(target) > 1)
        raise InputError(f"{twice} is named twice", "Name each slice once.")


class _Poller:
    """Remembers what it has seen, so that a name which disappears is gone and not merely unknown."""

    def __init__(self, lookup: Lookup, targets: list[Target]) -> None:
        from tpuctl.core.cluster.sources.tpu_api.client import Client

        self._query = lookup.query
        self._client = Client(lookup)
        self._targets = targets
        self._seen: set[Target] = set()
        self._notes: dict[str, None] = {}

    def poll(self) -> Cluster:
        searches = {replace(target, name="") for target in self._targets if target.zone == ALL_ZONES}
        listings = {place: self._client.list_all(place) for place in sorted(searches, key=lambda place: place.path)}
        named = in_parallel(lambda index: self._look_at(index, listings), range(len(self._targets)))
        members = [node for found in named if isinstance(found, list) for node in found]
        _check_distinct([target for target in self._targets if target.zone != ALL_ZONES] + members)
        nodes = iter(in_parallel(self._member, members))
        slices: list[Tpu | TpuctlError] = []
        for found in named:
            slices += [next(nodes) for _ in found] if isinstance(found, list) else [found]
        cluster = ready_cluster(slices, self._query.require_healthy)
        return replace(cluster, notes=(*cluster.notes, *sorted(self._notes)))

    def _look_at(self, index: int, listings: dict[Target, Page]) -> Tpu | list[Target]:
        """A named node, or the nodes of an ACTIVE queued resource."""
        target = self._targets[index]
        if target.zone == ALL_ZONES:
            resource = self._search(target, listings[replace(target, name="")])
            target = self._targets[index] = replace(target, zone=checked_zone(identify(resource).zone or ""))
        else:
            resource = self._get(target)
        self._seen.add(target)
        if not target.queued:
            return _named(read_node(resource), target)
        queue = read_queued_resource(resource)
        check_queue_state(target.name, queue.state, queue.reason)
        try:
            return [replace(target, name=checked_name(name), queued=False) for name in queue.node_names]
        except InputError as error:
            raise resource.error(f"has a bad node: {error}") from None

    def _member(self, node: Target) -> Tpu:
        try:
            return _named(read_node(self._get(node)), node)
        except NotFoundError:
            kind = NotReadyError if self._query.wait else NotFoundError
            raise kind(f"the queued resource is ACTIVE, but its {node} does not exist yet", "Add --wait.") from None

    def _get(self, target: Target) -> Field:
        try:
            return self._client.get(target)
        except NotFoundError:
            if target in self._seen:
                raise GoneError(f"{target} was deleted during the wait", "Request a new one.") from None
            raise _not_found(target, f"zone {target.zone}") from None

    def _search(self, target: Target, listing: Page) -> Field:
        matches = [resource for resource in listing.resources if identify(resource).name == target.name]
        unreachable = ", ".join(listing.unreachable)
        if len(matches) > 1:
            zones = ", ".join(sorted(str(identify(match).zone) for match in matches))
            raise InputError(f"{target} is in several zones: {zones}", "Choose one with --zone.")
        if not matches and unreachable:
            cause = f"{target} was not found, but some zones could not be searched: {unreachable}"
            raise PassingApiError(cause, "Try again, or give --zone.")
        if not matches:
            raise _not_found(target, "any zone")
        if unreachable:
            self._notes[f"some zones could not be searched for another {target}: {unreachable}"] = None
        return matches[0]


def _named(tpu: Tpu, target: Target) -> Tpu:
    """The reply may have the project's number in place of its id."""
    return replace(tpu, name=target.name, project=target.project, zone=target.zone)


def _not_found(target: Target, where: str) -> NotFoundError:
    other = "" if target.queued else " For a queued resource, add --queued-resource."
    return NotFoundError(
        f"{target} was not found in project {target.project}, in {where}",
        f"`tpuctl list` shows the TPUs.{other} {_NOT_NODES}",
    )
