"""Confinement: the variables that keep a process to its chips. docs/select-core.md says how sure each value is."""

from tpuctl.core.hardware import runtime_vars
from tpuctl.core.hardware.runtime_vars import Variables, list_text
from tpuctl.core.host.chips import Host
from tpuctl.core.settings import Settings

# Each lease's ports are offset by its first chip, clear of the runtime's own 8431, 8470 and 8476.
_PROCESS_PORT = 8576
_METRICS_PORT = 8531
_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}  # by the chips in a lease; eight keep the host's own defaults
_BOUNDS_BY_HOST = {("v5e", 4, 2): "2,1,1"}  # by generation, chips on the host, and chips in the lease
# Inherited values of these would show the job other chips, or make it wait for other hosts.
_CLEARED = (
    runtime_vars.VISIBLE_DEVICES,
    runtime_vars.HOST_BOUNDS,
    runtime_vars.CHIPS_PER_HOST_BOUNDS,
    runtime_vars.WORKER_HOSTNAMES,
    runtime_vars.WORKER_ID,
    *runtime_vars.MEGASCALE,
)


def confinement(host: Host, chips: range, settings: Settings) -> Variables:
    bounds = _bounds(host, len(chips), settings)
    port = _PROCESS_PORT + chips[0]
    # Only an identifier can be unset by a shell.
    inherited = (name for name in settings.environ if name.startswith(runtime_vars.MEGASCALE_PREFIX))
    cleared = (*_CLEARED, *sorted(filter(str.isidentifier, inherited)))
    return {
        runtime_vars.VISIBLE_CHIPS: list_text(host.ids[chip] for chip in chips),
        runtime_vars.CHIPS_PER_PROCESS_BOUNDS: bounds,
        runtime_vars.PROCESS_BOUNDS: "1,1,1" if bounds else None,
        runtime_vars.PROCESS_PORT: str(port),
        runtime_vars.PROCESS_ADDRESSES: f"localhost:{port}",
        runtime_vars.METRICS_PORTS: str(_METRICS_PORT + chips[0]),
        runtime_vars.TASK_ID: "0",
        runtime_vars.ALLOW_MULTIPLE_LOADS: "1",
        **dict.fromkeys(cleared),
    }


def _bounds(host: Host, chip_count: int, settings: Settings) -> str | None:
    configured = settings.config.bounds.get(chip_count) if settings.config else None
    return configured or _BOUNDS_BY_HOST.get((host.generation.name, host.chips, chip_count)) or _BOUNDS.get(chip_count)
