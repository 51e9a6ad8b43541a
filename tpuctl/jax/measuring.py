"""`--measure`: each axis's collectives, timed on the live devices in JAX's order and in ours, beside the model."""

import functools
import math
import os
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax

from tpuctl.core.base.errors import InputError, counted, quoted
from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.placement.mesh import Mesh, make_mesh
from tpuctl.core.placement.program.model import PERMUTE, Collective, Program
from tpuctl.core.placement.request import filled_sizes, requested_axes
from tpuctl.core.usecases.programs import read_program
from tpuctl.jax.candidates import Candidate, find_candidates
from tpuctl.jax.ordering import Wanted, device_array
from tpuctl.jax.processes import Processes
from tpuctl.jax.tuning import live_dcn

_COLUMNS, _ROW_BYTES = 128, 512  # of float32
_TPU_BYTES, _OTHER_BYTES = 64 << 20, 1 << 20
_ROUNDS = 5
_CALLS = 4  # in one round, and not waited for singly, so that the time to dispatch one hides behind the last
_TIMEOUT_SECONDS = 600
# Each takes a device's array, and the name and size of an axis.
_COLLECTIVES: dict[str, Callable[[Any, str, int], Any]] = {
    "all-gather": lambda array, axis, _: jax.lax.all_gather(array, axis, tiled=True),
    "reduce-scatter": lambda array, axis, _: jax.lax.psum_scatter(array, axis, tiled=True),
    "all-reduce": lambda array, axis, _: jax.lax.psum(array, axis),
    "all-to-all": lambda array, axis, _: jax.lax.all_to_all(array, axis, 0, 0, tiled=True),
    PERMUTE: lambda array, axis, size: jax.lax.ppermute(array, axis, [(at, (at + 1) % size) for at in range(size)]),
}


def measure(text: str | None, size: int | None, program: str | None, *, keep_hosts: bool) -> dict[str, Any] | None:
    """The document, on process 0 alone."""
    axes = requested_axes("all=-1" if text is None else text)
    step = None if program is None else read_program(program)
    _join_the_job()
    devices = jax.devices()
    mesh = make_mesh([axis.name for axis in axes], filled_sizes(axes, len(devices)))
    if mesh.size != len(devices):
        cause = f"the mesh {mesh.brief} has {counted(mesh.size, 'device')}, but JAX has {len(devices)}"
        raise InputError(cause, "Make its sizes multiply to that, or give one of them as -1.")
    if mesh.size == 1:
        raise InputError("JAX has one device, so there is no collective to time", "Run this on every worker of a TPU.")
    wanted = Wanted(mesh.sizes, live_dcn(mesh.sizes, None, devices), mesh.names, None, step, keep_hosts)
    processes = Processes(_TIMEOUT_SECONDS)
    (jaxs, ours, _), _ = processes.together(lambda: find_candidates(wanted, devices))
    size = size or (_TPU_BYTES if devices[0].platform == "tpu" else _OTHER_BYTES)
    rows = []
    for axis in mesh.long_axes:
        unit = mesh.sizes[axis] * _ROW_BYTES
        sent = math.ceil(size / unit) * unit
        for kind in _COLLECTIVES:
            row = {"axis": mesh.names[axis], "kind": kind, "group_size": mesh.sizes[axis], "bytes": sent}
            times = functools.partial(_times, processes, mesh, axis, kind, sent)
            rows.append(row | {"jax": jaxs and times(jaxs), "tpuctl": times(ours)})
    document = {
        "schema": SCHEMA,
        "device_kind": devices[0].device_kind,
        "processes": jax.process_count(),
        "axes": [{"name": name, "size": size} for name, size in zip(mesh.names, mesh.sizes, strict=True)],
        "same_order": jaxs is not None and jaxs.order == ours.order,
        "collectives": rows,
    }
    return document if jax.process_index() == 0 else None


def _join_the_job() -> None:
    """With the variables that `tpuctl run` sets. Without them, a TPU's runtime finds the other workers by itself."""
    if not os.environ.get(runtime_vars.JAX_COORDINATOR) or jax.distributed.is_initialized():
        return
    stated = {}
    for name, variable in (
        ("num_processes", runtime_vars.JAX_NUM_PROCESSES),
        ("process_id", runtime_vars.JAX_PROCESS_ID),
    ):
        if value := os.environ.get(variable, "").strip():
            if not value.isdecimal():
                raise InputError(
                    f"{variable} is {quoted(value)}, which is not a whole number", "Correct it, or unset it."
                )
            stated[name] = int(value)
    try:
        jax.distributed.initialize(**stated)
    except ValueError as error:
        hint = f"Set {runtime_vars.JAX_NUM_PROCESSES} and {runtime_vars.JAX_PROCESS_ID}, as tpuctl run does."
        raise InputError(f"JAX cannot join the other processes: {error}", hint) from None


def _times(processes: Processes, mesh: Mesh, axis: int, kind: str, sent: int, on: Candidate) -> dict[str, float | None]:
    step, _ = processes.together(lambda: _compiled_step(mesh, axis, kind, sent, on))
    seconds = statistics.median(processes.times(step, _ROUNDS)) / _CALLS
    return {"seconds": seconds, "model_seconds": _model_seconds(mesh, axis, kind, sent, on)}


def _compiled_step(mesh: Mesh, axis: int, kind: str, sent: int, on: Candidate) -> Callable[[], Any]:
    """`sent` counts as in a program: a gather's result, and any other collective's operand."""
    name, size = mesh.names[axis], mesh.sizes[axis]
    rows = sent // _ROW_BYTES // (size if kind == "all-gather" else 1)
    live, spread = (
        jax.sharding.Mesh(device_array(on.order, mesh.sizes), mesh.names),
        jax.sharding.PartitionSpec(mesh.names),
    )

    def on_each_device(function: Callable[..., Any], *inputs: Any) -> Any:
        return jax.jit(jax.shard_map(function, mesh=live, in_specs=inputs, out_specs=spread, check_vma=False))

    operand = on_each_device(lambda: jax.numpy.ones((rows, _COLUMNS), "float32"))()
    compiled = on_each_device(lambda array: _COLLECTIVES[kind](array, name, size), spread).lower(operand).compile()
    return lambda: [compiled(operand) for _ in range(_CALLS)]


def _model_seconds(mesh: Mesh, axis: int, kind: str, sent: int, on: Candidate) -> float | None:
    if on.assignment is None:
        return None
    groups = [tuple(group) for group in mesh.groups(axis, range(mesh.size))]
    if kind == PERMUTE:
        groups = [(group[at - 1], member) for group in groups for at, member in enumerate(group)]
    step = replace(on.assignment, program=Program(kind, mesh.size, (Collective(kind, tuple(groups), 1, sent),))).step
    return step.seconds if step else None
