"""Typed access to a parsed document, with errors that name the value and where it stands."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tpuctl.core.base.errors import InputError, TpuctlError, quoted, suggest
from tpuctl.core.base.limits import MAX_LIST
from tpuctl.core.inputs import SCHEMA

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INT64 = 2**63 - 1


@lru_cache(maxsize=1024)
def _spelling(key: object) -> str:
    """What `ipAddress`, `ip_address` and `IP-Address` have in common."""
    return str(key).strip().lower().replace("_", "").replace("-", "").replace(" ", "")


def _clean(value: object) -> str:
    """JSON can spell half of a surrogate pair, which no output could encode."""
    return str(value).strip().encode(errors="backslashreplace").decode()


def _shown(value: object) -> str:
    """Records are never quoted: they may hold a VM's metadata or a pod's variables, and so secrets."""
    if isinstance(value, dict):
        return "a mapping"
    has_parts = isinstance(value, list) and any(isinstance(item, (dict, list)) for item in value)
    return "a list" if has_parts else quoted(value)


class Field:
    """A value and its place in a document. Keys match in any letter case, and text is stripped.

    Indexing never fails for a missing key: it gives an empty field, which is false. So `node["a"]["b"].text()` raises
    "nodes.json: a.b is missing (text)", and `node["a"]["b"].optional_text()` gives None.
    """

    __slots__ = ("origin", "path", "value")

    def __init__(self, value: Any, origin: str, path: str = "") -> None:
        self.value = value
        self.origin = origin
        self.path = path

    def __bool__(self) -> bool:
        return self.value is not None and not (isinstance(self.value, str) and not self.value.strip())

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and _spelling(key) in map(_spelling, self.value)

    def __getitem__(self, key: str) -> "Field":
        mapping = self._mapping()
        if key in mapping or not mapping:
            return self._child(key, mapping.get(key))
        wanted = _spelling(key)
        return self._child(key, next((mapping[name] for name in mapping if _spelling(name) == wanted), None))

    def error(self, problem: str, hint: str = "Correct that value, or save the file again.") -> TpuctlError:
        return InputError(f"{self.origin}: {self.path or 'the content'} {problem}", hint)

    def expected(self, what: str) -> TpuctlError:
        return self.error(f"should be {what}, not {_shown(self.value)}" if self else f"is missing ({what})")

    def with_value(self, value: Any) -> "Field":
        """A part of this value, such as the port of an address, whose errors name the same place."""
        return type(self)(value, self.origin, self.path)

    def entries(self) -> list[tuple[str, "Field"]]:
        return [(_clean(key), self._child(key, value)) for key, value in self._mapping().items()]

    def texts(self) -> dict[str, str]:
        """A mapping of texts, such as labels, any of which may be empty."""
        return {key: value.optional_text() or "" for key, value in self.entries()}

    def allow_only(self, keys: Iterable[str]) -> None:
        """Refuse unknown keys, and two spellings of one key."""
        known = {_spelling(key): key for key in keys}
        seen = set()
        for key, child in self.entries():
            if _spelling(key) not in known:
                raise child.error("is an unknown key", suggest(key, known.values()))
            if _spelling(key) in seen:
                raise child.error("is a duplicate key", "Keep one of them.")
            seen.add(_spelling(key))

    def items(self, limit: int = MAX_LIST) -> list["Field"]:
        if not self:
            return []
        if not isinstance(self.value, list):
            raise self.expected("a list")
        if len(self.value) > limit:
            raise self.error(f"is past the limit of {limit:,} entries")
        return [type(self)(item, self.origin, f"{self.path}[{index}]") for index, item in enumerate(self.value)]

    def text(self) -> str:
        if not self or type(self.value) not in (str, int):
            raise self.expected("text")
        return _clean(self.value)

    def optional_text(self) -> str | None:
        return self.text() if self else None

    def integer(self, low: int = -_INT64, high: int = _INT64) -> int:
        value = self.value
        is_digits = isinstance(value, str) and re.fullmatch(r"\s*[-+]?[0-9]{1,20}\s*", value)
        if is_digits or (isinstance(value, float) and value.is_integer()):
            value = int(value)
        if type(value) is not int:
            raise self.expected("a whole number")
        if not low <= value <= high:
            raise self.expected(f"at least {low:,}" if value < low else f"at most {high:,}")
        return value

    def integers(self, low: int = -_INT64, high: int = _INT64) -> list[int]:
        return [item.integer(low, high) for item in self.items()]

    def flag(self) -> bool:
        word = str(self.value).strip().lower() if self else "false"
        if word not in _FLAGS:
            raise self.expected("true or false")
        return _FLAGS[word]

    def check_schema(self) -> None:
        """Refuse a document of ours from a format that this version does not know."""
        if self["schema"] and (version := self["schema"].integer()) != SCHEMA:
            raise self["schema"].error(f"is {version}, and this tpuctl reads {SCHEMA}", "Upgrade tpuctl.")

    def _mapping(self) -> dict[Any, Any]:
        if isinstance(self.value, dict):
            return self.value
        if self:
            raise self.expected("a mapping")
        return {}

    def _child(self, key: object, value: Any) -> "Field":
        return type(self)(value, self.origin, f"{self.path}.{key}" if self.path else str(key))
