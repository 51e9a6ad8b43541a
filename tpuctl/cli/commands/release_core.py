"""The command `tpuctl release-core`: ending a lease."""

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from tpuctl.cli import completers, values
from tpuctl.cli.base import Command, Invocation, common_options, options
from tpuctl.cli.options import host_options, open_pool, refuse_together
from tpuctl.cli.output import say
from tpuctl.core.base.errors import InputError
from tpuctl.core.base.messages import warn

if TYPE_CHECKING:
    from tpuctl.core.selector.pool import Pool


@click.command(
    cls=Command,
    examples="""
        tpuctl release-core --request 17
        tpuctl release-core --ordinal 2 --force
    """,
    common="--request --ordinal --force",
)
@options(
    click.option(
        "--request", type=values.INDEX, metavar="ID", shell_complete=completers.request_ids, help="The request to end."
    ),
    click.option("--ordinal", type=values.INDEX, help="End the lease on this core; of shared ones, your oldest."),
    click.option("--force", is_flag=True, help="End it even if it is another user's."),
    heading="Request",
)
@host_options
@common_options
@click.pass_obj
def release_core(
    invocation: Invocation,
    request: int | None,
    ordinal: int | None,
    force: bool,
    accelerator_type: str | None,
    state_dir: str | None,
) -> None:
    """End a lease. Ending one twice is harmless."""
    if request is not None:
        refuse_together("--request", {"--ordinal": ordinal}, "Give one of them.")
    pool = open_pool(invocation, accelerator_type, state_dir)
    entry = pool.release(request, ordinal, force=force)
    if entry is None:
        say(f"core {ordinal} has no lease" if request is None else f"request {request} had already ended")
    elif entry.demand.shared:
        return  # its server is meant to keep the chips open
    if entry and entry.cores:
        _warn_of_openers(pool, entry.cores)
    elif ordinal is not None:
        _warn_of_openers(pool, range(ordinal, ordinal + 1))


def _warn_of_openers(pool: "Pool", cores: range) -> None:
    from tpuctl.core.host.openers import find_openers

    with suppress(InputError):  # the lease has ended, whatever is wrong with sysfs
        if (host := pool.known_host) is None:
            return
        for chip, opener in sorted(find_openers(host).items()):
            if chip in host.chips_of(cores):
                warn(f"chip {chip} is still open in pid {opener.pid} ({opener.name}, of {opener.user})")
