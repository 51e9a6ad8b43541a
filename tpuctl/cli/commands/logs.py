"""The command `tpuctl logs`: a job's output."""

from contextlib import suppress
from typing import Any

import click

from tpuctl import core
from tpuctl.cli import values
from tpuctl.cli.base import OUTPUT, Command, Invocation, options
from tpuctl.cli.tpu_options import job_option, reaching_options, workers_option


@click.command(
    cls=Command,
    examples="""
        tpuctl logs train --follow --tail 20
        tpuctl logs train --job 20260314-091500-3fa2c1 --workers 0 --timestamps
    """,
    common="--follow --tail --job --workers --timestamps --project --zone",
)
@options(
    job_option,
    workers_option,
    heading="Job",
)
@options(
    click.option("-f", "--follow", is_flag=True, help="Go on until the job ends, and end as run would have."),
    click.option("--tail", type=values.INDEX, help="Begin with the last N lines of each rank's two streams."),
    click.option("--timestamps", is_flag=True, help="Put before each line the time at which it was written, in UTC."),
    heading=OUTPUT,
)
@reaching_options
@click.pass_obj
def logs(invocation: Invocation, /, job_id: str | None, **log_options: Any) -> None:
    """Print a job's output, or follow it.

    With --follow it reconnects by itself, and one rank's failure stops the others, as under run. Ctrl-C leaves the job
    running.
    """
    with suppress(BrokenPipeError), invocation.showing():
        core.logs(invocation.query(), invocation.settings(), ssh=invocation.ssh(), job=job_id, **log_options)
