"""Bringing each worker's working folder up to date. scripts/sync.sh has the other end.

1. Each worker names the paths that differ from its manifest, which is fetched from one of those that have the same.
2. It describes those paths and the ones that have changed here, and gives digests where sizes do not settle it.
3. The three versions are compared, and what is to be sent is packed, once for all workers that need the same.
4. Each worker unpacks that beside its files, checks that nothing has changed since step 2, and renames it into place.
"""

import gzip
import math
import os
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from tpuctl.core.base.deadline import Backoff, Deadline
from tpuctl.core.base.errors import WorkerError, command, counted
from tpuctl.core.base.messages import news, step, warn
from tpuctl.core.files.comparison import Copied, Update, Version, compare
from tpuctl.core.files.entries import (
    FILE,
    FOLDER,
    Entry,
    digest_of,
    file_digest,
    nul_separated,
    parents,
    reading,
    size_text,
    some_of,
)
from tpuctl.core.files.listing import IF_UNREADABLE
from tpuctl.core.files.packing import ChangedError, Member, chunks_of, current_entry, pack
from tpuctl.core.files.selection import SyncedFolder
from tpuctl.core.jobs.model import InUseError
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.jobs.request import JobRequest
from tpuctl.core.jobs.runner import SyncPlan
from tpuctl.core.ssh.calls import Call, Calls, Found, dotted, read_time
from tpuctl.core.ssh.folders import key_of, shown, usual_folder
from tpuctl.core.ssh.manifest import from_format_1, manifest_lines, read_manifest
from tpuctl.core.ssh.uploads import moves_list

_TRIES, _PAUSES = 4, Backoff(first=0.1, growth=2, longest=1)  # each of which a change here or there may spoil
_LONGEST_NAME = 200  # in bytes, so that a suffix fits


@dataclass
class _Worker:
    folder: str
    manifest: str  # its digest
    job: str | None  # that is running there
    earlier: list[str] = field(default_factory=list)  # the paths and times of a manifest of format 1
    synced_at: tuple[int, int] = (0, 0)
    found: dict[str, Found] = field(default_factory=dict)
    update: Update = field(default_factory=Update)


def sync(calls: Calls, source: SyncedFolder, folders: Mapping[int, str]) -> None:
    """It begins again after a lost connection, and after an edit here in its midst."""

    def attempt() -> None:
        calls.until_done(lambda: Sync(calls, source.path, source.take_listing(), folders).apply())

    Deadline(math.inf).retry(attempt, _PAUSES, lambda error, tries: isinstance(error, ChangedError) and tries < _TRIES)


