"""`tpuctl list`."""

from typing import Any

import click

from tpuctl.cli import values
from tpuctl.cli.base import Command, Session, common_options
from tpuctl.cli.options import api_options, format_option, refuse_together
from tpuctl.cli.output import emit, wants_colour, warn
from tpuctl.render import LIST_FORMATS


@click.command(
    "list",
    cls=Command,
    examples="""
        tpuctl list --project demo --all-zones
        tpuctl list --state READY --label team=vision -o names
    """,
)
@api_options
@click.option("--all-zones", is_flag=True, help="The same as --zone -.")
@click.option("--state", "states", metavar="STATE", multiple=True, help="Only this state; repeat for any of several.")
@click.option("--label", "labels", type=values.LABEL, multiple=True, help="Only this label; repeat for all of several.")
@format_option(LIST_FORMATS)
@common_options
@click.pass_obj
def list_tpus(
    session: Session,
    /,
    all_zones: bool,
    states: tuple[str, ...],
    labels: tuple[tuple[str, str | None], ...],
    format_name: str,
    **query: Any,
) -> None:
    """List a project's TPUs, in one zone or all."""
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.cluster.targets import ALL_ZONES
    from tpuctl.core.usecases import api

    if all_zones:
        refuse_together("--all-zones", {"--zone": query["zone"]}, "Give one of them.")
        query["zone"] = ALL_ZONES
    if len(dict(labels)) < len(set(labels)):
        raise click.UsageError("--label gives one key two values, which no TPU can have.")
    states = tuple(state for listed in states for state in listed.split(","))
    listing = api.list_tpus(TpuQuery(**query), session.settings(), states=states, labels=dict(labels))
    warn(listing.notes)
    emit(LIST_FORMATS[format_name].render(listing, wants_colour()))
