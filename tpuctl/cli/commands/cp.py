"""The command `tpuctl cp`: files to every worker, or from every worker."""

import os
import re

import click

from tpuctl import core
from tpuctl.cli.base import Command, Invocation, common_options, options, signals_as_interrupts
from tpuctl.cli.options import api_options, source_options, ssh_options
from tpuctl.cli.tpu_options import workers_option
from tpuctl.core.base.errors import InputError

_ON_A_TPU = re.compile(r"(?s)(grpc://.+?:\d+(?=:)|(?![./~])[^:]*):(.*)")


@click.command(
    cls=Command,
    examples="""
        tpuctl cp tokenizer.model data/ train:inputs/
        tpuctl cp train:/tmp/tpu_logs logs
        tpuctl cp 'train:tpuctl-work/code/out/*.json' . --workers 0
    """,
    common="--workers --project --zone",
)
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path(readable=False))
@click.argument("destination", metavar="DEST", type=click.Path(readable=False))
@options(
    workers_option,
    click.option(
        "-r", "--recursive", is_flag=True, expose_value=False, help="As for scp; folders are copied without it too."
    ),
    heading="Copying",
)
@source_options
@ssh_options()
@api_options
@common_options
@click.pass_obj
def cp(invocation: Invocation, sources: tuple[str, ...], destination: str, workers: tuple[int, ...] | None) -> None:
    """Copy files to or from every worker.

    One side is written TPU:PATH, where PATH is relative to a worker's home. Uploads go to every worker. Downloads go to
    DEST/RANK, or from a single worker to DEST itself. After a lost connection it goes on where it was.
    """
    target, remote = _on_a_tpu(destination), list(filter(None, map(_on_a_tpu, sources)))
    if len(remote) != (0 if target else len(sources)):
        hint = "Write TPU:PATH on one side. Put ./ before a local path that has a colon."
        raise InputError("either all the sources or the destination must be on a TPU", hint)
    name, *others = {each[1] for each in ([target] if target else remote)}
    if others:
        raise InputError("the sources are on different TPUs", "Copy from one at a time, or write A,B:PATH for slices.")
    invocation.query_options["names"] = [name] if name.startswith("grpc://") else list(filter(None, name.split(",")))
    copy, paths = (core.upload, sources) if target else (core.download, tuple(each[2] for each in remote))
    with invocation.showing(), signals_as_interrupts():
        query, settings = invocation.query(), invocation.settings()
        copy(paths, target[2] if target else destination, query, settings, ssh=invocation.ssh(), workers=workers)


def _on_a_tpu(text: str) -> re.Match[str] | None:
    """For scp a slash before the colon makes a path local. A TPU's name may have one, so the folder must exist."""
    match = _ON_A_TPU.fullmatch(text)
    return None if match and os.path.isdir(os.path.dirname(match[1])) else match
