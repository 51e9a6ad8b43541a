"""Bringing each worker's working folder up to date. scripts/sync.sh has the other end.

1. Each worker describes the files that earlier calls copied there.
2. Those that differ from ours in kind, permissions, size or time are packed, once for all workers that need the same.
3. Each worker deletes the files that we no longer have, and unpacks the rest.
"""

import hashlib
import os
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tpuctl.core.errors import InputError, WorkerError, counted
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ranks import ranks_text
from tpuctl.core.remote.ssh.failures import lost_connection
from tpuctl.core.remote.ssh.shell import Shell
from tpuctl.core.remote.ssh.switchboard import Switchboard
from tpuctl.core.remote.sync.tree import Entry, entry_of, unreadable

_CHUNK_BYTES = 1 << 16
_NANOSECONDS = 10**9


class _Update(NamedTuple):
    changed: tuple[str, ...]
    removed: tuple[str, ...]


def copy_tree(
    board: Switchboard,
    shells: Sequence[Shell],
    folder: str,
    tree: Mapping[str, Entry],
    workdir: str,
    listener: JobListener,
) -> None:
    """`tree` describes `folder`."""
    key = hashlib.sha256(os.fsencode(workdir)).hexdigest()[:32]
    for shell in shells:
        shell.call(["list_copied", key, workdir])
    board.finish(shells, lambda: listener.progress("comparing", sum(not each.is_busy for each in shells), len(shells)))
    _check(shells, workdir)
    updates: dict[_Update, list[Shell]] = {}
    for shell in shells:
        update = _update_for(tree, _read_listing(shell.answer.stdout))
        shell.answer.stdout.clear()
        if update.changed or update.removed:
            updates.setdefault(update, []).append(shell)
    manifest, sent_before, total = _listed(tree), sum(shell.bytes_sent for shell in shells), 0
    with tempfile.TemporaryDirectory() as scratch:
        for number, (update, needy) in enumerate(updates.items()):
            archive, removed = Path(scratch, str(number)), _listed(update.removed)
            _pack(folder, update.changed, tree, archive, listener)
            sizes = len(removed), len(manifest), archive.stat().st_size
            total += sum(sizes) * len(needy)
            listener.news(_news(update, tree, sizes[-1], workdir, needy))
            for shell in needy:
                shell.call(["update_copy", key, workdir, *sizes], payload=_payload(removed, manifest, archive))

        def show_progress() -> None:
            sent = sum(shell.bytes_sent for shell in shells) - sent_before
            listener.progress("copying", min(sent, total), total, in_bytes=True)

        board.finish(shells, show_progress)
    _check(shells, workdir)


def _check(shells: Sequence[Shell], workdir: str) -> None:
    for shell in shells:
        if shell.answer.status is None:
            raise lost_connection(shell)
        if shell.answer.status:
            reason = shell.recent_errors.partition("\n")[0]
            cause = f"copying to {workdir} failed on {shell.machine}: {reason}"
            raise WorkerError(cause, "Check `workdir`; `tpuctl doctor` finds full disks.")


def _read_listing(listing: bytes | bytearray) -> dict[str, Entry]:
    copies = {}
    for line in bytes(listing).split(b"\0")[:-1]:
        mode, size, time, path = line.split(b" ", 3)
        copies[os.fsdecode(path)] = entry_of(int(mode, 16), int(size), int(time.replace(b".", b"")))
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


def _pack(folder: str, paths: Sequence[str], tree: Mapping[str, Entry], archive: Path, listener: JobListener) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=1) as packed:
        for number, path in enumerate(paths):
            listener.progress("packing", number, len(paths))
            try:
                _add(packed, os.path.join(folder, path), path, tree[path])
            except OSError as error:
                if error.filename:
                    raise unreadable(error) from None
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


def _news(update: _Update, tree: Mapping[str, Entry], size: int, workdir: str, shells: Sequence[Shell]) -> str:
    files = sum(not stat.S_ISDIR(tree[path].mode) for path in update.changed)
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"
    deleting = f", and deleting {len(update.removed):,}" if update.removed else ""
    where = workdir if os.path.isabs(workdir) else os.path.normpath(f"~/{workdir}")
    ranks = ranks_text(shell.machine.rank for shell in shells)
    return f"copying {counted(files, 'file')} ({amount}) to {where} on {ranks}{deleting}"