class Sync:
    """`tree` describes the folder `source`, and `folders` has each rank's copy."""

    def __init__(self, calls: Calls, source: str, tree: Mapping[str, Entry], folders: Mapping[int, str]) -> None:
        self._calls, self._source, self._tree, self._folders = calls, source, tree, folders
        self._here = cache(self._read_version)
        self._stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())

    def plans(self) -> tuple[SyncPlan, ...]:
        """It changes nothing."""
        ranks_by_plan: dict[SyncPlan, list[int]] = {}
        workers = self._compare(self._calls.ranks)
        for rank, worker in workers.items():
            update = worker.update
            files = (self._files(worker, each) for each in (update.send, update.set_aside, update.delete))
            ranks_by_plan.setdefault(SyncPlan((), shown(worker.folder), tuple(update.keep), *files), []).append(rank)
        if error := _in_use(workers):
            warn(str(error))
        return tuple(plan._replace(ranks=tuple(ranks)) for plan, ranks in ranks_by_plan.items())

    def apply(self) -> None:
        ranks = self._calls.ranks
        for _ in range(_TRIES):
            workers = self._compare(ranks)
            if error := _in_use(workers):
                raise error
            ranks = list(reasons := self._update(workers))
            _say(
                "what changed only on {ranks} stays: {names}",
                {rank: worker.update.keep for rank, worker in workers.items() if rank not in ranks},
            )
            if not ranks:
                return
        cause = f"copying failed on {self._calls.host(ranks[0])}: {reasons[ranks[0]]}"
        raise WorkerError(cause, "Check the permissions there, and stop whatever else writes those files.")

    def _compare(self, ranks: Sequence[int]) -> dict[int, _Worker]:
        step("comparing")
        workers, drifted = self._list_copied(ranks)
        manifests = self._manifests(workers)
        changes = {digest: self._changes_since(copied) for digest, copied in manifests.items()}
        paths = {}
        for rank, worker in workers.items():
            doubtful = {*changes[worker.manifest][0], *drifted[rank], *worker.earlier}
            paths[rank] = doubtful.union(*map(parents, doubtful))
        found = self._calls.look_at(self._folders, {rank: each for rank, each in paths.items() if each})
        unsettled = {}
        for rank, worker in workers.items():
            worker.found, copied = found.get(rank, {}), manifests[worker.manifest]
            unsettled[rank] = dotted(path for path in worker.found if self._needs_digest(path, worker, copied))
        digests = self._calls.digests(self._folders, unsettled)
        for rank, worker in workers.items():
            there = {
                path: _version(each.entry, digests[rank].get(f"./{path}", "")) for path, each in worker.found.items()
            }
            copied = dict(manifests[worker.manifest]) if worker.earlier else manifests[worker.manifest]
            here = {path: self._known_version(path, copied.get(path)) for path in paths[rank]}
            for path in worker.earlier:
                if record := from_format_1(here[path], there.get(path), worker.found.get(path), worker.synced_at):
                    copied[path] = record
            worker.update = update = compare(here, there, copied)
            if worker.job and update.is_only_restoring:  # the job may have deleted them on purpose
                worker.update = Update(keep=update.keep)
            else:
                migrated = {path: copied[path] for path in worker.earlier if path in copied}
                update.records = {**migrated, **changes[worker.manifest][1], **update.records}
        return workers

    def _list_copied(self, ranks: Sequence[int]) -> tuple[dict[int, _Worker], dict[int, list[str]]]:
        """And each rank's paths that are not as its manifest says."""
        folders, workers, drifted = self._folders, {}, {}
        answers = self._calls.make(
            {rank: Call(["list_copied", folders[rank], key_of(folders[rank])]) for rank in ranks}
        )
        for rank, answer in answers.items():
            lines = os.fsdecode(bytes(answer.stdout)).split("\0")[:-1]
            job = next(iter(answer.texts("busy")), None)
            workers[rank] = worker = _Worker(folders[rank], "".join(answer.texts("manifest")), job)
            drifted[rank] = [line.split(" ", 4)[4][2:] for line in lines] if worker.manifest else []
            if times := "".join(answer.texts("earlier")).split():
                worker.earlier, worker.synced_at = lines, (read_time(times[0]), read_time(times[1]))
        return workers, drifted

    def _manifests(self, workers: Mapping[int, _Worker]) -> dict[str, dict[str, Copied]]:
        senders = {worker.manifest: rank for rank, worker in workers.items() if worker.manifest}
        answers = self._calls.make(
            {rank: Call(["send_manifest", key_of(workers[rank].folder)]) for rank in senders.values()}
        )
        fetched = {digest: read_manifest(gzip.decompress(answers[rank].stdout)) for digest, rank in senders.items()}
        return {worker.manifest: fetched.get(worker.manifest, {}) for worker in workers.values()}

    def _changes_since(self, copied: Mapping[str, Copied]) -> tuple[list[str], dict[str, Copied]]:
        """The paths that have changed here, and new records for those that only have another time."""
        changed, touched = [path for path in copied if path not in self._tree], {}
        for path, entry in self._tree.items():
            if not (last := copied.get(path)) or entry[:3] != last.version.entry[:3]:
                changed.append(path)
            elif entry.nanoseconds != last.nanoseconds_here:
                if self._here(path).has_content_of(last.version):
                    touched[path] = last._replace(nanoseconds_here=entry.nanoseconds)
                else:
                    changed.append(path)
        return changed, touched

    def _needs_digest(self, path: str, worker: _Worker, copied: Mapping[str, Copied]) -> bool:
        """A file that has grown, as a job's results do, is not read."""
        entry, last, ours = worker.found[path].entry, copied.get(path), self._tree.get(path)
        sizes = (last and last.version.entry.size, ours and ours.size)
        return entry.kind == FILE and (entry.size in sizes or (bool(worker.earlier) and not ours))

    def _known_version(self, path: str, last: Copied | None) -> Version | None:
        if (entry := self._tree.get(path)) is None:
            return None
        is_as_copied = last and (*last.version.entry[:3], last.nanoseconds_here) == entry[:4]
        return Version(entry, last.version.digest) if last and is_as_copied else self._here(path)

    def _read_version(self, path: str) -> Version:
        """As it is now, which may be later than the listing."""
        if (entry := self._tree[path]).kind != FILE:
            return _version(entry, "")
        with reading(IF_UNREADABLE):
            entry = current_entry(file := os.path.join(self._source, path))
            return _version(entry, file_digest(file, entry.size))

    def _update(self, workers: Mapping[int, _Worker]) -> dict[int, str]:
        """Why, for each rank on which it has to be tried again."""
        alike: list[list[int]] = []
        for rank, worker in workers.items():
            if worker.update.records:
                group = next((each for each in alike if _is_same(workers[each[0]], worker)), None)
                if group is None:
                    alike.append(group := [])
                group.append(rank)
        calls, total, sent_before = {}, 0, self._calls.bytes_sent
        with tempfile.TemporaryDirectory() as scratch:
            for number, ranks in enumerate(alike):
                archive, first = os.path.join(scratch, str(number)), workers[ranks[0]]
                guarded = self._pack(first.update, archive)
                size, total = os.path.getsize(archive), total + os.path.getsize(archive) * len(ranks)
                if first.update.changes_files:
                    news(self._summary(first, size, ranks))
                for rank in ranks:
                    worker = workers[rank]
                    guard = digest_of(b"".join(worker.found[path].said for path in guarded if path in worker.found))
                    words = [worker.folder, key_of(worker.folder), worker.manifest, guard]
                    words += [] if worker.update.changes_files else ["records-only"]
                    calls[rank] = Call(["with_input", size, "update_copy", *words], chunks_of(archive, 0, size))
            answers = self._calls.make(
                calls, lambda: self._calls.show_progress(self._calls.bytes_sent - sent_before, total)
            )
        set_aside = {
            rank: [self._aside(workers[rank].update.set_aside[int(index)]) for index in answer.texts("aside")]
            for rank, answer in answers.items()
        }
        _say("what changed both here and on {ranks} is kept there as {names}", set_aside)
        return {rank: reason for rank, answer in answers.items() for reason in answer.texts("changed")}

    def _pack(self, update: Update, archive: str) -> list[str]:
        """The paths that must not have changed. What is set aside may have, since a rename loses nothing."""
        step("packing")
        moves = moves_list(update.send)
        touched = {*moves, *update.delete}
        guarded = sorted(touched.union(*map(parents, touched)).difference(update.set_aside))
        lists = {
            "records": manifest_lines(update.records),
            "guard": nul_separated(dotted(guarded)),
            "delete": nul_separated(dotted(update.delete)),
            "aside": nul_separated(dotted(name for path in update.set_aside for name in (path, self._aside(path)))),
            "moves": nul_separated(dotted(moves)),
        }
        versions = {path: record.version for path in update.send if (record := update.records[path])}
        files = (Member(path, os.path.join(self._source, path), *each) for path, each in versions.items())
        with reading(IF_UNREADABLE):
            pack(archive, files, lists, compresses=True)
        return guarded

    def _aside(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(folder, f"{os.fsdecode(os.fsencode(name)[:_LONGEST_NAME])}.worker-{self._stamp}")

    def _files(self, worker: _Worker, paths: Iterable[str]) -> tuple[str, ...]:
        """Without what is a folder wherever it exists."""
        kinds = {path: (self._tree.get(path), path in worker.found and worker.found[path].entry) for path in paths}
        return tuple(sorted(path for path, both in kinds.items() if any(each and each.kind != FOLDER for each in both)))

    def _summary(self, worker: _Worker, size: int, ranks: Sequence[int]) -> str:
        files, deleted = (len(self._files(worker, each)) for each in (worker.update.send, worker.update.delete))
        where = f"{shown(worker.folder)} on {ranks_text(ranks)}{f', and deleting {deleted:,}' if deleted else ''}"
        return f"copying {counted(files, 'file')} ({size_text(size)}) to {where}"


def first_plan(request: JobRequest, tree: Mapping[str, Entry]) -> SyncPlan:
    """For a TPU that has yet to be made, whose ranks are not known."""
    files = sorted(path for path, entry in tree.items() if entry.kind != FOLDER)
    return SyncPlan(tuple(request.workers or ()), shown(usual_folder(request)), (), tuple(files), (), ())


def _version(entry: Entry, digest: str) -> Version:
    """The `digest` counts only for a file."""
    return Version(entry, digest if entry.kind == FILE else digest_of(os.fsencode(entry.target)))


def _is_same(one: _Worker, other: _Worker) -> bool:
    return (one.folder, one.update) == (other.folder, other.update)


def _in_use(workers: Mapping[int, _Worker]) -> InUseError | None:
    for worker in workers.values():
        if worker.job and worker.update.changes_files:
            names = some_of(sorted({*worker.update.send, *worker.update.delete}))
            cause = f"job {worker.job} is running in {shown(worker.folder)}, and `sync` would change {names}"
            cancel = command("tpuctl", "cancel", "NAME", "--job", worker.job)
            return InUseError(cause, f"Give another `workdir`, wait for it, or run {cancel}.")
    return None


def _say(message: str, names_by_rank: Mapping[int, list[str]]) -> None:
    if ranks := [rank for rank, names in names_by_rank.items() if names]:
        names = sorted({name for rank in ranks for name in names_by_rank[rank]})
        news(message.format(ranks=ranks_text(ranks), names=some_of(names)))
