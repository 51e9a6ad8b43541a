"""Keeping a machine's metadata out of messages, since it holds scripts and tokens."""

from collections.abc import Iterable

HIDDEN = "(hidden)"  # in the place of metadata
_SHORTEST_SECRET = 6


def without_metadata(message: str, values: Iterable[str]) -> str:
    """An API may quote what it complains of. Very short lines are left, since they would hide its own words."""
    lines = {line.strip() for value in values for line in value.splitlines()}
    for line in sorted(lines, key=len, reverse=True):
        if len(line) >= _SHORTEST_SECRET:
            message = message.replace(line, HIDDEN)
    return message
