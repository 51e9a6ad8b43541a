"""The command `tpuctl jobs`: a TPU's jobs."""

import click

from tpuctl import core
from tpuctl.cli.base import Command, Invocation
from tpuctl.cli.options import format_option
from tpuctl.cli.output import show
from tpuctl.cli.tpu_options import reaching_options
from tpuctl.render.formats import JOBS_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl jobs train
        tpuctl jobs train -o json
    """,
    common="--project --zone -o",
)
@format_option(JOBS_FORMATS)
@reaching_options
@click.pass_obj
def jobs(invocation: Invocation, format_name: str) -> None:
    """List a TPU's jobs, with how each stands.

    These are the jobs of the user who logs in, attached or detached, with the newest first.
    """
    with invocation.showing():
        found = core.list_jobs(invocation.query(), invocation.settings(), ssh=invocation.ssh())
    show(JOBS_FORMATS[format_name], found)
