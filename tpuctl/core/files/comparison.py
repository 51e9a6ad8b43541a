"""The three-way comparison of a sync: a path here, on the worker, and as it was last copied. It reads no file.

    here          there                   what is done
    unchanged     unchanged               nothing
    unchanged     changed                 it is kept
    changed       unchanged               it is sent, or deleted if it has gone here
    changed       changed                 the worker's is set aside, and ours is sent
    gone          changed                 it is kept, and is the worker's from then on
    any           missing                 it is sent

Changed means in content, so a fresh checkout changes nothing. A link that the worker made is kept unless a file is sent
in its place, and nothing is sent or deleted through it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tpuctl.core.files.entries import FILE, FOLDER, LINK, Entry


class Version(NamedTuple):
    """The `digest` of a file that was not read is empty, and equals no other."""

    entry: Entry
    digest: str

    def has_content_of(self, other: "Version | None") -> bool:
        return (
            other is not None
            and bool(self.digest)
            and (self.entry.kind, self.digest) == (other.entry.kind, other.digest)
        )


class Copied(NamedTuple):
    """What a worker was last given, and the time of the file here that it came from."""

    version: Version
    nanoseconds_here: int


@dataclass
class Update:
    """`records` are what the worker remembers from now on, with None for a path that it forgets."""

    send: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)  # a folder only once it is empty
    set_aside: list[str] = field(default_factory=list)  # if it is still there after the deleting
    keep: list[str] = field(default_factory=list, compare=False)
    records: dict[str, Copied | None] = field(default_factory=dict)
    is_only_restoring: bool = True  # it sends nothing but what has gone missing there

    @property
    def changes_files(self) -> bool:
        return bool(self.send or self.delete)


def compare(here: Mapping[str, Version | None], there: Mapping[str, Version], copied: Mapping[str, Copied]) -> Update:
    """For the paths of `here`, which has the folders above each too."""
    update, kept, not_folders = Update(), set[str](), set[str]()
    for path in sorted(here):  # so a folder comes before what is in it
        parent, last = path.rpartition("/")[0], copied.get(path)
        ours, base = here[path], last and last.version
        theirs = None if parent in not_folders else there.get(path)  # which would have been seen through a link
        if not theirs or theirs.entry.kind != FOLDER:
            not_folders.add(path)
        if parent in kept:
            kept.add(path)
            update.records |= {path: None} if last and not ours else {}
        elif not ours:
            _remove(update, path, theirs, base)
        elif theirs and theirs.has_content_of(ours) and not _has_new_permissions(ours, theirs, base):
            record = Copied(
                theirs._replace(entry=theirs.entry._replace(permissions=ours.entry.permissions)), ours.entry.nanoseconds
            )
            update.records |= {path: record} if record != last else {}
        elif theirs and _stays(ours, theirs, base):
            update.keep.append(path)
            kept.add(path)
        else:
            _send(update, path, ours, theirs, base)
    update.delete.reverse()
    return update


def _has_new_permissions(ours: Version, theirs: Version, base: Version | None) -> bool:
    return ours.entry.permissions not in (theirs.entry.permissions, base and base.entry.permissions)


def _stays(ours: Version, theirs: Version, base: Version | None) -> bool:
    if theirs.has_content_of(base) or theirs.has_content_of(ours):
        return False
    return ours.has_content_of(base) or (theirs.entry.kind == LINK and ours.entry.kind != FILE)


def _remove(update: Update, path: str, theirs: Version | None, base: Version | None) -> None:
    if base:
        update.records[path] = None
        if theirs and theirs.has_content_of(base):
            update.delete.append(path)
            update.is_only_restoring = False
        elif theirs:
            update.keep.append(path)


def _send(update: Update, path: str, ours: Version, theirs: Version | None, base: Version | None) -> None:
    update.send.append(path)
    update.records[path] = Copied(ours, ours.entry.nanoseconds)
    update.is_only_restoring &= not theirs and ours.has_content_of(base)
    if not theirs:
        return
    is_ours = theirs.has_content_of(base) or theirs.has_content_of(ours)
    if is_ours and FOLDER in (theirs.entry.kind, ours.entry.kind):  # a rename cannot replace one by the other
        update.delete.append(path)
    if not is_ours or theirs.entry.kind == FOLDER:
        update.set_aside.append(path)
