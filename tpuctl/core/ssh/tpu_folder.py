"""What this machine remembers of one TPU: its workers' host keys, and the user name that OS Login gave.

Addresses pass from one TPU to another, and a name is used again, so the folder is named after the TPU's identity.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tpuctl.core.base.errors import coming_from
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.options import checked_user

_VERSION = "v1"  # of the folder's format


class TpuFolder:
    """It has the files `published` and `accepted`, both in the format of known_hosts, and `user`."""

    def __init__(self, name: str, identity: str, settings: Settings) -> None:
        self.key = f"{name}.{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self._path = Path(settings.state_home, "tpuctl", "ssh", _VERSION, self.key)
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def alias(self, worker: int) -> str:
        """What a worker's host key is filed under."""
        return f"tpuctl.{self.key}.w{worker}"

    def known_hosts(self, worker: int) -> tuple[str, bool]:
        """The file that has a worker's host key, and whether that is one which the API published."""
        is_published = self.alias(worker) in self._published_aliases
        return str(self._path / ("published" if is_published else "accepted")), is_published

    def store_published(self, keys_by_worker: Mapping[int, Sequence[str]]) -> None:
        """With no keys, those from an earlier call stay."""
        text = "".join(f"{self.alias(worker)} {key}\n" for worker, keys in keys_by_worker.items() for key in keys)
        if text:
            self._write("published", text)

    @cached_property
    def user(self) -> str | None:
        with coming_from(str(self._path / "user")):
            return checked_user(user) if (user := self._read("user").strip()) else None

    def store_user(self, user: str | None) -> None:
        self._write("user", user or "")
        self.user = user

    @cached_property
    def _published_aliases(self) -> set[str]:
        return {line.partition(" ")[0] for line in self._read("published").splitlines()}

    def _read(self, name: str) -> str:
        file = self._path / name
        return file.read_text(errors="replace") if file.exists() else ""

    def _write(self, name: str, text: str) -> None:
        """In one step, since another call's ssh may be reading it."""
        if text != self._read(name):
            draft = self._path / f"{name}.{os.getpid()}"
            draft.write_text(text)
            draft.replace(self._path / name)
