"""This machine's slice, from the runtime's variables.

A VM's metadata holds the same facts as a pod's variables, under nearly the same names, so one reader serves both.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tpuctl.core.cluster.addresses import read_address, read_endpoint, read_port
from tpuctl.core.cluster.model import Membership, Tpu, Worker
from tpuctl.core.cluster.sources.base import Observation, SliceReport
from tpuctl.core.errors import quoted
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.catalog import HOST_SHAPE
from tpuctl.core.inputs.fields import Field
from tpuctl.core.limits import MAX_SLICES

# From one of the runtime's names to its value, in a field that knows what to call it in an error.
Variable = Callable[[str], Field]

_WAYS_TO_NARROW = (
    (runtime_vars.HOST_BOUNDS, runtime_vars.CHIPS_PER_HOST_BOUNDS),
    (runtime_vars.PROCESS_BOUNDS, runtime_vars.CHIPS_PER_PROCESS_BOUNDS),
)


def read_workers(origin: Field, addresses: Sequence[str]) -> tuple[Worker, ...]:
    listed = enumerate(origin.with_value(list(addresses)).items())
    return tuple(Worker(worker=number, rank=number, internal_ip=read_address(address)) for number, address in listed)


def own_slice(tpu: Tpu, worker_number: Field, variable: Variable) -> Observation:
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


def narrowed(tpu: Tpu, variable: Variable) -> Tpu:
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
    )


def _those_set(names: Sequence[str], variable: Variable) -> dict[str, str]:
    return {name: variable(name).text() for name in names if variable(name)}
