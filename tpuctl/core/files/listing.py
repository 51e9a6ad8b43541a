"""Which of a folder's files are synced: what git says belongs to it, or outside a repository, what no rule ignores."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tpuctl.core.base.errors import InputError
from tpuctl.core.base.limits import MAX_SYNCED_FILES
from tpuctl.core.files.entries import A_FOLDER, FOLDER, OTHER, Entry, Tree, children, entry_at, reading
from tpuctl.core.files.ignore_rules import Rule, is_ignored, read_rules
from tpuctl.core.settings import Settings

IF_UNREADABLE = "Correct that, or list it in a .gitignore."
# A hook sets these, and they would point git at its own repository from any other.
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
Found = Iterator[tuple[str, Entry]]  # absolute paths, with each folder before what is in it


def read_tree(folder: str, settings: Settings) -> Tree:
    """Links are not followed."""
    if not os.path.isdir(folder):
        raise InputError(f"`sync` needs a folder, and {folder} is not one", "Check the path.")
    root, tree = os.path.realpath(folder), {}
    start = len(os.path.join(root, ""))
    with reading(IF_UNREADABLE):
        for path, entry in _Lister(settings).within(root):
            tree[path[start:]] = entry
            if len(tree) > MAX_SYNCED_FILES:
                cause = f"{folder} is past the limit of {MAX_SYNCED_FILES:,} files"
                raise InputError(cause, "Give a smaller folder, or list the data in a .gitignore.")
    return tree


def _has_repository(folder: str | Path) -> bool:
    """A worktree's and a submodule's .git is a file."""
    return os.path.isfile(f"{folder}/.git") or os.path.exists(f"{folder}/.git/HEAD")


class _NoRepositoryError(Exception):
    """Its .git leads nowhere, as in a copy of a worktree."""


class _Lister:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._program = shutil.which("git", path=settings.variable("PATH"))
        variables = settings.child_environment().items()
        self._variables = {name: value for name, value in variables if name not in _OF_ONE_REPOSITORY}
        self._variables["LC_ALL"] = "C"  # for the words of its errors

    def within(self, folder: str) -> Found:
        """A folder that is asked for by name is wanted even if its repository ignores it, as a build's output is."""
        with suppress(_NoRepositoryError):
            if any(map(_has_repository, (Path(folder), *Path(folder).parents))):
                files = self._git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
                if files or _has_repository(folder) or not self._ignored(folder, [folder]):
                    return self._from_git(folder, files)
        named = self._git("/", "config", "-z", "--path", "core.excludesFile") if self._program else []
        users_own = Path(folder, named[0]) if named else Path(self._settings.config_home, "git/ignore")
        return self._walk(folder, read_rules(users_own, folder))

    def _walk(self, folder: str, inherited: Sequence[Rule]) -> Found:
        rules = [*inherited, *read_rules(Path(folder, ".gitignore"), folder)]
        for path, entry in children(folder):
            if not path.endswith("/.git") and not is_ignored(path, rules, is_folder=entry.kind == FOLDER):
                yield path, entry
                if entry.kind == FOLDER and _has_repository(path):
                    yield from _unignored(self.within(path), path, rules)
                elif entry.kind == FOLDER:
                    yield from self._walk(path, rules)

    def _from_git(self, root: str, files: Sequence[str]) -> Found:
        """git names no folder, and a job may need one that is empty. So we go down a level at a time, and ask."""
        listed: dict[str, list[str]] = {}  # by their folder
        for path in files:
            folder, _, name = f"{root}/{path.removesuffix('/')}".rpartition("/")
            while name and folder.startswith(root):
                is_known = folder in listed
                listed.setdefault(folder, []).append(name)
                folder, _, name = ("", "", "") if is_known else folder.rpartition("/")
        level = [root]
        while level:
            below, unlisted = [], []
            for folder in level:
                names = dict.fromkeys(listed.get(folder, ()))  # a file in a conflict is listed thrice
                with os.scandir(folder) as items:
                    folders = (each for each in items if each.is_dir(follow_symlinks=False))
                    unlisted += sorted(each.path for each in folders if each.name not in names and each.name != ".git")
                for name in names:
                    if (entry := entry_at(path := f"{folder}/{name}")) and entry.kind != OTHER:
                        yield path, entry
                        below += [path] if entry.kind == FOLDER else []
            ignored = self._ignored(root, unlisted)
            empty = [path for path in unlisted if path not in ignored]
            yield from ((path, A_FOLDER) for path in empty)
            level = [path for path in below + empty if not _has_repository(path)]
            for path in filter(_has_repository, below):
                yield from self.within(path)

    def _ignored(self, root: str, folders: Sequence[str]) -> set[str]:
        """The index is not asked, since it takes what is in a submodule's folder for an error."""
        asked = [os.path.join(".", os.path.relpath(each, root)) for each in folders]
        found = self._git(root, "check-ignore", "-z", "--stdin", "--no-index", given=asked) if asked else []
        return {os.path.normpath(os.path.join(root, each)) for each in found}

    def _git(self, folder: str, *words: str, given: Iterable[str] = ()) -> list[str]:
        """Nothing is guessed where git does not answer, since a guess could copy a secret."""
        if not self._program:
            cause = f"{folder} is in a git repository, and git is not installed to say which files belong to it"
            raise InputError(cause, "Install git, or give `sync` a copy that has no .git.")
        content = b"".join(os.fsencode(each) + b"\0" for each in given)
        done = subprocess.run(
            [self._program, "-C", folder, *words], input=content, capture_output=True, env=self._variables
        )
        if done.returncode not in (0, 1):  # 1 says that nothing was found
            said = " ".join(done.stderr.decode(errors="replace").split())
            if "not a git repository" in said:
                raise _NoRepositoryError
            raise InputError(f"git cannot list the files of {folder}: {said}", "Correct that, or sync a copy.")
        return os.fsdecode(done.stdout).split("\0")[:-1]


def _unignored(found: Found, top: str, rules: Sequence[Rule]) -> Found:
    """For a repository in a plain folder, whose rules count there too."""
    entered = {top}
    for path, entry in found:
        if os.path.dirname(path) in entered and not is_ignored(path, rules, is_folder=entry.kind == FOLDER):
            entered.update([path] if entry.kind == FOLDER else [])
            yield path, entry
