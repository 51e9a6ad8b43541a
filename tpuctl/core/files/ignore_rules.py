"""The rules of .gitignore files, for a folder that no repository has. They need no git."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# A blank line, a comment, or what git never matches: an empty name, or a lone backslash at the end as Windows has it.
_NO_RULE = r"^!?/?$|^#|//|(?<!\\)\\$"


class Rule(NamedTuple):
    """`base` is the folder that it is relative to, with its last slash."""

    base: str
    matches: Callable[[str], bool]
    is_for_folders: bool
    is_exception: bool


def is_ignored(path: str, rules: Sequence[Rule], *, is_folder: bool) -> bool:
    """The last rule that matches decides.

    A rule is never asked about a path's parents, since an ignored folder is not entered. That is how git does it, and
    libraries that also match parents differ from it on `!folder/`.
    """
    for rule in reversed(rules):
        if (is_folder or not rule.is_for_folders) and rule.matches(path.removeprefix(rule.base)):
            return not rule.is_exception
    return False


def read_rules(file: Path, base: str) -> list[Rule]:
    lines = file.read_text("utf-8-sig", "surrogateescape").split("\n") if file.is_file() else []
    trimmed = (re.sub(r"(?<!\\) +$", "", line) for line in lines)
    return [_rule(line, os.path.join(base, "")) for line in trimmed if not re.search(_NO_RULE, line)]


def _rule(line: str, base: str) -> Rule:
    """A slash before its end ties a pattern to its folder. Any other matches at every depth."""
    from wcmatch import glob  # slow to import

    pattern = line.removeprefix("!").removesuffix("/")
    anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
    matcher = glob.compile(anchored, flags=glob.GLOBSTAR | glob.DOTGLOB)
    return Rule(base, matcher.match, is_for_folders=line.endswith("/"), is_exception=line.startswith("!"))
