"""Copying files to a TPU's workers, and from them."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import InputError
from tpuctl.core.cluster.query import TpuQuery
from tpuctl.core.jobs.request import chosen_ranks
from tpuctl.core.jobs.runner import CopyResult, Runner
from tpuctl.core.jobs.sightings import judging
from tpuctl.core.settings import Settings
from tpuctl.core.ssh.options import SshOptions
from tpuctl.core.usecases.resolve import Resolution

Path = str | os.PathLike[str]
_Copy = Callable[[Sequence[str], str, Sequence[int] | None], CopyResult]


def upload(
    sources: Sequence[Path],
    destination: Path,
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    workers: Sequence[int] | None = None,
) -> CopyResult:
    """Copy local files and folders to every worker, or to these ranks. `destination` is relative to a worker's home."""
    return _copy(lambda runner: runner.upload, sources, destination, Resolution(query, settings), ssh, workers)


def download(
    sources: Sequence[Path],
    destination: Path,
    query: TpuQuery | None = None,
    settings: Settings | None = None,
    *,
    ssh: SshOptions | None = None,
    workers: Sequence[int] | None = None,
) -> CopyResult:
    """Copy files and folders from the workers to DESTINATION/RANK, or from one worker to `destination` itself."""
    if destination == "":
        raise InputError("the destination is empty", "Give a path.")
    return _copy(lambda runner: runner.download, sources, destination, Resolution(query, settings), ssh, workers)


def _copy(
    direction: Callable[[Runner], _Copy],
    sources: Sequence[Path],
    destination: Path,
    resolution: Resolution,
    ssh: SshOptions | None,
    workers: Sequence[int] | None,
) -> CopyResult:
    paths, target = (
        arguments.sequence_of(arguments.path)("sources", sources),
        arguments.path("destination", destination),
    )
    if not paths:
        raise arguments.wrong_argument("sources", "at least one path", sources)
    ranks = chosen_ranks("workers", workers)
    with judging(resolution), closing(resolution.runner(ssh)) as runner:
        return direction(runner)(paths, target, ranks)
