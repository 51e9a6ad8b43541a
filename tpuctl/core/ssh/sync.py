"""Bringing each worker's working folder up to date. scripts/sync.sh has the other end.

1. The folder is listed here, without what its .gitignore files leave out. Neither git nor a repository is needed.
2. Each worker describes the files that earlier calls copied there.
3. Those that differ from ours in kind, permissions, size or time are packed, once for all workers that need the same.
4. Each worker deletes the files that we no longer have, and unpacks the rest.
"""

import hashlib
import os
import re
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

from tpuctl.core.base.errors import InputError, WorkerError, counted
from tpuctl.core.base.limits import MAX_SYNCED_FILES
from tpuctl.core.base.messages import news, step
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.failures import lost_connection
from tpuctl.core.ssh.pool import ShellPool
from tpuctl.core.ssh.shell import Shell

_CHUNK_BYTES = 1 << 16
_NANOSECONDS = 10**9
# A blank line, a comment, or what git never matches: an empty name, or a lone backslash at the end as Windows has it.
_NO_RULE = r"^!?/?$|^#|//|(?<!\\)\\$"


class _Rule(NamedTuple):
    """`base` is the folder that it is relative to, with its last slash."""

    base: str
    matches: Callable[[str], bool]
    is_for_folders: bool
    is_exception: bool


def _is_ignored(path: str, rules: Sequence[_Rule], *, is_folder: bool) -> bool:
    """The last rule that matches decides.

    A rule is never asked about a path's parents, since an ignored folder is not entered. That is how git does it, and
    libraries that also match parents differ from it on `!folder/`.
    """
    for rule in reversed(rules):
        if (is_folder or not rule.is_for_folders) and rule.matches(path.removeprefix(rule.base)):
            return not rule.is_exception
    return False


def _rules_in(folder: Path) -> list[_Rule]:
    return _read(folder / ".gitignore", folder)


def _rules_above(folder: Path, settings: Settings) -> list[_Rule]:
    """The user's own, the repository's, and those of the folders between its top and this one."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    rules = _read(Path(settings.config_home, "git/ignore"), top) + _read(top / ".git/info/exclude", top)
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            rules += _rules_in(parent)
    # A folder that was asked for by name is wanted, even if it is ignored, as a build's output is.
    return [] if folder != top and _is_ignored(str(folder), rules, is_folder=True) else rules


def _read(file: Path, base: Path) -> list[_Rule]:
    lines = file.read_text("utf-8-sig", "surrogateescape").split("\n") if file.is_file() else []
    trimmed = (re.sub(r"(?<!\\) +$", "", line) for line in lines)
    return [_rule(line, os.path.join(base, "")) for line in trimmed if not re.search(_NO_RULE, line)]


def _rule(line: str, base: str) -> _Rule:
    """A slash before its end ties a pattern to its folder. Any other matches at every depth."""
    pattern = line.removeprefix("!").removesuffix("/")
    anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
    matcher = glob.compile(anchored, flags=glob.GLOBSTAR | glob.DOTGLOB)
    return _Rule(base, matcher.match, is_for_folders=line.endswith("/"), is_exception=line.startswith("!"))


class Entry(NamedTuple):
    """What tells whether a copy is current. A folder's size and time do not, and are 0."""

    mode: int
    size: int
    nanoseconds: int


def _entry_of(mode: int, size: int, nanoseconds: int) -> Entry:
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
        for path, entry in _walk(root, _rules_above(Path(root), settings)):
            tree[path.removeprefix(root)] = entry
            if len(tree) > MAX_SYNCED_FILES:
                cause = f"{folder} is past the limit of {MAX_SYNCED_FILES:,} files"
                raise InputError(cause, "Give a smaller folder, or list the data in a .gitignore.")
    except OSError as error:
        raise _unreadable(error) from None
    return tree


def _unreadable(error: OSError) -> InputError:
    return InputError(f"cannot read {error.filename}: {error.strerror}", "Correct that, or list it in a .gitignore.")


def _walk(folder: str, inherited: Sequence[_Rule]) -> Iterator[tuple[str, Entry]]:
    rules = [*inherited, *_rules_in(Path(folder))]
    for name in sorted(os.listdir(folder)):
        path = folder + name
        status = os.lstat(path)
        is_folder = stat.S_ISDIR(status.st_mode)
        is_copyable = is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        if name != ".git" and is_copyable and not _is_ignored(path, rules, is_folder=is_folder):
            yield path, _entry_of(status.st_mode, status.st_size, status.st_mtime_ns)
            if is_folder:
                yield from _walk(f"{path}/", rules)


class _Update(NamedTuple):
    changed: tuple[str, ...]
    removed: tuple[str, ...]


