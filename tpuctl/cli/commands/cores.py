"""The command `tpuctl cores`: each chip's holder, and the queue."""

import click

from tpuctl.cli.base import Command, Invocation, common_options, options
from tpuctl.cli.options import format_option, host_options, open_pool
from tpuctl.cli.output import show
from tpuctl.render.formats import CORES_FORMATS


@click.command(
    cls=Command,
    examples="""
        tpuctl cores
        tpuctl cores -t v6e-8 -o json
    """,
    common="-t --state-dir -o",
)
@options(
    host_options,
    click.option("--repair", is_flag=True, help="First accept a ledger whose only fault is its checksum."),
    heading="Host",
)
@format_option(CORES_FORMATS)
@common_options
@click.pass_obj
def cores(
    invocation: Invocation, repair: bool, accelerator_type: str | None, state_dir: str | None, format_name: str
) -> None:
    """Show each chip's holder, the queue, and request counts."""
    pool = open_pool(invocation, accelerator_type, state_dir)
    from tpuctl.core.selector.status import host_status

    if repair:
        pool.repair()
    show(CORES_FORMATS[format_name], host_status(pool))
