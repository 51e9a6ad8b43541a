"""What this process's variables say of its slice. GKE and its controllers set them, and so do launch settings."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from tpuctl.core.cluster.addresses import is_ip, read_endpoint
from tpuctl.core.cluster.model import Tpu, Worker
from tpuctl.core.cluster.sources.base import Observation
from tpuctl.core.cluster.sources.this_machine.own_slice import narrowed, own_slice, read_workers
from tpuctl.core.errors import InputError, advising
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file
from tpuctl.core.limits import MAX_CONFIG_BYTES
from tpuctl.core.settings import Settings

LOCALHOST = "localhost"
_CONTAINERS_PER_POD = 2  # with TPUs, as xpk gives TPU7x; a launcher starts more, one for each chip
_CORRECT_IT = "Correct that variable, or unset it."


class Variables:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __call__(self, name: str) -> Field:
        return Field(self._settings.variable(name), "the environment", name)

    @property
    def host_names(self) -> list[str]:
        """Those of TPU_WORKER_HOSTNAMES, not yet checked."""
        text = self(runtime_vars.WORKER_HOSTNAMES).optional_text()
        return [name.strip() for name in text.split(",")] if text else []

    @property
    def describe_a_slice(self) -> bool:
        """GKE lists no workers for a single host of TPU7x. A type alone is not enough: any script may set that."""
        signs = (runtime_vars.SKIP_METADATA, runtime_vars.WORKER_ID, runtime_vars.CHIPS_PER_HOST_BOUNDS)
        has_hardware = self(runtime_vars.ACCELERATOR_TYPE) and any(map(self, signs))
        return bool(self.host_names or self._processes or has_hardware)

    @property
    def are_a_pods(self) -> bool:
        """Whether Kubernetes gave them. It names a pod POD.SERVICE, where a VM has an address or a bare name."""
        if self("KUBERNETES_SERVICE_HOST"):
            return self.describe_a_slice
        names = self.host_names or [worker.internal_ip for worker in self._processes]
        return any("." in name and not is_ip(name) and not name.endswith(".internal") for name in names)

    @property
    def are_a_leases(self) -> bool:
        """`select-core` describes a lease as a slice of its own, and a shell keeps that after the lease has ended."""
        return bool(self(runtime_vars.LEASE_CHIPS)) and self.host_names == [LOCALHOST]

    def observation(self, fallback_type: Field | None = None) -> Observation | None:
        """None if they describe no slice. `fallback_type` is for when they do not say which type it is."""

        def variable(name: str) -> Field:
            is_missing_type = name == runtime_vars.ACCELERATOR_TYPE and not self(name)
            return fallback_type if is_missing_type and fallback_type else self(name)

        if not self.describe_a_slice:
            return None
        with advising(_CORRECT_IT):
            tpu = self._with_workers()
            seen = own_slice(tpu, self(runtime_vars.WORKER_ID), variable)
        (report,) = seen.slices
        listed_in = runtime_vars.PROCESS_ADDRESSES if tpu.workers[0].process_port else runtime_vars.WORKER_HOSTNAMES
        advice = f"{listed_in} should list every host of the slice. To use only these, set {runtime_vars.HOST_BOUNDS}."
        return seen._replace(slices=[report._replace(tpu=narrowed(report.tpu, self), advice=advice)])

    def _with_workers(self) -> Tpu:
        if workers := self._processes:
            self._settings.log(f"workers: from {runtime_vars.PROCESS_ADDRESSES}")
            per_host = len(workers) // len({worker.internal_ip for worker in workers})
            return Tpu(workers=workers, processes_per_host=per_host, vm_metadata="incomplete")
        names = self.host_names or [LOCALHOST]
        self._settings.log(f"workers: from {runtime_vars.WORKER_HOSTNAMES}")
        return Tpu(workers=read_workers(self(runtime_vars.WORKER_HOSTNAMES), names), vm_metadata="incomplete")

    @cached_property
    def _processes(self) -> tuple[Worker, ...]:
        """A worker for each entry of the list of processes, or none if that list was left by another job or a lease."""
        with suppress(InputError):
            path = self(runtime_vars.PROCESS_ADDRESSES_PATH).optional_text()
            listed = self(runtime_vars.PROCESS_ADDRESSES)
            text = read_file(path, MAX_CONFIG_BYTES).text() if path and path != "-" else listed.text()
            endpoints = [read_endpoint(listed.with_value(entry)) for entry in text.split(",")]
            hosts, ports = zip(*endpoints, strict=True)
            without_ports = read_workers(listed, hosts)
            workers = tuple(replace(each, process_port=port) for each, port in zip(without_ports, ports, strict=True))
            if self._is_this_jobs(workers):
                return workers
        return ()

    def _is_this_jobs(self, workers: tuple[Worker, ...]) -> bool:
        """The list must have the listed hosts, each as often and in order, and this process in its place."""
        addresses = [worker.internal_ip for worker in workers]
        hosts = list(dict.fromkeys(addresses))
        per_host = len(workers) // len(hosts)
        in_order = [host for host in hosts for _ in range(per_host)]
        if addresses != in_order or self.host_names not in ([], hosts, addresses):
            return False
        if not all(worker.process_port for worker in workers) or self._was_made_by_a_launcher(len(workers)):
            return False
        own = workers[self(runtime_vars.WORKER_ID).integer(0, len(workers) - 1)]
        if port := self(runtime_vars.PROCESS_PORT):
            return port.integer() == own.process_port
        return per_host <= _CONTAINERS_PER_POD or self.host_names == addresses

    def _was_made_by_a_launcher(self, count: int) -> bool:
        """torch_xla and `select-core` list the processes that they start, each with a task number and its own chips."""
        bounds = (self(runtime_vars.PROCESS_BOUNDS).optional_text() or "").split(",")
        has_as_many = all(map(str.isdecimal, bounds)) and math.prod(int(side[:9]) for side in bounds) == count
        return bool(self(runtime_vars.TASK_ID) and self(runtime_vars.CHIPS_PER_PROCESS_BOUNDS) and has_as_many)
