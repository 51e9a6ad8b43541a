"""Logging in to one worker: the ssh command that a caller then runs itself."""

import shlex
from collections.abc import Sequence
from contextlib import closing

from tpuctl.core.base.messages import news
from tpuctl.core.jobs.sightings import judging
from tpuctl.core.ssh.failures import combined_failure
from tpuctl.core.ssh.keys import UnusableKeyError
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.runner import SshRunner
from tpuctl.core.ssh.workers import SshWorkers
from tpuctl.core.usecases.resolve import Resolution


def ssh_workers(resolution: Resolution, ssh: SshOptions | None) -> SshWorkers:
    """For what only ssh can do. A target that does not take it is refused."""
    runner = resolution.runner(ssh)
    assert isinstance(runner, SshRunner)
    return runner.workers


def login_command(
    resolution: Resolution,
    workers: SshWorkers,
    rank: int,
    command: Sequence[str],
    ports: Sequence[tuple[int, int]],
    *,
    is_attended: bool,
) -> list[str]:
    """The worker is reached first, so that a key is published if need be, and the command finds a connection open.

    Where somebody `is_attended` at a terminal, ssh may ask for a passphrase, and a command gets a terminal too. Each of
    `ports` is one here and one there. With those, no command and no terminal, it only forwards.
    """
    (host,) = workers.hosts([rank])
    with judging(resolution), closing(workers):
        failures = workers.connect([host], (), needs_all=True).failures
        if failures and not (is_attended and isinstance(failures[rank], UnusableKeyError)):
            raise combined_failure(failures)
    more = [("RemoteCommand", "none"), ("RequestTTY", "yes" if is_attended else "no")] if command else []
    flags = ["-N"] if ports and not (command or is_attended) else []
    for here, there in ports:
        news(f"forwarding http://127.0.0.1:{here} to port {there} of rank {rank}")
        more.append(("ExitOnForwardFailure", "yes"))
        flags += ["-L", f"127.0.0.1:{here}:localhost:{there}"]
    # A shared connection would keep a port open after the command had ended.
    words = workers.client.command(host, more, flags, is_shared=not ports)
    # ssh joins its arguments with spaces for the remote shell to split again.
    return [*words, shlex.join(command)] if command else words
