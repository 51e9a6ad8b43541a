"""What these commands share: finding the TPU, and ending in good order on a signal."""

import os
from typing import TYPE_CHECKING, Any

import click

from tpuctl.cli import values
from tpuctl.cli.base import Invocation, common_options, options
from tpuctl.cli.options import ssh_options, tpu_options
from tpuctl.cli.output import progress
from tpuctl.core.errors import InputError

if TYPE_CHECKING:
    from tpuctl.core.usecases.workers.reaching import Pod

reaching_options = options(ssh_options(), tpu_options, common_options)
job_option = click.option("--job", "job_id", metavar="ID", help="The job's id. [default: the latest]")
workers_option = click.option("--workers", type=values.RANKS, help="Only these ranks, such as 0,2-5.")


def check_platform() -> None:
    if os.name != "posix":
        raise InputError("reaching workers needs Linux or macOS", "On Windows, use WSL.")


def find_pod(invocation: Invocation, **more: Any) -> "Pod":
    check_platform()
    from tpuctl.core.usecases.workers.reaching import Pod

    query = invocation.query()
    with progress(wants_spinner=query.wait and not invocation.verbose) as listener:
        return Pod(query, invocation.settings(), invocation.ssh(), listener, **more)
