"""The guard that puts off Ctrl-Z. A process stopped with the ledger's lock would hold up every user of the host."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def ctrl_z_deferred() -> Iterator[None]:
    """For this thread only."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
