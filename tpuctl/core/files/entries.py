"""What is known of a file without reading it, here or on a worker."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tpuctl.core.base.errors import InputError, counted

FILE, FOLDER, LINK, OTHER = "f", "d", "l", "?"  # the first three as find(1) names them
PART = ".tpuctl-part-"  # begins the name of a file until it is whole
NANOSECONDS = 10**9
_CHUNK_BYTES = 1 << 20


class Entry(NamedTuple):
    """A folder has only its kind, since its size and time change with whatever is put in it."""

    kind: str
    permissions: int = 0
    size: int = 0
    nanoseconds: int = 0
    target: str = ""  # of a link


A_FOLDER = Entry(FOLDER)
Tree = dict[str, Entry]  # by relative path, with each folder before what is in it


def entry_at(path: str, *, follows_link: bool = False) -> Entry | None:
    try:
        status = os.stat(path, follow_symlinks=follows_link)
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode, nanoseconds = status.st_mode, max(0, status.st_mtime_ns)
    if stat.S_ISREG(mode):
        return Entry(FILE, mode & 0o777, status.st_size, nanoseconds)
    if stat.S_ISLNK(mode):
        return Entry(LINK, 0o777, status.st_size, nanoseconds, os.readlink(path))
    return A_FOLDER if stat.S_ISDIR(mode) else Entry(OTHER)


def children(folder: str) -> Iterator[tuple[str, Entry]]:
    """Each path in it. Sockets and the like are left out."""
    for name in sorted(os.listdir(folder)):
        if (entry := entry_at(path := os.path.join(folder, name))) and entry.kind != OTHER:
            yield path, entry


def remove_parts(folder: str) -> None:
    """Those of a copy that will never go on."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.startswith(PART):
                os.unlink(os.path.join(parent, name))


def parents(path: str) -> Iterator[str]:
    """
    >>> list(parents("a/b/c"))
    ['a/b', 'a']
    """
    while path := path.rpartition("/")[0]:
        yield path


def file_digest(path: str, size: int) -> str:
    """Of its first `size` bytes. It is MD5 because that is what a worker's coreutils work out fastest."""
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(min(size, _CHUNK_BYTES)):
            digest.update(chunk)
            size -= len(chunk)
    return digest.hexdigest()


def digest_of(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


@contextmanager
def reading(hint: str) -> Iterator[None]:
    """A local file that cannot be read is the user's to correct."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise InputError(f"cannot read {error.filename}: {error.strerror}", hint) from None


def nul_separated(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def size_text(size: int) -> str:
    """
    >>> size_text(120), size_text(2_500_000), size_text(1 << 40)
    ('120 bytes', '2.5 MB', '1,099.5 GB')
    """
    if size < 1000:
        return counted(size, "byte")
    scale, unit = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{size / scale:,.1f} {unit}"


def some_of(names: list[str], most: int = 5) -> str:
    """
    >>> some_of(list("abcdefg"))
    'a, b, c, d, e, and 2 more'
    """
    return ", ".join(names[:most]) + (f", and {len(names) - most:,} more" if len(names) > most else "")
