"""The job: this process becomes the user's command, so the streams, signals and exit status are the command's own."""

import errno
import os
from collections.abc import Mapping, Sequence
from typing import NoReturn

from tpuctl.core.base.errors import TpuctlError, quoted


class CannotRunError(TpuctlError):
    """The command exists, but cannot be executed."""


class NoSuchCommandError(TpuctlError):
    """The command was not found."""


class NotConnectedError(TpuctlError):
    """ssh would have ended with its own status, 255."""


def check_runnable(program: str) -> None:
    import shutil

    if not shutil.which(program):
        exists = shutil.which(program, os.F_OK) or (os.sep in program and os.path.exists(program))
        raise _failure(program, errno.EACCES if exists else errno.ENOENT)


def become(command: Sequence[str], variables: Mapping[str, str | None]) -> NoReturn:
    import signal

    environ = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environ)
    except ValueError:  # an empty name
        raise _failure(command[0], errno.ENOENT) from None
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line, which a shell would run too
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *command], environ)
        raise _failure(command[0], error.errno or errno.ENOENT) from None


def _failure(program: str, number: int) -> TpuctlError:
    if number == errno.ENOENT:
        return NoSuchCommandError(f"the command {quoted(program)} was not found", "Check its spelling, and PATH.")
    return CannotRunError(f"{quoted(program)} cannot be run: {os.strerror(number)}", "Check that it is executable.")
