"""Copying files to the workers. scripts/copy.sh has the other end.

Small files go in archives, a batch at a time. A large one goes by itself, and after a lost connection goes on from the
byte where it was. Neither a file that is there already nor a part of one is trusted before its digest has been
compared.
"""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.limits import MAX_COPIED_FILES
from tpuctl.core.base.messages import news
from tpuctl.core.files.entries import (
    FILE,
    FOLDER,
    LINK,
    OTHER,
    PART,
    Entry,
    children,
    digest_of,
    entry_at,
    file_digest,
    nul_separated,
    reading,
    size_text,
)
from tpuctl.core.files.packing import Member, chunks_of, content_of, current_entry, pack, time_text
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import CopyResult
from tpuctl.core.ssh.calls import Call, Calls, Found, dotted
from tpuctl.core.ssh.folders import from_home, shown

_LARGE_BYTES, _BATCH_BYTES = 8 << 20, 64 << 20
_IF_UNREADABLE = "Check the path and its permissions."
Sources = dict[str, tuple[str, Entry]]  # by name on the worker, the path here and its entry


def moves_list(paths: Sequence[str]) -> list[str]:
    """Those that do not move in with their folder, with those of one folder together.

    >>> moves_list(["a", "b/c", "d", "d/e", "f"])
    ['a', 'd', 'f', 'b/c']
    """
    sent = set(paths)
    return sorted((path for path in paths if os.path.dirname(path) not in sent), key=os.path.dirname)


@contextmanager
def archive_calls(
    files: Sequence[Member], moves: Sequence[str], folders: Mapping[int, str], *, compresses: bool
) -> Iterator[dict[int, Call]]:
    """For each rank, the call that puts these files in its folder. Their one archive lasts for the block."""
    with tempfile.NamedTemporaryFile() as archive:
        pack(archive.name, files, {"moves": nul_separated(dotted(moves))}, compresses=compresses)
        size, options = os.path.getsize(archive.name), ["--gzip"] if compresses else []
        yield {
            rank: Call(["with_input", size, "receive_files", folder, *options], chunks_of(archive.name, 0, size))
            for rank, folder in folders.items()
        }


def read_sources(paths: Sequence[str]) -> Sources:
    """As they would be named in a folder. A path that ends in a dot stands for what is in it."""
    sources: Sources = {}

    def add(name: str, path: str, entry: Entry) -> None:
        if name in sources and not entry.kind == sources[name][1].kind == FOLDER:
            raise InputError(f"{sources[name][0]} and {path} would both be copied to {name}", "Copy them one by one.")
        sources.update({name: (path, entry)} if name else {})
        if len(sources) > MAX_COPIED_FILES:
            raise InputError(f"{path} is past the limit of {MAX_COPIED_FILES:,} files", "Copy an archive of them.")
        for child, found in children(path) if entry.kind == FOLDER else ():
            add(os.path.join(name, os.path.basename(child)), child, found)

    with reading(_IF_UNREADABLE):
        for path in paths:
            if not (entry := entry_at(path, follows_link=True)) or entry.kind == OTHER:
                raise InputError(f"{path} is not a file or a folder", "Check the path.")
            name = os.path.basename(path.rstrip("/"))
            add("" if name in (".", "..") else name, path, entry)
    return sources


