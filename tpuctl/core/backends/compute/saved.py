"""What gcloud saved of Compute Engine, or the API's own replies: VMs, groups, their members and their policies."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tpuctl.core.backends.compute import resources, slices
from tpuctl.core.backends.compute.names import GROUPS, POLICIES, VMS, Resource
from tpuctl.core.backends.compute.resources import Group, Vm
from tpuctl.core.backends.compute.runtime_metadata import stated_topology
from tpuctl.core.backends.compute.slices import GroupDetails, lone_vm_report
from tpuctl.core.base.errors import InputError, command
from tpuctl.core.cluster import COMPUTE
from tpuctl.core.cluster.source import SavedTpu, SliceReport
from tpuctl.core.cluster.targets import Target
from tpuctl.core.inputs.fields import Field

_MEMBERS = "managedInstances"
# gcloud's --format can leave `kind` out, and a member never has one. So each is known by a key of its own.
_SIGNS = {VMS: "machineType", GROUPS: "targetSize", _MEMBERS: "currentAction", POLICIES: "workloadPolicy"}


class SavedInstances:
    """`is_partial` is for a page that has others after it, or that lacks some zones."""

    def __init__(self) -> None:
        self.is_partial = False
        self._records: dict[str, list[Field]] = defaultdict(list)

    def take(self, document: Field) -> bool:
        """Whether it is one of Compute Engine's."""
        kind = str(document["kind"].value)
        if _MEMBERS in document:
            return all(map(self.take, document[_MEMBERS].items()))
        if kind.startswith("compute#") and kind.endswith("List"):
            page = resources.read_page(document, GROUPS if "GroupManager" in kind else VMS)
            self.is_partial |= bool(page.unreachable or document["nextPageToken"])
            return all(map(self.take, page.records))
        collection = next((each for each, sign in _SIGNS.items() if sign in document), None)
        if collection:
            self._records[collection].append(document)
        return collection is not None

    def tpus(self) -> Iterator[SavedTpu]:
        """Each group, and then each VM. One that is in a group, or is GKE's, is taken only if it is named."""
        with_tpus = (resources.read_vm(record) for record in self._records[VMS] if resources.has_tpus(record))
        vms = list({vm.resource: vm for vm in with_tpus}.values())
        all_details = self._all_details(vms)
        for details in all_details:
            # With a list of VMs at hand, a group that has none of them and no topology is not a TPU's.
            if details.has_tpus or not self._records[VMS]:
                is_gkes = any(vm.machine.is_gke_node for vm in details.vms)
                zone = details.vms[0].resource.location if details.vms else None
                yield _saved(details.group.resource, zone, partial(_group_reports, details), is_by_name=is_gkes)
        group_of = {vm.resource: details for details in all_details for vm in details.vms}
        for vm in vms:
            read = partial(_vm_reports, vm, group_of.get(vm.resource))
            is_by_name = vm.machine.is_gke_node or vm.resource in group_of
            yield _saved(vm.resource, vm.resource.location, read, is_by_name=is_by_name)
        for missing in {vm.group for vm in vms if vm.resource not in group_of and vm.group}:
            yield _saved(missing, None, partial(_refuse_to_guess, missing), is_by_name=True)

    def _all_details(self, vms: Sequence[Vm]) -> list[GroupDetails]:
        groups = {group.resource: group for group in map(resources.read_group, self._records[GROUPS])}
        if self._records[_MEMBERS]:
            return [self._with_policy(self._of_listed_members(list(groups.values()), vms))]
        by_group: dict[Resource, list[Vm]] = defaultdict(list)
        for vm in vms:
            if vm.group:
                by_group[vm.group].append(vm)
        for resource, its_vms in by_group.items():
            if resource not in groups and (group := _group_as_its_vms_tell(resource, its_vms)):
                groups[resource] = group
        return [self._with_policy(GroupDetails.of(group, by_group[resource])) for resource, group in groups.items()]

    def _of_listed_members(self, groups: Sequence[Group], vms: Sequence[Vm]) -> GroupDetails:
        if len(groups) != 1:
            cause = f"{self._records[_MEMBERS][0].origin} lists the members of a group, and does not say which"
            describe = "`gcloud compute instance-groups managed describe GROUP --zone ZONE --format=json`"
            raise InputError(cause, f"Give it beside one {describe}, and {_listing_command(None)}.")
        members = [resources.read_member(record) for record in self._records[_MEMBERS]]
        listed = {(member.scope, member.name) for member in members}
        return GroupDetails(groups[0], members, [vm for vm in vms if (vm.resource.scope, vm.resource.name) in listed])

    def _with_policy(self, details: GroupDetails) -> GroupDetails:
        wanted = details.group.policy
        records = (each for each in self._records[POLICIES] if wanted and each["name"].value == wanted.name)
        return replace(details, policy=next(map(resources.read_policy, records), None))


def _saved(
    resource: Resource, zone: str | None, read: Callable[[], list[SliceReport]], *, is_by_name: bool
) -> SavedTpu:
    zone = resource.location if resource.scope.startswith("zones/") else zone
    return SavedTpu(Target(resource.name, resource.project, zone), resource.path, COMPUTE, read, is_by_name=is_by_name)


def _group_as_its_vms_tell(resource: Resource, vms: Sequence[Vm]) -> Group | None:
    """None where they could be one slice as well as several."""
    topology = stated_topology(vms)
    if not topology and vms[0].machine.may_be_part_of_a_slice and not vms[0].machine.is_gke_node:
        return None
    return Group(resource, size=len(vms), topologies=((topology, None),) if topology else ())


def _group_reports(details: GroupDetails) -> list[SliceReport]:
    group = details.group
    is_working = all(state is None or slices.phase_in(state) == "ready" for _, state in group.topologies)
    if not details.vms and is_working and group.size and not group.is_filling:
        raise InputError(
            f"{group.resource} is described, but none of its TPU VMs, which have the addresses",
            f"Add the output of {_listing_command(group.resource.project)} to `from_file`, with their metadata.",
        )
    return details.reports()


def _listing_command(project: str | None) -> str:
    where = ["--project", project] if project else []
    return command("gcloud", "compute", "instances", "list", *where, "--format=json")


def _vm_reports(vm: Vm, its_group: GroupDetails | None) -> list[SliceReport]:
    if vm.group and not its_group:
        return _refuse_to_guess(vm.group)
    return [lone_vm_report(vm, its_group)]


def _refuse_to_guess(group: Resource) -> list[SliceReport]:
    raise InputError(
        f"only {group} says whether its VMs are one slice or several, and it is not described",
        f"Add the output of {group.describing_command('instance-groups', 'managed')} to `from_file`.",
    )
