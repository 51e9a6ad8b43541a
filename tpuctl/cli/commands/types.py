"""The command `tpuctl types`: the catalog of generations and accelerator types."""

import click

from tpuctl.cli import completers
from tpuctl.cli.base import Command, Invocation, common_options
from tpuctl.cli.options import format_option
from tpuctl.cli.output import show
from tpuctl.render.formats import TYPES_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl types
        tpuctl types v6e
        tpuctl types v5p-256 -o json
    """,
    common="-o",
)
@click.argument("name", metavar="[GENERATION | TYPE]", required=False, shell_complete=completers.generations_and_types)
@format_option(TYPES_FORMATS)
@common_options
@click.pass_obj
def types(invocation: Invocation, name: str | None, format_name: str) -> None:
    """Show the generations, the sizes of one, or all about one type.

    It needs no network. The sources of the figures are named beside them.
    """
    from tpuctl.core.usecases.types import describe_types

    invocation.settings()  # nothing here needs one, but a config that was named and is bad is still an error
    show(TYPES_FORMATS[format_name], describe_types(name))
