"""The runner: an unchanged program, with tpuctl's functions in the place of JAX's. Or `--measure`."""

import importlib.util
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

import tpuctl.jax
from tpuctl.core.base.errors import InputError, TpuctlError, WorkerError, quoted
from tpuctl.jax.log import start_log
from tpuctl.jax.startup import AfterImport
from tpuctl.render.flags import with_flags
from tpuctl.render.text import printable

_NAME = "python -m tpuctl.jax"
_BAD_INPUT, _FAILED_ON_A_WORKER = 2, 9
_FLAGS = {"mesh": "--mesh", "program": "--program", "config_path": "TPUCTL_CONFIG"}
_FOR_MEASURING = {"mesh": "--mesh", "size": "--bytes", "format_name": "-o"}


@click.command(context_settings={"allow_interspersed_args": False, "help_option_names": ["-h", "--help"]})
@click.option("--program", metavar="FILE", help="Place for the collectives of this compiled XLA module.")
@click.option("-m", "is_module", is_flag=True, help="TARGET is a module, and not a script.")
@click.option("--no-keep-hosts", is_flag=True, help="Let hosts hold other rows of an array than on JAX's mesh.")
@click.option("--measure", is_flag=True, help="Run no program; time each axis's collectives on JAX's mesh and on ours.")
@click.option("--mesh", metavar="NAME=SIZE,...", help="The mesh to measure. [default: one axis of all the devices]")
@click.option(
    "--bytes",
    "size",
    type=click.IntRange(1, 1 << 32),
    metavar="N",
    help="The size of the array to measure. [default: 64 MiB on a TPU, or else 1 MiB]",
)
@click.option("-o", "--output", "format_name", type=click.Choice(["table", "json"], case_sensitive=False))
@click.argument("target", required=False)
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def _options() -> None:
    """Run a script or a module unchanged, with tpuctl's placement behind JAX's mesh functions."""


def main() -> None:
    """Only our own mistakes are caught here. The program's exceptions and its exit status pass through."""
    try:
        options = _options.make_context(_NAME, sys.argv[1:]).params
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.UsageError as error:
        _fail(InputError(error.format_message(), f"See `{_NAME} --help`."))
    target, log = options["target"], start_log()
    try:
        _check_options(options)
        if options["measure"]:
            _measure(options)
            return
        sys.argv[:] = [target, *options["args"]]
        _install_with_jax(options["program"], keep_hosts=not options["no_keep_hosts"])
        _check_target(target, options["is_module"])
    except TpuctlError as error:
        _fail(error)
    try:
        if options["is_module"]:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            if not getattr(sys.flags, "safe_path", False):  # as Python does for a script
                sys.path[0] = os.path.dirname(os.path.realpath(target))
            runpy.run_path(target, run_name="__main__")
    except SystemExit as ended:
        if not ended.code:
            log.say_if_unused()
        raise
    log.say_if_unused()


def _check_options(options: dict[str, Any]) -> None:
    if options["measure"]:
        if options["target"] is not None or options["is_module"]:
            raise InputError("--measure runs no program", "Leave out the script or the module.")
    elif idle := [flag for name, flag in _FOR_MEASURING.items() if options[name] is not None]:
        raise InputError(f"{idle[0]} has no effect without --measure", "A program's own options go after its name.")
    elif options["target"] is None:
        raise InputError("Missing argument 'TARGET'.", f"See `{_NAME} --help`.")


def _measure(options: dict[str, Any]) -> None:
    try:
        tpuctl.jax.import_jax()
    except ImportError:
        raise InputError("JAX is not installed", tpuctl.jax.HOW_TO_INSTALL) from None
    from tpuctl.jax.measuring import measure
    from tpuctl.render.documents import to_json
    from tpuctl.render.placement.measurements import table
    from tpuctl.render.screen import STDOUT, screen_of

    with _stdout_as_stderr():
        document = measure(
            options["mesh"], options["size"], options["program"], keep_hosts=not options["no_keep_hosts"]
        )
    if document is not None:
        is_json = options["format_name"] == "json"
        click.echo(to_json(document) if is_json else table(document, screen_of(STDOUT)), nl=False)


@contextmanager
def _stdout_as_stderr() -> Iterator[None]:
    """JAX's native libraries write lines of their own to standard output, which would spoil the JSON."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _install_with_jax(program_path: str | None, *, keep_hosts: bool) -> None:
    program = None
    if program_path is not None:
        from tpuctl.core.usecases.programs import read_program

        program = read_program(program_path)
    if sys.modules.get("jax"):
        tpuctl.jax.install(program, keep_hosts=keep_hosts)
    elif importlib.util.find_spec("jax"):
        sys.meta_path.insert(0, AfterImport("jax", lambda: tpuctl.jax.install(program, keep_hosts=keep_hosts)))
    else:
        raise InputError("JAX is not installed", tpuctl.jax.HOW_TO_INSTALL)


def _check_target(target: str, is_module: bool) -> None:
    if not is_module:
        if not os.path.exists(target):
            raise InputError(f"there is no script {quoted(target)}", "Check its path, or put -m before a module.")
        return
    try:
        is_there = not target.startswith(".") and importlib.util.find_spec(target) is not None
    except ModuleNotFoundError as missing:
        if not f"{target}.".startswith(f"{missing.name}."):
            raise  # one of its packages lacks something
        is_there = False
    if not is_there:
        raise InputError(f"there is no module {quoted(target)}", "Check its name, and that it is installed.")


def _fail(error: TpuctlError) -> NoReturn:
    for label, message in (("error", str(error)), ("hint", error.hint)):
        click.echo(f"{label}: {printable(with_flags(message, _FLAGS, _NAME))}", err=True)
    sys.exit(_FAILED_ON_A_WORKER if isinstance(error, WorkerError) else _BAD_INPUT)
