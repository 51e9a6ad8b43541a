"""The provider: it looks, asks and deletes as the supervisor says, and turns whatever comes back into an event."""

from collections.abc import Iterator, Sequence

from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.sources.secrets import without_metadata
from tpuctl.core.cluster.sources.tpu_api import resources, states
from tpuctl.core.cluster.sources.tpu_api.client import Change, TpuClient
from tpuctl.core.cluster.targets import Target
from tpuctl.core.errors import ApiError, NotFoundError, TpuctlError, TransientApiError
from tpuctl.core.gcp.faults import ConflictError
from tpuctl.core.gcp.operations import name_of
from tpuctl.core.inputs.fields import Field
from tpuctl.core.lifecycle.model import Holding, Refusal
from tpuctl.core.lifecycle.order import Order
from tpuctl.core.lifecycle.supervisor.signals import (
    Accepted,
    Ask,
    Delete,
    Look,
    Refused,
    Reply,
    Seen,
    Unconfirmed,
    Unread,
)
from tpuctl.core.lifecycle.tpu_api import bodies, differences, holdings, refusals

LEAST_SECONDS, _MOST_SECONDS = 5.0, 60.0


def seconds_for_an_action(seconds_left: float) -> float:
    """For all its requests. There are always a few, so that the look at a timeout still says what the TPU is doing."""
    return min(max(seconds_left, LEAST_SECONDS), _MOST_SECONDS)


class Provider:
    """For one name in one project. With no `order` it only looks and deletes."""

    def __init__(self, client: TpuClient, version: str, project: str, name: str, order: Order | None = None) -> None:
        self._client = client
        self._version = version
        self._project = project
        self._name = name
        self._order = order
        self._metadata = list(order.metadata.values()) if order else []

    def allow(self, seconds_left: float) -> None:
        self._client.session.deadline.restart(seconds_for_an_action(seconds_left))

    def look(self, look: Look) -> Seen | Unread:
        """Operations are read first, so that what is seen is no older than what they say."""
        try:
            finished = dict(self._finished(look.operations))
            return Seen(tuple(holding for zone in look.zones for holding in self.holdings_in(zone)), finished)
        except TpuctlError as error:
            return Unread(error)

    def holdings_in(self, zone: str) -> list[Holding]:
        """The queued resource of the name, and the node of the name unless it is that one's."""
        node_target, target = (Target(self._name, self._project, zone, queued) for queued in (False, True))
        # A request outlives its nodes, so in this order a node is seldom seen without the request that it came from.
        node, request = self._client.find(node_target), self._client.find(target)
        whole = None if request is None else self._of_request(request, target, node)
        alone = None if node is None else self._of_node(node, node_target)
        if whole and alone and holdings.is_slice_of(alone, whole):
            return [whole]
        if alone and alone.part_of == target and self._order:  # its request has just gone, and it will follow
            return [alone._replace(standing="going", removal=None)]
        return [holding for holding in (whole, alone) if holding]

    def ask(self, ask: Ask) -> Reply:
        assert self._order
        try:
            return self._send(bodies.creation(self._order, ask, self._version))
        except TpuctlError as error:
            refusal = refusals.of_reply(error)
            return Refused(refusal) if refusal else _unconfirmed(error)

    def delete(self, delete: Delete) -> Reply:
        try:
            return self._send(bodies.deletion(delete, self._version))
        except NotFoundError:
            return Accepted()
        except TpuctlError as error:
            return _unconfirmed(error) if isinstance(error, ApiError) else Refused(Refusal(str(error), error))

    def _send(self, change: Change) -> Accepted | Refused:
        try:
            operation = self._client.change(change)
        except TpuctlError as error:
            error.args = (without_metadata(str(error), self._metadata),)
            raise refusals.with_our_hint(error) from None
        if refusal := self._refusal_in(operation):
            return Refused(refusal)
        return Accepted(None if operation["done"].flag() else name_of(operation))

    def _refusal_in(self, operation: Field) -> Refusal | None:
        return refusals.of_status(operation["error"], self._metadata) if operation["error"] else None

    def _finished(self, names: Sequence[str]) -> Iterator[tuple[str, Refusal | None]]:
        """One that may not be read counts as finished, and one that cannot be read for now as running."""
        for name in names:
            try:
                operation = self._client.operation(name)
                if operation["error"] or operation["done"].flag():
                    yield name, self._refusal_in(operation)
            except TpuctlError as error:
                if not isinstance(error, ApiError):
                    yield name, None

    def _of_node(self, node: Field, target: Target) -> Holding:
        holding = holdings.of_node(node, target)
        return holding._replace(differences=differences.of_node(node, self._order)) if self._order else holding

    def _of_request(self, request: Field, target: Target, namesake: Field | None) -> Holding:
        holding = holdings.of_request(request, target, self._nodes_of(request, target, namesake))
        return holding._replace(differences=differences.of_request(request, self._order)) if self._order else holding

    def _nodes_of(self, request: Field, target: Target, namesake: Field | None) -> dict[str, Field]:
        if resources.read_queued_resource(request).state != states.ACTIVE:
            return {}
        first, *others = holdings.members_of(request, target)
        if others:
            page = self._client.list_all(Place(self._project, str(target.zone)))
            if page.unreachable:
                raise TransientApiError(f"the TPUs of {target.zone} could not be listed", "Try again.")
            return {resources.short_name(node): node for node in page.resources}
        node = namesake if namesake is not None and first.name == self._name else self._client.find(first)
        return {} if node is None else {first.name: node}


def _unconfirmed(error: TpuctlError) -> Unconfirmed:
    return Unconfirmed(error, getattr(error, "retry_after", 0), is_conflict=isinstance(error, ConflictError))
