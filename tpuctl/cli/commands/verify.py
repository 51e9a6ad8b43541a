"""The command `tpuctl verify`: checking a placement."""

import click

from tpuctl.cli import values
from tpuctl.cli.base import OUTPUT, Command, Invocation, common_options, options
from tpuctl.cli.options import (
    all_to_all_option,
    format_option,
    program_option,
    topology_option,
    type_option,
    weight_option,
)
from tpuctl.cli.output import show
from tpuctl.core.base.errors import PlacementError, counted
from tpuctl.render.formats import VERIFY_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl verify placement.json
        tpuctl verify placement.json --program step.hlo --at-most 1.1
        tpuctl verify assignment.pb -t v5p-32 -o json
        tpuctl assign -t v4-32 -o tpu-replicate | tpuctl verify -
    """,
    common="-t --program --at-most -o",
)
@click.argument("file", type=click.Path(readable=False, allow_dash=True))
@options(
    type_option("The hardware, where the file does not name it."),
    topology_option,
    heading="Hardware",
)
@options(
    weight_option,
    all_to_all_option,
    program_option("Time the collectives of this compiled XLA module on the placement."),
    heading="Traffic",
)
@options(
    format_option(VERIFY_FORMATS),
    click.option("--at-most", type=values.RATIO, help="Exit 8 if it costs more than this many times tpuctl's own."),
    heading=OUTPUT,
)
@common_options
@click.pass_obj
def verify(
    invocation: Invocation,
    file: str,
    accelerator_type: str | None,
    topology: str | None,
    weights: dict[str, float],
    all_to_all: tuple[str, ...],
    program: str | None,
    at_most: float | None,
    format_name: str,
) -> None:
    """Check a placement from anywhere, and give its figures.

    FILE is the JSON or YAML of `tpuctl assign`, TPUReplicate attributes, an XLA assignment or a JAX mesh as text.
    """
    from tpuctl import core

    invocation.settings()  # nothing here needs one, but a config that was named and is bad is still an error
    step = None if program is None else core.read_program(program)
    report = core.verify(
        file, accelerator_type, topology, weights, program=step, all_to_all=all_to_all, at_most=at_most
    )
    show(VERIFY_FORMATS[format_name], report)
    if not report.valid:
        raise PlacementError(
            f"the placement has {counted(len(report.violations), 'violation')}",
            "Correct those in the report, or make a new one as `tpuctl assign --help` shows.",
        )
