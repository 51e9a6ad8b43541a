"""Telling the workers that this process has been killed, which they could not tell from a lost connection.

A small process holds each connection's input open, and reads a pipe that only we can write to. When that pipe closes,
we have gone, and it writes one line to each. If the network is down the line goes nowhere, and the job runs on.
"""

import subprocess
import sys
from collections.abc import Sequence

_PROGRAM = """
import os, sys
os.read(0, 1)
for descriptor in sys.argv[1:]:
    try:
        os.write(int(descriptor), b"#gone\\n")
    except OSError:
        pass
"""


class LastWord:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def leave_with(self, descriptors: Sequence[int]) -> None:
        """In place of those that it had. With none, it says nothing."""
        earlier, self._process = self._process, None
        if descriptors:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _PROGRAM, *map(str, descriptors)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,  # so that it outlives a signal to our group
            )
        if earlier:
            earlier.kill()
            earlier.communicate()
