"""Compute Engine's provider. A TPU of one host is a VM. One of several is a template, a policy and a managed group."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from tpuctl.core.backends.compute import bodies, leftovers, lookup, refusals, resources
from tpuctl.core.backends.compute.allocations import Reader, is_dead
from tpuctl.core.backends.compute.client import EVERYWHERE, ComputeClient, name_if_running
from tpuctl.core.backends.compute.names import GROUPS, NAME, VMS, parse_full_name, parse_link
from tpuctl.core.backends.compute.orders import BOOT_DISKS, LONGEST_WAIT, check_options, hosts_of, queues, quota_of
from tpuctl.core.backends.compute.ownership import ComputeTarget
from tpuctl.core.backends.compute.source import ComputeSource
from tpuctl.core.backends.context import Context
from tpuctl.core.backends.refusals import finished, read_open_zones, read_zones
from tpuctl.core.base.errors import InputError, TpuctlError
from tpuctl.core.base.messages import warn
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.cluster import COMPUTE
from tpuctl.core.cluster.listing import Tier
from tpuctl.core.cluster.source import ambiguous_name_error, incomplete_search_error
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import ALL_ZONES, is_among, is_one_zone
from tpuctl.core.gcp.quotas import Quota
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

_MACHINE_TYPES = "machineTypes"


class ComputeProvider(Provider):
    def __init__(self, context: Context, orders: Sequence[Order]) -> None:
        self._context = context
        self._orders = orders
        self._source = ComputeSource(context)
        self._metadata = list(orders[0].metadata.values()) if orders else []

    @staticmethod
    def has(size: Size) -> bool:
        return size.generation in BOOT_DISKS

    def check(self, order: Order, *, waits: bool) -> Choice:
        check_options(order, waits=waits)
        if order.spec.valid_for and all(self.has(each.size) and not queues(each) for each in self._orders):
            cause = f"`valid_for` does not apply, since a {order.size} is one VM, which waits only for flex-start"
            raise InputError(cause, "Leave it out.")
        is_a_group = hosts_of(order.size).number > 1
        target = ComputeTarget(order.name, order.project, collection=GROUPS if is_a_group else VMS)
        longest_wait = LONGEST_WAIT if queues(order) and not is_a_group else math.inf
        return Choice(str(order.size), target, longest_wait, has_parts=is_a_group)

    def connect(self) -> None:
        _ = self._source.client

    def zones_offering(self, sizes: Sequence[Size], places: Sequence[str], seconds: float) -> list[list[str]]:
        client = self._client_for(seconds)
        project = self._orders[0].project if self._orders else self._context.default_place.project

        def offering(machine_type: str) -> list[str]:
            page = client.list_all(project, EVERYWHERE, _MACHINE_TYPES, f'name = "{machine_type}"')
            for zone in page.unreachable:
                if is_among(zone, places):
                    warn(f"{zone} is left out, since it could not be reached")
            records = (each for each in page.records if each["name"].value == machine_type)
            listed = (resources.resource_of(each, _MACHINE_TYPES) for each in records)
            return [each.location for each in listed if is_among(each.location, places)]

        return all_in_parallel(offering, [hosts_of(size).machine_type for size in sizes])

    def quota_for(self, size: Size, tier: Tier) -> Quota | None:
        return quota_of(str(size.generation), tier)

    def find(self, look: Look, seconds: float) -> Seen | Unread:
        """Operations are read first, so that what is seen is no older than what they say."""
        try:
            reader = Reader(self._client_for(seconds), self._orders, look.held)
            ended = finished(look.operations, self._outcome)
            found, closed = read_zones(lambda zone: reader.at(replace(look.target, zone=zone)), look.zones, COMPUTE)
            is_looked_for = look.held and look.held.zone in look.zones and not closed
            return Seen(found, ended, closed, reader.vanished(found) if is_looked_for else None)
        except TpuctlError as error:
            return Unread(error)

    def takes(self, target: Target) -> bool:
        is_short = re.fullmatch(NAME, target.name) and not (target.queued or target.is_full_name)
        return bool(is_short or parse_full_name(target.name))

    def find_named(self, targets: Sequence[Target], seconds: float) -> list[list[Allocation]]:
        return [self._named(self._client_for(seconds), target) for target in targets]

    def find_everywhere(self, targets: Sequence[Target], seconds: float) -> list[Allocation]:
        client = self._client_for(seconds).best_effort(seconds)
        everywhere = [Target(each.name, each.project, ALL_ZONES) for each in targets]
        found = all_in_parallel(lambda target: self._in_zones(client, target, _search(client, target)[0]), everywhere)
        return [allocation for each in found for allocation in each]

    def find_dead(self, seconds: float) -> list[Allocation]:
        reader, listing = Reader(self._client_for(seconds)), self._source.listing()
        warn(*listing.notes)
        targets = dict.fromkeys(Target(row.name, row.project, row.zone) for row in listing.tpus if row.dead)
        self._context.deadline.restart(seconds)
        return [each for found in all_in_parallel(reader.at, list(targets)) for each in found if is_dead(each)]

    def next_writes(self, action: Ask | Delete) -> Sequence[Write]:
        if isinstance(action, Delete):
            return bodies.deletion(action)
        order = next(each for each in self._orders if str(each.size) == action.choice.accelerator_type)
        return bodies.creation(order, action)

    def send(self, action: Ask | Delete, seconds: float) -> Reply:
        write = self.next_writes(action)[0]
        resource = parse_link(write.name)
        assert resource
        try:
            path = write.path.removeprefix(bodies.ROOT)
            operation = self._client_for(seconds).change(write.method, path, write.query, write.body)
            if refusal := refusals.of_operation(operation, self._metadata):
                return Refused(refusal)
            name = name_if_running(operation)
            return Accepted(name and resource.operation(name))
        except TpuctlError as error:
            return refusals.of_error(error, self._metadata, makes=isinstance(action, Ask))

    def _client_for(self, seconds: float) -> ComputeClient:
        self._context.deadline.restart(seconds)
        return self._source.client

    def _outcome(self, path: str) -> tuple[bool, Refusal | None]:
        operation = self._source.client.get(path)
        return name_if_running(operation) is None, refusals.of_operation(operation, self._metadata)

    def _named(self, client: ComputeClient, target: Target) -> list[Allocation]:
        if exact := parse_full_name(target.name):
            found = Reader(client).at(Target(exact.name, exact.project, exact.location))
            return [each for each in found if each.whole.full_name == exact.path]
        zones = target.among or (str(target.zone),)
        unreachable: Sequence[str] = ()
        if not all(map(is_one_zone, zones)):
            zones, unreachable = _search(client, target)
        found = self._in_zones(client, target, zones)
        if len(wholes := [each.target.full_name for each in found if each.status != "partial"]) > 1:
            raise ambiguous_name_error(target.name, wholes)
        if unreachable and not wholes:
            raise incomplete_search_error(target.name, unreachable)
        return found

    def _in_zones(self, client: ComputeClient, target: Target, zones: Sequence[str]) -> list[Allocation]:
        reader = Reader(client)
        return read_open_zones(lambda zone: reader.at(replace(target, zone=zone)), zones, COMPUTE)


def _search(client: ComputeClient, target: Target) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The zones and regions that have the name or parts of it, and those that could not be searched."""
    search, parts = lookup.search(client, target), leftovers.marked_parts(client, str(target.project), [EVERYWHERE])
    of_parts = (part.mark.zone for part in parts if part.mark.name == target.name and target.may_be_in(part.mark.zone))
    return tuple(sorted({*(each.location for each in search.records), *of_parts})), tuple(search.unreachable)
