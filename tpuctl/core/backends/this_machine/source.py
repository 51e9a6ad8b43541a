"""The source for the slice that this machine belongs to. The precedence is:

1. In a pod, its variables. The metadata is its node's, and is not asked.
2. On a TPU VM, its metadata. Variables that list the same workers add their order and their multislice. Those that list
   some of them, with bounds to match, narrow the slice. Any others, and a lease's, are not used.
3. Anywhere else, the variables.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tpuctl.core.backends.this_machine.own_slice import LOCALHOST, PodVariables, Vm, membership, read_workers
from tpuctl.core.base.errors import ApiError, advising
from tpuctl.core.base.messages import warn
from tpuctl.core.cluster.addresses import is_ip
from tpuctl.core.cluster.model import Cluster, Tpu, Worker
from tpuctl.core.cluster.source import API_OPTIONS, KUBECTL_OPTIONS, Observation, Source
from tpuctl.core.cluster.targets import UNNAMED, Target
from tpuctl.core.gcp.metadata import METADATA, Metadata
from tpuctl.core.gcp.names import may_be_same_project
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.settings import Settings


class ThisMachine(Source):
    takes = "this machine"

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._log = settings.log
        self._variables = PodVariables(settings)
        self._vm = Vm(metadata)

    def handles(self, target: Target) -> bool:
        return target == UNNAMED and self._own is not None

    def ignored_options(self, targets: Sequence[Target]) -> Sequence[str]:
        return (*API_OPTIONS, *KUBECTL_OPTIONS, "source", "project", "zone", "queued_resource", "require_healthy")

    def observe(self, targets: Sequence[Target]) -> Observation:
        assert self._own  # or it would not have handled them
        return self._own

    def is_meant_by(self, tpu_name: str) -> bool:
        """Whether TPU_NAME stands for this machine's slice: as a pod's label, or as part of its launch settings."""
        variables = self._variables
        if not variables.describe_a_slice:
            return False
        if tpu_name.startswith("grpc://"):
            hosts = [entry.removeprefix("grpc://").rpartition(":")[0] for entry in tpu_name.split(",")]
            return hosts == variables.host_names
        if not variables.are_a_pods and self._vm_beside_variables:
            return tpu_name == self._vm_beside_variables.slices[0].tpu.name
        is_self_contained = bool(variables(runtime_vars.SKIP_METADATA))
        return variables.are_a_pods or is_self_contained or not all(map(is_ip, variables.host_names))

    def placed_in(self, cluster: Cluster) -> Cluster:
        """The cluster with this machine's rank, if it is exactly one of the workers, and what it knows of its slice."""
        # The variables may be left over from a job on other TPUs, so the metadata is asked first.
        seen = self._vm.observation
        placed = self._placed(cluster, seen) if seen else None
        if placed is None and self._own and self._own is not seen:
            placed = self._placed(cluster, self._own)
        return placed or cluster

    @cached_property
    def _own(self) -> Observation | None:
        if self._variables.are_a_pods:
            return self._variables.observation()
        vm = self._vm_beside_variables if self._variables.host_names else self._vm.observation
        if vm is None:
            return self._variables.observation()
        self._log(f"workers: from {METADATA}")
        return self._merged(vm) if self._variables.host_names and not self._variables.are_a_leases else vm

    @cached_property
    def _vm_beside_variables(self) -> Observation | None:
        """The variables are enough, so they do not depend on the metadata server."""
        try:
            return self._vm.observation
        except ApiError as error:
            warn(f"{error}; only the variables are used")
            return None

    def _merged(self, vm: Observation) -> Observation:
        variables, (report,) = self._variables, vm.slices
        assert vm.this_worker is not None
        addresses = _addresses(report.tpu)
        own_address = addresses[vm.this_worker]
        listed = [own_address if name == LOCALHOST else name for name in variables.host_names]
        if sorted(listed) == sorted(addresses):
            position = listed.index(own_address)
            if listed != addresses and variables(runtime_vars.WORKER_ID).optional_text() == str(position):
                workers = read_workers(variables(runtime_vars.WORKER_HOSTNAMES), listed)
                vm = _against_metadata(vm._replace(this_worker=position), workers=workers)
            if variables(runtime_vars.MEGASCALE_NUM_SLICES):
                with advising("Correct that variable, or unset every MEGASCALE one."):
                    vm = vm._replace(member_of=membership(variables))
            return vm
        if own_address in listed and set(listed) < set(addresses) and self._has_bounds:
            part = variables.observation(fallback_type=self._vm(runtime_vars.ACCELERATOR_TYPE))
            if part and part.slices[0].tpu.hosts_needed <= len(listed):
                return _against_metadata(part)
        stale = f"{runtime_vars.WORKER_HOSTNAMES} does not list this VM's workers, so the variables are not used"
        return vm._replace(notes=[*vm.notes, stale])

    @property
    def _has_bounds(self) -> bool:
        return bool(self._variables(runtime_vars.HOST_BOUNDS) or self._variables(runtime_vars.PROCESS_BOUNDS))

    def _placed(self, cluster: Cluster, seen: Observation) -> Cluster | None:
        assert seen.this_worker is not None
        own_tpu = seen.slices[0].tpu
        own_worker = own_tpu.workers[seen.this_worker]
        matches = [
            (tpu, worker)
            for tpu in cluster.slices
            for worker in tpu.workers
            if self._is_same_worker(tpu, worker, own_tpu, own_worker)
        ]
        if len(matches) != 1:
            return None
        ((matched, worker),) = matches
        is_by_address = seen is self._vm.observation and bool(worker.name or not (matched.name and own_tpu.name))
        is_contrary = is_by_address and not _has_same_hosts(matched, own_tpu)
        informed = replace(
            matched,
            is_in_multislice=matched.is_in_multislice or own_tpu.is_in_multislice,
            vm_metadata="contrary" if is_contrary else own_tpu.vm_metadata,
        )
        slices = tuple(informed if tpu is matched else tpu for tpu in cluster.slices)
        return replace(cluster, slices=slices, this_rank=worker.rank)

    def _is_same_worker(self, tpu: Tpu, worker: Worker, own_tpu: Tpu, own_worker: Worker) -> bool:
        """By name where both have one, since private addresses repeat between networks; otherwise by address."""
        if not (worker.name or (tpu.name and own_tpu.name)):
            return (worker.internal_ip, worker.process_port) == (own_worker.internal_ip, own_worker.process_port)
        is_numbered = (tpu.project or "").isdigit()
        own_project = (is_numbered and self._vm.project_number) or own_tpu.project
        may_be_same_zone = tpu.zone is None or own_tpu.zone is None or tpu.zone == own_tpu.zone
        if not (may_be_same_zone and may_be_same_project(tpu.project, own_project)):
            return False
        if not worker.name:
            return tpu.name == own_tpu.name and worker.worker == own_worker.worker
        # A slice of one host lists itself as localhost, so a pod is then known by its own host name.
        own_host = self._variables("HOSTNAME").optional_text() if own_worker.internal_ip == LOCALHOST else None
        is_same_process = worker.process_port in (None, own_worker.process_port)
        return is_same_process and _goes_by(worker, own_host or own_worker.internal_ip)


def _goes_by(worker: Worker, host: str) -> bool:
    """Whether an address or a host name, with or without its domain, is that of this VM or pod."""
    names = {name.partition(".")[0] for name in (worker.name, worker.hostname) if name}
    return host == worker.internal_ip or host.partition(".")[0] in names


def _has_same_hosts(tpu: Tpu, own_tpu: Tpu) -> bool:
    """In the same order."""
    return len(tpu.workers) == len(own_tpu.workers) and all(map(_goes_by, tpu.workers, _addresses(own_tpu)))


def _addresses(tpu: Tpu) -> list[str]:
    return [worker.internal_ip for worker in tpu.workers]


def _against_metadata(seen: Observation, **changes: Any) -> Observation:
    (report,) = seen.slices
    return seen._replace(slices=[report._replace(tpu=replace(report.tpu, vm_metadata="contrary", **changes))])
