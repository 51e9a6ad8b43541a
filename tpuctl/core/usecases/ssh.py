"""Logging in to one worker: the command that a caller then runs itself."""

from collections.abc import Sequence
from contextlib import closing

from tpuctl.core.base.messages import news
from tpuctl.core.jobs.sightings import judging
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.ssh.runner import ShellRunner
from tpuctl.core.ssh.transport import Workers
from tpuctl.core.usecases.resolve import Resolution


def workers_of(resolution: Resolution, ssh: SshOptions | None) -> Workers:
    """For what takes a shell, and is no job."""
    runner = resolution.runner(ssh)
    assert isinstance(runner, ShellRunner)
    return runner.workers


def login_command(
    resolution: Resolution,
    workers: Workers,
    rank: int,
    command: Sequence[str],
    ports: Sequence[tuple[int, int]],
    *,
    is_attended: bool,
) -> list[str]:
    with judging(resolution), closing(workers):
        words = workers.login_command(rank, command, ports, is_attended=is_attended)
    for here, there in ports:
        news(f"forwarding http://127.0.0.1:{here} to port {there} of rank {rank}")
    return words
