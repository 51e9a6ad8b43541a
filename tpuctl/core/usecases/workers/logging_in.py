"""Logging in to one worker: the ssh command that a caller then runs itself."""

import shlex
from collections.abc import Sequence

from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ssh.failures import most_telling
from tpuctl.core.remote.ssh.keys import UnusableKeyError
from tpuctl.core.usecases.workers.reaching import Pod


def login_command(
    pod: Pod, rank: int, command: Sequence[str], listener: JobListener, *, is_attended: bool
) -> list[str]:
    """The worker is reached first, so that a key is published if need be, and the command finds a connection open.

    Where somebody `is_attended` at a terminal, ssh may ask for a passphrase, and a command gets a terminal too.
    """
    (machine,) = pod.machines([rank])
    with pod.connected([machine], (), listener, needs_all=True) as (_, (_, failures)):
        if failures and not (is_attended and isinstance(failures[rank], UnusableKeyError)):
            raise most_telling(failures)
    if not command:
        return pod.client.command(machine)
    more = [("RemoteCommand", "none"), ("RequestTTY", "yes" if is_attended else "no")]
    # ssh joins its arguments with spaces for the remote shell to split again.
    return [*pod.client.command(machine, more), shlex.join(command)]
