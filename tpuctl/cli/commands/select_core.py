"""The command `tpuctl select-core`: leasing cores, and running a job on them."""

import os
from typing import TYPE_CHECKING, Any

import click

from tpuctl.cli import values
from tpuctl.cli.base import Invocation, WithCommand, common_options, options
from tpuctl.cli.job import become, check_runnable
from tpuctl.cli.options import (
    format_option,
    host_options,
    open_pool,
    refuse_together,
)
from tpuctl.core.base.messages import listening
from tpuctl.core.selector import DEFERRED_ORDINAL
from tpuctl.render.formats import LEASE_FORMATS

if TYPE_CHECKING:
    from tpuctl.core.selector.model import Lease


@click.command(
    cls=WithCommand,
    is_wrapper=True,
    examples="""
        tpuctl select-core -- pytest tests/shard_3
        tpuctl select-core --chips 4 --timeout 600 -- python train.py
        lease=$(tpuctl select-core --owner $$ -o env) && eval "$lease"
        tpuctl select-core -t v6e-4 --shared --key prefill -o json
    """,
    common="--chips --cores-per-replica --timeout --no-wait --owner --ttl --label -t -o",
)
@options(
    click.option("--cores-per-replica", type=values.COUNT, default="1", show_default=True, help="How many cores."),
    click.option("--chips", type=values.COUNT, help="How many chips, in place of a number of cores."),
    click.option(
        "--ordinal",
        type=int,
        default=DEFERRED_ORDINAL,
        metavar="N",
        help=f"Ask for this core; {DEFERRED_ORDINAL} means any.",
    ),
    click.option("--within-lease", is_flag=True, help="Take them from the lease of the job that this runs in."),
    click.option("--shared", is_flag=True, help="Balance work inside one server, and take no chip exclusively."),
    click.option("--key", metavar="KEY", help="With --shared, the kind of work: any text or number."),
    click.option("--label", metavar="TEXT", help="A note that `tpuctl cores` shows to every user."),
    click.option(
        "--defer", is_flag=True, help=f"Print {DEFERRED_ORDINAL}, which stands for a later choice, and take nothing."
    ),
    click.option("--dry-run", is_flag=True, help="Print what would be chosen now, and take and run nothing."),
    heading="Request",
)
@options(
    click.option("--timeout", type=values.TIMEOUT, help="Give up after this long. [default: never]"),
    click.option("--no-wait", is_flag=True, help="Give up at once."),
    click.option("--owner", type=values.COUNT, metavar="PID", help="End the lease when this process ends."),
    click.option("--ttl", type=values.DURATION, help="End the lease after this long."),
    heading="Waiting and ending",
)
@host_options
@format_option(LEASE_FORMATS)
@common_options
@click.pass_context
def select_core(
    ctx: click.Context,
    /,
    command: list[str],
    defer: bool,
    dry_run: bool,
    no_wait: bool,
    accelerator_type: str | None,
    state_dir: str | None,
    format_name: str,
    **request_options: Any,
) -> None:
    """Lease cores of this host, in turn.

    With a COMMAND, run it on those chips alone and free them when it is gone. Without one, print the ordinal; the
    lease lasts until release-core, the end of --owner, or --ttl.
    """
    from tpuctl.core.selector.model import DEFERRED_LEASE, CoreRequest

    invocation = ctx.ensure_object(Invocation)
    invocation.runs_job = bool(command) and not dry_run
    if no_wait:
        refuse_together("--no-wait", {"--timeout": request_options["timeout"]}, "Give one of them.")
        request_options["timeout"] = 0
    if ctx.get_parameter_source("cores_per_replica") is not click.core.ParameterSource.DEFAULT:
        refuse_together("--cores-per-replica", {"--chips": request_options["chips"]}, "Give one of them.")
    if defer:
        refuse_together("--defer", {"--ordinal": request_options["ordinal"] != DEFERRED_ORDINAL}, "Give one of them.")
    if invocation.runs_job:
        _check_job_options(ctx)
    request = CoreRequest(**request_options)
    if defer:
        _show(format_name, DEFERRED_LEASE)
        return
    if request.within_lease and state_dir is None:
        from tpuctl.core.selector.nesting import ledger_of_job

        state_dir = ledger_of_job(os.environ)
    pool = open_pool(invocation, accelerator_type, state_dir)
    from tpuctl.core.selector.leasing import acquire, preview

    if dry_run:
        _show(format_name, preview(pool, request))
        return

    def announce(message: str) -> None:
        from tpuctl.cli.output import say

        if command:
            check_runnable(command[0])  # a typing mistake should not wait its turn
        say(message)

    with listening(waiting=announce):
        lease = acquire(pool, request, for_job=bool(command))
    if command:
        become(command, lease.env)
    from tpuctl.cli.output import say

    is_delivered = False
    try:
        is_delivered = _show(format_name, lease)
    finally:
        if not is_delivered:  # nobody knows of the lease, so nobody would release it
            pool.release(lease.request_id)
    if is_delivered and request.owner is None and request.ttl is None:
        say(f"held until you run: {pool.folder.command_line('release-core', '--request', lease.request_id)}")


def _show(format_name: str, lease: "Lease") -> bool:
    from tpuctl.cli.output import say, show
    from tpuctl.render.screen import STDOUT

    if format_name == "dotenv":
        from tpuctl.render.leases import for_dotenv

        lease = for_dotenv(lease, os.environ)
    is_delivered = show(LEASE_FORMATS[format_name], lease)
    if format_name == "ordinal" and os.isatty(STDOUT) and lease.chips:
        from tpuctl.render.leases import meaning

        say(meaning(lease))
    return is_delivered


def _check_job_options(ctx: click.Context) -> None:
    given = ctx.params
    is_format_given = ctx.get_parameter_source("format_name") is not click.core.ParameterSource.DEFAULT
    refuse_together("a command", {"--shared": given["shared"]}, "Processes cannot share a chip: drop --shared.")
    printing = {"--defer": given["defer"], "--format": is_format_given}
    refuse_together("a command", printing, "With a command nothing is printed: drop one of them.")
    lifetimes = {"--owner": given["owner"], "--ttl": given["ttl"]}
    refuse_together("a command", lifetimes, "Its lease lasts as long as it runs; timeout(1) can limit that.")
