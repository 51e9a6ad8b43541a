"""Copying files from the workers, all at once. scripts/copy.sh has the other end.

Each worker lists what was asked for, and then sends an archive of what is not here yet. After a lost connection, or in
a later call, a large file goes on from the byte where it was. Neither a file that is here already nor a part of one is
trusted before its digest has been compared.
"""

import fnmatch
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, WorkerError, counted, quoted
from tpuctl.core.base.limits import MAX_COPIED_FILES
from tpuctl.core.base.messages import news, warn
from tpuctl.core.files.destination import Destination, Unpacker, checked_path, stays_inside, writing
from tpuctl.core.files.entries import FILE, FOLDER, LINK, Entry, entry_at, file_digest, size_text, some_of
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.runner import STDOUT, CopyResult
from tpuctl.core.ssh.calls import Call, Calls, read_listing, with_list
from tpuctl.core.ssh.shell import Answer

_RESUMED_BYTES = 1 << 20  # a smaller file is sent again


class Item(NamedTuple):
    """A path on a worker, and its `name` here. It is `depth` folders down in what was asked for."""

    path: str
    name: str
    entry: Entry
    depth: int


class _Stream(Answer):
    def __init__(self, take: Callable[[bytes], None]) -> None:
        super().__init__()
        self._take = take
        self.errors = b""

    def on_output(self, stream: int, content: bytes) -> None:
        if stream == STDOUT:
            self._take(content)
        else:
            self.errors = (self.errors + content)[:4096]


