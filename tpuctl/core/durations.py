"""Durations as people type them."""

import math
import re

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"([0-9.]+)\s*([smhd])\s*"


def seconds(text: str) -> float:
    """A bare number is seconds. Raises ValueError for anything that is not a duration.

    >>> [seconds(text) for text in ("90", "1.5m", "1h30m")]
    [90.0, 90.0, 5400.0]
    """
    if re.fullmatch(f"(?:{_PART})+", text.lower()):
        total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text.lower()))
    else:
        total = float(text)
    if not 0 <= total < math.inf:  # which also refuses nan
        raise ValueError(text)
    return total


def timeout_seconds(text: str) -> float:
    """A duration, or `never`."""
    return math.inf if text.lower() == "never" else seconds(text)


def age_text(seconds: int) -> str:
    """In the largest unit of which it has two."""
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"
