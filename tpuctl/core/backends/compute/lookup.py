"""Asking Compute Engine what a name stands for, and gathering all that is needed to judge a group."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from tpuctl.core.backends.compute import resources
from tpuctl.core.backends.compute.client import EVERYWHERE, ComputeClient
from tpuctl.core.backends.compute.names import GROUPS, VMS, Resource, scopes_of
from tpuctl.core.backends.compute.resources import Group, Member, Vm
from tpuctl.core.backends.compute.slices import GroupDetails
from tpuctl.core.base.errors import AccessError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import all_in_parallel, in_parallel
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import ALL_ZONES
from tpuctl.core.inputs.fields import Field

T = TypeVar("T")


class Search(NamedTuple):
    """The VMs and groups of one name, with TPUs or without."""

    records: dict[Resource, Field]
    unreachable: Sequence[str] = ()


def search(client: ComputeClient, target: Target) -> Search:
    """In the target's zone and its region, or everywhere."""
    if target.zone != ALL_ZONES:
        places = [(scope, each) for scope in scopes_of(str(target.zone)) for each in collections_in(scope)]
        return fetch(client, [Resource(target.project, scope, each, target.name) for scope, each in places])
    pages = all_in_parallel(
        lambda collection: client.list_all(target.project, EVERYWHERE, collection, f'name = "{target.name}"'),
        [VMS, GROUPS],
    )
    records = {
        resources.resource_of(record, collection)._replace(project=target.project): record
        for collection, page in zip([VMS, GROUPS], pages, strict=True)
        for record in page.records
        if record["name"].value == target.name
    }
    wanted = (each for each in records if target.may_be_in(each.location) or any(map(each.may_be_in, target.among)))
    unreachable = sorted({scope for page in pages for scope in page.unreachable if target.may_be_in(scope)})
    return Search({resource: records[resource] for resource in wanted}, unreachable)


def fetch(client: ComputeClient, candidates: Sequence[Resource]) -> Search:
    """Those that exist. Somebody who may read only VMs still finds a VM."""
    answers = dict(zip(candidates, in_parallel(client.find, candidates), strict=True))
    records = {resource: answer for resource, answer in answers.items() if isinstance(answer, Field)}
    errors = [answer for answer in answers.values() if isinstance(answer, TpuctlError)]
    if failures := [error for error in errors if not isinstance(error, AccessError)]:
        raise failures[0]
    if errors and not records:
        raise min(errors, key=str)
    return Search(records)


def collections_in(scope: str) -> list[str]:
    return [GROUPS] if scope.startswith("regions/") else [VMS, GROUPS]


def read_if_tpu(client: ComputeClient, resource: Resource, record: Field) -> Vm | GroupDetails | None:
    if resource.collection == VMS:
        return resources.read_vm(record) if resources.has_tpus(record) else None
    details = group_details(client, resources.read_group(record))
    return details if details.has_tpus else None


def group_details(client: ComputeClient, group: Group) -> GroupDetails:
    """A group's list of its members has no addresses, so their VMs are listed too."""
    members = [resources.read_member(record) for record in client.members(group.resource)]
    members = list({member.name or number: member for number, member in enumerate(members)}.values())
    scopes = sorted({member.scope for member in members if member.scope and member.status})
    in_scopes = all_in_parallel(lambda scope: _vms_of(client, group.resource.project, scope, members), scopes)
    return completed(client, GroupDetails(group, members, [vm for vms in in_scopes for vm in vms]))


def completed(client: ComputeClient, details: GroupDetails) -> GroupDetails:
    """With the policy if no topology is applied, and the template if there is no VM."""
    group = details.group
    policy = None if group.topologies else _if_readable(client, group.policy, resources.read_policy)
    template = None if details.vms else _if_readable(client, group.template, resources.read_template)
    return replace(details, policy=policy, template=template)


def _vms_of(client: ComputeClient, project: str | None, scope: str, members: Sequence[Member]) -> list[Vm]:
    names = {member.name for member in members if member.scope == scope}
    start = os.path.commonprefix(list(names))  # noqa: RUF071, since these are not paths
    page = client.list_all(project, scope, VMS, f"name eq {start}.*")
    return [resources.read_vm(record) for record in page.records if record["name"].optional_text() in names]


def _if_readable(client: ComputeClient, resource: Resource | None, read: Callable[[Field], T]) -> T | None:
    """Each takes a permission of its own, and most groups can be judged without."""
    with suppress(AccessError, NotFoundError):
        return read(client.get(resource.path)) if resource else None
    return None
