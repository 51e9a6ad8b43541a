"""The command `tpuctl logs`: a detached job's output."""

from contextlib import suppress

import click

from tpuctl import core
from tpuctl.cli.base import Command, Invocation
from tpuctl.cli.tpu_options import job_option, reaching_options, workers_option


@click.command(
    cls=Command,
    examples="""
        tpuctl logs train --follow
        tpuctl logs train --job 20260314-091500-3fa2c1 --workers 0
    """,
)
@job_option
@workers_option
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends, and end as run would have.")
@reaching_options
@click.pass_obj
def logs(invocation: Invocation, job_id: str | None, workers: tuple[int, ...] | None, follow: bool) -> None:
    """Print the output of a job that was run with --detach.

    With --follow, one rank's failure stops the others, as under run. Ctrl-C leaves the job running.
    """
    with suppress(BrokenPipeError), invocation.showing():
        core.logs(
            invocation.query(), invocation.settings(), ssh=invocation.ssh(), job=job_id, workers=workers, follow=follow
        )