def copy_tree(pool: ShellPool, shells: Sequence[Shell], folder: str, tree: Mapping[str, Entry], workdir: str) -> None:
    """`tree` describes `folder`."""
    key = hashlib.sha256(os.fsencode(workdir)).hexdigest()[:32]
    for shell in shells:
        shell.call(["list_copied", key, workdir])
    pool.finish(shells, lambda: step("comparing", sum(not each.is_busy for each in shells), len(shells)))
    _check(shells, workdir)
    updates: dict[_Update, list[Shell]] = {}
    for shell in shells:
        update = _update_for(tree, _read_listing(shell.answer.stdout))
        shell.answer.stdout.clear()
        if update.changed or update.removed:
            updates.setdefault(update, []).append(shell)
    manifest, sent_before, total = _listed(tree), sum(shell.bytes_sent for shell in shells), 0
    with tempfile.TemporaryDirectory() as scratch:
        for number, (update, outdated) in enumerate(updates.items()):
            archive, removed = Path(scratch, str(number)), _listed(update.removed)
            _pack(folder, update.changed, tree, archive)
            sizes = len(removed), len(manifest), archive.stat().st_size
            total += sum(sizes) * len(outdated)
            news(_summary(update, tree, sizes[-1], workdir, outdated))
            for shell in outdated:
                shell.call(["update_copy", key, workdir, *sizes], payload=_payload(removed, manifest, archive))

        def show_progress() -> None:
            sent = sum(shell.bytes_sent for shell in shells) - sent_before
            step("copying", min(sent, total), total, "bytes")

        pool.finish(shells, show_progress)
    _check(shells, workdir)


def _check(shells: Sequence[Shell], workdir: str) -> None:
    for shell in shells:
        if shell.answer.status is None:
            raise lost_connection(shell)
        if shell.answer.status:
            reason = shell.recent_errors.partition("\n")[0]
            cause = f"copying to {workdir} failed on {shell.host}: {reason}"
            raise WorkerError(cause, "Check `workdir`; `tpuctl doctor` finds full disks.")


def _read_listing(listing: bytes | bytearray) -> dict[str, Entry]:
    copies = {}
    for line in bytes(listing).split(b"\0")[:-1]:
        mode, size, time, path = line.split(b" ", 3)
        copies[os.fsdecode(path)] = _entry_of(int(mode, 16), int(size), int(time.replace(b".", b"")))
    return copies


def _update_for(tree: Mapping[str, Entry], copies: Mapping[str, Entry]) -> _Update:
    """A changed path is packed with the folders above it, so that tar replaces any link that stands in for one.

    What was seen through such a link is then no longer there, so all that is under a changed folder is changed too.
    """
    changed: set[str] = set()
    for path, entry in tree.items():
        if copies.get(path) != entry or os.path.dirname(path) in changed:
            changed.add(path)
    for path in list(changed):
        while (path := os.path.dirname(path)) and path not in changed:
            changed.add(path)
    # In this order a folder is deleted after what is in it.
    return _Update(tuple(sorted(changed)), tuple(sorted(copies.keys() - tree.keys(), reverse=True)))


def _pack(folder: str, paths: Sequence[str], tree: Mapping[str, Entry], archive: Path) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=1) as packed:
        for number, path in enumerate(paths):
            step("packing", number, len(paths))
            try:
                _add(packed, os.path.join(folder, path), path, tree[path])
            except OSError as error:
                if error.filename:
                    raise _unreadable(error) from None
                if error.errno is None:  # tarfile's own, for a file that shrank
                    raise InputError(f"{path} changed while it was being read", "Try again.") from None
                raise


def _add(packed: tarfile.TarFile, source: str, path: str, entry: Entry) -> None:
    """With the time to the nanosecond, so that a change within the same second is noticed."""
    member = tarfile.TarInfo(path)
    if stat.S_ISDIR(entry.mode):
        status = os.stat(source)
        member.type, member.mode, member.mtime = tarfile.DIRTYPE, 0o700 | status.st_mode & 0o777, int(status.st_mtime)
        packed.addfile(member)
        return
    member.mode = stat.S_IMODE(entry.mode)
    member.pax_headers = {"mtime": "{}.{:09}".format(*divmod(max(0, entry.nanoseconds), _NANOSECONDS))}
    if stat.S_ISLNK(entry.mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(source)
        packed.addfile(member)
        return
    with open(source, "rb") as stream:
        member.size = os.fstat(stream.fileno()).st_size
        packed.addfile(member, stream)


def _payload(removed: bytes, manifest: bytes, archive: Path) -> Iterator[bytes]:
    """The archive is opened for each chunk, so that a thousand workers hold no thousand descriptors."""
    for paths in (removed, manifest):
        yield from (paths[start : start + _CHUNK_BYTES] for start in range(0, len(paths), _CHUNK_BYTES))
    for start in range(0, archive.stat().st_size, _CHUNK_BYTES):
        with archive.open("rb") as stream:
            stream.seek(start)
            chunk = stream.read(_CHUNK_BYTES)
        yield chunk


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _summary(update: _Update, tree: Mapping[str, Entry], size: int, workdir: str, shells: Sequence[Shell]) -> str:
    files = sum(not stat.S_ISDIR(tree[path].mode) for path in update.changed)
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
    deleting = f", and deleting {len(update.removed):,}" if update.removed else ""
    where = workdir if os.path.isabs(workdir) else os.path.normpath(f"~/{workdir}")
    ranks = ranks_text(shell.host.rank for shell in shells)
    return f"copying {counted(files, 'file')} ({amount}) to {where} on {ranks}{deleting}"
