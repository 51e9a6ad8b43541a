"""The files of a folder that are to be copied."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tpuctl.core.errors import InputError
from tpuctl.core.limits import MAX_SYNCED_FILES
from tpuctl.core.remote.sync.ignoring import Rule, is_ignored, rules_above, rules_in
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


def read_tree(folder: str, settings: Settings) -> dict[str, Entry]:
    """By relative path, each folder before what is in it. Links are not followed, and sockets and the like are left."""
    if not os.path.isdir(folder):
        raise InputError(f"`sync` needs a folder, and {folder} is not one", "Check the path.")
    root, tree = os.path.join(os.path.realpath(folder), ""), {}
    try:
        for path, entry in _walk(root, rules_above(Path(root), settings)):
            tree[path.removeprefix(root)] = entry
            if len(tree) > MAX_SYNCED_FILES:
                cause = f"{folder} is past the limit of {MAX_SYNCED_FILES:,} files"
                raise InputError(cause, "Give a smaller folder, or list the data in a .gitignore.")
    except OSError as error:
        raise unreadable(error) from None
    return tree


def unreadable(error: OSError) -> InputError:
    return InputError(f"cannot read {error.filename}: {error.strerror}", "Correct that, or list it in a .gitignore.")


def _walk(folder: str, inherited: Sequence[Rule]) -> Iterator[tuple[str, Entry]]:
    rules = [*inherited, *rules_in(Path(folder))]
    for name in sorted(os.listdir(folder)):
        path = folder + name
        status = os.lstat(path)
        is_folder = stat.S_ISDIR(status.st_mode)
        is_copyable = is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        if name != ".git" and is_copyable and not is_ignored(path, rules, is_folder=is_folder):
            yield path, entry_of(status.st_mode, status.st_size, status.st_mtime_ns)
            if is_folder:
                yield from _walk(f"{path}/", rules)
