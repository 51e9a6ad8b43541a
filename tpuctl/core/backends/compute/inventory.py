"""A project's TPU VMs and groups as the rows of a listing, with one row for each slice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tpuctl.core.backends.compute import leftovers, lookup, resources
from tpuctl.core.backends.compute.client import EVERYWHERE, ComputeClient
from tpuctl.core.backends.compute.names import GROUPS, VMS, Resource, scopes_of
from tpuctl.core.backends.compute.resources import Vm
from tpuctl.core.backends.compute.slices import GroupDetails, lone_vm_report
from tpuctl.core.base.errors import GarbledReplyError, InputError
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.cluster.listing import ListedTpu, Listing, row_for
from tpuctl.core.cluster.places import Place
from tpuctl.core.gcp.names import ALL_ZONES
from tpuctl.core.inputs.fields import Field

_WITH_TPUS = "machineType eq .*(ct|tpu)[0-9].*"  # which holds whether the server matches the name or the whole link


def listing_of(client: ComputeClient, places: Sequence[Place]) -> tuple[Listing, set[str]]:
    """The listing, and the names of the VMs that are left out because they are GKE's nodes."""
    zones = [place.zone for place in places]
    project = places[0].project
    scopes = [EVERYWHERE] if ALL_ZONES in zones else sorted({scope for zone in zones for scope in scopes_of(zone)})
    # Parts come before groups, as they do when they are made, or those of a new group could pass for leftovers.
    parts = leftovers.marked_parts(client, project, [scope for scope in scopes if not scope.startswith("zones/")])
    vm_page, group_page = _pages(client, project, scopes)
    unreadable: list[str] = []

    @contextmanager
    def leaving_out(name: object) -> Iterator[None]:
        try:
            yield
        except (InputError, GarbledReplyError) as error:
            unreadable.append(f"{name} is left out: {error}")

    vms_by_group: dict[Resource | None, list[Vm]] = defaultdict(list)
    for record in vm_page.records:
        with leaving_out(_name_of(record)):
            if resources.has_tpus(record):
                vm = resources.read_vm(record)
                vms_by_group[vm.group].append(vm)
    gke_nodes = {vm.resource.name for vms in vms_by_group.values() for vm in vms if vm.machine.is_gke_node}
    all_details = []
    for record in group_page.records:
        with leaving_out(_name_of(record)):
            group = resources.read_group(record)
            if (vms := vms_by_group.pop(group.resource, [])) or group.may_have_tpus:
                all_details.append(GroupDetails.of(group, vms))
    rows: list[ListedTpu] = []
    for details in all_in_parallel(lambda each: _completed(client, each, zones), all_details):
        with leaving_out(details and details.group.resource.name):
            rows += _rows_of(details) if details else []
    for vm in (vm for vms in vms_by_group.values() for vm in vms if not vm.machine.is_gke_node):
        with leaving_out(vm.resource.name):
            tpu = lone_vm_report(vm, None).tpu
            rows.append(row_for(tpu.title, [tpu], workers=1, created=vm.created, tier=vm.machine.tier))
    unreachable = {*vm_page.unreachable, *group_page.unreachable}
    searched = [part for part in parts if part.mark.zone not in unreachable]
    rows = leftovers.with_deaths(client, rows) + leftovers.leftover_rows(project, searched, group_page.records)
    return Listing(tuple(rows), tuple(unreachable), tuple(unreadable)), gke_nodes


def _pages(client: ComputeClient, project: str, scopes: Sequence[str]) -> list[resources.Page]:
    """One of the VMs, and one of the groups."""
    lists = [(scope, collection) for scope in scopes for collection in lookup.collections_in(scope)]
    pages = all_in_parallel(lambda each: client.list_all(project, *each, _WITH_TPUS if VMS in each else None), lists)
    return [
        resources.joined(page for each, page in zip(lists, pages, strict=True) if collection in each)
        for collection in (VMS, GROUPS)
    ]


def _completed(client: ComputeClient, details: GroupDetails, zones: Sequence[str]) -> GroupDetails | None:
    """None for a group that is GKE's, has no TPUs, or has its VMs in another zone of its region."""
    if details.vms:
        return None if details.is_gkes else lookup.completed(client, details)
    details = lookup.group_details(client, details.group)
    places = {ALL_ZONES, details.group.resource.location, *(vm.resource.location for vm in details.vms)}
    is_elsewhere = bool(details.vms) and places.isdisjoint(zones)
    return details if details.has_tpus and not (details.is_gkes or is_elsewhere) else None


def _rows_of(details: GroupDetails) -> list[ListedTpu]:
    group, tier = details.group, details.machine.tier if details.machine else "on-demand"
    created = {vm.resource.name: vm.created for vm in details.vms}
    rows = []
    for tpu in (report.tpu for report in details.reports()):
        row = row_for(tpu.title, [tpu], workers=details.hosts_in_a_slice, created=group.created, tier=tier)
        rows.append(replace(row, created=created[tpu.title]) if tpu.stands_alone else row)
    return rows


def _name_of(record: Field) -> object:
    return record["name"].value or "a resource with no name"
