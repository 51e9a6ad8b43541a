"""A YAML reader without the surprises: scalars stay text (`010`, `no`), keys are unique, and aliases are bounded."""

import re
from typing import Any, ClassVar

import yaml

from tpuctl.core.base.errors import quoted
from tpuctl.core.base.limits import MAX_ALIASED_VALUES, MAX_NESTING, MAX_YAML_VALUES
from tpuctl.core.inputs import ODD_SPACE

_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_IMPLICIT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_ODD_SPACE_IN_SYNTAX = rf"[ -]*(?:[\w.-]+:)?{ODD_SPACE}"
_HARD_TO_SEE = {
    "\t": "there is a tab on or before that line, and YAML is indented with spaces, not tabs",
    ODD_SPACE: "there is a no-break space on or before that line",
    "```": "remove the Markdown fence",
}


class _Loader(_SafeLoader):  # type: ignore[misc]
    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _IMPLICIT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _TypedLoader(_SafeLoader):  # type: ignore[misc]
    """As kubectl reads YAML: with numbers and truth values, and with dates as text."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith((":timestamp", ":value"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def parse_yaml(text: str, *, is_typed: bool = False) -> list[Any]:
    """Every document in `text`. Raises ValueError, or RecursionError past the nesting limit."""
    try:
        _check_events(text)
        return list(yaml.load_all(text, _TypedLoader if is_typed else _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        nearby = "\n".join(text.splitlines()[max(0, line - 1) : line + 1])
        # The lines themselves are not quoted: a node's metadata may hold secrets.
        causes = "".join(f"; {cause}" for sign, cause in _HARD_TO_SEE.items() if re.search(sign, nearby))
        raise ValueError(f"not valid YAML on line {line + 1}: {error.problem}{causes}") from None
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # the last two come from explicit tags
        raise ValueError(f"not valid YAML: {str(error).splitlines()[0]}") from None


class _Collection:
    """A mapping or sequence whose end has not been read yet."""

    def __init__(self, start: yaml.CollectionStartEvent, values_before: int) -> None:
        self.anchor = start.anchor
        self.values_before = values_before
        self.is_mapping = isinstance(start, yaml.MappingStartEvent)
        self.is_flow = start.flow_style
        self.children = 0
        self.keys: set[str] = set()

    def add(self, event: yaml.Event) -> None:
        if self.is_mapping and self.children % 2 == 0 and isinstance(event, yaml.ScalarEvent):
            if event.value in self.keys:
                line = event.start_mark.line + 1 if event.start_mark else "?"
                raise ValueError(f"duplicate key {quoted(event.value)} on line {line}; keep one of them")
            self.keys.add(event.value)
        self.children += 1


def _lines_with_odd_spaces(text: str) -> set[int]:
    """Those that have one in their indentation, after a dash or after a key. To YAML it is a letter."""
    if text.isascii():
        return set()
    return {number for number, line in enumerate(text.split("\n")) if re.match(_ODD_SPACE_IN_SYNTAX, line)}


def _check_spaces(scalar: yaml.ScalarEvent, odd_lines: set[int], *, is_in_flow: bool) -> None:
    """Only a plain scalar can have swallowed one. In a quoted or a block scalar, it is part of the text."""
    assert scalar.start_mark and scalar.end_mark
    lines = range(scalar.start_mark.line, scalar.end_mark.line + 1)
    swallowed = [line for line in lines if line in odd_lines and re.search(ODD_SPACE, scalar.value)]
    hides_syntax = re.match(rf"""{ODD_SPACE}\s*["'[{{]""", scalar.value)
    if swallowed or hides_syntax or (is_in_flow and re.search(f":{ODD_SPACE}", scalar.value)):
        line = (swallowed or lines)[0] + 1
        raise ValueError(f"line {line} has a no-break space where YAML needs a plain one; replace it")


def _check_events(text: str) -> None:
    """Walk the event stream, which builds nothing, so that a bad file is refused before it can expand."""
    opened: list[_Collection] = []
    anchor_sizes: dict[str | None, int] = {}
    values = aliased = 0
    odd_lines = _lines_with_odd_spaces(text)
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            anchor_sizes[closed.anchor] = values + aliased - closed.values_before
        elif isinstance(event, yaml.NodeEvent):
            if isinstance(event, yaml.ScalarEvent) and not event.style and not event.value.isascii():
                _check_spaces(event, odd_lines, is_in_flow=bool(opened and opened[-1].is_flow))
            if opened:
                opened[-1].add(event)
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append(_Collection(event, values + aliased))
                anchor_sizes[event.anchor] = MAX_ALIASED_VALUES + 1  # an alias from inside would never end
                if len(opened) > MAX_NESTING:
                    raise RecursionError
            elif isinstance(event, yaml.AliasEvent):
                aliased += anchor_sizes.get(event.anchor, 1)
                if aliased > MAX_ALIASED_VALUES:
                    raise ValueError(f"YAML aliases expand to more than {MAX_ALIASED_VALUES:,} values")
            values += 1
            if values > MAX_YAML_VALUES:
                raise ValueError(f"past the limit of {MAX_YAML_VALUES:,} YAML values; JSON may have more")
