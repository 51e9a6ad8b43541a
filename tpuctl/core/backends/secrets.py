"""Keeping a machine's metadata out of messages and dry runs, since it holds scripts and tokens."""

from collections.abc import Iterable, Mapping
from typing import Any

from tpuctl.core.base.frozen import FrozenDict

HIDDEN = "(hidden)"  # in the place of metadata, or of a Secret's data
_SHORTEST_SECRET = 6


def without_metadata(message: str, values: Iterable[str]) -> str:
    """An API may quote what it complains of. Very short lines are left, since they would hide its own words."""
    lines = {line.strip() for value in values for line in value.splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _SHORTEST_SECRET:
            message = message.replace(line, HIDDEN)
    return message


class Secret(str):
    """A value in a request that is sent as it is, but never shown."""


def redacted(value: Any) -> Any:
    """A frozen copy of a request's body, without its secrets."""
    if isinstance(value, Mapping):
        return FrozenDict((key, redacted(child)) for key, child in value.items())
    if isinstance(value, list):
        return tuple(map(redacted, value))
    return HIDDEN if isinstance(value, Secret) else value
