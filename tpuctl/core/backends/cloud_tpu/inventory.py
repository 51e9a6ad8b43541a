"""A project's nodes and queued resources as the rows of a listing, with their capacity tiers and what is dead."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from tpuctl.core.backends.cloud_tpu import resources, states
from tpuctl.core.base.errors import TpuctlError
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster import OUR_LABELS
from tpuctl.core.cluster.listing import ListedQueuedResource, ListedTpu, Listing, Tier, chips_of
from tpuctl.core.cluster.model import phase_of, with_assumed_topology
from tpuctl.core.cluster.places import Place
from tpuctl.core.inputs.fields import Field

T = TypeVar("T")
TIER_LABEL = f"{OUR_LABELS}tier"  # since version v2 of the API does not say that a TPU is flex-start
_ENDED_BY = {"USER": "a person deleted its TPU", "SERVICE": "the service took its TPU back"}


def listing_of(nodes: resources.Page, requests: resources.Page, place: Place) -> Listing:
    """A slice is dead only with its whole request, since deleting one takes the others too."""
    unreadable: list[str] = []

    def read_all(page: resources.Page, read: Callable[[Field, Place], T]) -> list[T]:
        rows = []
        for resource in page.resources:
            try:
                rows.append(read(resource, place))
            except TpuctlError as error:
                unreadable.append(f"{resources.raw_name(resource) or 'a TPU with no name'} is left out: {error}")
        return rows

    tpus = {(tpu.zone, tpu.name): tpu for tpu in read_all(nodes, _listed_node)}
    queued = {(each.zone, each.name): _with_its_nodes(each, tpus) for each in read_all(requests, _listed_request)}
    for key, tpu in tpus.items():
        if tpu.queued_resource:
            request = queued.get((str(tpu.zone), tpu.queued_resource))
            tpus[key] = replace(tpu, tier=request.tier, dead=request.dead) if request else replace(tpu, dead=False)
    unreachable = {*nodes.unreachable, *requests.unreachable}
    return Listing(tuple(tpus.values()), tuple(unreachable), tuple(unreadable), tuple(queued.values()))


def tier_of_node(node: Field) -> Tier:
    scheduling = node["schedulingConfig"]
    if node["labels"][TIER_LABEL].value == "flex-start":
        return "flex-start"
    if resources.is_spot(scheduling):
        return "spot"
    is_bound = scheduling["provisioningModel"].value == "RESERVATION_BOUND"
    return "reserved" if is_bound or scheduling["reserved"].flag() or scheduling["reservationName"] else "on-demand"


def tier_of_request(request: Field) -> Tier:
    model = request["provisioningModel"].value
    if model == "FLEX_START":
        return "flex-start"
    if model == "SPOT" or request["spot"] or request["bestEffort"]:
        return "spot"
    if model == "RESERVATION_BOUND" or request["reservationName"] or request["guaranteed"]["reserved"].flag():
        return "reserved"
    return tier_of_node(resources.requested_nodes(request)[0][1])


def _listed_node(node: Field, place: Place) -> ListedTpu:
    tpu = with_assumed_topology(resources.read_node(node, addresses=False))
    return ListedTpu(
        name=tpu.title,
        project=place.project,
        zone=tpu.zone or place.zone,
        state=tpu.state or states.UNSPECIFIED,
        health=tpu.health,
        accelerator_type=tpu.accelerator_type,
        topology=tpu.topology,
        workers=resources.worker_count(node),
        spot=tpu.spot,
        maintenance=tpu.maintenance,
        labels=FrozenDict(sorted(tpu.labels.items())),
        phase=phase_of(states.node_status(tpu.state)),
        created=node["createTime"].optional_text(),
        chips=chips_of([tpu]),
        tier=tier_of_node(node),
        queued_resource=resources.request_of(node),
        dead=states.node_status(tpu.state) == "dead",
    )


def _listed_request(request: Field, place: Place) -> ListedQueuedResource:
    target, queue = resources.target_of(request), resources.read_queued_resource(request)
    slices = resources.read_planned_slices(request)
    initiator = resources.suspended_by(request, queue.state)
    return ListedQueuedResource(
        name=target.name,
        project=place.project,
        zone=target.zone or place.zone,
        state=queue.state,
        reason=queue.reason or _ENDED_BY.get(initiator or "") or _waiting_reason(request, queue.state),
        accelerator_type=slices[0].accelerator_type,
        topology=slices[0].topology,
        nodes=tuple(tpu.title for tpu in slices),
        labels=FrozenDict(sorted(slices[0].labels.items())),
        phase=phase_of(states.request_status(queue.state)),
        created=request["createTime"].optional_text(),
        chips=chips_of(slices),
        tier=tier_of_request(request),
        dead=states.request_status(queue.state) == "dead",
    )


def _waiting_reason(request: Field, state: str) -> str | None:
    if states.request_status(state) != "waiting":
        return None
    policy = request["queueingPolicy"]
    start = policy["validAfterTime"].optional_text() or policy["validInterval"]["startTime"].optional_text()
    end = policy["validUntilTime"].optional_text() or policy["validInterval"]["endTime"].optional_text()
    return "it waits for capacity" + (f" from {start}" if start else "") + (f" until {end}" if end else "")


def _with_its_nodes(
    request: ListedQueuedResource, tpus: Mapping[tuple[str | None, str], ListedTpu]
) -> ListedQueuedResource:
    members = [tpus.get((request.zone, name)) for name in request.nodes]
    if request.state == states.ACTIVE and all(member and member.dead for member in members):
        return replace(request, dead=True, phase="gone", reason="its TPU was preempted or terminated")
    return request