class Download:
    """Paths are relative to each rank's one of `folders`. What cannot be read is raised once the rest has come."""

    def __init__(self, calls: Calls, folders: Mapping[int, str]) -> None:
        self._calls, self._folders = calls, folders
        self._problems: list[str] = []
        self._pending: dict[int, dict[str, Item]] = {}
        self._destinations: dict[int, Destination] = {}
        self._done = self._total = 0

    def listed(self, words: Callable[[int], Sequence[str]]) -> dict[int, Answer]:
        answers = self._calls.until_done(partial(self._calls.on_all, words))
        for rank, answer in answers.items():
            if answer.stdout.count(b"\0") > 2 * MAX_COPIED_FILES:
                raise InputError(f"rank {rank} has over {MAX_COPIED_FILES:,} files to copy", "Copy an archive of them.")
            if answer.texts("incomplete"):
                self._problems.append(f"a folder on rank {rank} cannot be read")
        return answers

    def matching(self, pattern: str, name_of: Callable[[str], str]) -> dict[int, list[Item]]:
        """`name_of` gives a match's name here, or "" for a folder of which only the content is wanted."""
        pattern = os.path.join(".", pattern)
        answers = self.listed(lambda rank: ["list_files", self._folders[rank], pattern])
        items: dict[int, list[Item]] = {rank: [] for rank in answers}
        for rank, answer in answers.items():
            top = top_name = None
            for path, found in read_listing(answer.stdout).items():
                if top is None or not path.startswith(top):
                    if not _matches(path, pattern):
                        raise WorkerError(
                            f"rank {rank} sent {quoted(path)}, which was not asked for", "Do not trust it."
                        )
                    top, top_name = os.path.join(path, ""), name_of(path)
                    items[rank].append(Item(path, top_name, found.entry, -1))
                else:
                    rest = checked_path(path[len(top) :])
                    items[rank].append(Item(path, os.path.join(top_name or "", rest), found.entry, rest.count("/")))
        return items

    def run(self, items: Mapping[int, Sequence[Item]], roots: Mapping[int, str], where: str) -> CopyResult:
        """Each rank's `items` go into its one of `roots`. `where` stands for those in messages."""
        self._destinations = {rank: Destination(roots[rank]) for rank in items}
        self._pending = {rank: {each.path: each for each in items[rank] if each.entry.kind == FILE} for rank in items}
        files = sum(map(len, self._pending.values()))
        self._total = sum(item.entry.size for each in self._pending.values() for item in each.values())
        if not (ranks := [rank for rank in items if items[rank]]):
            self._check_is_whole()
            return CopyResult(0, 0)
        news(f"copying {counted(files, 'file')} ({size_text(self._total)}) from {ranks_text(ranks)} to {where}")
        with writing():
            for rank in ranks:
                _check_distinct(items[rank])
                for item in items[rank]:
                    is_folder = item.entry.kind == FOLDER
                    self._destinations[rank].make_folder(item.name if is_folder else os.path.dirname(item.name))
            self._calls.until_done(self._go_on)
            self._make_links(items)  # last, so that nothing is written through one
        self._check_is_whole()
        return CopyResult(files, self._total)

    def _go_on(self) -> None:
        self._pass_over_those_here()
        self._done = self._total - sum(item.entry.size for each in self._pending.values() for item in each.values())
        parts = {
            rank: [item for item in each.values() if self._part_size(rank, item)]
            for rank, each in self._pending.items()
        }
        while resumed := {rank: each.pop() for rank, each in parts.items() if each}:
            self._resume(resumed)
        streams = {rank: self._unpacking(rank) for rank, each in self._pending.items() if each}
        words = {rank: ["send_files", self._folders[rank]] for rank in streams}
        self._make({rank: with_list(words[rank], list(self._pending[rank]), streams[rank]) for rank in streams})
        for rank, stream in streams.items():
            if said := stream.errors.decode(errors="replace").splitlines():
                warn(f"on rank {rank}, {some_of(said)}")
        still_there = self._calls.look_at(self._folders, {rank: each for rank, each in self._pending.items() if each})
        self._problems += [
            f"{some_of(list(each))} on rank {rank} cannot be read" for rank, each in still_there.items() if each
        ]

    def _pass_over_those_here(self) -> None:
        likely = {
            rank: [path for path, item in each.items() if _is_like(entry_at(self._path_of(rank, item)), item.entry)]
            for rank, each in self._pending.items()
        }
        for rank, digests in self._calls.digests(self._folders, likely).items():
            for path in likely[rank]:
                item = self._pending[rank][path]
                if digests.get(path) == file_digest(self._path_of(rank, item), item.entry.size):
                    del self._pending[rank][path]

    def _path_of(self, rank: int, item: Item) -> str:
        return self._destinations[rank].path_of(item.name)

    def _part_size(self, rank: int, item: Item) -> int:
        part = entry_at(self._destinations[rank].part_of(item.name)) if item.entry.size >= _RESUMED_BYTES else None
        return part.size if part and part.kind == FILE and part.size < item.entry.size else 0

    def _resume(self, items: Mapping[int, Item]) -> None:
        """One that cannot be resumed stays pending."""

        def append(rank: int, content: bytes) -> None:
            self._destinations[rank].write(items[rank].name, items[rank].entry, content, is_first=False)
            self._done += len(content)

        calls = {}
        for rank, item in items.items():
            offset = self._part_size(rank, item)
            digest, self._done = file_digest(self._destinations[rank].part_of(item.name), offset), self._done + offset
            words = ["send_rest", self._folders[rank], item.path, str(offset), str(item.entry.size), digest]
            calls[rank] = Call(words, answer=_Stream(partial(append, rank)))
        self._make(calls)
        for rank, item in items.items():
            if (size := os.path.getsize(self._destinations[rank].part_of(item.name))) == item.entry.size:
                self._destinations[rank].finish(item.name, item.entry)
                del self._pending[rank][item.path]
            else:
                self._done -= size

    def _unpacking(self, rank: int) -> _Stream:
        pending = self._pending[rank]
        wanted = {path: (item.name, item.entry) for path, item in pending.items()}
        unpacker = Unpacker(self._destinations[rank], wanted, lambda path: pending.pop(path, None))

        def take(content: bytes) -> None:
            self._done += unpacker.add(content)

        return _Stream(take)

    def _make(self, calls: Mapping[int, Call]) -> None:
        self._calls.make(calls, lambda: self._calls.show_progress(self._done, self._total))

    def _make_links(self, items: Mapping[int, Sequence[Item]]) -> None:
        left_out: dict[str, None] = {}
        for rank, each in items.items():
            for item in each:
                if item.entry.kind == LINK and stays_inside(item.entry.target, item.depth):
                    self._destinations[rank].make_link(item.name, item.entry)
                elif item.entry.kind == LINK:
                    left_out[f"{item.name} -> {item.entry.target}"] = None
        if left_out:
            warn(f"links that lead out of what was copied are left out: {some_of(list(left_out))}")

    def _check_is_whole(self) -> None:
        if self._problems:
            raise WorkerError(f"not all was copied: {some_of(self._problems)}", "Check the permissions there.")


def _is_like(here: Entry | None, there: Entry) -> bool:
    return here is not None and (here.kind, here.size, here.nanoseconds) == (FILE, there.size, there.nanoseconds)


def _check_distinct(items: Sequence[Item]) -> None:
    by_name: dict[str, Item] = {}
    for item in items:
        other = by_name.setdefault(item.name, item)
        if other.path != item.path and not other.entry.kind == item.entry.kind == FOLDER:
            raise InputError(
                f"{other.path} and {item.path} would both be copied to {item.name}", "Copy them one by one."
            )


def _matches(path: str, pattern: str) -> bool:
    """So that a worker cannot answer with another file, such as a .bashrc.

    >>> _matches("./out/a.json", "./out/*.json"), _matches("./.bashrc", "./*"), _matches("./a/b", "./*")
    (True, False, False)
    """
    names, wanted = path.split("/"), pattern.split("/")
    return len(names) == len(wanted) and all(
        name == each or (fnmatch.fnmatchcase(name, each.replace("[^", "[!")) and (name[:1] != "." or each[:1] == "."))
        for name, each in zip(names, wanted, strict=True)
    )
