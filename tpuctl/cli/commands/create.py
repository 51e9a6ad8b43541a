"""The command `tpuctl create`: make sure that a TPU exists."""

import click

from tpuctl import core
from tpuctl.cli import completers
from tpuctl.cli.base import FINDING, Command, Invocation, common_options, options, signals_as_interrupts
from tpuctl.cli.options import api_options, maker_option, names_argument, place_options, query_option
from tpuctl.cli.output import emit
from tpuctl.cli.tpu_options import dry_run_option, show_dry_run, spec_options
from tpuctl.core.provision import MINUTES_FOR_A_WAIT


@click.command(
    cls=Command,
    examples="""
        tpuctl create train -t v6e-16 --spot --zone us-east5-b,europe-west4-a --wait
        tpuctl create train -t tpu7x-32,v6e-64 --spot --zone any --wait
        tpuctl create train -t v5p-128 --slices 2 --reserved --dry-run
    """,
    common="-t --zone --project --spot --reservation --flex-start --slices --wait --dry-run",
)
@names_argument("NAME", completers.aliases)
@options(
    query_option("--wait", is_flag=True, help="Wait until it is ready, and not only until it is queued."),
    dry_run_option,
    heading="Creating",
)
@options(
    place_options(
        zone="A zone, a region or any; or several to try in order, with commas between.",
        timeout=f"A bound on the wait. [default: {MINUTES_FOR_A_WAIT}m, and --valid-for for each zone]",
    ),
    maker_option("The API to ask. [default: tpu if it has the type, and else compute]"),
    heading=FINDING,
)
@spec_options
@api_options
@common_options
@click.pass_obj
def create(invocation: Invocation, dry_run: bool) -> None:
    """Make sure that a TPU exists, and print its full name.

    A live one that matches is left as it is, and a dead one that tpuctl made is replaced. Anything else of that name is
    not touched, and the exit code is 2. It is 5 if no zone has the capacity or the quota. Each type is tried in every
    zone before the next type is.
    """
    with invocation.showing(), signals_as_interrupts():
        result = core.create(invocation.query(), invocation.spec(), invocation.settings(), dry_run=dry_run)
    if dry_run:
        show_dry_run(result.requests)
    else:
        emit(f"{result.name}\n")
