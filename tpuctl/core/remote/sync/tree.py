"""The files of a folder that git would not ignore. Neither git nor a repository is needed."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from tpuctl.core.errors import InputError
from tpuctl.core.limits import MAX_SYNCED_FILES
from tpuctl.core.settings import Settings


class Entry(NamedTuple):
    """What tells whether a copy is current. A folder's size and time do not, and are 0."""

    mode: int
    size: int
    nanoseconds: int


def entry_of(mode: int, size: int, nanoseconds: int) -> Entry:
    if stat.S_ISDIR(mode):
        return Entry(stat.S_IFDIR, 0, 0)
    permissions = mode & 0o777 if stat.S_ISREG(mode) else 0
    return Entry(stat.S_IFMT(mode) | permissions, size, nanoseconds)


class _Rules(NamedTuple):
    """One file's patterns, and the folder that they are relative to, with its last slash."""

    base: str
    spec: GitIgnoreSpec


def read_tree(folder: str, settings: Settings) -> dict[str, Entry]:
    """By relative path, each folder before what is in it. Links are not followed, and sockets and the like are left."""
    if not os.path.isdir(folder):
        raise InputError(f"`sync` needs a folder, and {folder} is not one", "Check the path.")
    root, tree = os.path.join(os.path.realpath(folder), ""), {}
    try:
        for path, entry in _walk(root, _rules_above(Path(root), settings)):
            tree[path.removeprefix(root)] = entry
            if len(tree) > MAX_SYNCED_FILES:
                cause = f"{folder} is past the limit of {MAX_SYNCED_FILES:,} files"
                raise InputError(cause, "Give a smaller folder, or list the data in a .gitignore.")
    except OSError as error:
        raise unreadable(error) from None
    return tree


def unreadable(error: OSError) -> InputError:
    return InputError(f"cannot read {error.filename}: {error.strerror}", "Correct that, or list it in a .gitignore.")


def _walk(folder: str, inherited: Sequence[_Rules]) -> Iterator[tuple[str, Entry]]:
    rules = [*inherited, *_read_rules(Path(folder), Path(folder, ".gitignore"))]
    for name in sorted(os.listdir(folder)):
        path = folder + name
        status = os.lstat(path)
        is_folder = stat.S_ISDIR(status.st_mode)
        is_copyable = is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        if name != ".git" and is_copyable and not _is_ignored(f"{path}/" if is_folder else path, rules):
            yield path, entry_of(status.st_mode, status.st_size, status.st_mtime_ns)
            if is_folder:
                yield from _walk(f"{path}/", rules)


def _is_ignored(path: str, rules: Sequence[_Rules]) -> bool:
    """The nearest file that has a word on it decides."""
    verdicts = (each.spec.check_file(path.removeprefix(each.base)).include for each in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _rules_above(folder: Path, settings: Settings) -> list[_Rules]:
    """The user's own, the repository's, and those of the folders between its top and this one."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    rules = _read_rules(top, Path(settings.config_home, "git/ignore")) + _read_rules(top, top / ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            rules += _read_rules(parent, parent / ".gitignore")
    # A folder that was asked for by name is wanted, even if it is ignored, as a build's output is.
    return [] if folder != top and _is_ignored(f"{folder}/", rules) else rules


def _read_rules(base: Path, file: Path) -> list[_Rules]:
    if not file.is_file():
        return []
    try:
        spec = GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "surrogateescape").split("\n"))
    except ValueError as error:
        raise InputError(f"{file} has a pattern that cannot be read: {error}", "Correct it.") from None
    return [_Rules(os.path.join(base, ""), spec)]
