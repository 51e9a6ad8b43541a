"""Who ended a TPU. A VM that was preempted looks like one that was stopped, and only the zone's operations tell."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from tpuctl.core.backends.compute import refusals
from tpuctl.core.backends.compute.client import ComputeClient
from tpuctl.core.backends.compute.names import GROUPS, VMS, Resource
from tpuctl.core.backends.compute.resources import Vm
from tpuctl.core.backends.compute.slices import FAILED, GroupDetails
from tpuctl.core.base.errors import AccessError, InputError, NotFoundError
from tpuctl.core.base.messages import detail
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision.provider import Allocation, Refusal

_PREEMPTED = "compute.instances.preempted"
_ENDS = ("stop", "suspend", "delete")
_FAULTS = ("hostError", "terminateOnHostMaintenance")
_GOOGLES = r"system(@google\.com)?|.*@(cloudservices|compute-system\.iam)\.gserviceaccount\.com"  # as a `user`


class Ending(NamedTuple):
    """What is on record. With nothing, nothing is known."""

    by_person: bool = False
    was_resized: bool = False  # which says nothing of a group that has been filled again
    was_taken: bool = False
    had_fault: bool = False  # of its host
    is_being_deleted: bool = False  # by a person, or by tpuctl
    failure: Refusal | None = None  # of its creation


def ending_of(
    client: ComputeClient, whole: Resource, own_id: str | None, machines: Collection[str], metadata: Iterable[str]
) -> Ending:
    """Of a VM or a group. Operations count by their target's id, since names come back."""
    links = f".*/({VMS}|{GROUPS})/{whole.name}(-[a-z0-9]+)?"
    lists = [_operations(client, whole, each) for each in (f'operationType="{_PREEMPTED}"', f"targetLink eq {links}")]
    ids = {own_id, *machines} - {None}
    ours = [(_kind(each), each) for found in lists for each in found if each["targetId"].optional_text() in ids]
    # An end that was refused is none.
    ends = [(kind, each) for kind, each in ours if kind in _ENDS and _is_a_persons(each) and not each["error"]]
    kinds = {kind for kind, _ in ours}
    was_taken = not kinds.isdisjoint(["preempted", "deferredDelete"])
    # A preempted VM is shut down from inside too.
    by_person = bool(ends) or ("guestTerminate" in kinds and not was_taken)
    inserts = (each for kind, each in ours if kind == "insert" and each["targetId"].text() == own_id)
    failures = (refusals.of_operation(each, metadata) for each in inserts)
    return Ending(
        by_person=by_person,
        was_resized=any(kind == "resize" and _is_a_persons(each) for kind, each in ours),
        was_taken=was_taken,
        had_fault=not kinds.isdisjoint(_FAULTS),
        is_being_deleted=any(kind == "delete" and each["targetId"].text() == own_id for kind, each in ends),
        failure=next(filter(None, failures), None),
    )


def explained(allocation: Allocation, ending: Ending, vms: Sequence[Vm], group: GroupDetails | None) -> Allocation:
    """For one that is over. Only what Google is known to have ended keeps `ended_by` as the service."""
    machine = group.machine if group else vms[0].machine
    tier, has_failed = machine and machine.tier, group and group.group.is_in(FAILED)
    if ending.is_being_deleted:
        allocation = allocation._replace(status="deleting", state="being deleted", never_expires=False)
        return allocation._replace(removal=None, ended_by="person")
    if ending.by_person or (ending.was_resized and group and group.group.size == 0):
        return allocation._replace(status="stopped") if vms else allocation._replace(ended_by="person")
    if failure := allocation.failure or ending.failure:
        return allocation._replace(failure=failure)
    if ending.was_taken:
        return allocation._replace(state=f"{allocation.state}, since Google took it back")
    if ending.had_fault and not (has_failed or tier == "spot"):  # so Google starts it again
        return allocation._replace(status="degraded")
    has_broken_links = has_failed and group and group.running == group.hosts_in_a_slice
    if ending.had_fault or has_broken_links or (tier == "flex-start" and not vms):
        return allocation
    if allocation.status == "dead" and vms and tier != "spot":  # Google does not stop those, and it has its disks
        return allocation._replace(status="stopped")
    return allocation._replace(ended_by="unknown")


def _operations(client: ComputeClient, whole: Resource, matching: str) -> list[Field]:
    try:
        return client.list_all(whole.project, whole.scope, "operations", matching).records
    except (AccessError, InputError, NotFoundError) as error:
        detail(f"nothing says who ended {whole}: {error}")
        return []


def _kind(operation: Field) -> str:
    return (operation["operationType"].optional_text() or "").rpartition(".")[2]


def _is_a_persons(operation: Field) -> bool:
    user = operation["user"].optional_text()
    return bool(user) and not re.fullmatch(_GOOGLES, str(user))
