"""A lease, as a document or as the variables for its job."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from tpuctl.core.hardware import runtime_vars
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.selector.model import Lease
from tpuctl.render.variables import dotenv_lines, shell_lines

_EMPTY_MEANS_UNSET = ("TPUCTL_", runtime_vars.MEGASCALE_PREFIX, runtime_vars.VISIBLE_DEVICES)


def meaning(lease: Lease) -> str:
    """An ordinal counts this host's cores from 0, and the runtime has ids of its own for their chips."""
    ids = lease.env.get(runtime_vars.LEASE_CHIPS)
    if ids is None:
        return (
            f"ordinal {lease.ordinal} is an index among the server's devices, and sets no {runtime_vars.VISIBLE_CHIPS}"
        )
    return f"ordinal {lease.ordinal} stands for {runtime_vars.VISIBLE_CHIPS}={ids}"


def document(lease: Lease) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "ordinal": lease.ordinal,
        "request_id": lease.request_id,
        "cores": lease.cores,
        "chips": lease.chips,
        "env": {name: value for name, value in lease.env.items() if value is not None},
        "unset": [name for name, value in lease.env.items() if value is None],
    }


def env(lease: Lease) -> str:
    return shell_lines(lease.env)


def dotenv(lease: Lease) -> str:
    return dotenv_lines(lease.env)


def for_dotenv(lease: Lease, inherited: Collection[str]) -> Lease:
    """A file cannot unset, and torch_xla keeps an empty value or crashes on it. So only what has to be is emptied."""
    kept = {
        name: value
        for name, value in lease.env.items()
        if value is not None or name in inherited or name.startswith(_EMPTY_MEANS_UNSET)
    }
    return replace(lease, env=kept)
