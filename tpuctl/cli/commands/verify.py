"""`tpuctl verify`."""

import click

from tpuctl.cli.base import Command, Session, common_options
from tpuctl.cli.options import format_option, topology_option, type_option, weight_option
from tpuctl.cli.output import emit, wants_colour, warn
from tpuctl.core.errors import PlacementError, counted
from tpuctl.render import VERIFY_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl verify placement.json
        tpuctl verify assignment.pb -t v5p-32 -o json
        tpuctl assign -t v4-32 -o tpu-replicate | tpuctl verify -
    """,
)
@click.argument("file", type=click.Path(readable=False, allow_dash=True))
@type_option("The hardware, where the file does not name it.")
@topology_option
@weight_option
@format_option(VERIFY_FORMATS)
@common_options
@click.pass_obj
def verify(
    session: Session,
    file: str,
    accelerator_type: str | None,
    topology: str | None,
    weights: dict[str, float],
    format_name: str,
) -> None:
    """Check a placement from anywhere, and give its figures.

    FILE is the JSON or YAML of `tpuctl assign`, TPUReplicate attributes, an XLA assignment or a dump of a JAX mesh.
    """
    from tpuctl.core.usecases import api

    session.settings()
    report = api.verify(file, accelerator_type, topology, weights)
    warn(report.notes)
    emit(VERIFY_FORMATS[format_name].render(report, wants_colour()))
    if not report.valid:
        raise PlacementError(
            f"the placement has {counted(len(report.violations), 'violation')}",
            "Correct those in the report, or make a new one with `tpuctl assign`.",
        )
