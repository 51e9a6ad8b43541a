"""What has a name in one zone of Compute Engine: a VM, a group with its parts, or parts that have no group."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from tpuctl.core.backends.compute import lookup, refusals, slices
from tpuctl.core.backends.compute.client import ComputeClient
from tpuctl.core.backends.compute.endings import Ending, ending_of, explained
from tpuctl.core.backends.compute.failures import Failure, quota_first, read_failure
from tpuctl.core.backends.compute.names import GROUPS, VMS, Resource, scopes_of
from tpuctl.core.backends.compute.orders import BOOT_DISKS, hosts_of, quota_of
from tpuctl.core.backends.compute.ownership import ComputeTarget, Mark, mark_on, parts_of
from tpuctl.core.backends.compute.resources import Vm
from tpuctl.core.backends.compute.setups import setup_of
from tpuctl.core.backends.compute.slices import GroupDetails
from tpuctl.core.base.arguments import timestamp
from tpuctl.core.base.errors import InputError, NotFoundError, TpuctlError
from tpuctl.core.base.threads import all_in_parallel
from tpuctl.core.cluster.model import OVER, Status, Tpu
from tpuctl.core.cluster.targets import Target
from tpuctl.core.gcp.names import is_one_zone
from tpuctl.core.inputs.fields import Field
from tpuctl.core.provision import DELETE_AFTER_LABEL, OWNER_LABEL
from tpuctl.core.provision.differences import differences
from tpuctl.core.provision.order import Order
from tpuctl.core.provision.provider import Allocation


class Reader:
    """`held` is one that was seen before. The ids of its VMs are all that is left of them once they have gone."""

    def __init__(self, client: ComputeClient, orders: Sequence[Order] = (), held: Allocation | None = None) -> None:
        self._client = client
        self._orders = orders
        self._held = held
        self._find = cache(client.find)  # a reader is for one look
        self._metadata = list(orders[0].metadata.values()) if orders else []

    def at(self, where: Target) -> list[Allocation]:
        """A region may stand for the zone, and then has only a regional group."""
        zone = str(where.zone)
        wholes = [
            Resource(where.project, scope, collection, where.name)
            for scope in scopes_of(zone)
            for collection in lookup.collections_in(scope)
        ]
        # Parts are made first and deleted last. So in this order a group is never seen without parts that it has.
        records = self._read(wholes)
        part_records = self._read(parts_of(where.project, where.name, zone) if is_one_zone(zone) else [])
        marks = {each: mark for each, record in part_records.items() if (mark := mark_on(record, each))}
        parts = [_of_part(each, part_records[each], mark) for each, mark in marks.items()]
        read = {}
        for resource, record in records.items():
            with suppress(NotFoundError):  # a group may go before its members are listed
                read[resource] = self._of_whole(resource, record, zone, parts)
        found = [allocation for allocation in read.values() if allocation]
        if not (found or parts):
            self._check_is_free([*read, *part_records])
        return found + [part for part in parts if all(part not in each.parts for each in found)]

    def vanished(self, found: Sequence[Allocation]) -> Allocation | None:
        """The held one, if it has gone and nothing has taken its place. A group never goes by itself."""
        held = self._held
        if not held or any(each.zone == held.zone and each.status != "partial" for each in found):
            return None
        assert isinstance(held.target, ComputeTarget)
        ending = Ending(by_person=True) if held.target.collection == GROUPS else self._ending(held)
        gone = held._replace(status="dead", state="gone", removal=None, failure=ending.failure)
        if ending.by_person:
            return gone._replace(ended_by="person")
        is_googles = ending.was_taken or ending.had_fault or ending.failure
        return gone._replace(ended_by="service" if is_googles else "unknown")

    def _read(self, wanted: Sequence[Resource]) -> dict[Resource, Field]:
        answers = zip(wanted, all_in_parallel(self._find, wanted), strict=True)
        return {resource: record for resource, record in answers if record is not None}

    def _check_is_free(self, others: Sequence[Resource]) -> None:
        """For what has one of our names, but is neither a TPU nor a part of ours."""
        makes_groups = {hosts_of(each.size).number > 1 for each in self._orders if each.size.generation in BOOT_DISKS}
        for other in others:
            is_regional_group = other.collection == GROUPS and not is_one_zone(other.location)
            if (other.collection != VMS) in makes_groups and not is_regional_group:
                cause = f"{other} in {other.location} is in the way, and is not tpuctl's to replace"
                raise InputError(cause, "Use another name.")

    def _of_whole(self, resource: Resource, record: Field, zone: str, parts: Sequence[Allocation]) -> Allocation | None:
        tpu = lookup.read_if_tpu(self._client, resource, record)
        if tpu is None:
            return None
        target = ComputeTarget.of(resource, zone)
        identity = f"{resource.path} {record['creationTimestamp'].value} {record['id'].value}"
        bare = Allocation(target, "unknown", "", identity, "plain", slices=(target,))
        if self._held and self._held.identity == identity:
            bare = bare._replace(machines=self._held.machines)
        if isinstance(tpu, Vm):
            return self._of_vm(bare, tpu, record)
        mark = mark_on(record, resource)
        is_elsewhere = is_one_zone(zone) and any(vm.resource.location != zone for vm in tpu.vms)
        if is_elsewhere or not (mark or tpu.machine):  # without a machine type, it may be one of GPUs
            return None
        if mark:
            own_parts = tuple(part for part in parts if part.token == mark.owner)
            bare = bare._replace(token=mark.owner, delete_after=mark.give_back, waiter=mark.waiter, parts=own_parts)
        return self._of_group(bare, tpu, record)

    def _of_vm(self, bare: Allocation, vm: Vm, record: Field) -> Allocation:
        if vm.group:
            raise InputError(f"{vm.resource} belongs to {vm.group}", f"Name the group: {vm.group.name}.")
        tpu, labels = slices.lone_vm_report(vm, None).tpu, vm.machine.labels
        status = slices.STATES.get(vm.status, "unknown")
        state = vm.status
        if status == "waiting" and tpu.accelerator_type:  # the API says which only once the wait is over
            quota = quota_of(tpu.accelerator().generation.name, vm.machine.tier)
            state += f": it waits for capacity, or for more of the quota {quota.id}"
        allocation = bare._replace(
            status="new" if status == "provisioning" else status,  # which may yet end in a lack of capacity
            state=state,
            hardware=tpu.accelerator_type or vm.machine.machine_type,
            token=labels.get(OWNER_LABEL),
            delete_after=labels.get(DELETE_AFTER_LABEL),
            differences=self._differences(record, [tpu]),
        )
        return self._judged(allocation, [vm])

    def _of_group(self, bare: Allocation, details: GroupDetails, record: Field) -> Allocation:
        reports = details.reports()
        report = next((each for each in reports if each.tpu.phase != "ready"), reports[0])
        status = _status_of(details, str(report.tpu.state), record, was_ready=bool(bare.machines))
        # Errors may stay after they have been got over, so they count only while they could be why it has no VMs.
        is_empty = status in OVER and not details.vms
        is_unmade = not bare.machines and (status == "waiting" or is_empty)
        failures = (details.failures or self._listed_failures(details)) if is_unmade else []
        failure = refusals.of_waiting_group(failures, self._metadata)
        if failures and is_empty:
            failure = failure or refusals.of_failure(failures[0], self._metadata)
        state = "empty" if is_empty else str(report.tpu.state)
        if failures:
            state += f": {failure.reason if failure else details.said(failures[0])}".rstrip(".")
        allocation = bare._replace(
            status=status,
            state=state,
            hardware=report.tpu.accelerator_type or "",
            failure=failure,
            never_expires=not bare.machines and (details.group.is_filling or status == "waiting"),
            differences=self._differences(self._settings_of(details), [each.tpu for each in reports]),
        )
        return self._judged(allocation, details.vms, details)

    def _listed_failures(self, details: GroupDetails) -> list[Failure]:
        """The list is a history, which may go back to an earlier group of the name. Only the last try counts."""
        entries = []
        with suppress(TpuctlError):
            entries = self._client.recent_errors(details.group.resource)
        times = [timestamp(each["timestamp"].optional_text()) or 0 for each in entries]
        since = max([timestamp(details.group.created) or 0, *times])
        return quota_first(read_failure(each["error"]) for each, at in zip(entries, times, strict=True) if at >= since)

    def _settings_of(self, details: GroupDetails) -> Field | None:
        """Those of its template, or else of its first VM."""
        if not self._orders:
            return None
        template = details.group.template and self._find(details.group.template)
        if template:
            return template["properties"]
        return self._find(details.vms[0].resource) if details.vms else None

    def _differences(self, settings: Field | None, tpus: Sequence[Tpu]) -> tuple[str, ...]:
        if not self._orders:
            return ()
        return differences(setup_of(settings, tpus), self._orders) if settings else ("its template cannot be read",)

    def _judged(self, allocation: Allocation, vms: Sequence[Vm], group: GroupDetails | None = None) -> Allocation:
        """With the ids of its VMs if it is ready, and with who ended it if it is over."""
        ids = frozenset(vm.id for vm in vms if vm.id)
        allocation = allocation._replace(term_ends=min(filter(None, (vm.term_ends for vm in vms)), default=None))
        if allocation.status == "ready":
            return allocation._replace(machines=ids)
        if allocation.status not in OVER:
            return allocation
        ending = self._ending(allocation._replace(machines=allocation.machines | ids))
        return explained(allocation, ending, vms, group)

    def _ending(self, allocation: Allocation) -> Ending:
        assert isinstance(allocation.target, ComputeTarget)
        own_id = allocation.identity.rpartition(" ")[2]
        return ending_of(self._client, allocation.target.resource, own_id, allocation.machines, self._metadata)


def _status_of(details: GroupDetails, state: str, record: Field, *, was_ready: bool) -> Status:
    """A slice's group makes nothing again. So it is dead once it lacks a VM, though it may say only that it waits."""
    status = "terminating" if state in slices.LEAVING else slices.STATES.get(state, "unknown")
    group, vms, needed = details.group, details.vms, details.hosts_in_a_slice
    actions = {member.action for member in details.members}
    if status in (*OVER, "ready", "unknown") or needed == 1:
        return status
    if not was_ready and (group.is_filling or not actions.isdisjoint(slices.CREATING)):
        return "provisioning" if sum(vm.status != slices.PENDING for vm in vms) == needed else "waiting"
    if not actions.isdisjoint(slices.RENEWING) or group.is_in(slices.REACTIVATING):
        return "degraded"
    if len(vms) < needed and (was_ready or group.size == 0 or record["status"]["isStable"].flag()):
        return "dead"
    return "degraded" if status == "waiting" and details.running else status


def _of_part(resource: Resource, record: Field, mark: Mark) -> Allocation:
    return Allocation(
        target=ComputeTarget.of(resource, mark.zone),
        status="partial",
        state=slices.LEFTOVER,
        identity=f"{resource.path} {record['id'].value} {mark.owner}",
        removal="plain",
        hardware=f"a part of {mark.name}",
        token=mark.owner,
        delete_after=mark.give_back,
        part_of=ComputeTarget(mark.name, resource.project, mark.zone, collection=GROUPS),
    )


def is_dead(allocation: Allocation) -> bool:
    """Only what tpuctl made. Any other VM that has stopped may have been kept for its disk."""
    return allocation.token is not None and allocation.status in ("dead", "partial")
