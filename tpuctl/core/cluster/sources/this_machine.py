"""The source for the slice that this machine belongs to: a GKE pod's, from its variables, or a TPU VM's.

A VM's metadata holds the same facts as a pod's variables, under nearly the same names, so one reader serves both.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from tpuctl.core.cluster.addresses import read_address, read_endpoint, read_port
from tpuctl.core.cluster.model import Cluster, Membership, Tpu, Worker
from tpuctl.core.cluster.sources.base import Observation, SliceReport, Source
from tpuctl.core.cluster.targets import UNNAMED, Target
from tpuctl.core.errors import quoted
from tpuctl.core.gcp.metadata import Metadata
from tpuctl.core.gcp.names import may_be_same_project
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_SLICES
from tpuctl.core.settings import Settings

_METADATA = "this VM's metadata"
_TPU_ENV_LINE = r"(?m)^\s*(\w+):[ \t]*'?(.*?)'?\s*$"  # TOPOLOGY: '2x2x2'

# From one of the runtime's names to its value, in a field that knows what to call it in an error.
Variable = Callable[[str], Field]


class ThisMachine(Source):
    takes = "this machine"

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._settings = settings
        self._metadata = metadata

    def handles(self, target: Target) -> bool:
        return target == UNNAMED and (self._pod or self._vm) is not None

    def observe(self, targets: Sequence[Target]) -> Observation:
        observation = self._pod or self._vm
        assert observation  # or it would not have handled them
        return observation

    def rank_in(self, cluster: Cluster) -> int | None:
        """Which worker of a cluster this machine is, if it is exactly one of them."""
        observation = self._vm or self._pod  # metadata first: the variables may be left over from another job
        if observation is None or observation.this_worker is None:
            return None
        own_tpu = observation.slices[0].tpu
        own_worker = own_tpu.workers[observation.this_worker]
        ranks = [
            worker.rank
            for tpu in cluster.slices
            for worker in tpu.workers
            if _is_same_worker(tpu, worker, own_tpu, own_worker)
        ]
        return ranks[0] if len(ranks) == 1 else None

    @cached_property
    def _pod(self) -> Observation | None:
        def variable(name: str) -> Field:
            return Field(self._settings.variable(name), "the environment", name)

        hostnames = variable(runtime_vars.WORKER_HOSTNAMES)
        if not hostnames:
            return None
        self._settings.log(f"workers: from {runtime_vars.WORKER_HOSTNAMES}")
        tpu = Tpu(workers=_workers(hostnames, hostnames.text().split(",")))
        return _own_slice(tpu, variable(runtime_vars.WORKER_ID), variable)

    @cached_property
    def _vm(self) -> Observation | None:
        def attribute(name: str) -> Field:
            return Field(self._metadata.get(f"instance/attributes/{name}"), _METADATA, name)

        endpoints = attribute("worker-network-endpoints")
        if not endpoints:
            return None
        self._settings.log(f"workers: from {_METADATA}")
        tpu_env = dict(re.findall(_TPU_ENV_LINE, attribute("tpu-env").optional_text() or ""))

        def entry(key: str) -> Field:
            return Field(tpu_env.get(key), _METADATA, f"tpu-env.{key}")

        def variable(name: str) -> Field:
            short_name = "WRAP" if name == runtime_vars.WRAP else name.removeprefix("TPU_")
            return entry(short_name if short_name in tpu_env else name)

        # An endpoint is `unknown:unknown:ADDRESS`, or a bare host name.
        addresses = [endpoint.split(":", 2)[-1] for endpoint in endpoints.text().split(",")]
        tpu = Tpu(
            workers=_workers(endpoints, addresses),
            name=(attribute("instance-id") or entry("NODE_ID")).optional_text(),
            project=entry("CONSUMER_PROJECT_ID").optional_text() or self._metadata.project(),
            zone=entry("ZONE").optional_text() or self._metadata.zone(),
            accelerator_type=attribute("accelerator-type").optional_text(),
        )
        return _own_slice(tpu, attribute("agent-worker-number") or entry("WORKER_ID"), variable)


def _is_same_worker(tpu: Tpu, worker: Worker, own_tpu: Tpu, own_worker: Worker) -> bool:
    """By name where both have one, since private addresses repeat between networks; otherwise by address."""
    if not (tpu.name and own_tpu.name):
        return worker.internal_ip == own_worker.internal_ip
    may_be_same_zone = tpu.zone is None or own_tpu.zone is None or tpu.zone == own_tpu.zone
    is_same_tpu = tpu.name == own_tpu.name and may_be_same_zone and may_be_same_project(tpu.project, own_tpu.project)
    return is_same_tpu and worker.worker == own_worker.worker


def _workers(origin: Field, addresses: list[str]) -> tuple[Worker, ...]:
    listed = enumerate(origin.with_value(addresses).items())
    return tuple(Worker(worker=number, rank=number, internal_ip=read_address(address)) for number, address in listed)


def _own_slice(tpu: Tpu, worker_number: Field, variable: Variable) -> Observation:
    """Complete `tpu` from the runtime's variables."""
    wrap_text = variable(runtime_vars.WRAP).optional_text()
    wrap = runtime_vars.parse_wrap(wrap_text) if wrap_text else None
    notes = []
    if wrap_text and wrap is None:
        notes.append(f"{runtime_vars.WRAP} is {quoted(wrap_text)}, which is not true or false for each axis")
    tpu = replace(
        tpu,
        accelerator_type=tpu.accelerator_type or variable(runtime_vars.ACCELERATOR_TYPE).optional_text(),
        topology=variable(runtime_vars.TOPOLOGY).optional_text(),
        reported_wrap=wrap,
        geometry={name: variable(name).text() for name in runtime_vars.GEOMETRY if variable(name)},
    )
    member_of = _membership(variable)
    is_only_worker = len(tpu.workers) == 1 and not worker_number
    this_worker = 0 if is_only_worker else worker_number.integer(0, len(tpu.workers) - 1)
    return Observation([SliceReport(tpu)], notes=notes, this_worker=this_worker, member_of=member_of)


def _membership(variable: Variable) -> Membership | None:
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
    )
