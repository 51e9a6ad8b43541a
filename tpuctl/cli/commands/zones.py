"""The command `tpuctl zones`: where a type is offered."""

import click

from tpuctl import core
from tpuctl.cli import completers
from tpuctl.cli.base import FINDING, Command, Invocation, common_options, options
from tpuctl.cli.options import api_options, format_option, maker_option, place_options
from tpuctl.cli.output import show
from tpuctl.render.formats import ZONES_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl zones v6e-16 --spot
        tpuctl zones tpu7x-32 --zone us-central1 -o json
    """,
    common="--spot --flex-start --project --zone -o",
)
@click.argument("accelerator_type", metavar="TYPE", shell_complete=completers.types)
@options(
    click.option("--spot", is_flag=True, help="Give the quota and the price of spot capacity."),
    click.option("--flex-start", is_flag=True, help="Give the quota and the price of flex-start capacity."),
    heading="Hardware and capacity",
)
@options(
    place_options(
        zone="Only these zones or regions. [default: all]", timeout="A bound on all requests. [default: 60s]"
    ),
    maker_option("Ask only this API. [default: both]"),
    heading=FINDING,
)
@format_option(ZONES_FORMATS)
@api_options
@common_options
@click.pass_obj
def zones(invocation: Invocation, accelerator_type: str, spot: bool, flex_start: bool, format_name: str) -> None:
    """Show where a type is offered, with the quota and the price there.

    A zone that offers a type may have no capacity. The quota is the project's limit in chips, whatever is in use, and
    the price is the list price in US dollars.
    """
    offers = core.list_zones(
        accelerator_type, invocation.query(), invocation.settings(), spot=spot, flex_start=flex_start
    )
    show(ZONES_FORMATS[format_name], offers)
