"""JSON and YAML, laid out with a record a line so that they read and diff well."""

import json
from typing import Any

SCHEMA = 1
_LINE = 100


def to_json(document: Any) -> str:
    return _laid_out(document, "", top=True) + "\n"


def to_yaml(document: Any) -> str:
    import yaml

    base: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    dumper = type("Dumper", (base,), {"ignore_aliases": lambda self, data: True})
    return str(yaml.dump(document, Dumper=dumper, sort_keys=False, default_flow_style=None, width=2**30))


def _is_records(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and bool(value) and isinstance(value[0], dict)


def _holds_records(value: Any) -> bool:
    return _is_records(value) or (isinstance(value, dict) and any(map(_holds_records, value.values())))


def _laid_out(value: Any, indent: str, *, top: bool = False) -> str:
    inner = indent + "  "
    if _is_records(value):
        nested = any(map(_holds_records, value[:64]))
        parts = [_laid_out(record, inner, top=True) if nested else json.dumps(record) for record in value]
    elif isinstance(value, dict) and (top or _holds_records(value) or len(json.dumps(value)) > _LINE):
        parts = [f"{json.dumps(key)}: {_laid_out(child, inner)}" for key, child in value.items()]
    else:
        return json.dumps(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{closing}"
