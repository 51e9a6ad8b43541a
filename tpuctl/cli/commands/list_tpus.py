"""The command `tpuctl list`: a project's TPUs."""

import click

from tpuctl.cli import completers, values
from tpuctl.cli.base import FINDING, Command, Invocation, common_options, options
from tpuctl.cli.options import (
    all_zones_option,
    api_options,
    format_option,
    looking_options,
    refuse_together,
    search_all_zones,
    warn_of_idle,
)
from tpuctl.cli.output import show
from tpuctl.core.cluster import GKE, SOURCES
from tpuctl.render.formats import LIST_FORMATS


@click.command(
    "list",
    cls=Command,
    examples="""
        tpuctl list --project demo --all-zones
        tpuctl list --state READY --label team=vision -o names
        tpuctl list --source gke --all-namespaces
        tpuctl list --all
    """,
    common="--all --project --zone --all-zones --source --state --label -o",
)
@options(
    click.option("--all", "everywhere", is_flag=True, help="Every zone, and every source within reach."),
    looking_options,
    all_zones_option,
    click.option(
        "--source",
        "sources",
        type=values.choice(SOURCES),
        multiple=True,
        help="Where to look. It may be repeated. [default: tpu]",
    ),
    click.option("-A", "--all-namespaces", is_flag=True, help="On GKE, the workloads of every namespace."),
    heading=FINDING,
)
@options(
    click.option(
        "--state",
        "states",
        metavar="STATE",
        shell_complete=completers.states,
        multiple=True,
        help="Only this state; repeat for any of several.",
    ),
    click.option(
        "--label", "labels", type=values.LABEL, multiple=True, help="Only this label; repeat for all of several."
    ),
    heading="Filters",
)
@format_option(LIST_FORMATS)
@api_options
@common_options
@click.pass_obj
def list_tpus(
    invocation: Invocation,
    all_zones: bool,
    sources: tuple[str, ...],
    everywhere: bool,
    all_namespaces: bool,
    states: tuple[str, ...],
    labels: tuple[tuple[str, str | None], ...],
    format_name: str,
) -> None:
    """List a project's TPUs and queued resources, in one zone or all.

    The sources are the Cloud TPU API, Compute Engine, and the GKE cluster of kubectl's context.
    """
    from tpuctl.core.usecases import list_tpus as use_case

    if everywhere:
        refuse_together("--all", {"--zone": invocation.query_options["zone"]}, "Give one of them.")
    if all_zones:
        search_all_zones(invocation)
    if len(dict(labels)) < len(set(labels)):
        raise click.UsageError("--label gives one key two values, which no TPU can have.")
    wanted_states = [state for listed in states for state in listed.split(",")]
    asks_gke = GKE in sources or (everywhere and not sources)
    warn_of_idle(dict.fromkeys(["--context", "--namespace", "--all-namespaces"], asks_gke), "without --source gke")
    warn_of_idle(dict.fromkeys(["--project", "--zone"], set(sources) != {GKE}), "on --source gke")
    found = use_case.list_tpus(
        invocation.query(),
        invocation.settings(),
        states=wanted_states,
        labels=dict(labels),
        sources=sources,
        everywhere=everywhere,
        all_namespaces=all_namespaces,
    )
    show(LIST_FORMATS[format_name], found)
