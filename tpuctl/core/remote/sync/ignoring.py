"""The rules of .gitignore files. Neither git nor a repository is needed.

A rule is asked only about a path itself and never about its parents, since an ignored folder is not entered. That is
how git does it, and libraries that also match parents differ from it on `!folder/`.
"""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

from tpuctl.core.settings import Settings

# A blank line, a comment, or what git never matches: an empty name, or a lone backslash at the end as Windows has it.
_NO_RULE = r"^!?/?$|^#|//|(?<!\\)\\$"


class Rule(NamedTuple):
    """`base` is the folder that it is relative to, with its last slash."""

    base: str
    matches: Callable[[str], bool]
    is_for_folders: bool
    is_exception: bool


def is_ignored(path: str, rules: Sequence[Rule], *, is_folder: bool) -> bool:
    """The last rule that matches decides."""
    for rule in reversed(rules):
        if (is_folder or not rule.is_for_folders) and rule.matches(path.removeprefix(rule.base)):
            return not rule.is_exception
    return False


def rules_in(folder: Path) -> list[Rule]:
    return _read(folder / ".gitignore", folder)


def rules_above(folder: Path, settings: Settings) -> list[Rule]:
    """The user's own, the repository's, and those of the folders between its top and this one."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    rules = _read(Path(settings.config_home, "git/ignore"), top) + _read(top / ".git/info/exclude", top)
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            rules += rules_in(parent)
    # A folder that was asked for by name is wanted, even if it is ignored, as a build's output is.
    return [] if folder != top and is_ignored(str(folder), rules, is_folder=True) else rules


def _read(file: Path, base: Path) -> list[Rule]:
    lines = file.read_text("utf-8-sig", "surrogateescape").split("\n") if file.is_file() else []
    trimmed = (re.sub(r"(?<!\\) +$", "", line) for line in lines)
    return [_rule(line, os.path.join(base, "")) for line in trimmed if not re.search(_NO_RULE, line)]


def _rule(line: str, base: str) -> Rule:
    """A slash before its end ties a pattern to its folder. Any other matches at every depth."""
    pattern = line.removeprefix("!").removesuffix("/")
    anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
    matcher = glob.compile(anchored, flags=glob.GLOBSTAR | glob.DOTGLOB)
    return Rule(base, matcher.match, is_for_folders=line.endswith("/"), is_exception=line.startswith("!"))