class Upload:
    """As scp does: into `destination` if that is a folder, and else under that name, if there is one source."""

    def __init__(self, calls: Calls, paths: Sequence[str], sources: Sources, destination: str) -> None:
        self._calls, self._sources = calls, sources
        self._destination, self._name = from_home(destination), os.path.basename(paths[0].rstrip("/"))
        self._may_rename = len(paths) == 1 and self._name in sources and not destination.endswith("/")
        self._folders: dict[int, str] = {}
        self._renamed: set[int] = set()
        self._copied: dict[int, set[str]] = {rank: set() for rank in calls.ranks}
        self._digest = cache(file_digest)
        self._done = 0
        self._total = sum(entry.size for _, entry in sources.values()) * len(calls.ranks)

    def run(self) -> CopyResult:
        files = sum(entry.kind != FOLDER for _, entry in self._sources.values())
        size, ranks = self._total // len(self._calls.ranks), self._calls.ranks
        news(
            f"copying {counted(files, 'file')} ({size_text(size)}) to {shown(self._destination)} on {ranks_text(ranks)}"
        )
        with reading(_IF_UNREADABLE):
            self._calls.until_done(self._go_on)
        return CopyResult(files * len(ranks), self._total)

    def _go_on(self) -> None:
        if not self._folders:  # once, since our own copy may make it a folder
            for rank, answer in self._calls.on_all(lambda _: ["tell_if_folder", self._destination]).items():
                self._renamed.update([rank] if self._may_rename and not answer.texts("folder") else [])
                self._folders[rank] = (
                    os.path.dirname(self._destination) or "." if rank in self._renamed else self._destination
                )
        offsets = self._survey()
        self._done = self._total - sum(
            self._sources[name][1].size - offset for each in offsets.values() for name, offset in each.items()
        )
        alike: dict[tuple[bool, tuple[str, ...]], list[int]] = {}
        for rank, each in offsets.items():
            small = tuple(name for name in each if self._sources[name][1].size < _LARGE_BYTES)
            alike.setdefault((rank in self._renamed, small), []).append(rank)
        for (_, small), ranks in alike.items():
            for batch in self._batches(small):
                self._send_batch(batch, ranks)
        for name, (_, entry) in self._sources.items():
            if entry.size >= _LARGE_BYTES:
                self._send_large(name, {rank: each[name] for rank, each in offsets.items() if name in each})

    def _survey(self) -> dict[int, dict[str, int]]:
        """For each rank, the names that it lacks, and how many bytes of each it has."""
        names = {rank: [name for name in self._sources if name not in copied] for rank, copied in self._copied.items()}
        paths = {rank: [path for name in names[rank] for path in self._paths(rank, name)] for rank in names}
        found = self._calls.look_at(self._folders, paths)
        likely = {rank: dict(self._likely(rank, names[rank], found[rank])) for rank in names}
        digests = self._calls.digests(self._folders, {rank: dotted(each) for rank, each in likely.items()})
        offsets: dict[int, dict[str, int]] = {}
        for rank in names:
            offsets[rank] = dict.fromkeys(names[rank], 0)
            for name in names[rank]:
                there = found[rank].get(self._paths(rank, name)[0])
                if there and there.entry.kind not in (FILE, FOLDER, LINK):
                    raise InputError(
                        f"{name} would take the place of a device or a pipe on rank {rank}", "Give a file."
                    )
                if self._sources[name][1].kind == FOLDER and there and there.entry.kind in (FOLDER, LINK):
                    del offsets[rank][name]
            for path, name in likely[rank].items():
                size = found[rank][path].entry.size
                if name in offsets[rank] and digests[rank].get(f"./{path}") == self._digest(
                    self._sources[name][0], size
                ):
                    offsets[rank][name] = size
                    if path == self._paths(rank, name)[0]:
                        del offsets[rank][name]
                        self._copied[rank].add(name)
        return offsets

    def _likely(self, rank: int, names: Sequence[str], found: dict[str, Found]) -> Iterator[tuple[str, str]]:
        """Each path there that looks like a copy or the start of one, with its source's name."""
        for name in names:
            (whole, *parts), entry = self._paths(rank, name), self._sources[name][1]
            if entry.kind == FILE and whole in found and found[whole].entry == entry:
                yield whole, name
            yield from ((part, name) for part in parts if part in found and found[part].entry.size <= entry.size)

    def _paths(self, rank: int, name: str) -> list[str]:
        """Its own there, and for a large file that of its part. Workers may share a disk."""
        path = os.path.basename(self._destination) + name[len(self._name) :] if rank in self._renamed else name
        if self._sources[name][1].size < _LARGE_BYTES:
            return [path]
        part = digest_of(os.fsencode(f"{self._calls.host(rank).name}/{path}"))
        return [path, os.path.join(os.path.dirname(path), PART + part)]

    def _batches(self, names: Sequence[str]) -> Iterator[list[str]]:
        batch, size = [], 0
        for name in names:
            batch.append(name)
            if (size := size + self._sources[name][1].size) >= _BATCH_BYTES or name == names[-1]:
                yield batch
                batch, size = [], 0

    def _send_batch(self, names: Sequence[str], ranks: Sequence[int]) -> None:
        files = [Member(self._paths(ranks[0], name)[0], *self._sources[name]) for name in names]
        moves = moves_list([each.name for each in files])
        with archive_calls(files, moves, {rank: self._folders[rank] for rank in ranks}, compresses=False) as calls:
            self._send(calls, names, sum(each.entry.size for each in files) * len(ranks))

    def _send_large(self, name: str, offsets: dict[int, int]) -> None:
        (source, listed), calls = self._sources[name], {}
        if (entry := current_entry(source)) != listed:
            offsets = dict.fromkeys(offsets, 0)
        for rank, offset in offsets.items():
            about = [str(offset), str(entry.size), f"{entry.permissions:o}", time_text(entry.nanoseconds)]
            words = ["receive_file", self._folders[rank], *dotted(self._paths(rank, name)), *about]
            calls[rank] = Call(words, content_of(source, entry, offset))
        self._send(calls, [name], sum(entry.size - offset for offset in offsets.values()))

    def _send(self, calls: dict[int, Call], names: Sequence[str], size: int) -> None:
        before = self._calls.bytes_sent
        self._calls.make(
            calls,
            lambda: self._calls.show_progress(self._done + min(size, self._calls.bytes_sent - before), self._total),
        )
        self._done += size
        for rank in calls:
            self._copied[rank].update(names)
