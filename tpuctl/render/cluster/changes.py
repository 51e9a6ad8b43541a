"""The requests of a dry run. The values of metadata are hidden, since they are scripts and secrets."""

from collections.abc import Sequence
from typing import Any

from tpuctl.core.cluster.sources.secrets import HIDDEN
from tpuctl.core.cluster.sources.tpu_api.client import Change
from tpuctl.core.inputs import SCHEMA


def document(changes: Sequence[Change]) -> dict[str, Any]:
    return {"schema": SCHEMA, "requests": [_record(change) for change in changes]}


def _record(change: Change) -> dict[str, Any]:
    name = change.target.full_name
    method, path = ("POST", name.rpartition("/")[0]) if change.verb == "create" else ("DELETE", name)
    body = _without_metadata(change.body)
    return {"method": method, "path": f"/{change.version}/{path}", "query": change.parameters, "body": body}


def _without_metadata(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_metadata(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: dict.fromkeys(child, HIDDEN) if key == "metadata" and isinstance(child, dict) else _without_metadata(child)
        for key, child in value.items()
    }
