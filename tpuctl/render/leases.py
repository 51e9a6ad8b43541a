"""A lease, as a document or as the variables for its job."""

from typing import Any

from tpuctl.core.inputs import SCHEMA
from tpuctl.core.selector.model import Lease
from tpuctl.render.variables import dotenv_lines, shell_lines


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
