"""The state folder, which every user may write, and the lock files in it that show who is alive.

The kernel drops a file lock when its last holder dies, and shows it to every container that shares the folder.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tpuctl.core.errors import LedgerError

WAITER, JOB, KEEPER = LOCK_KINDS = ("wait", "job", "keep")


class StateFolder:
    """Every file is opened relative to the folder, and never through a link."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self._descriptor: int | None = None

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def create(self) -> None:
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        with suppress(FileExistsError):
            mask = os.umask(0)  # a later chmod would leave a moment in which other users are shut out
            try:
                os.mkdir(self.path, 0o777)
            finally:
                os.umask(mask)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @property
    def real_path(self) -> str:
        return os.path.join(os.path.realpath(os.path.dirname(self.path)), os.path.basename(self.path))

    @property
    def _fd(self) -> int:
        if self._descriptor is None:
            if os.path.islink(self.path):
                raise LedgerError(f"{self.path} is a symbolic link", "Remove it, or give the real folder.")
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        return self._descriptor

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Lock the folder itself, for the one moment at which there is no ledger to lock."""
        fcntl.flock(self._fd, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._fd, fcntl.LOCK_UN)

    def has(self, name: str) -> bool:
        """Refuses anything but a plain file of one name: writing to it would write elsewhere."""
        try:
            status = os.stat(name, dir_fd=self._fd, follow_symlinks=False)
        except FileNotFoundError:
            return False
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            kind = "a symbolic link" if stat.S_ISLNK(status.st_mode) else "a hard link, or not a plain file"
            raise LedgerError(f"{os.path.join(self.path, name)} is {kind}", "Find out who put it there, and remove it.")
        return True

    def new_file(self, name: str) -> int:
        """A descriptor for an empty file that every user may open, in place of anything of that name."""
        self.remove(name)
        descriptor = os.open(name, os.O_RDONLY | os.O_CREAT | os.O_EXCL, dir_fd=self._fd)
        os.fchmod(descriptor, 0o666)
        return descriptor

    def rename(self, name: str, new_name: str) -> None:
        os.rename(name, new_name, src_dir_fd=self._fd, dst_dir_fd=self._fd)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self._fd)

    def lock(self, request_id: int, kind: str) -> int:
        """A descriptor that holds the lock for as long as any process has it open."""
        descriptor = self.new_file(_lock_name(request_id, kind))
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return descriptor

    def has_lock_file(self, request_id: int, kind: str) -> bool:
        """Whether or not it is locked. A waiter's file goes when `release-core` takes it out of the queue."""
        return self.has(_lock_name(request_id, kind))

    def remove_locks(self, request_id: int) -> None:
        for kind in LOCK_KINDS:
            with suppress(PermissionError):  # in a sticky folder it stays, and does no harm
                self.remove(_lock_name(request_id, kind))

    def is_locked(self, request_id: int, kind: str) -> bool:
        return not self._can_share_lock(_lock_name(request_id, kind), wait=False)

    def await_unlock(self, request_id: int, kind: str) -> None:
        self._can_share_lock(_lock_name(request_id, kind), wait=True)

    def any_locked(self) -> bool:
        names = (name for name in os.listdir(self._fd) if name.rpartition(".")[2] in LOCK_KINDS)
        return not all(self._can_share_lock(name, wait=False) for name in names)

    def _can_share_lock(self, name: str, *, wait: bool) -> bool:
        """True if nobody holds the file. Those who only ask take a shared lock, so they never see each other."""
        try:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._fd)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ELOOP):
                return True
            raise
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        finally:
            os.close(descriptor)
        return True


def _lock_name(request_id: int, kind: str) -> str:
    return f"{request_id}.{kind}"
