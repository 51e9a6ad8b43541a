"""Checks for the arguments of the public library, and durations as people type them.

A check takes a parameter's name and the caller's value. It returns the value as a plain built-in type, or raises an
InputError that names the parameter. So a NumPy integer, an IntEnum and `8 / 4` all become an `int` at the library's
edge, and nothing behind the edge has to expect them.
"""

import math
import operator
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from tpuctl.core.base.errors import InputError, quoted, suggest
from tpuctl.core.base.frozen import FrozenDict

T = TypeVar("T")
Check = Callable[[str, Any], T]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"([0-9.]+)\s*([smhd])\s*"


def wrong_argument(name: str, expected: str, value: object) -> InputError:
    return InputError(f"`{name}` should be {expected}, not {quoted(value)}", f"Correct `{name}`.")


def check_fields(frozen: object, **checks: Check[object]) -> None:
    """Check the fields of a frozen dataclass from its `__post_init__`, and keep their plain values."""
    for name, check in checks.items():
        object.__setattr__(frozen, name, check(name, getattr(frozen, name)))


def number(name: str, value: Any) -> float:
    if not isinstance(value, (bool, str)) and hasattr(value, "__float__"):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    raise wrong_argument(name, "a number", value)


def whole_number(name: str, value: Any) -> int:
    if type(value) is int and value.bit_length() <= 64:  # the usual case, which is on the ordinal selector's path
        return value
    whole = None
    with suppress(InputError):
        if (fraction := number(name, value)).is_integer():
            whole = int(fraction)
    with suppress(TypeError):
        whole = int(operator.index(value))  # exact, where a float is not
    if whole is None or isinstance(value, bool):
        raise wrong_argument(name, "a whole number", value)
    if whole.bit_length() > 64:
        raise wrong_argument(name, "a whole number of at most 64 bits", value)
    return whole


def positive_count(name: str, value: Any) -> int:
    count = whole_number(name, value)
    if count < 1:
        raise wrong_argument(name, "at least 1", count)
    return count


def port(name: str, value: Any) -> int:
    if not 0 < (checked := whole_number(name, value)) < 65536:
        raise wrong_argument(name, "a port from 1 to 65535", checked)
    return checked


def flag(name: str, value: Any) -> bool:
    """Also takes 0, 1 and None. Text is refused, because "no" would count as true."""
    with suppress(TypeError):  # a list or an array cannot be looked up in a set
        if value in {True, False, None}:
            return bool(value)
    raise wrong_argument(name, "True or False", value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise wrong_argument(name, "text", value)
    return str.__str__(value)  # str() would give an enum's name in place of its value


def texts(name: str, value: Any) -> tuple[str, ...]:
    """One, or a sequence of them."""
    return sequence_of(text)(name, [value] if isinstance(value, str) else value)


def one_of(known: Collection[str]) -> Check[str]:
    def check(name: str, value: Any) -> str:
        if (word := text(name, value)) not in known:
            raise InputError(f"`{name}` cannot be {quoted(word)}", suggest(word, known))
        return word

    return check


def secret_text(name: str, value: Any) -> str:
    """No error quotes it."""
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"`{name}` should be text with no NUL", f"Correct `{name}`.")
    return text(name, value)


def path(name: str, value: Any) -> str:
    with suppress(TypeError):
        if "\0" not in (decoded := os.fsdecode(value)):
            return decoded
    raise wrong_argument(name, "a path", value)


def function(name: str, value: T) -> T:
    if not callable(value):
        raise wrong_argument(name, "a function", value)
    return value


def instance_of(kind: type[T]) -> Check[T]:
    def check(name: str, value: Any) -> T:
        if not isinstance(value, kind):
            raise wrong_argument(name, f"of the type {kind.__name__}", value)
        return value

    return check


def instance_or_default(name: str, value: Any, kind: type[T]) -> T:
    """None stands for a `kind` made with no arguments."""
    return kind() if value is None else instance_of(kind)(name, value)


def optional(check_value: Check[T]) -> Check[T | None]:
    return lambda name, value: None if value is None else check_value(name, value)


def sequence_of(check_item: Check[T]) -> Check[tuple[T, ...]]:
    """Anything that has an order. A set has none, and text would fall apart into its letters."""

    def check(name: str, value: Any) -> tuple[T, ...]:
        if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping, set, frozenset)):
            with suppress(TypeError):  # an array of no dimensions
                return tuple(check_item(f"{name}[{index}]", item) for index, item in enumerate(value))
        raise wrong_argument(name, "a sequence", value)

    return check


def collection_of(check_item: Check[T]) -> Check[tuple[T, ...]]:
    """As `sequence_of`, where the order does not matter. None stands for an empty one."""

    def check(name: str, value: Any) -> tuple[T, ...]:
        if value is None:
            return ()
        return sequence_of(check_item)(name, list(value) if isinstance(value, (set, frozenset)) else value)

    return check


def mapping_of(check_value: Check[T]) -> Check[Mapping[str, T]]:
    """A mapping from text. None stands for an empty one."""

    def check(name: str, value: Any) -> Mapping[str, T]:
        if value is None:
            return FrozenDict()
        if not isinstance(value, Mapping):
            raise wrong_argument(name, "a mapping", value)
        return FrozenDict((_key(name, key), check_value(f"{name}[{quoted(key)}]", item)) for key, item in value.items())

    return check


def _key(name: str, key: object) -> str:
    # Only the key is quoted: the mapping may be an environment, with secrets in it.
    if not isinstance(key, str):
        raise InputError(f"the keys of `{name}` should be text, not {quoted(key)}", f"Correct `{name}`.")
    return text(name, key)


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


def timestamp(text: str | None) -> float | None:
    """The first time of RFC 3339 in a text, as seconds since 1970.

    >>> timestamp("at 1970-01-01T01:00:05.123456789+01:00."), timestamp("yesterday")
    (5.0, None)
    """
    from datetime import datetime

    # Python 3.10 reads neither a Z nor nanoseconds.
    found = re.search(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:\.\d+)?([+-]\d\d:\d\d)?", text or "")
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(found[1] + (found[2] or "+00:00")).timestamp() if found else None
    return None


def duration_text(seconds: float) -> str:
    """In its two largest units.

    >>> [duration_text(each) for each in (0.2, 75, 7205, 270_000)]
    ['0s', '1m15s', '2h', '3d3h']
    """
    left = round(seconds)
    parts: list[str] = []
    for unit, length in reversed(_UNITS.items()):
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def age_text(seconds: int) -> str:
    """In the largest unit of which it has two."""
    for unit, length in reversed(_UNITS.items()):
        if seconds >= 2 * length:
            return f"{seconds // length}{unit}"
    return f"{seconds}s"
