"""This machine's slice, from a pod's variables or a VM's metadata.

A VM's metadata holds the same facts as a pod's variables, under nearly the same names, so one reader serves both.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from tpuctl.core.base.errors import InputError, advising, quoted
from tpuctl.core.base.limits import MAX_CONFIG_BYTES, MAX_SLICES
from tpuctl.core.cluster.addresses import is_ip, read_address, read_endpoint, read_port
from tpuctl.core.cluster.model import Membership, Tpu, Worker
from tpuctl.core.cluster.source import Observation, SliceReport
from tpuctl.core.gcp.metadata import METADATA, Metadata
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.catalog import HOST_SHAPE
from tpuctl.core.inputs.fields import Field
from tpuctl.core.inputs.files import read_file
from tpuctl.core.settings import Settings

# From one of the runtime's names to its value, in a field that knows what to call it in an error.
Variable = Callable[[str], Field]

_WAYS_TO_NARROW = (
    (runtime_vars.HOST_BOUNDS, runtime_vars.CHIPS_PER_HOST_BOUNDS),
    (runtime_vars.PROCESS_BOUNDS, runtime_vars.CHIPS_PER_PROCESS_BOUNDS),
)
LOCALHOST = "localhost"
_CONTAINERS_PER_POD = 2  # with TPUs, as xpk gives TPU7x; a launcher starts more, one for each chip
_CORRECT_IT = "Correct that variable, or unset it."
# torch_xla reads these from tpu-env, in just this spelling.
_READ_BY_TORCH = {"ACCELERATOR_TYPE", "WORKER_ID", runtime_vars.PROCESS_BOUNDS, runtime_vars.CHIPS_PER_PROCESS_BOUNDS}


def read_workers(origin: Field, addresses: Sequence[str]) -> tuple[Worker, ...]:
    listed = enumerate(origin.with_value(list(addresses)).items())
    return tuple(Worker(worker=number, rank=number, internal_ip=read_address(address)) for number, address in listed)


def _own_slice(tpu: Tpu, worker_number: Field, variable: Variable) -> Observation:
    """Complete `tpu`, which has its workers, from the runtime's variables."""
    wrap_text = variable(runtime_vars.WRAP).optional_text()
    wrap = runtime_vars.parse_wrap(wrap_text) if wrap_text else None
    notes = []
    if wrap_text and wrap is None:
        notes.append(f"{runtime_vars.WRAP} is {quoted(wrap_text)}, which is not true or false for each axis")
    hardware = [variable(runtime_vars.ACCELERATOR_TYPE), variable(runtime_vars.TOPOLOGY)]
    tpu = replace(
        tpu,
        accelerator_type=hardware[0].optional_text(),
        topology=hardware[1].optional_text(),
        hardware_origin=" and ".join(field.path for field in hardware if field) or None,
        reported_wrap=wrap,
        reported_twist=runtime_vars.parse_twist(variable(runtime_vars.TWIST).optional_text()),
        source="this-machine",
        geometry=_those_set(runtime_vars.GEOMETRY, variable),
    )
    is_only_worker = len(tpu.workers) == 1 and not worker_number
    this_worker = 0 if is_only_worker else worker_number.integer(0, len(tpu.workers) - 1)
    return Observation([SliceReport(tpu)], notes=notes, this_worker=this_worker, member_of=membership(variable))


def _narrowed(tpu: Tpu, variable: Variable) -> Tpu:
    """A slice with too few workers is whole after all if bounds say so: one pod of a v6e-16 may run as a 2x2."""
    if tpu.hosts_needed <= len(tpu.hosts):
        return tpu
    for of_hosts, of_chips in _WAYS_TO_NARROW:
        hosts = runtime_vars.parse_bounds(variable(of_hosts).optional_text())
        if hosts and math.prod(hosts) == len(tpu.hosts):
            chips = runtime_vars.parse_bounds(variable(of_chips).optional_text()) or HOST_SHAPE
            x, y, z = (count * side for count, side in zip(hosts, chips, strict=True))
            share = _those_set((of_hosts, of_chips, runtime_vars.VISIBLE_CHIPS), variable)
            return replace(tpu, narrowed_to=(x, y, z), geometry={**tpu.geometry, **share})
    return tpu


