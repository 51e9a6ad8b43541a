"""The names of the variables that the TPU runtime reads, and how their values are written.

`resolve` reads them in a pod and writes them for a launch, and `select-core` writes them for a lease.
"""

import re
from collections.abc import Iterable

Variables = dict[str, str | None]  # None means unset

# The workers of this slice.
WORKER_ID = "TPU_WORKER_ID"
WORKER_HOSTNAMES = "TPU_WORKER_HOSTNAMES"

# This slice's hardware, which the runtime otherwise asks of the metadata server.
SKIP_METADATA = "TPU_SKIP_MDS_QUERY"
ACCELERATOR_TYPE = "TPU_ACCELERATOR_TYPE"
TOPOLOGY = "TPU_TOPOLOGY"
WRAP = "TPU_TOPOLOGY_WRAP"
TWIST = "TPU_TOPOLOGY_ALT"  # true on a twisted torus
HOST_BOUNDS = "TPU_HOST_BOUNDS"
CHIPS_PER_HOST_BOUNDS = "TPU_CHIPS_PER_HOST_BOUNDS"
GEOMETRY = (WRAP, HOST_BOUNDS, CHIPS_PER_HOST_BOUNDS)

# The other slices of a multislice.
MEGASCALE_PREFIX = "MEGASCALE_"
MEGASCALE_COORDINATOR = "MEGASCALE_COORDINATOR_ADDRESS"
MEGASCALE_NUM_SLICES = "MEGASCALE_NUM_SLICES"
MEGASCALE_SLICE_ID = "MEGASCALE_SLICE_ID"
MEGASCALE_PORT = "MEGASCALE_PORT"
MEGASCALE = (MEGASCALE_COORDINATOR, MEGASCALE_NUM_SLICES, MEGASCALE_SLICE_ID, MEGASCALE_PORT)

# One process's share of a host.
VISIBLE_CHIPS = "TPU_VISIBLE_CHIPS"
VISIBLE_DEVICES = "TPU_VISIBLE_DEVICES"  # the older name
CHIPS_PER_PROCESS_BOUNDS = "TPU_CHIPS_PER_PROCESS_BOUNDS"
PROCESS_BOUNDS = "TPU_PROCESS_BOUNDS"
PROCESS_PORT = "TPU_PROCESS_PORT"
PROCESS_ADDRESSES = "TPU_PROCESS_ADDRESSES"
PROCESS_ADDRESSES_PATH = "TPU_PROCESS_ADDRESSES_PATH"  # a file that holds the list, which JAX prefers
TASK_ID = "CLOUD_TPU_TASK_ID"
METRICS_PORTS = "TPU_RUNTIME_METRICS_PORTS"
ALLOW_MULTIPLE_LOADS = "ALLOW_MULTIPLE_LIBTPU_LOAD"

# JAX's.
JAX_COORDINATOR = "JAX_COORDINATOR_ADDRESS"
JAX_NUM_PROCESSES = "JAX_NUM_PROCESSES"
JAX_PROCESS_ID = "JAX_PROCESS_ID"

# What a lease tells its job about itself.
LEASE_ORDINAL = "TPUCTL_ORDINAL"
LEASE_REQUEST = "TPUCTL_REQUEST_ID"
LEASE_LEDGER = "TPUCTL_LEDGER"
LEASE_CHIPS = "TPUCTL_CHIPS"
LEASE_HOST_SHARE = "TPUCTL_HOST_SHARE"  # the TPU_VISIBLE_CHIPS that somebody else had set

# TensorFlow's.
NAME = "TPU_NAME"
LOCAL_NAME = "local"  # the value that means this machine, as TPU VM images set
LOAD_LIBRARY = "TPU_LOAD_LIBRARY"


def list_text(values: Iterable[int | bool]) -> str:
    """A list as the runtime writes one: `2,2,1` or `true,false,false`."""
    return ",".join(map(str, values)).lower()


def parse_tpu_env(text: str) -> dict[str, str]:
    """The metadata key `tpu-env`, whose lines are such as `TOPOLOGY: '2x2x2'`."""
    return dict(re.findall(r"""(?m)^[ \t]*(\w+):[ \t]*['"]?(.*?)['"]?\s*$""", text))


def parse_bounds(text: str | None) -> tuple[int, ...] | None:
    """None unless the text is three counts, such as `2,2,1`."""
    match = re.fullmatch(",".join([r"\s*([1-9][0-9]{0,3})\s*"] * 3), text or "")
    return tuple(map(int, match.groups())) if match else None


def parse_twist(text: str | None) -> bool | None:
    """None unless the text is `true` or `false`."""
    return {"true": True, "false": False}.get((text or "").strip().lower())


def parse_wrap(text: str) -> tuple[bool, ...] | None:
    """None unless the text is `true` or `false` for each of two or three axes."""
    words = [word.strip() for word in text.lower().split(",")]
    if len(words) not in (2, 3) or not set(words) <= {"true", "false"}:
        return None
    return tuple(word == "true" for word in words)
