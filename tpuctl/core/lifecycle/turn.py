"""The turn: of this user's processes on this machine, only one at a time may make or clear TPUs of a name.

It is a lock on a file, which goes with its process. While a write has no clear answer the file says so, and a run that
follows a crash then waits until that write can no longer take effect.
"""

import os
import sys
from pathlib import Path

from tpuctl.core.settings import Settings

_VERSION = "v1"  # of the file's format: it is empty, or has the zone of a write that is in doubt


class Turn:
    def __init__(self, project: str, name: str, settings: Settings) -> None:
        folder = Path(settings.state_home, "tpuctl", "turns", _VERSION)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._descriptor = os.open(folder / f"{project.replace(':', '_')}.{name}", os.O_RDWR | os.O_CREAT, 0o600)

    def take(self) -> bool:
        """Whether it is ours, as it then stays."""
        if sys.platform == "win32":
            return True
        import fcntl

        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def zone_in_doubt(self) -> str | None:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return os.read(self._descriptor, 256).decode(errors="replace") or None

    def note(self, zone_in_doubt: str | None) -> None:
        if zone_in_doubt != self.zone_in_doubt():
            os.ftruncate(self._descriptor, 0)
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, (zone_in_doubt or "").encode())

    def close(self) -> None:
        os.close(self._descriptor)
