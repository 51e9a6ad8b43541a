"""Asking Compute Engine for TPU VMs and their groups, by name or all at once."""

import re
from collections.abc import Sequence
from functools import cached_property

from tpuctl.core.backends.compute import lookup, resources, slices
from tpuctl.core.backends.compute.client import ComputeClient
from tpuctl.core.backends.compute.names import GROUPS, NAME, Resource, parse_full_name, vms_of
from tpuctl.core.backends.compute.resources import Vm
from tpuctl.core.backends.compute.slices import GroupDetails
from tpuctl.core.backends.context import Context
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import in_parallel
from tpuctl.core.cluster.listing import Listing, in_zones
from tpuctl.core.cluster.model import Tpu
from tpuctl.core.cluster.places import Place
from tpuctl.core.cluster.source import (
    Inventory,
    LoginKeys,
    NotConfiguredError,
    SliceOrError,
    SliceReport,
    ambiguous_name_error,
    check_distinct,
    deleted_report,
    incomplete_search_error,
    listing_hint,
)
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.compute import COMPUTE_API
from tpuctl.core.gcp.names import ALL_ZONES


class ComputeSource(Inventory):
    """`notes` are warnings about what was found, and `gke_nodes` the VMs that the listing left to GKE."""

    known_states = (*slices.STATES, slices.LEFTOVER)

    def __init__(self, context: Context) -> None:
        self.notes: set[str] = set()
        self.gke_nodes: set[str] = set()
        self._default_place = context.default_place
        self._connection = context.connection
        self._found: dict[Target, Resource] = {}  # so that a wait stays with what it saw, and notices if that goes

    def login_keys(self) -> LoginKeys:
        from tpuctl.core.backends.compute.login_keys import VmLoginKeys

        return VmLoginKeys(self.client, self._connection)

    def full_name(self, tpu: Tpu) -> str:
        if len(tpu.workers) == 1:
            return vms_of(tpu)[0].path
        groups = (each for each in self._found.values() if each.collection == GROUPS)
        return next(each.path for each in groups if each.name == tpu.name and each.may_be_in(str(tpu.zone)))

    def listing(self) -> Listing:
        from tpuctl.core.backends.compute.inventory import listing_of

        listing, self.gke_nodes = listing_of(self.client, self._default_place.places())
        return in_zones(listing, self._default_place.covers)

    def brief_listing(self, seconds: float) -> Listing:
        from tpuctl.core.backends.compute.inventory import listing_of

        return listing_of(self.client.best_effort(seconds), [Place(self._default_place.project, ALL_ZONES)])[0]

    def look_at(self, targets: Sequence[Target]) -> list[list[SliceOrError]]:
        """For each target, its slices, or else why it cannot be seen."""
        client = self.client  # opened here, before there are threads that could each open one
        placed = [target if parse_full_name(target.name) else self._default_place.placed(target) for target in targets]
        answers = in_parallel(lambda target: self._look_at(client, target), placed)
        check_distinct(self._found[target] for target in placed if target in self._found)
        reports = (report for answer in answers if isinstance(answer, list) for report in answer)
        check_distinct(vms_of(report.tpu)[0] for report in reports if len(report.tpu.workers) == 1)
        return [[answer] if isinstance(answer, TpuctlError) else [*answer] for answer in answers]

    def other_zones(self, target: Target, seconds: float) -> list[str]:
        """Where a name is that was not in its zone. It is one brief try, for a hint."""
        if not re.fullmatch(NAME, target.name):
            return []
        placed = self._default_place.placed(target)
        if placed.zone == ALL_ZONES and not placed.among:
            return []
        client = self.client.best_effort(seconds)
        records = lookup.search(client, Target(target.name, placed.project, ALL_ZONES)).records
        return sorted({each.location for each in records if lookup.read_if_tpu(client, each, records[each])})

    @cached_property
    def client(self) -> ComputeClient:
        endpoint = self._connection.compute_endpoint
        if endpoint is None:
            raise NotConfiguredError(
                "the Cloud TPU API has been given another endpoint, and Compute Engine has not",
                "Give `compute_endpoint` too, so that nothing is sent to Google by mistake.",
            )
        return ComputeClient(self._connection.session(COMPUTE_API, endpoint), endpoint)

    def _look_at(self, client: ComputeClient, target: Target) -> list[SliceReport]:
        known = self._found.get(target)
        if exact := known or parse_full_name(target.name):
            search = lookup.fetch(client, [exact])
        else:
            search = lookup.search(client, target) if re.fullmatch(NAME, target.name) else lookup.Search({})
        if known and not search.records:
            return [deleted_report(slices.bare_slice(known, None, None), known)]
        read = {each: lookup.read_if_tpu(client, each, record) for each, record in search.records.items()}
        tpus = {each: tpu for each, tpu in read.items() if tpu}
        if len(tpus) > 1:
            raise ambiguous_name_error(target.name, (each.path for each in tpus))
        if not tpus:
            raise _absence(target, exact, search)
        ((self._found[target], tpu),) = tpus.items()
        if search.unreachable:
            self.notes.add(f"some zones could not be searched for another {target}: {', '.join(search.unreachable)}")
        if isinstance(tpu, GroupDetails):
            return tpu.reports()
        return [slices.lone_vm_report(tpu, _group_of(client, tpu))]


def _group_of(client: ComputeClient, vm: Vm) -> GroupDetails | None:
    """Enough of it to say whether the VM is a whole slice."""
    if not (vm.group and vm.machine.may_be_part_of_a_slice):
        return None
    try:
        record = client.find(vm.group)
    except AccessError as error:
        error.hint = f"Only its group says whether {vm.resource} is a whole slice. {error.hint}"
        raise
    return lookup.completed(client, GroupDetails.of(resources.read_group(record), [vm])) if record else None


def _absence(target: Target, exact: Resource | None, search: lookup.Search) -> TpuctlError:
    hint = listing_hint(target)
    if search.unreachable:
        return incomplete_search_error(target, search.unreachable)
    if search.records:
        return NotFoundError(f"{next(iter(search.records))} has no TPUs", hint)
    if exact:
        return NotFoundError(f"{exact} was not found in project {exact.project}, in {exact.location}", hint)
    cause = f"{target} was not found on Compute Engine in project {target.project}, in {target.searched}"
    return NotFoundError(cause, hint)
