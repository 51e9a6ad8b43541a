"""This machine's copy of the logs that it has read, since Kubernetes deletes a pod's log with the pod.

A workload's name has a folder, and that has one for each job. It holds `record`, `ending`, and for each container a
log as the kubelet sent it.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tpuctl.core.backends.gke.run.places import NOWHERE
from tpuctl.core.backends.gke.run.records import Record, ending_text, read_record, with_ending
from tpuctl.core.base.messages import warn
from tpuctl.core.jobs.model import Job, RankResult
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.folders import key_of

_VERSION = "v1"  # of the folders' format
_JOB_BYTES, _RANK_BYTES = 1 << 30, 256 << 20
_EARLIER_BYTES, _EARLIER_JOBS = 1 << 30, 200
_CHUNK_BYTES = 1 << 16


class Copies:
    """Those of the name that these `parts` identify."""

    def __init__(self, settings: Settings, *parts: str) -> None:
        self._folder = Path(settings.state_home, "tpuctl", "gke", _VERSION, key_of(*parts))

    def of(self, record: Record) -> "JobCopy":
        return JobCopy(self._folder / record.job.id, record)

    def ended(self) -> dict[Job, tuple[Record, list[RankResult]]]:
        """The jobs whose end was seen here."""
        found = {}
        for path in self._folder.glob("*/ending"):
            with suppress(OSError):
                if record := read_record(path.with_name("record").read_text()):
                    ranks = [RankResult(rank, *NOWHERE, "lost") for rank in range(record.job.workers)]
                    found[record.job] = record, with_ending(ranks, path.read_text())
        return found


class JobCopy:
    """One process at a time writes to it. A full disk ends the copy, and nothing else."""

    def __init__(self, folder: Path, record: Record) -> None:
        self._folder, self._record = folder, record
        self._lock: IO[bytes] | None = None
        self._most_bytes = min(_RANK_BYTES, _JOB_BYTES // record.job.workers)

    def claim(self) -> None:
        with self._writing(), suppress(BlockingIOError):
            self._folder.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock = self._lock or _locked(self._folder)
            (self._folder / "record").write_text(self._record.text)
            _prune(self._folder.parent.parent)

    def close(self) -> None:
        if lock := self._lock:
            self._lock = None
            lock.close()

    def names(self) -> list[str]:
        """Those of its logs, each RANK.MORE, with the oldest of a rank first."""
        return sorted({path.name.removesuffix(".old").removesuffix(".log") for path in self._folder.glob("*.log*")})

    def read(self, name: str) -> Iterator[bytes]:
        for suffix in ("log.old", "log"):
            with suppress(OSError), (self._folder / f"{name}.{suffix}").open("rb") as log:
                while chunk := log.read(_CHUNK_BYTES):
                    yield chunk

    def add(self, name: str, text: bytes) -> None:
        """It keeps the newest, in two halves."""
        if self._lock and text:
            with self._writing(), (path := self._folder / f"{name}.log").open("ab") as log:
                log.write(text)
                if log.tell() > self._most_bytes // 2:
                    path.replace(f"{path}.old")

    def note_ending(self, results: Sequence[RankResult]) -> None:
        with suppress(OSError):
            (self._folder / "ending").write_text(ending_text(results))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()
            warn(f"no copy of the output is kept in {self._folder}: {error.strerror}")


def _locked(folder: Path) -> IO[bytes]:
    lock = (folder / "lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        lock.close()
        raise
    return lock


def _prune(root: Path) -> None:
    """The oldest go first, of all names, but none that is being written."""
    size = 0
    with suppress(FileNotFoundError):  # another process is at it too
        for count, record in enumerate(sorted(root.glob("*/*/record"), key=os.path.getmtime, reverse=True)):
            size += sum(map(os.path.getsize, record.parent.iterdir())) if count else 0
            if count > _EARLIER_JOBS or size > _EARLIER_BYTES:
                with suppress(BlockingIOError), _locked(record.parent):
                    shutil.rmtree(record.parent)
