"""What these commands share: a command after `--`, finding the TPU, and ending in good order on a signal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from tpuctl.cli import values
from tpuctl.cli.base import Command, Invocation, Signalled, common_options, options
from tpuctl.cli.options import ssh_options, tpu_options
from tpuctl.cli.output import progress
from tpuctl.core.errors import InputError

if TYPE_CHECKING:
    from tpuctl.core.usecases.workers.reaching import Pod

reaching_options = options(ssh_options(), tpu_options, common_options)
job_option = click.option("--job", "job_id", metavar="ID", help="The job's id. [default: the latest]")
workers_option = click.option("--workers", type=values.RANKS, help="Only these ranks, such as 0,2-5.")


class WithCommand(Command):
    """Names stand before `--` and the command after it, so that neither is ever taken for the other."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["command"] = args[cut + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..." if self.name == "run" else "[-- COMMAND...]"]


def find_pod(invocation: Invocation, **more: Any) -> "Pod":
    if os.name != "posix":
        raise InputError("reaching workers needs Linux or macOS", "On Windows, use WSL.")
    from tpuctl.core.usecases.workers.reaching import Pod

    query = invocation.query()
    with progress(wants_spinner=query.wait and not invocation.verbose) as listener:
        return Pod(query, invocation.settings(), invocation.ssh(), listener, **more)


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """So that SIGTERM and a closed terminal stop a job as Ctrl-C does. One that is ignored, as by nohup, stays so."""
    import signal

    def interrupt(number: int, frame: object) -> None:
        raise Signalled(number)

    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
