"""The command `tpuctl doctor`: why a job hangs."""

import click

from tpuctl import core
from tpuctl.cli.base import Command, Invocation, options
from tpuctl.cli.options import format_option
from tpuctl.cli.output import show
from tpuctl.cli.tpu_options import reaching_options
from tpuctl.core.base.errors import WorkerError, counted
from tpuctl.render.formats import DOCTOR_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl doctor train
        tpuctl doctor train --python venv/bin/python -o json
    """,
    common="--python --project --zone -o",
)
@options(
    click.option(
        "--python", metavar="PATH", default="python3", show_default=True, help="The workers' Python to compare."
    ),
    heading="Checks",
)
@format_option(DOCTOR_FORMATS)
@reaching_options
@click.pass_obj
def doctor(invocation: Invocation, python: str, format_name: str) -> None:
    """Compare a TPU's workers, and say why a job hangs.

    It changes nothing, and never opens a chip. The exit code is 9 if it finds a fault.
    """
    with invocation.showing():
        diagnosis = core.doctor(invocation.query(), invocation.settings(), ssh=invocation.ssh(), python=python)
    show(DOCTOR_FORMATS[format_name], diagnosis)
    if diagnosis.faults:
        raise WorkerError(f"the doctor found {counted(diagnosis.faults, 'fault')}", "Each finding says what to do.")
