"""What `--create` adds to the report of `tpuctl run`."""

from typing import Any

from tpuctl.core.lifecycle.supervisor.ending import leftovers
from tpuctl.core.lifecycle.supervisor.state import State


def fields(state: State | None) -> dict[str, Any]:
    """`state` is None until the supervisor has started."""
    left = leftovers(state) if state else []
    return {
        "preemptions": state.preemptions if state else 0,
        "retries": state.failures if state else 0,
        "left": [{"name": each.target.full_name, "state": each.state} for each in left],
    }
