"""The program, and the one place where errors become exit codes."""

import atexit
import gc
import sys
import warnings
from typing import NoReturn

import click

from tpuctl import __version__
from tpuctl.cli.base import Group, Session, common_options
from tpuctl.cli.commands.assign import assign
from tpuctl.cli.commands.completion import completion
from tpuctl.cli.commands.cores import cores
from tpuctl.cli.commands.list_tpus import list_tpus
from tpuctl.cli.commands.release_core import release_core
from tpuctl.cli.commands.resolve import resolve
from tpuctl.cli.commands.select_core import select_core
from tpuctl.cli.commands.verify import verify
from tpuctl.cli.job import CannotRunError, NoSuchCommandError
from tpuctl.cli.output import say
from tpuctl.core import errors

EXIT_CODES: dict[type[errors.TpuctlError], int] = {
    errors.InputError: 2,
    errors.NotFoundError: 3,
    errors.AccessError: 4,
    errors.NotReadyError: 5,
    errors.GoneError: 6,
    errors.ApiError: 7,
    errors.PlacementError: 8,
}
# With a command to run, low codes belong to that command, so these follow timeout(1).
JOB_EXIT_CODES: dict[type[errors.TpuctlError], int] = {
    errors.NotReadyError: 124,
    CannotRunError: 126,
    NoSuchCommandError: 127,
}
_INTERRUPTED = 130


@click.group(
    cls=Group,
    commands=[resolve, list_tpus, assign, verify, select_core, release_core, cores, completion],
    context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 100},
    examples="""
        tpuctl resolve train --project demo --zone us-east5-a
        tpuctl assign -t v5p-32 --replicas 4 --cores-per-replica 4
        tpuctl select-core -- pytest tests/shard_3
    """,
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@common_options
def tpuctl() -> None:
    """Find a TPU's workers, place replicas on its devices, and share a host's cores."""


def main() -> NoReturn:
    # A short run makes little garbage, and looking for it, above all at exit, takes a tenth of its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # Google's libraries warn about Python 3.10, which TPU VMs ship, on every run
    session = Session()
    try:
        sys.exit(tpuctl.main(prog_name="tpuctl", obj=session, standalone_mode=False))
    except (click.Abort, KeyboardInterrupt):
        sys.exit(_INTERRUPTED)
    except click.exceptions.NoArgsIsHelpError as usage:
        usage.show()
        sys.exit(2)
    except Exception as error:
        failure = _explained(error)
    say(f"error: {failure}")
    say(f"hint: {failure.hint}")
    codes, otherwise = (JOB_EXIT_CODES, 125) if session.runs_job else (EXIT_CODES, 1)
    sys.exit(next((code for kind, code in codes.items() if isinstance(failure, kind)), otherwise))


def _explained(error: Exception) -> errors.TpuctlError:
    if isinstance(error, errors.TpuctlError):
        return error
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "tpuctl"
        return errors.InputError(" ".join(error.format_message().split()), f"See `{command} --help`.")
    if isinstance(error, OSError):
        return errors.TpuctlError(f"input or output failed: {error}", "Check the disk, the path and its permissions.")
    # The message is left out: a library may have put a token in it.
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}" if trace else ""
    return errors.TpuctlError(
        f"a bug in tpuctl: {type(error).__name__}{where}", "Report it, with the command that you ran."
    )
