"""Local files as a tar archive, and as the chunks that go down a connection."""

import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping

from tpuctl.core.base.errors import InputError
from tpuctl.core.files.entries import FILE, FOLDER, NANOSECONDS, Entry

_CHUNK_BYTES = 1 << 18
_GZIP_FORMAT = 31


def time_text(nanoseconds: int) -> str:
    return "{}.{:09}".format(*divmod(nanoseconds, NANOSECONDS))


def nul_separated(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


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


def changed_meanwhile(path: str) -> InputError:
    return InputError(f"{path} changed while it was being read", "Try again.")


def pack(
    archive: str, files: Iterable[tuple[str, str, Entry]], lists: Mapping[str, bytes], *, compresses: bool
) -> None:
    """Each of `files` is a name under `files/`, a local path, and its entry. The `lists` stand beside that folder.

    They come last, so an archive that was cut short lacks one.
    """
    compressor = zlib.compressobj(1, wbits=_GZIP_FORMAT)
    with open(archive, "wb") as stream:
        for block in _blocks(files, lists):
            stream.write(compressor.compress(block) if compresses else block)
        stream.write(compressor.flush() if compresses else b"")


def _blocks(files: Iterable[tuple[str, str, Entry]], lists: Mapping[str, bytes]) -> Iterator[bytes]:
    for name, source, entry in files:
        member = tarfile.TarInfo(f"files/{name}")
        if entry.kind == FOLDER:
            status = os.stat(source)
            member.type, member.mode, member.mtime = (
                tarfile.DIRTYPE,
                0o700 | status.st_mode & 0o777,
                int(status.st_mtime),
            )
        else:  # with the time to the nanosecond, so that a change within the same second is noticed
            member.mode, member.pax_headers = entry.permissions, {"mtime": time_text(entry.nanoseconds)}
            if entry.kind == FILE:
                member.size = entry.size
            else:
                member.type, member.linkname = tarfile.SYMTYPE, entry.target
        yield from _member(member, chunks_of(source, 0, member.size))
        if member.size and _was_rewritten(source, entry):
            raise changed_meanwhile(source)
    for name, content in lists.items():
        member = tarfile.TarInfo(name)
        member.size = len(content)
        yield from _member(member, [content])
    yield bytes(2 * tarfile.BLOCKSIZE)


def _was_rewritten(path: str, entry: Entry) -> bool:
    """One that has only grown, as a log does, is sent as far as it went."""
    status = os.stat(path)
    return max(0, status.st_mtime_ns) != entry.nanoseconds and status.st_size <= entry.size


def _member(member: tarfile.TarInfo, content: Iterable[bytes]) -> Iterator[bytes]:
    yield member.tobuf()
    yield from content
    yield bytes(-member.size % tarfile.BLOCKSIZE)
