"""The Cloud TPU API's provider. An allocation is a queued resource with its nodes, or a node by itself.

The API may refuse a TPU in a reply, in an operation, or in a failed queued resource. The codes and wordings here are
those of other projects' logs; docs/unverified.md lists them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tpuctl.core.backends.cloud_tpu import allocations, bodies, resources, states
from tpuctl.core.backends.cloud_tpu.client import TPU_API
from tpuctl.core.backends.cloud_tpu.source import SECONDS_FOR_A_HINT, AllZones, CloudTpuSource
from tpuctl.core.backends.context import Context
from tpuctl.core.backends.secrets import without_metadata
from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotFoundError, TpuctlError, TransientApiError
from tpuctl.core.base.messages import news, warn
from tpuctl.core.cluster.listing import ListedQueuedResource, dead_ones
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.targets import Target, not_a_name, parse_target
from tpuctl.core.gcp.faults import ConflictError, NoQuotaError
from tpuctl.core.gcp.names import ALL_ZONES, checked_zone, is_resource_id
from tpuctl.core.gcp.operations import name_of
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision.order import Order
from tpuctl.core.provision.provider import (
    Accepted,
    Allocation,
    Ask,
    Delete,
    Look,
    Provider,
    Refusal,
    Refused,
    Reply,
    Seen,
    Unconfirmed,
    Unread,
    Write,
)

_FLEX_START_GENERATIONS = ("v5e", "v5p", "v6e")
_PERMISSION_HINT = "Making and deleting TPUs takes roles/tpu.admin, and roles/iam.serviceAccountUser on their account."
_CHECK_THE_SPEC = "Check the type, the zone and the other settings."
_NO_CAPACITY = r"no more capacity|insufficient (reserved )?capacity|stockout|\bPREEMPTED\b"
_NO_QUOTA = r"quota.{0,120}exceeded|exceeded.{0,40}quota"
_EXPIRED = r"\bexpired\b|valid.?until"
# By gRPC's codes: invalid, not found, exists, failed precondition, out of range; denied and unauthenticated.
_BAD_REQUEST, _NOT_PERMITTED = (3, 5, 6, 9, 11), (7, 16)
_LONGEST_MESSAGE = 400


class CloudTpuProvider(Provider):
    def __init__(self, context: Context, order: Order | None) -> None:
        self._context = context
        self._order = order
        self._version = bodies.api_version_for(order, context.query.api_version)
        self._source = CloudTpuSource(context, self._version)
        self._metadata = list(order.metadata.values()) if order else []

    def check(self) -> Target:
        assert self._order
        order, spec = self._order, self._order.spec
        generation = order.size.accelerator and order.size.accelerator.generation.name
        if not bodies.runtime_of(order):
            cause = f"{generation} is not in the Cloud TPU API, which is what tpuctl asks for TPUs"
            raise InputError(cause, "It is to be had through GKE, as with xpk, or through Compute Engine.")
        if spec.flex_start and generation not in (None, *_FLEX_START_GENERATIONS):
            cause = f"there is no flex-start for {generation}"
            raise InputError(cause, f"It is for {', '.join(_FLEX_START_GENERATIONS)}.")
        queueing = {"slices": order.slices > 1, "valid_for": spec.valid_for, "flex_start": spec.flex_start}
        for name, is_given in queueing.items():
            if spec.no_queue and is_given:
                raise InputError(
                    f"`no_queue` cannot be combined with `{name}`", "Only a queued resource can have that."
                )
        return Target(order.name, order.project, queued=not spec.no_queue)

    def connect(self) -> None:
        _ = self._source.client

    def find(self, look: Look, seconds: float) -> Seen | Unread:
        """Operations are read first, so that what is seen is no older than what they say."""
        self._context.deadline.restart(seconds)
        try:
            finished = dict(self._finished(look.operations))
            found = (each for zone in look.zones for each in self._at(replace(look.target, zone=zone)))
            return Seen(tuple(found), finished)
        except TpuctlError as error:
            return Unread(error)

    def find_named(self, targets: Sequence[Target], seconds: float) -> list[Allocation | None]:
        found = [self._named(target, seconds) for target in targets]
        named = {allocation.target for allocation in found if allocation}
        for index, allocation in enumerate(found):
            requests = self._at(allocation.part_of, seconds) if allocation and allocation.part_of else []
            if allocation and (whole := next((each for each in requests if each.target.queued), None)):
                # A slice that is deleted by itself takes the others with it, and leaves its request holding the quota.
                if whole.target not in named and not named.issuperset(whole.slices):
                    cause = f"{allocation.target} is one of the {len(whole.slices)} slices of {whole.target}"
                    raise InputError(cause, f"They go together: {whole.deleting_command} deletes them all.")
                found[index] = whole
        return found

    def find_dead(self, seconds: float) -> list[Allocation]:
        listing, found = self._source.listing(), []
        warn(*listing.notes)
        for row in dead_ones(listing):
            target = Target(row.name, row.project, checked_zone(str(row.zone)), isinstance(row, ListedQueuedResource))
            if is_resource_id(row.name):
                found += [each for each in self._at(target, seconds) if each.target == target and each.status == "dead"]
        return found

    def next_writes(self, action: Ask | Delete) -> Sequence[Write]:
        if isinstance(action, Delete):
            return [bodies.deletion(action, self._version)]
        assert self._order
        return [bodies.creation(self._order, action, self._version)]

    def send(self, write: Write, seconds: float) -> Reply:
        self._context.deadline.restart(seconds)
        try:
            operation = self._source.client.change(parse_target(write.name), write.query, write.body)
            if refusal := self._refusal_in(operation):
                return Refused(refusal)
            return Accepted(None if operation["done"].flag() else name_of(operation))
        except TpuctlError as error:
            error.args = (without_metadata(str(error), self._metadata),)
            if error.hint == TPU_API.permission_hint:  # which is for reading
                error.hint = _PERMISSION_HINT
            if write.body and (refusal := _refusal_of_create(error)):
                return Refused(refusal)
            if isinstance(error, ApiError):
                return Unconfirmed(error, getattr(error, "retry_after", 0), isinstance(error, ConflictError))
            return Accepted() if isinstance(error, NotFoundError) else Refused(Refusal(str(error), error))

    def _refusal_in(self, operation: Field) -> Refusal | None:
        return _refusal_of_status(operation["error"], self._metadata) if operation["error"] else None

    def _finished(self, names: Sequence[str]) -> Iterator[tuple[str, Refusal | None]]:
        """One that may not be read counts as finished, and one that cannot be read for now as running."""
        for name in names:
            try:
                operation = self._source.client.operation(name)
                if operation["error"] or operation["done"].flag():
                    yield name, self._refusal_in(operation)
            except TpuctlError as error:
                if not isinstance(error, ApiError):
                    yield name, None

    def _at(self, where: Target, seconds: float | None = None) -> list[Allocation]:
        """The queued resource of the name, and the node of the name unless it is that one's."""
        if seconds:
            self._context.deadline.restart(seconds)
        node_target, target = (Target(where.name, where.project, where.zone, queued) for queued in (False, True))
        # A request outlives its nodes, so in this order a node is seldom seen without the request that it came from.
        node, request = self._source.client.find(node_target), self._source.client.find(target)
        whole = None if request is None else self._of_request(request, target, node)
        alone = None if node is None else allocations.of_node(node, node_target, self._order)
        if whole and alone and allocations.is_slice_of(alone, whole):
            return [whole]
        if alone and alone.part_of == target and self._order:  # its request has just gone, and it will follow
            return [alone._replace(status="deleting", removal=None)]
        return [allocation for allocation in (whole, alone) if allocation]

    def _of_request(self, request: Field, target: Target, same_named: Field | None) -> Allocation:
        allocation = allocations.of_request(request, target, self._nodes_of(request, target, same_named), self._order)
        if allocation.state != "FAILED":
            return allocation
        failure = _refusal_of_status(request["state"]["failedData"]["error"], resources.requested_metadata(request))
        return allocation._replace(state=f"FAILED: {failure.reason}", failure=failure)

    def _nodes_of(self, request: Field, target: Target, same_named: Field | None) -> dict[str, Field]:
        if resources.read_queued_resource(request).state != states.ACTIVE:
            return {}
        first, *others = allocations.members_of(request, target)
        if others:
            page = self._source.client.list_all(Place(str(target.project), str(target.zone)))
            if page.unreachable:
                raise TransientApiError(f"the TPUs of {target.zone} could not be listed", "Try again.")
            return {resources.short_name(node): node for node in page.resources}
        node = same_named if same_named is not None and first.name == target.name else self._source.client.find(first)
        return {} if node is None else {first.name: node}

    def _named(self, given: Target, seconds: float) -> Allocation | None:
        if not is_resource_id(given.name):
            hint = "Give the name of a node or a queued resource. Use gcloud or kubectl for Compute Engine and GKE."
            raise InputError(str(not_a_name(given.name)), hint)
        target = self._context.default_place.placed(given)
        zones = target.among or (self._zones_with(target) if target.zone == ALL_ZONES else [str(target.zone)])
        found = [each for zone in zones for each in self._at(replace(target, zone=checked_zone(zone)), seconds)]
        if target.queued:
            found = [each for each in found if each.target.queued]
        elif target.is_full_name:
            nodes = [each for each in found if not each.target.queued]
            found = nodes or [each for each in found if each.removal != "plain" and each.slices == (target,)]
        if len(found) > 1:
            cause = f"several have the name {target.name}: {', '.join(each.target.full_name for each in found)}"
            raise InputError(cause, "Give one of these full names, or `zone`.")
        if found:
            return found[0]
        news(f"nothing in {' or '.join(zones) or 'any zone'} has the name {target.name}")
        with suppress(TpuctlError):  # a wrong zone must not pass for a TPU that is gone
            if zones and (others := set(self._zones_with(target, SECONDS_FOR_A_HINT)) - set(zones)):
                warn(f"there is one named {target.name} in {', '.join(sorted(others))}, which is left: see `zone`")
        return None

    def _zones_with(self, target: Target, seconds: float | None = None) -> list[str]:
        everywhere = Place(str(target.project), ALL_ZONES)
        pages = [self._source.client.list_all(everywhere, queued=queued, seconds=seconds) for queued in (False, True)]
        search = AllZones(resources.joined(pages))
        if not (zones := search.zones_of(target)):
            search.check_is_absent(target.name)
        return zones


