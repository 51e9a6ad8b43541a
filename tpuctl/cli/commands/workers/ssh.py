"""The command `tpuctl ssh`: a shell or a command on one worker."""

import os

import click

from tpuctl.cli import values
from tpuctl.cli.base import Invocation, WithCommand
from tpuctl.cli.commands.workers.shared import find_pod, reaching_options
from tpuctl.cli.job import NotConnectedError, become
from tpuctl.core.errors import AccessError


@click.command(
    cls=WithCommand,
    examples="""
        tpuctl ssh train
        tpuctl ssh train --worker 3 -- tail /tmp/tpu_logs/tpu_driver.INFO
    """,
)
@click.option("--worker", type=values.INDEX, default="0", show_default=True, help="Its rank, across all the slices.")
@reaching_options
@click.pass_obj
def ssh(invocation: Invocation, worker: int, command: list[str]) -> None:
    """Log in to one worker, or run a command on it.

    It ends with ssh's own status: that of the command, or 255 if there is no connection.
    """
    from tpuctl.cli.display import Display
    from tpuctl.core.remote.ssh.failures import OutOfReachError
    from tpuctl.core.usecases.workers.logging_in import login_command

    with Display(is_verbose=invocation.verbose).showing() as display:
        pod = find_pod(invocation)
        try:
            words = login_command(pod, worker, command, display, is_attended=os.isatty(0) and os.isatty(1))
        except (OutOfReachError, AccessError) as error:
            raise NotConnectedError(str(error), error.hint) from None
    become(words, {})
