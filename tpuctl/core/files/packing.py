"""Local files as a tar archive, and as the chunks that go down a connection."""

import hashlib
import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tpuctl.core.base.errors import InputError
from tpuctl.core.files.entries import FILE, FOLDER, NANOSECONDS, Entry, entry_at

_CHUNK_BYTES = 1 << 18
_GZIP_FORMAT = 31


def time_text(nanoseconds: int) -> str:
    return "{}.{:09}".format(*divmod(nanoseconds, NANOSECONDS))


class ChangedError(InputError):
    """A file here changed while it was being read, so a copy of it would not be whole."""


class Member(NamedTuple):
    """A local file and its `name` in an archive. With a `digest`, it is that very content which must be packed."""

    name: str
    path: str
    entry: Entry
    digest: str = ""


def changed_meanwhile(path: str) -> ChangedError:
    return ChangedError(f"{path} changed while it was being read", "Try again.")


def current_entry(path: str) -> Entry:
    """Of a file that was listed earlier."""
    if (entry := entry_at(path, follows_link=True)) is None or entry.kind != FILE:
        raise changed_meanwhile(path)
    return entry


def chunks_of(path: str, start: int, end: int) -> Iterator[bytes]:
    """The file is opened for each, so that a thousand workers hold no thousand descriptors."""
    while start < end:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            chunk = os.pread(descriptor, min(_CHUNK_BYTES, end - start), start)
        finally:
            os.close(descriptor)
        if not chunk:
            raise changed_meanwhile(path)
        start += len(chunk)
        yield chunk


def content_of(path: str, entry: Entry, start: int = 0) -> Iterator[bytes]:
    """A file that is rewritten meanwhile gives no last chunk. One that only grows, as a log does, passes."""
    for chunk in chunks_of(path, start, entry.size):
        start += len(chunk)
        now = current_entry(path) if start == entry.size else entry
        if now.nanoseconds != entry.nanoseconds and now.size <= entry.size:
            raise changed_meanwhile(path)
        yield chunk


def pack(archive: str, members: Iterable[Member], lists: Mapping[str, bytes], *, compresses: bool) -> None:
    """The members are under `files/`. The `lists` come last, so an archive that was cut short lacks one."""
    compressor = zlib.compressobj(1, wbits=_GZIP_FORMAT)
    with open(archive, "wb") as stream:
        for block in _blocks(members, lists):
            stream.write(compressor.compress(block) if compresses else block)
        stream.write(compressor.flush() if compresses else b"")


def _blocks(members: Iterable[Member], lists: Mapping[str, bytes]) -> Iterator[bytes]:
    for name, path, entry, digest in members:
        header, content = tarfile.TarInfo(f"files/{name}"), iter(list[bytes]())
        if entry.kind == FOLDER:
            status = os.stat(path)
            header.type, header.mode, header.mtime = (
                tarfile.DIRTYPE,
                0o700 | status.st_mode & 0o777,
                int(status.st_mtime),
            )
        elif entry.kind == FILE:
            entry = entry if digest else current_entry(path)
            header.size, content = entry.size, _checked(path, entry, digest) if digest else content_of(path, entry)
        else:
            header.type, header.linkname = tarfile.SYMTYPE, entry.target
        if entry.kind != FOLDER:  # with the time to the nanosecond, so that a change within the same second is noticed
            header.mode, header.pax_headers = entry.permissions, {"mtime": time_text(entry.nanoseconds)}
            header.mtime = entry.nanoseconds // NANOSECONDS  # for a tar that reads no more
        yield from _with_header(header, content)
    for name, listed in lists.items():
        header = tarfile.TarInfo(name)
        header.size = len(listed)
        yield from _with_header(header, [listed])
    yield bytes(2 * tarfile.BLOCKSIZE)


def _checked(path: str, entry: Entry, digest: str) -> Iterator[bytes]:
    read = hashlib.md5(usedforsecurity=False)
    for chunk in chunks_of(path, 0, entry.size):
        read.update(chunk)
        yield chunk
    if read.hexdigest() != digest:
        raise changed_meanwhile(path)


def _with_header(header: tarfile.TarInfo, content: Iterable[bytes]) -> Iterator[bytes]:
    yield header.tobuf()
    yield from content
    yield bytes(-header.size % tarfile.BLOCKSIZE)
