"""The program: its commands, and the one place where warnings are printed and errors become exit codes."""

import atexit
import gc
import os
import sys
import threading
import warnings
from functools import partial
from typing import NoReturn

import click

from tpuctl import __version__
from tpuctl.cli.base import Group, Invocation, LazyCommands, common_options
from tpuctl.cli.job import CannotRunError, NoSuchCommandError, NotConnectedError
from tpuctl.core.base import errors
from tpuctl.core.base.messages import listening
from tpuctl.render import Running, running

EXIT_CODES: dict[type[errors.TpuctlError], int] = {
    errors.InputError: 2,
    errors.NotFoundError: 3,
    errors.AccessError: 4,
    errors.NotReadyError: 5,
    errors.GoneError: 6,
    errors.ApiError: 7,
    errors.PlacementError: 8,
    errors.WorkerError: 9,
    NotConnectedError: 255,
    errors.TpuctlError: 1,
}
# With a command to run, low codes belong to that command, so these follow timeout(1).
JOB_EXIT_CODES: dict[type[errors.TpuctlError], int] = {
    errors.NotReadyError: 124,
    CannotRunError: 126,
    NoSuchCommandError: 127,
    errors.TpuctlError: 125,
}
_SIGNALLED, _SIGINT = 128, 2  # a shell adds the first to a signal's number
# Under each heading of the help, the commands with their modules and summaries. So the help need not import them.
_COMMANDS = {
    "Find workers": {
        "resolve": ("resolve", "Print a TPU's workers, or one worker's launch settings."),
        "list": ("list_tpus", "List a project's TPUs and queued resources, in one zone or all."),
    },
    "Place replicas": {
        "plan": ("plan", "Find the slices and meshes that a model fits on, with their time and cost."),
        "assign": ("assign", "Print which device runs which replica."),
        "verify": ("verify", "Check a placement from anywhere, and give its figures."),
        "types": ("types", "Show the generations, the sizes of one, or all about one type."),
    },
    "Share a host": {
        "select-core": ("select_core", "Lease cores of this host, in turn."),
        "release-core": ("release_core", "End a lease."),
        "cores": ("cores", "Show each chip's holder, the queue, and request counts."),
    },
    "Run on the workers": {
        "run": ("run", "Run a command on every worker, each with its launch settings."),
        "jobs": ("jobs", "List a TPU's jobs, with how each stands."),
        "logs": ("logs", "Print a job's output, or follow it."),
        "cancel": ("cancel", "End a job's processes on every worker."),
        "cp": ("cp", "Copy files to or from every worker."),
        "ssh": ("ssh", "Log in to one worker, run a command on it, or forward a port."),
        "doctor": ("doctor", "Compare a TPU's workers, and say why a job hangs."),
    },
    "Create and delete TPUs": {
        "zones": ("zones", "Show where a type is offered, with the quota and the price there."),
        "create": ("create", "Make sure that a TPU exists, and print its full name."),
        "delete": ("delete", "Delete TPUs or workloads, and wait until they are gone."),
    },
    "Set up a shell": {
        "completion": ("completion", "Print a shell's completion script."),
    },
}


@click.group(
    cls=Group,
    commands=LazyCommands(_COMMANDS),
    examples="""
        tpuctl resolve train --project demo --zone us-east5-a
        tpuctl assign -t v5p-32 --replicas 4 --cores-per-replica 4
        tpuctl select-core -- pytest tests/shard_3
        tpuctl run train --sync . -- python train.py
    """,
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@common_options
def tpuctl() -> None:
    """Find a TPU's workers, place replicas on its devices, and share a host's cores.

    It also runs jobs on the workers, and makes and deletes TPUs.
    """


def main() -> NoReturn:
    atexit.register(gc.freeze)  # so that nothing looks for garbage at exit
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # Google's libraries warn about Python 3.10, which TPU VMs ship, on every run
    code = _run(Invocation())
    if threading.active_count() > 1:  # most runs start none
        from tpuctl.core.base.threads import still_running

        # A normal exit would wait for them, and then free OpenSSL's state under any that is still inside it.
        if still_running():
            os._exit(code)  # nothing is buffered: all output is written as it is made
    try:
        if sys.stderr:
            sys.stderr.flush()
    except OSError:  # its terminal has closed, for which Python would exit with a code of its own
        os._exit(code)
    sys.exit(code)


def _run(invocation: Invocation) -> int:
    running.set(Running(partial(_command_name, invocation), partial(_whole, invocation)))
    try:
        with listening(warning=partial(_report, "warning"), detail=partial(_log, invocation)):
            return tpuctl.main(prog_name="tpuctl", obj=invocation, standalone_mode=False) or 0
    except (click.Abort, KeyboardInterrupt) as interrupt:
        return _status_after(interrupt.__context__ if isinstance(interrupt, click.Abort) else interrupt)
    except click.exceptions.NoArgsIsHelpError as usage:
        usage.show()
        return EXIT_CODES[errors.InputError]
    except Exception as error:
        if isinstance(error.__cause__, KeyboardInterrupt):  # as Python 3.11 wraps one that lands in a class statement
            return _status_after(error.__cause__)
        failure = _expected(error) or _bug(error, invocation.verbose)
    _report("error", failure.table.title if failure.table else str(failure))
    if failure.table:
        from tpuctl.cli.output import report_rows

        report_rows(failure.table)
    _report("hint", failure.hint)
    codes = JOB_EXIT_CODES if invocation.runs_job else EXIT_CODES
    return next(code for kind, code in codes.items() if isinstance(failure, kind))


def _status_after(interrupt: BaseException | None) -> int:
    return _SIGNALLED + (interrupt.number if isinstance(interrupt, errors.Signalled) else _SIGINT)


def _report(kind: str, message: str) -> None:
    from tpuctl.cli.output import report  # a job that starts at once prints nothing

    report(kind, message)


def _command_name(invocation: Invocation) -> str | None:
    return invocation.context.command.name if invocation.context else None


def _whole(invocation: Invocation, message: str) -> str:
    from tpuctl.cli.advice import with_whole_commands  # few messages have a command

    return with_whole_commands(message, invocation, tpuctl.commands)


def _log(invocation: Invocation, message: str) -> None:
    if invocation.verbose:
        from tpuctl.cli.output import log

        log(message)


def _expected(error: Exception) -> errors.TpuctlError | None:
    if isinstance(error, errors.TpuctlError):
        return error
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "tpuctl"
        return errors.InputError(" ".join(error.format_message().split()), f"See `{command} --help`.")
    if isinstance(error, OSError):
        return errors.TpuctlError(f"input or output failed: {error}", "Check the disk, the path and its permissions.")
    return None


def _bug(error: Exception, verbose: bool) -> errors.TpuctlError:
    """The exception's own message is never shown, because a library may have put a token in it."""
    import traceback

    from tpuctl.cli.output import say

    if verbose:
        say("Traceback (most recent call last):")
        for line in "".join(traceback.format_tb(error.__traceback__)).splitlines():
            say(line)
    *_, (frame, line_number) = traceback.walk_tb(error.__traceback__)
    return errors.TpuctlError(
        f"a bug in tpuctl: {type(error).__name__} in {frame.f_globals.get('__name__')}, line {line_number}",
        "Report it, with the command that you ran and what it prints with -v.",
    )
