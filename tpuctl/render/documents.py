"""JSON and YAML, laid out with one record on each line so that they read and diff well.

A *record* is a mapping in a list, such as one device or one worker.
"""

import json
from typing import Any

from tpuctl.core.base.frozen import FrozenDict

_LONGEST_INLINE = 100  # characters; a longer mapping that is no record gets a line for each key
_RECORDS_SAMPLED = 64  # to tell whether those of a list hold further records


def to_json(document: Any) -> str:
    return _laid_out(document, "", is_opened=True) + "\n"


def to_yaml(document: Any) -> str:
    import yaml

    base: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    dumper: Any = type("Dumper", (base,), {"ignore_aliases": lambda self, data: True})
    dumper.add_representer(FrozenDict, dumper.represent_dict)
    return str(yaml.dump(document, Dumper=dumper, sort_keys=False, default_flow_style=None, width=2**30))


def _is_records(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and bool(value) and isinstance(value[0], dict)


def _holds_records(value: Any) -> bool:
    return _is_records(value) or (isinstance(value, dict) and any(map(_holds_records, value.values())))


def _laid_out(value: Any, indent: str, *, is_opened: bool = False) -> str:
    """A mapping that `is_opened` gets a line for each key however short it is."""
    inner = indent + "  "
    if _is_records(value):
        if any(map(_holds_records, value[:_RECORDS_SAMPLED])):
            parts = [_laid_out(record, inner, is_opened=True) for record in value]
        else:
            parts = [json.dumps(record) for record in value]
    elif isinstance(value, dict) and (is_opened or _holds_records(value) or len(json.dumps(value)) > _LONGEST_INLINE):
        parts = [f"{json.dumps(key)}: {_laid_out(child, inner)}" for key, child in value.items()]
    else:
        return json.dumps(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{closing}"
