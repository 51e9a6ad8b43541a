"""From a VM, or a group with its members, to slices.

A group whose topology takes several hosts is one slice, and its members are judged before the topology is: with a
TERMINATED member, a topology that is INCOMPLETE will never recover. Any other group is a separate slice for each VM.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tpuctl.core.backends.compute.failures import NO_QUOTA, Failure, quota_first
from tpuctl.core.backends.compute.names import Resource
from tpuctl.core.backends.compute.resources import Group, Machine, Member, Policy, Vm
from tpuctl.core.backends.compute.runtime_metadata import in_worker_order, stated_topology
from tpuctl.core.backends.secrets import without_metadata
from tpuctl.core.base.errors import InputError, coming_from, counted
from tpuctl.core.cluster import COMPUTE
from tpuctl.core.cluster.model import Phase, Status, Tpu, phase_of
from tpuctl.core.cluster.source import SliceReport
from tpuctl.core.hardware.gke import type_of
from tpuctl.core.hardware.topology import parse_topology

RUNNING, PENDING, DEGRADED, REACTIVATING, FAILED = "RUNNING", "PENDING", "ACTIVE_DEGRADED", "REACTIVATING", "FAILED"
# The states of VMs, and of the topology that joins them. None says that a VM was preempted, and nobody can start a TPU
# VM again, so one that has stopped is dead.
STATES: dict[str, Status] = {
    **dict.fromkeys((RUNNING, "ACTIVE", DEGRADED), "ready"),
    PENDING: "waiting",
    **dict.fromkeys(("PROVISIONING", "STAGING", "ACTIVATING"), "provisioning"),
    **dict.fromkeys(("REPAIRING", REACTIVATING, "INCOMPLETE"), "degraded"),
    **dict.fromkeys(("PENDING_STOP", "STOPPING", "DEPROVISIONING", "SUSPENDING", "DEACTIVATING"), "terminating"),
    **dict.fromkeys(("STOPPED", "SUSPENDED", "TERMINATED", FAILED), "dead"),
}
LEFTOVER = "LEFTOVER"  # our own word, for a template or a policy that has no group
# What a group may be doing to a member.
LEAVING = ("DELETING", "ABANDONING")
CREATING = ("CREATING", "CREATING_WITHOUT_RETRIES")
RENEWING = (*CREATING, "RECREATING", "RESTARTING", "STARTING", "RESUMING")


def phase_in(state: str) -> Phase:
    """A state that is new to us is never taken for usable, nor for final."""
    return phase_of("deleting" if state in LEAVING else STATES.get(state, "unknown"))


def lone_vm_report(vm: Vm, its_group: "GroupDetails | None") -> SliceReport:
    """For a VM that was named by itself."""
    _check_is_not_gkes(vm.resource, vm.machine)
    if its_group:
        its_group.check_is_connected()
    if its_group and its_group.hosts_in_a_slice > 1:
        group = its_group.group.resource
        cause = f"{vm.resource} is one of the {its_group.hosts_in_a_slice} hosts of {group}, and no slice by itself"
        raise InputError(cause, f"Name the group: {group.name}.")
    return _vm_report(vm)


def _vm_report(vm: Vm) -> SliceReport:
    phase = phase_in(vm.status)
    tpu = replace(
        bare_slice(vm.resource, vm.machine, topology=None),
        workers=(vm.worker(0),) if phase == "ready" else (),
        state=vm.status,
        phase=phase,
        maintenance=vm.maintenance,
        id=vm.id,
    )
    condition = f"{vm.resource} is {vm.status}"
    if reason := vm.reason or _waiting_reason(vm.status, vm.machine):
        condition += f": {without_metadata(reason, vm.machine.metadata.values())}"
    return SliceReport(tpu, condition)


def bare_slice(resource: Resource, machine: Machine | None, topology: str | None) -> Tpu:
    """With its hardware as far as that is known, and no workers."""
    tpu = Tpu(
        workers=(),
        name=resource.name,
        project=resource.project,
        zone=resource.location,
        state=PENDING,
        phase="pending",
        topology=topology,
        vm_metadata="incomplete",
        source=COMPUTE,
    )
    if machine is None:
        return tpu
    chips = parse_topology(topology, None).chips if topology else machine.chips
    accelerator_type = type_of(machine.machine_type, chips)
    return replace(tpu, accelerator_type=accelerator_type, spot=machine.tier == "spot", labels=machine.labels)


@dataclass(frozen=True)
class GroupDetails:
    """A group, and all that is known of it. Its `policy` and `template` matter only where the rest leaves a doubt."""

    group: Group
    members: Sequence[Member]
    vms: Sequence[Vm]
    policy: Policy | None = None
    template: Machine | None = None

    @classmethod
    def of(cls, group: Group, vms: Sequence[Vm]) -> "GroupDetails":
        """Where there is no list of its members, but only the VMs that say that it made them."""
        return cls(group, [Member(vm.resource.name, vm.resource.scope) for vm in vms], vms)

    @property
    def has_tpus(self) -> bool:
        return self.machine.chips is not None if self.machine else self.group.may_have_tpus

    @property
    def is_gkes(self) -> bool:
        return self.machine is not None and self.machine.is_gke_node

    @property
    def machine(self) -> Machine | None:
        return self.vms[0].machine if self.vms else self.template

    @cached_property
    def topology(self) -> str | None:
        if self.group.topologies:
            return self.group.topologies[0][0]
        if self.policy:
            return self.policy.topology
        return stated_topology(self.vms) if self.group.policy else None

    @cached_property
    def hosts_in_a_slice(self) -> int:
        if not self.topology:
            return 1
        if not (self.machine and self.machine.chips):
            return max(2, self.group.size)
        with coming_from(str(self.group.resource)):
            return max(1, parse_topology(self.topology, None).chips // self.machine.chips)

    def reports(self) -> list[SliceReport]:
        _check_is_not_gkes(self.group.resource, self.machine)
        self.check_is_connected()
        return [self._one_slice()] if self.hosts_in_a_slice > 1 else self._separate_slices()

    def check_is_connected(self) -> None:
        group = self.group
        if len(group.topologies) > 1 or (not group.topologies and self.policy and not self.policy.connects_chips):
            raise InputError(
                f"{group.resource} is not one slice by itself: its policy leaves it to others to connect its chips",
                "Name the workload that runs on it.",
            )
        if group.policy and not (self.policy or self.topology) and self._are_all_running:
            describe = group.policy.describing_command("resource-policies")
            raise InputError(
                f"nothing says whether the VMs of {group.resource} are one slice: that is in its policy",
                f"Reading that takes compute.resourcePolicies.get. {describe} prints it, for `from_file`.",
            )

    def _one_slice(self) -> SliceReport:
        group, needed = self.group, self.hosts_in_a_slice
        topology_state = group.topologies[0][1] if group.topologies else None
        for member in self.members:
            state = member.action if member.action in LEAVING else self._status(member)
            if state and phase_in(state) == "gone":
                return self._unready(state, f"has lost VM {member.name}, which is {state}")
        if topology_state and phase_in(topology_state) == "gone":
            return self._unready(topology_state, f"is {topology_state}")
        if not self._are_all_running or len(self.vms) != needed or group.is_filling:
            return self._filling(needed)
        if topology_state and phase_in(topology_state) != "ready":
            return self._unready(topology_state, f"is {topology_state}")
        vms, worker_order = in_worker_order(self.vms)
        is_degraded = topology_state == DEGRADED
        tpu = replace(
            self._bare,
            workers=tuple(vm.worker(number) for number, vm in enumerate(vms)),
            state=topology_state or RUNNING,
            phase="ready",
            health="DEGRADED" if is_degraded else None,
            symptoms=tuple(self.said(each) for each in group.failures[:1] if is_degraded),
            maintenance=min(filter(None, (vm.maintenance for vm in vms)), default=None),
            worker_order=worker_order,
            id=_id_of(vms),
        )
        return SliceReport(tpu, ": ".join([f"{group.resource} is {tpu.state}", *tpu.symptoms]))

    def _separate_slices(self) -> list[SliceReport]:
        """Such a group makes a preempted VM again, so one that it is working on is pending."""
        staying = [member for member in self.members if member.action not in LEAVING]
        reports = []
        for member in sorted(staying, key=lambda member: member.name):
            if vm := self._vms_by_name.get(member.name):
                report = _vm_report(vm)
                phase = "pending" if member.action in RENEWING else report.tpu.phase
                reports.append(report._replace(tpu=replace(report.tpu, phase=phase, stands_alone=True)))
        if len(reports) < max(1, self.group.size, len(staying)):
            reports.append(self._filling(self.group.size))
        return reports

    def _filling(self, needed: int) -> SliceReport:
        behind = (self._status(member) for member in self.members if self._status(member) != RUNNING)
        state = next(filter(None, behind), PENDING)
        running = self.running
        if self.group.size == 0 and not self.members:
            return self._unready(state, "has a target size of 0")
        if running > needed:
            return self._unready(state, f"has {running} VMs, where a slice of {self.topology} takes {needed}")
        return self._unready(state, f"is {state}, with {running} of {counted(needed, 'VM')} running")

    def _unready(self, state: str, news: str) -> SliceReport:
        failure = next(iter(self.failures), None)
        reason = self.said(failure) if failure else _waiting_reason(state, self.machine)
        condition = f"{self.group.resource} {news}" + (f": {reason}" if reason else "")
        advice = (
            "Waiting will not cure that: ask Google for more of it." if failure and failure.code == NO_QUOTA else ""
        )
        return SliceReport(replace(self._bare, state=state, phase=phase_in(state)), condition, advice)

    @property
    def running(self) -> int:
        return sum(vm.status == RUNNING for vm in self.vms)

    @property
    def failures(self) -> list[Failure]:
        return quota_first([*self.group.failures, *(each for member in self.members for each in member.failures)])

    @property
    def _bare(self) -> Tpu:
        tpu = bare_slice(self.group.resource, self.machine, self.topology)
        return replace(tpu, zone=self.vms[0].resource.location) if self.vms else tpu

    @cached_property
    def _vms_by_name(self) -> dict[str, Vm]:
        return {vm.resource.name: vm for vm in self.vms}

    @property
    def _are_all_running(self) -> bool:
        statuses = [vm.status for vm in self.vms]
        is_settled = not any(member.action in RENEWING for member in self.members)
        return is_settled and len(statuses) == len(self.members) and set(statuses) == {RUNNING}

    def _status(self, member: Member) -> str | None:
        """The VM's own is the newer."""
        return vm.status if (vm := self._vms_by_name.get(member.name)) else member.status

    def said(self, failure: Failure) -> str:
        machines = [*(vm.machine for vm in self.vms), *filter(None, [self.template])]
        return without_metadata(str(failure), (value for machine in machines for value in machine.metadata.values()))


def _check_is_not_gkes(resource: Resource, machine: Machine | None) -> None:
    if machine and machine.is_gke_node:
        hint = "Name its node pool or a workload on it, as in nodepool/NAME; `tpuctl list --source gke` shows them."
        raise InputError(f"{resource} belongs to GKE", hint)


def _waiting_reason(state: str, machine: Machine | None) -> str | None:
    is_queued = state == PENDING and machine is not None and machine.tier == "flex-start"
    return "flex-start is waiting for capacity" if is_queued else None


def _id_of(vms: Sequence[Vm]) -> str | None:
    """A group outlives its VMs, so a slice is known by theirs."""
    ids = sorted(vm.id for vm in vms if vm.id)
    return hashlib.sha256(" ".join(ids).encode()).hexdigest()[:16] if len(ids) == len(vms) else None
