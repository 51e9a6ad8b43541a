"""Open a shell in a sandbox, or run one command there and exit with its status."""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from tests.support.sandbox.project import ZONE
from tests.support.sandbox.sandbox import WORKERS, Sandbox
from tests.support.workers import why_no_workers

UNAVAILABLE = os.EX_UNAVAILABLE
_OF_THE_TERMINAL = ("TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES")
_SECONDS_TO_END = 5
_WELCOME = f"""\
tpuctl has a fake Google Cloud here: the project demo, the zone {ZONE}, and
up to {WORKERS} workers. They are this machine, and commands on them run as you.

  tpuctl create train -t v6e-16 --spot --wait
  tpuctl run train --sync . --fetch out -- python3 train.py
  preempt train     takes a TPU away, as Google would
  $CHECKPOINTS      stands for a bucket, here and on every worker
  exit              removes everything, this folder included
"""


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support.sandbox", description=__doc__)
    parser.add_argument("--check", action="store_true", help=f"only exit 0 if it can run here, or else {UNAVAILABLE}")
    parser.add_argument("command", nargs="*", metavar="-- COMMAND")
    arguments = parser.parse_args()
    if reason := why_no_workers():
        print(f"The sandbox {reason}.", file=sys.stderr)
        return UNAVAILABLE
    if arguments.check:
        return 0

    # Only noted, so that no signal cuts the making or the removal of the sandbox short.
    signals = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda number, _: signals.append(number))
    with Sandbox() as sandbox:
        status = 128 + signals[0] if signals else _run(sandbox, arguments.command, signals)
    for problem in sandbox.problems:
        print(f"sandbox: a request was not simulated: {problem}", file=sys.stderr)
    return status


def _run(sandbox, command, signals):
    env = sandbox.tpuctl.env | {name: os.environ[name] for name in _OF_THE_TERMINAL if name in os.environ}
    try:
        process = subprocess.Popen(command or _shell(sandbox), cwd=sandbox.folder, env=env)
    except OSError as error:
        print(f"sandbox: {error.filename}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    had_terminal = os.isatty(0)
    while process.poll() is None:
        time.sleep(0.02)
        if had_terminal and not os.isatty(0):  # it was closed, and make does not pass that on
            signals.append(signal.SIGHUP)
        number = signals.pop(0) if signals else None
        # The terminal has sent its Ctrl-C to the command too, which may want to clean up.
        if number and not (number == signal.SIGINT and _is_in_the_foreground()):
            process.send_signal(number if command else signal.SIGHUP)  # a shell ignores the others
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_END)
            return 128 + number
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _shell(sandbox):
    (settings := sandbox.root / "bashrc").write_text("PS1='sandbox$ '\n")
    print(_WELCOME, file=sys.stderr)
    return ["bash", "--rcfile", settings]


def _is_in_the_foreground():
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


if __name__ == "__main__":
    sys.exit(main())
