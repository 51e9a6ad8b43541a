"""Where one worker's files land here. What a worker sends is outside input, and none of it gets out of that folder.

A path must be plain and relative, and is never followed through a link. A file is written under another name, and
renamed once it is whole.
"""

import os
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from tpuctl.core.base.errors import TpuctlError, WorkerError, quoted
from tpuctl.core.files.entries import FOLDER, PART, Entry, digest_of, entry_at

_LONGEST_NAME = 1 << 16


def checked_path(path: str) -> str:
    if not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise WorkerError(f"a worker sent the name {quoted(path)}, which is not allowed", "Do not trust that worker.")
    return path


def stays_inside(target: str, depth: int) -> bool:
    """Whether a link does, which is `depth` folders down. After another link, a `..` could lead anywhere.

    >>> stays_inside("../a", 1), stays_inside("../a", 0), stays_inside("a/../b", 5), stays_inside("/etc", 5)
    (True, False, False, False)
    """
    ups, rest = re.findall(r"(?s)^((?:\.\./+)*)(.*)", f"{target}/")[0]
    return bool(target) and target[0] != "/" and ups.count("..") <= depth and ".." not in rest.split("/")


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write {error.filename2 or error.filename or 'a copy'}: {error.strerror}"
        raise TpuctlError(cause, "Check the disk, the path and its permissions.") from None


class Destination:
    """The `root` is the user's own choice, and so may be a link. It is made when it is first needed."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: set[str] = set()

    def path_of(self, name: str) -> str:
        return os.path.join(self._root, checked_path(name))

    def part_of(self, name: str) -> str:
        """Where it is written until it is whole."""
        folder, base = os.path.split(self.path_of(name))
        return os.path.join(folder, PART + digest_of(os.fsencode(base)))

    def make_folder(self, name: str) -> None:
        if name in self._folders:
            return
        if not name:
            os.makedirs(self._root, exist_ok=True)
        else:
            self.make_folder(name.rpartition("/")[0])
            if (found := entry_at(path := self.path_of(name))) is None:
                os.mkdir(path)
            elif found.kind != FOLDER:
                raise TpuctlError(f"{path} is a link or a file, and the worker has a folder there", "Move it away.")
        self._folders.add(name)

    def write(self, name: str, entry: Entry, content: bytes | memoryview, *, is_first: bool) -> None:
        """It is opened for each piece, so that a thousand workers hold no thousand descriptors."""
        part = self.part_of(name)
        if is_first:
            with suppress(FileNotFoundError):
                os.unlink(part)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        descriptor = os.open(part, flags, entry.permissions & 0o777 | 0o600)
        try:
            while content:
                content = content[os.write(descriptor, content) :]
        finally:
            os.close(descriptor)

    def finish(self, name: str, entry: Entry) -> None:
        os.utime(self.part_of(name), ns=(entry.nanoseconds, entry.nanoseconds), follow_symlinks=False)
        os.replace(self.part_of(name), self.path_of(name))

    def make_link(self, name: str, entry: Entry) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.part_of(name))
        os.symlink(entry.target, self.part_of(name))
        self.finish(name, entry)


class Unpacker:
    """A tar archive that comes in pieces. Only the files that were `wanted` are taken: a name and an entry for each.

    The standard library's reader has to be given a stream that it can wait on, which would take a thread a worker.
    """

    def __init__(
        self, destination: Destination, wanted: Mapping[str, tuple[str, Entry]], on_file: Callable[[str], object]
    ) -> None:
        self._destination, self._wanted, self._on_file = destination, wanted, on_file
        self._held = bytearray()
        self._header_size, self._name_size = tarfile.BLOCKSIZE, 0
        self._long_name: str | None = None
        self._path = ""
        self._left = self._padding = 0
        self._is_first = True

    def add(self, content: bytes) -> int:
        """How many bytes of files it had."""
        rest, written = memoryview(content), 0
        while rest:
            count = min(len(rest), self._left or self._padding or self._header_size - len(self._held))
            piece, rest = rest[:count], rest[count:]
            if self._left:
                self._left, written = self._left - count, written + count
                self._write(piece)
            elif self._padding:
                self._padding -= count
            else:
                self._held += piece
                if len(self._held) == self._header_size:
                    self._take_header(bytes(self._held))
                    self._held.clear()
        return written

    def _take_header(self, block: bytes) -> None:
        if self._name_size:
            self._long_name = os.fsdecode(block[: self._name_size].rstrip(b"\0"))
            self._header_size, self._name_size = tarfile.BLOCKSIZE, 0
            return
        if not any(block):
            return
        member = tarfile.TarInfo()  # which has no name, and so is refused
        with suppress(tarfile.HeaderError):
            member = tarfile.TarInfo.frombuf(block, tarfile.ENCODING, "surrogateescape")
        if member.type == tarfile.GNUTYPE_LONGNAME and 0 < member.size <= _LONGEST_NAME:
            self._header_size, self._name_size = member.size + -member.size % tarfile.BLOCKSIZE, member.size
            return
        self._path, self._long_name = self._long_name or member.name, None
        if self._path not in self._wanted or member.type != tarfile.REGTYPE or member.size < 0:
            cause = f"a worker sent {quoted(self._path)}, which is not a file that was asked for"
            raise WorkerError(cause, "If it was replaced meanwhile, try again.")
        self._left, self._padding, self._is_first = member.size, -member.size % tarfile.BLOCKSIZE, True
        if not member.size:
            self._write(b"")

    def _write(self, piece: bytes | memoryview) -> None:
        name, entry = self._wanted[self._path]
        self._destination.write(name, entry, piece, is_first=self._is_first)
        self._is_first = False
        if not self._left:
            self._destination.finish(name, entry)
            self._on_file(self._path)
