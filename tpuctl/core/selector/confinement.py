"""The variables that keep a process to its chips. docs/select-core.md says how sure each value is."""

from tpuctl.core.host.chips import Host
from tpuctl.core.settings import Settings

# Each lease's ports are offset by its first chip, clear of the runtime's own 8431, 8470 and 8476.
_PROCESS_PORT = 8576
_METRICS_PORT = 8531
_BOUNDS = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}  # eight chips keep the host's own defaults
_BOUNDS_BY_HOST = {("v5e", 4, 2): "2,1,1"}
# Inherited values of these would show the job other chips, or make it wait for other hosts.
_CLEARED = (
    "TPU_VISIBLE_DEVICES",
    "TPU_HOST_BOUNDS",
    "TPU_CHIPS_PER_HOST_BOUNDS",
    "TPU_WORKER_HOSTNAMES",
    "TPU_WORKER_ID",
    "MEGASCALE_COORDINATOR_ADDRESS",
    "MEGASCALE_NUM_SLICES",
    "MEGASCALE_SLICE_ID",
    "MEGASCALE_PORT",
)


def confinement(host: Host, chips: range, settings: Settings) -> dict[str, str | None]:
    """None means unset."""
    bounds = (
        (settings.config and settings.config.bounds.get(len(chips)))
        or _BOUNDS_BY_HOST.get((host.generation.name, host.chips, len(chips)))
        or _BOUNDS.get(len(chips))
    )
    inherited = sorted(name for name in settings.environ if name.startswith("MEGASCALE_") and name.isidentifier())
    return {
        "TPU_VISIBLE_CHIPS": ",".join(str(host.ids[chip]) for chip in chips),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": bounds,
        "TPU_PROCESS_BOUNDS": "1,1,1" if bounds else None,
        "TPU_PROCESS_PORT": str(_PROCESS_PORT + chips[0]),
        "TPU_PROCESS_ADDRESSES": f"localhost:{_PROCESS_PORT + chips[0]}",
        "TPU_RUNTIME_METRICS_PORTS": str(_METRICS_PORT + chips[0]),
        "CLOUD_TPU_TASK_ID": "0",
        "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
        **dict.fromkeys((*_CLEARED, *inherited)),
    }
