"""The Cloud TPU API's provider. An allocation is a queued resource with its nodes, or a node by itself.

The API may refuse a TPU in a reply, in an operation, or in a failed queued resource. The codes and wordings here are
those of other projects' logs; docs/reference/unverified.md lists them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tpuctl.core.backends import refusals
from tpuctl.core.backends.cloud_tpu import allocations, bodies, resources, states
from tpuctl.core.backends.cloud_tpu.client import TPU_API
from tpuctl.core.backends.cloud_tpu.source import AllZones, CloudTpuSource
from tpuctl.core.backends.context import Context
from tpuctl.core.backends.secrets import without_metadata
from tpuctl.core.base.errors import AccessError, ApiError, InputError, NotFoundError, TpuctlError, TransientApiError
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import all_in_parallel, in_parallel
from tpuctl.core.cluster.listing import ListedQueuedResource, Tier, dead_ones
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.source import ambiguous_name_error
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import ALL_ZONES, checked_zone, is_among, is_one_zone, is_resource_id
from tpuctl.core.gcp.operations import name_of
from tpuctl.core.gcp.quotas import Quota
from tpuctl.core.hardware.specs import SPECS
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision.order import Order, Size
from tpuctl.core.provision.provider import (
    Accepted,
    Allocation,
    Ask,
    Choice,
    Delete,
    Look,
    Provider,
    Refusal,
    Refused,
    Reply,
    Seen,
    Unread,
    Write,
)

_FLEX_START_GENERATIONS = ("v5e", "v5p", "v6e")
_PERMISSION_HINT = "Making and deleting TPUs takes roles/tpu.admin, and roles/iam.serviceAccountUser on their account."
# By gRPC's codes: invalid, not found, exists, failed precondition, out of range; denied and unauthenticated.
_BAD_REQUEST, _NOT_PERMITTED = (3, 5, 6, 9, 11), (7, 16)
_QUOTAS = {"v5e": "TPUV5s{}Litepod", "v5p": "TPUV5P{}", "v6e": "TPUV6E{}"}  # how their ids begin


class CloudTpuProvider(Provider):
    def __init__(self, context: Context, orders: Sequence[Order]) -> None:
        self._context = context
        self._orders = orders
        self._version = bodies.api_version_for(orders[0] if orders else None, context.query.api_version)
        self._source = CloudTpuSource(context, self._version)
        self._metadata = list(orders[0].metadata.values()) if orders else []
        self._is_reserved = any(order.tier == "reserved" for order in orders)

    @staticmethod
    def has(size: Size) -> bool:
        """A generation that the catalog lacks comes with a runtime version, which only this API takes."""
        return size.generation is None or SPECS[size.generation].default_runtime is not None

    def check(self, order: Order, *, waits: bool) -> Choice:
        spec, generation = order.spec, order.size.generation
        if not self.has(order.size):
            hint = "It is on Compute Engine and GKE: leave out `source`."
            raise InputError(f"{generation} is not in the Cloud TPU API", hint)
        of_vms = {"`image`": spec.image, "`boot_disk_size`": spec.boot_disk_size is not None}
        of_vms["a path as `reservation`"] = "/" in (spec.reservation or "")
        if option := next((name for name, is_given in of_vms.items() if is_given), None):
            hint = "Leave it out, or ask Compute Engine with `source='compute'`. Here the image is a `runtime_version`."
            raise InputError(f"{option} does not apply to the Cloud TPU API, where {order.size} would be made", hint)
        if spec.flex_start and generation not in (None, *_FLEX_START_GENERATIONS):
            cause = f"there is no flex-start for {generation}"
            raise InputError(cause, f"It is for {', '.join(_FLEX_START_GENERATIONS)}.")
        queueing = {"slices": order.slices > 1, "valid_for": spec.valid_for, "flex_start": spec.flex_start}
        for name, is_given in queueing.items():
            if spec.no_queue and is_given:
                raise InputError(
                    f"`no_queue` cannot be combined with `{name}`", "Only a queued resource can have that."
                )
        return Choice(str(order.size), Target(order.name, order.project, queued=not spec.no_queue))

    def connect(self) -> None:
        _ = self._source.client

    def zones_offering(self, sizes: Sequence[Size], places: Sequence[str], seconds: float) -> list[list[str]]:
        """Each zone has a list of its own. One that the project may not use offers nothing."""
        self._context.deadline.restart(seconds)
        client, project = self._source.client, self._project
        zones = [checked_zone(zone) for zone in client.zones(project) if is_among(zone, places) and is_one_zone(zone)]
        offered = {}
        for zone, answer in zip(
            zones, in_parallel(client.types_in, [Place(project, each) for each in zones]), strict=True
        ):
            if not isinstance(answer, TpuctlError):
                offered[zone] = answer
            elif isinstance(answer, ApiError):
                warn(f"{zone} is left out, since its types could not be read: {answer}")
            elif not (isinstance(answer, NotFoundError) or refusals.is_closed(answer)):
                raise answer
        return [[zone for zone, types in offered.items() if size.accelerator_type in types] for size in sizes]

    def quota_for(self, size: Size, tier: Tier) -> Quota | None:
        """It counts cores, as the names of types do."""
        if not (size.accelerator and (start := _QUOTAS.get(str(size.generation)))):
            return None
        name = f"{start.format('' if tier == 'on-demand' else 'Preemptible')}PerProjectPerZoneForTPUAPI"
        return Quota(TPU_API.service, name, units_per_chip=size.accelerator.generation.counted_per_chip)

    def find(self, look: Look, seconds: float) -> Seen | Unread:
        """Operations are read first, so that what is seen is no older than what they say."""
        self._context.deadline.restart(seconds)
        try:
            self.connect()  # before there are threads that could each open a client
            finished = refusals.finished(look.operations, self._outcome)
            found, closed = refusals.read_zones(
                lambda zone: self._at(replace(look.target, zone=zone)), look.zones, Target.source
            )
            return Seen(found, finished, closed)
        except TpuctlError as error:
            return Unread(error)

    def takes(self, target: Target) -> bool:
        return is_resource_id(target.name)

    def find_named(self, targets: Sequence[Target], seconds: float) -> list[list[Allocation]]:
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
        return [[allocation] if allocation else [] for allocation in found]

    def find_everywhere(self, targets: Sequence[Target], seconds: float) -> list[Allocation]:
        self._context.deadline.restart(seconds)
        searches = {project: self._search(project, seconds) for project in {str(each.project) for each in targets}}
        placed = [
            replace(each, zone=checked_zone(zone))
            for each in targets
            for zone in searches[str(each.project)].zones_of(each)
        ]
        return [allocation for target in placed for allocation in self._at(target)]

    def find_dead(self, seconds: float) -> list[Allocation]:
        self._context.deadline.restart(seconds)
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
        order = next(each for each in self._orders if str(each.size) == action.choice.accelerator_type)
        return [bodies.creation(order, action, self._version)]

    def send(self, action: Ask | Delete, seconds: float) -> Reply:
        self._context.deadline.restart(seconds)
        (write,) = self.next_writes(action)
        try:
            operation = self._source.client.change(action.target, write.query, write.body)
            if refusal := self._refusal_in(operation):
                return Refused(refusal)
            return Accepted(None if operation["done"].flag() else name_of(operation))
        except TpuctlError as error:
            error.args = (without_metadata(str(error), self._metadata),)
            if error.hint == TPU_API.permission_hint:  # which is for reading
                error.hint = _PERMISSION_HINT
            return refusals.reply_after(error, makes=isinstance(action, Ask), is_reserved=self._is_reserved)

    @property
    def _project(self) -> str:
        return self._orders[0].project if self._orders else self._context.default_place.project

    def _refusal_in(self, operation: Field) -> Refusal | None:
        return self._refusal_of_status(operation["error"], self._metadata) if operation["error"] else None

    def _refusal_of_status(self, status: Field, metadata: Iterable[str]) -> Refusal:
        """From the error of an operation or a queued resource."""
        code = status["code"].integer() if status["code"] else 0
        said = status["message"].optional_text() or "it failed, and no reason is given"
        message = without_metadata(said, metadata)[: refusals.LONGEST_MESSAGE]
        error: TpuctlError | None = None
        if code in _NOT_PERMITTED:
            error = AccessError(f"the API refused: {message}", _PERMISSION_HINT)
        elif code in _BAD_REQUEST:
            error = InputError(f"the API rejected the request: {message}", refusals.CHECK_THE_SPEC)
        return refusals.refusal_for(message, error, is_reserved=self._is_reserved)

    def _outcome(self, name: str) -> tuple[bool, Refusal | None]:
        operation = self._source.client.operation(name)
        return bool(operation["error"] or operation["done"].flag()), self._refusal_in(operation)

    def _at(self, where: Target, seconds: float | None = None) -> list[Allocation]:
        """The queued resource of the name, and the node of the name unless it is that one's."""
        if seconds:
            self._context.deadline.restart(seconds)
        node_target, target = (Target(where.name, where.project, where.zone, queued) for queued in (False, True))
        # A request outlives its nodes, so in this order a node is seldom seen without the request that it came from.
        node, request = self._source.client.find(node_target), self._source.client.find(target)
        whole = None if request is None else self._of_request(request, target, node)
        alone = None if node is None else allocations.of_node(node, node_target, self._orders)
        if whole and alone and allocations.is_slice_of(alone, whole):
            return [whole]
        if alone and alone.part_of == target and self._orders:  # its request has just gone, and it will follow
            return [alone._replace(status="deleting", removal=None)]
        return [allocation for allocation in (whole, alone) if allocation]

    def _of_request(self, request: Field, target: Target, same_named: Field | None) -> Allocation:
        allocation = allocations.of_request(request, target, self._nodes_of(request, target, same_named), self._orders)
        if allocation.state != "FAILED":
            return allocation
        failure = self._refusal_of_status(
            request["state"]["failedData"]["error"], resources.requested_metadata(request)
        )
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

    def _named(self, target: Target, seconds: float) -> Allocation | None:
        self._context.deadline.restart(seconds)
        zones = target.among or (str(target.zone),)
        if not all(map(is_one_zone, zones)):
            search = self._search(str(target.project))
            if not (zones := tuple(filter(target.may_be_in, search.zones_of(target)))):
                search.check_is_absent(target)
        found = refusals.read_open_zones(
            lambda zone: self._at(replace(target, zone=checked_zone(zone))), zones, Target.source
        )
        if target.queued:
            found = [each for each in found if each.target.queued]
        elif target.is_full_name:
            nodes = [each for each in found if not each.target.queued]
            found = nodes or [each for each in found if each.removal != "plain" and each.slices == (target,)]
        if len(found) > 1:
            raise ambiguous_name_error(target.name, (each.target.full_name for each in found))
        return found[0] if found else None

    def _search(self, project: str, seconds: float | None = None) -> AllZones:
        client, everywhere = self._source.client, Place(project, ALL_ZONES)
        pages = all_in_parallel(
            lambda queued: client.list_all(everywhere, queued=queued, seconds=seconds), [False, True]
        )
        return AllZones(resources.joined(pages))