def _refusal_of_status(status: Field, metadata: Iterable[str]) -> Refusal:
    """From the error of an operation or a queued resource. Another zone may do, unless the request is at fault."""
    code = status["code"].integer() if status["code"] else 0
    said = status["message"].optional_text() or "it failed, and no reason is given"
    message = without_metadata(said, metadata)[:_LONGEST_MESSAGE]
    if code in _NOT_PERMITTED:
        return Refusal(message, AccessError(f"the API refused: {message}", _PERMISSION_HINT))
    if code in _BAD_REQUEST and not re.search(f"{_NO_CAPACITY}|{_NO_QUOTA}|{_EXPIRED}", message, re.IGNORECASE):
        return Refusal(message, InputError(f"the API rejected the request: {message}", _CHECK_THE_SPEC))
    return _shortage(message)


def _refusal_of_create(error: TpuctlError) -> Refusal | None:
    """From the reply to a create. None if that leaves open whether the TPU is being made."""
    said = re.sub(r"^.*?HTTP \d+, ", "", str(error))
    # A rate limit is worded much like a quota, and the session has already told the two apart.
    signs = _NO_CAPACITY if isinstance(error, ApiError) else f"{_NO_CAPACITY}|{_NO_QUOTA}"
    if isinstance(error, NoQuotaError) or re.search(signs, said, re.IGNORECASE):
        return _shortage(said)
    if isinstance(error, ApiError):
        return None
    if isinstance(error, InputError):
        error.hint = _CHECK_THE_SPEC
    return Refusal(said, error)


def _shortage(message: str) -> Refusal:
    is_regional = "in region" in message.lower() and "in zone" not in message.lower()
    return Refusal(message, is_regional=is_regional)
