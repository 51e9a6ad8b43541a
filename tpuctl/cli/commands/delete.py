"""The command `tpuctl delete`: delete TPUs."""

import os
from collections.abc import Sequence

import click

from tpuctl import core
from tpuctl.cli.base import FINDING, Command, Invocation, common_options, options, signals_as_interrupts
from tpuctl.cli.options import (
    all_zones_option,
    api_options,
    kubectl_options,
    maker_option,
    names_argument,
    place_options,
    query_option,
    search_all_zones,
)
from tpuctl.cli.output import say
from tpuctl.cli.tpu_options import dry_run_option, show_dry_run
from tpuctl.core.base.errors import InputError
from tpuctl.core.provision import MINUTES_FOR_A_WAIT

_STDIN = 0


@click.command(
    cls=Command,
    examples="""
        tpuctl delete train
        tpuctl delete --dead --all-zones --yes
        tpuctl delete jobset/train --namespace research
    """,
    common="--yes --dry-run --dead --project --zone --all-zones",
)
@names_argument("[NAME]...")
@options(
    click.option("--dead", is_flag=True, help="All that holds quota for nothing, as `tpuctl list` marks it."),
    click.option("-y", "--yes", is_flag=True, help="Do not ask first. It is needed where there is no terminal."),
    dry_run_option,
    heading="Deleting",
)
@options(
    place_options(
        timeout=f"A bound on the wait until they are gone. [default: {MINUTES_FOR_A_WAIT}m]",
    ),
    all_zones_option,
    maker_option("Look only here. [default: tpu, and then compute]"),
    query_option("--queued-resource", is_flag=True, help="NAME is a queued resource, though a node has that name too."),
    kubectl_options,
    heading=FINDING,
)
@api_options
@common_options
@click.pass_obj
def delete(invocation: Invocation, dead: bool, yes: bool, dry_run: bool, all_zones: bool) -> None:
    """Delete TPUs or workloads, and wait until they are gone.

    A TPU goes with its queued resource, or with the template and policy that tpuctl made for it. A name that is gone
    already is no error, unless it is alive in another zone or source: that one is left, and the exit code is 2.
    """
    if dead == bool(invocation.query_options["names"]):
        raise click.UsageError("give either names or --dead.")
    if not (yes or dry_run or os.isatty(_STDIN)):
        raise InputError("nothing is deleted unasked, and there is no terminal to ask on", "Add --yes.")
    if all_zones:
        search_all_zones(invocation)
    with invocation.showing(), signals_as_interrupts():
        confirm = None if yes else _confirm
        result = core.delete(invocation.query(), invocation.settings(), dead=dead, dry_run=dry_run, confirm=confirm)
    if dry_run:
        show_dry_run(result.requests)


def _confirm(resources: "Sequence[core.Resource]") -> bool:
    say("This deletes the following, with everything on their boot disks or in pods:")
    for resource in resources:
        say(f"  {resource.description}")
    if not click.confirm("Delete?", err=True):
        raise InputError("nothing was deleted", "Answer y, or add --yes.")
    return True
