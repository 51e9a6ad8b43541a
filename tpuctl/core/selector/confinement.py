"""Confinement: the variables that keep a process to its chips.

A lease is described to its job as a whole slice of one host, since a framework fills in whatever is left unset from the
metadata of the real slice.

The bounds of a lease, by its chips, with what other launchers use:

- 1: 1,1,1 (all agree)
- 2 on v2, v3, v4, v5p, tpu7x: 1,2,1 (several agree)
- 2 on a v5e-4: 2,1,1 (one report)
- 2 on v6e or a v5e-8: 1,2,1 (Ray and JAX use it; no report either way)
- 4 of 4: 2,2,1 (all agree)
- 4 of a v5e-8: 1,4,1 (Tunix and vLLM agree)
- 4 of a v6e-8: 2,2,1 (disputed: JAX uses this, and vLLM 1,4,1)
- 8: the host's inherited bounds, or else 2,4,1 (disputed: Ray keeps the host's, JAX uses 2,4,1, and vLLM 1,8,1)
"""

import math

from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.runtime_vars import Variables, list_text
from tpuctl.core.host.chips import Host
from tpuctl.core.host.share import share_variable
from tpuctl.core.selector.availability import Availability
from tpuctl.core.selector.model import Lease
from tpuctl.core.selector.pool import Pool
from tpuctl.core.settings import Settings

# Each lease's ports are offset by its first chip, clear of the usual 8431, 8470, 8476 and 8482.
_METRICS_PORT, _PROCESS_PORT, _COORDINATOR_PORT = 8531, 8576, 8682
_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}  # by the chips in a lease; eight are left to the framework to divide
_BOUNDS_BY_HOST = {("v5e", 4, 2): "2,1,1", ("v5e", 8, 4): "1,4,1"}  # by generation, chips on the host, and in the lease
_HOST_OF_EIGHT = "2,4,1"
_ONE = "1,1,1"
# Inherited values of these would show the job other chips, or make it wait for other hosts.
_CLEARED = (
    runtime_vars.VISIBLE_DEVICES,
    runtime_vars.PROCESS_ADDRESSES_PATH,
    runtime_vars.TWIST,
    "JAX_COORDINATOR_BIND_ADDRESS",
    "JAX_LOCAL_DEVICE_IDS",
    runtime_vars.MEGASCALE_COORDINATOR,
    runtime_vars.MEGASCALE_PORT,
)


def lease_for(pool: Pool, availability: Availability, cores: range, request_id: int | None) -> Lease:
    chips = availability.host.chips_of(cores)
    env = {} if availability.demand.shared else _confinement(availability.host, chips, pool.settings)
    env[runtime_vars.LEASE_ORDINAL] = str(cores[0])
    env[runtime_vars.LEASE_REQUEST] = str(request_id) if request_id else None
    env[runtime_vars.LEASE_LEDGER] = pool.folder.real_path if request_id else None
    return Lease(ordinal=cores[0], request_id=request_id, cores=tuple(cores), chips=tuple(chips), env=env)


def _confinement(host: Host, chips: range, settings: Settings) -> Variables:
    ids, bounds = list_text(host.ids[chip] for chip in chips), _bounds(host, len(chips), settings)
    process = _one_process(ids, bounds, chips[0])
    # torch_xla starts a process for each chip unless bounds say otherwise, and keeps any of these that it finds set.
    variables: Variables = process if bounds else dict.fromkeys(process)
    variables[runtime_vars.ALLOW_MULTIPLE_LOADS] = "1"
    variables |= _one_host(host, bounds or _bounds_of_eight(settings), len(chips))
    variables |= {
        runtime_vars.JAX_COORDINATOR: f"localhost:{_COORDINATOR_PORT + chips[0]}",
        runtime_vars.JAX_NUM_PROCESSES: "1",
        runtime_vars.JAX_PROCESS_ID: "0",
    }
    # Only an identifier can be unset by a shell.
    inherited = (name for name in settings.environ if name.startswith(runtime_vars.MEGASCALE_PREFIX))
    for name in (*_CLEARED, *sorted(filter(str.isidentifier, inherited))):
        variables.setdefault(name, None)
    given_to_us = share_variable(settings)
    variables[runtime_vars.LEASE_CHIPS] = ids
    variables[runtime_vars.LEASE_HOST_SHARE] = given_to_us and settings.variable(given_to_us)
    return variables


def _one_process(ids: str, bounds: str | None, first_chip: int) -> Variables:
    return {
        runtime_vars.VISIBLE_CHIPS: ids,
        runtime_vars.CHIPS_PER_PROCESS_BOUNDS: bounds,
        runtime_vars.PROCESS_BOUNDS: _ONE,
        runtime_vars.PROCESS_PORT: str(_PROCESS_PORT + first_chip),
        runtime_vars.PROCESS_ADDRESSES: f"localhost:{_PROCESS_PORT + first_chip}",
        runtime_vars.METRICS_PORTS: str(_METRICS_PORT + first_chip),
        runtime_vars.TASK_ID: "0",
    }


def _one_host(host: Host, bounds: str, chip_count: int) -> Variables:
    generation = host.generation
    # torch_xla looks up the types of v2 and v3 in a table, which has none smaller than a host.
    type_chips = generation.max_host_chips if generation.name in ("v2", "v3") else chip_count
    x, y, z = bounds.split(",")
    return {
        runtime_vars.SKIP_METADATA: "true",
        runtime_vars.ACCELERATOR_TYPE: generation.type_name(type_chips),
        runtime_vars.TOPOLOGY: f"{x}x{y}" if generation.dimensions == 2 and z == "1" else f"{x}x{y}x{z}",
        runtime_vars.WRAP: "false,false,false",
        runtime_vars.HOST_BOUNDS: _ONE,
        runtime_vars.CHIPS_PER_HOST_BOUNDS: bounds,
        runtime_vars.WORKER_HOSTNAMES: "localhost",
        runtime_vars.WORKER_ID: "0",
        runtime_vars.MEGASCALE_NUM_SLICES: "1",
        runtime_vars.MEGASCALE_SLICE_ID: "0",
    }


def _bounds(host: Host, chip_count: int, settings: Settings) -> str | None:
    configured = settings.config.bounds.get(chip_count) if settings.config else None
    return configured or _BOUNDS_BY_HOST.get((host.generation.name, host.chips, chip_count)) or _BOUNDS.get(chip_count)


def _bounds_of_eight(settings: Settings) -> str:
    """The host's own, where a pod's variables give them."""
    stated = runtime_vars.parse_bounds(settings.variable(runtime_vars.CHIPS_PER_HOST_BOUNDS))
    return list_text(stated) if stated and math.prod(stated) == 8 else _HOST_OF_EIGHT
