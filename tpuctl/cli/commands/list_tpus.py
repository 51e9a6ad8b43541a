"""The command `tpuctl list`: a project's TPUs."""

import click

from tpuctl.cli import values
from tpuctl.cli.base import Command, Invocation, common_options
from tpuctl.cli.options import all_zones_option, api_options, format_option, search_all_zones
from tpuctl.cli.output import show
from tpuctl.render.formats import LIST_FORMATS


@click.command(
    "list",
    cls=Command,
    examples="""
        tpuctl list --project demo --all-zones
        tpuctl list --state READY --label team=vision -o names
    """,
)
@api_options
@all_zones_option
@click.option("--state", "states", metavar="STATE", multiple=True, help="Only this state; repeat for any of several.")
@click.option("--label", "labels", type=values.LABEL, multiple=True, help="Only this label; repeat for all of several.")
@format_option(LIST_FORMATS)
@common_options
@click.pass_obj
def list_tpus(
    invocation: Invocation,
    all_zones: bool,
    states: tuple[str, ...],
    labels: tuple[tuple[str, str | None], ...],
    format_name: str,
) -> None:
    """List a project's TPUs and queued resources, in one zone or all."""
    from tpuctl.core.usecases import listing

    if all_zones:
        search_all_zones(invocation)
    if len(dict(labels)) < len(set(labels)):
        raise click.UsageError("--label gives one key two values, which no TPU can have.")
    wanted_states = [state for listed in states for state in listed.split(",")]
    found = listing.list_tpus(invocation.query(), invocation.settings(), states=wanted_states, labels=dict(labels))
    show(LIST_FORMATS[format_name], found)