def membership(variable: Variable) -> Membership | None:
    stated_count = variable(runtime_vars.MEGASCALE_NUM_SLICES)
    slice_count = stated_count.integer(1, MAX_SLICES) if stated_count else 1
    if slice_count == 1:
        return None
    host, port = read_endpoint(variable(runtime_vars.MEGASCALE_COORDINATOR))
    return Membership(
        slice_id=variable(runtime_vars.MEGASCALE_SLICE_ID).integer(0, slice_count - 1),
        slices=slice_count,
        coordinator=host,
        port=read_port(variable(runtime_vars.MEGASCALE_PORT)) or port,
        coordinator_port=port,
    )


def _those_set(names: Sequence[str], variable: Variable) -> dict[str, str]:
    return {name: variable(name).text() for name in names if variable(name)}


class PodVariables:
    """What this process's variables say. GKE and its controllers set them, and so do launch settings."""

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
            seen = _own_slice(tpu, self(runtime_vars.WORKER_ID), variable)
        (report,) = seen.slices
        listed_in = runtime_vars.PROCESS_ADDRESSES if tpu.workers[0].process_port else runtime_vars.WORKER_HOSTNAMES
        advice = f"{listed_in} should list every host of the slice. To use only these, set {runtime_vars.HOST_BOUNDS}."
        return seen._replace(slices=[report._replace(tpu=_narrowed(report.tpu, self), advice=advice)])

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


class Vm:
    """Calling it with one of the runtime's names gives the metadata's value for that."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    def __call__(self, name: str) -> Field:
        if name == runtime_vars.ACCELERATOR_TYPE and (stated := self._attribute("accelerator-type")):
            return stated
        # A Cloud TPU's keys have no TPU_ before them, and some of Compute Engine's do.
        short_name = "WRAP" if name == runtime_vars.WRAP else name.removeprefix("TPU_")
        return self._entry(short_name if short_name in self._tpu_env else name)

    @cached_property
    def observation(self) -> Observation | None:
        """None on any other machine."""
        endpoints = self._attribute("worker-network-endpoints")
        if not endpoints:
            return None
        # An endpoint is `NAME:ID:ADDRESS`, or a bare host name.
        parts = [endpoint.strip().split(":", 2) for endpoint in endpoints.text().split(",")]
        addresses = [each[-1] for each in parts]
        name = (self._attribute("instance-id") or self._entry("NODE_ID")).optional_text()
        serves_torch = all(len(each) == 3 for each in parts) and self._tpu_env.keys() >= _READ_BY_TORCH
        with advising("Name the TPU, or give `from_file`."):
            tpu = Tpu(
                workers=read_workers(endpoints, addresses),
                name=None if name is None or name.isdigit() else name,
                project=self._entry("CONSUMER_PROJECT_ID").optional_text() or self._metadata.project(),
                zone=self._entry("ZONE").optional_text() or self._metadata.zone(),
                is_in_multislice=self(runtime_vars.MEGASCALE_NUM_SLICES).optional_text() not in (None, "1"),
                vm_metadata="complete" if serves_torch else "incomplete",
            )
            return _own_slice(tpu, self._worker_number(addresses), self)

    @property
    def project_number(self) -> str | None:
        return self._entry("CONSUMER_PROJECT_NUMBER").optional_text()

    def _worker_number(self, addresses: list[str]) -> Field:
        usual = self._attribute("agent-worker-number")
        if stated := usual or self._attribute("worker-id") or self(runtime_vars.WORKER_ID):
            return stated
        own_name, names = self._metadata.get("instance/name"), [address.partition(".")[0] for address in addresses]
        return usual.with_value(names.index(own_name)) if own_name and own_name in names else usual

    @cached_property
    def _tpu_env(self) -> dict[str, str]:
        return runtime_vars.parse_tpu_env(self._attribute("tpu-env").optional_text() or "")

    def _attribute(self, name: str) -> Field:
        return Field(self._metadata.get(f"instance/attributes/{name}"), METADATA, name)

    def _entry(self, key: str) -> Field:
        return Field(self._tpu_env.get(key), METADATA, f"tpu-env.{key}")
