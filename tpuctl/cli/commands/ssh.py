"""The command `tpuctl ssh`: a shell or a command on one worker."""

import os

import click

from tpuctl.cli import values
from tpuctl.cli.base import Invocation, WithCommand, options
from tpuctl.cli.job import NotConnectedError, become
from tpuctl.cli.tpu_options import reaching_options
from tpuctl.core.base.errors import AccessError


@click.command(
    cls=WithCommand,
    examples="""
        tpuctl ssh train
        tpuctl ssh train --worker 3 -- tail /tmp/tpu_logs/tpu_driver.INFO
        tpuctl ssh train -L 6006 -- tensorboard --logdir runs
    """,
    common="--worker -L --project --zone --iap",
)
@options(
    click.option(
        "--worker", type=values.INDEX, default="0", show_default=True, help="The worker's rank, across all the slices."
    ),
    click.option(
        "-L",
        "--forward",
        "ports",
        type=values.FORWARDING,
        multiple=True,
        help="Forward a local port to the worker.",
    ),
    heading="Session",
)
@reaching_options
@click.pass_obj
def ssh(invocation: Invocation, worker: int, ports: tuple[tuple[int, int], ...], command: list[str]) -> None:
    """Log in to one worker, run a command on it, or forward a port.

    It ends with ssh's own status: that of the command, or 255 if there is no connection.
    """
    from tpuctl.core.jobs.model import OutOfReachError
    from tpuctl.core.usecases.resolve import Resolution
    from tpuctl.core.usecases.ssh import login_command, workers_of

    with invocation.showing():
        resolution = Resolution(invocation.query(), invocation.settings())
        workers = workers_of(resolution, invocation.ssh())
        workers.hosts([worker])  # a refusal of the API's is not one of ssh's
        try:
            words = login_command(
                resolution, workers, worker, command, ports, is_attended=os.isatty(0) and os.isatty(1)
            )
        except (OutOfReachError, AccessError) as error:
            raise NotConnectedError(str(error), error.hint) from None
    become(words, {})
