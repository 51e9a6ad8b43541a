"""The command `tpuctl cancel`: ending a job on every worker."""

import click

from tpuctl import core
from tpuctl.cli.base import Command, Invocation, options
from tpuctl.cli.tpu_options import job_option, reaching_options


@click.command(
    cls=Command,
    examples="""
        tpuctl cancel train
        tpuctl cancel train --job 20260314-091500-3fa2c1
    """,
    common="--job --project --zone",
)
@options(
    job_option,
    heading="Job",
)
@reaching_options
@click.pass_obj
def cancel(invocation: Invocation, job_id: str | None) -> None:
    """End a job's processes on every worker.

    They get TERM, the job's grace period, and then KILL. By default the job is the latest that is still running.
    """
    with invocation.showing():
        core.cancel(invocation.query(), invocation.settings(), ssh=invocation.ssh(), job=job_id)
