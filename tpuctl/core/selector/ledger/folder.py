"""The state folder, which every user may write, and the safe handling of the files in it.

systemd-tmpfiles ages `/var/tmp`, but passes over a folder that is locked and a file that has the sticky bit. Every job
and waiter holds a shared lock on the folder, and on Linux every file has that bit.
"""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tpuctl.core.base.errors import LedgerError, shell_line
from tpuctl.core.selector import DEFAULT_STATE_DIR

# systemd-tmpfiles never ages a file that has the sticky bit. macOS lets only root set it.
STICKY_BIT = stat.S_ISVTX if sys.platform == "linux" else 0
_CREATION_LOCK = "creation.lock"
_TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class StateFolder:
    """Every file is opened relative to the folder, and never through a link.

    Nothing is kept open, so this is always the folder that is at `path` now, and threads and children may share it.
    """

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)

    @property
    def real_path(self) -> str:
        return os.path.join(os.path.realpath(os.path.dirname(self.path)), os.path.basename(self.path))

    def command_line(self, *words: object) -> str:
        """One of our commands, which finds this ledger from any shell and any folder."""
        return shell_line("tpuctl", *words, *([] if self.path == DEFAULT_STATE_DIR else ["--state-dir", self.path]))

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def create(self) -> None:
        """It is made under another name, so that it never stands in its place with other users shut out."""
        draft = StateFolder(f"{self.path}.{os.urandom(6).hex()}")
        os.makedirs(draft.path)
        try:
            with draft.opened() as folder:
                os.fchmod(folder, 0o777)
            os.close(draft.new_file(_CREATION_LOCK))  # a rename replaces an empty folder, so ours is never empty
            os.rename(draft.path, self.path)
        except OSError:
            draft.remove(_CREATION_LOCK)
            os.rmdir(draft.path)
            if not self.exists():
                raise

    def open(self) -> int:
        try:
            return os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            if os.path.islink(self.path):
                raise LedgerError(f"{self.path} is a symbolic link", "Remove it, or give the real folder.") from None
            raise

    @contextmanager
    def opened(self) -> Iterator[int]:
        descriptor = self.open()
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """For the one moment at which there is no ledger to lock. Raises BlockingIOError if somebody else is there."""
        try:
            lock = self._create_file(_CREATION_LOCK)
        except FileExistsError:
            with self.opened() as folder:
                lock = os.open(_CREATION_LOCK, _TO_READ, dir_fd=folder)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(lock)

    def names(self) -> list[str]:
        with self.opened() as folder:
            return os.listdir(folder)

    def status(self, name: str) -> os.stat_result | None:
        with suppress(FileNotFoundError), self.opened() as folder:
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        return None

    def has(self, name: str) -> bool:
        """Refuses anything but a plain file of one name: writing to it would write elsewhere."""
        status = self.status(name)
        if status and (not stat.S_ISREG(status.st_mode) or status.st_nlink > 1):
            kind = "a symbolic link" if stat.S_ISLNK(status.st_mode) else "a hard link, or not a plain file"
            raise LedgerError(f"{os.path.join(self.path, name)} is {kind}", "Find out who put it there, and remove it.")
        return status is not None

    def open_to_read(self, name: str) -> int | None:
        """A descriptor, or None if there is no such file."""
        try:
            with self.opened() as folder:
                return os.open(name, _TO_READ, dir_fd=folder)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ELOOP):
                return None
            raise

    def new_file(self, name: str) -> int:
        """A descriptor for an empty file that every user may open, in place of anything of that name."""
        self.remove(name)
        return self._create_file(name)

    def rename(self, name: str, new_name: str) -> None:
        with self.opened() as folder:
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=folder)

    def remove(self, *names: str) -> None:
        with self.opened() as folder:
            for name in names:
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)

    def _create_file(self, name: str) -> int:
        with self.opened() as folder:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        os.fchmod(descriptor, 0o666 | STICKY_BIT)
        return descriptor
