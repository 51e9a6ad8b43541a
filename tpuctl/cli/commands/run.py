"""The command `tpuctl run`: one command on every worker of a TPU."""

import json
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from tpuctl import core
from tpuctl.cli import values
from tpuctl.cli.base import FINDING, OUTPUT, Invocation, WithCommand, common_options, options, signals_as_interrupts
from tpuctl.cli.options import (
    api_options,
    launch_options,
    query_option,
    ssh_options,
    tpu_options,
    warn_of_idle,
)
from tpuctl.cli.output import emit
from tpuctl.cli.tpu_options import show_dry_run, spec_options, workers_option, workload_options
from tpuctl.core.base.errors import InputError, quoted
from tpuctl.core.files import RESULTS
from tpuctl.core.jobs import GRACE_SECONDS
from tpuctl.core.provision import MAX_PREEMPTIONS

_BY_CLOSED_PIPE = 141  # as a shell reports SIGPIPE; the job was stopped, so 0 would be untrue
_ENV_FLAG, _ENV_VALUES = "--env", "TPUCTL_ENV_VALUES"
_FILE, _FOLDER = click.Path(readable=False), click.Path(readable=False, file_okay=False)


@click.command(
    cls=WithCommand,
    usage="-- COMMAND...",
    examples="""
        tpuctl run train --sync . --setup setup.sh -- python train.py
        tpuctl run train --env HF_TOKEN --detach -- python train.py --steps 100000
        tpuctl run train --create -t v6e-16 --spot --zone us-east5-b,europe-west4-a --delete-after -- python train.py
        tpuctl run train --create -t tpu7x-32 --spot --zone us-central1 --delete-after --sync . -- python train.py
        tpuctl run jobset/train --create -t v6e-256 --slices 2 --spot --image IMAGE --sync . -- python train.py
        tpuctl run train --sync . --place --fetch checkpoints -- .venv/bin/python train.py
        tpuctl run train --workers 0,2-5 -- bash -c 'df -h | tail -n 1'
    """,
    common="--sync --setup --env --fetch --workers --detach --create -t --spot --zone --delete-after",
)
@options(
    workers_option,
    click.option(
        "--sync", type=_FOLDER, metavar="DIR", help="Copy DIR to the workers first. What git ignores is left out."
    ),
    click.option("--workdir", metavar="DIR", help="The working folder. [default: the home; ~/tpuctl-work/DIR to sync]"),
    click.option(
        "--setup", type=_FILE, metavar="FILE", help="A script that is run first, once for each boot and folder."
    ),
    click.option("--no-startup-wait", is_flag=True, help="Wait neither for the start-up script nor for apt's lock."),
    click.option("--env", metavar="K[=V]", multiple=True, help="A variable for the job; K alone has its value here."),
    click.option("--place", is_flag=True, help="Give a JAX program's meshes tpuctl's placement."),
    click.option("--independent", is_flag=True, help="Make each host a TPU of its own; it implies --keep-going."),
    click.option("--detach", is_flag=True, help="Print the job's id, and leave it running."),
    heading="Job",
)
@options(
    click.option("--show", type=values.RANKS_OR_NONE, help="Print only the output of these ranks, or of none."),
    click.option("--log-dir", type=_FOLDER, metavar="DIR", help="Also write each worker's output to DIR/RANK.log."),
    click.option("--report", type=_FILE, metavar="FILE", help="Write each worker's status to FILE, as JSON."),
    click.option(
        "--fetch", metavar="PATH", multiple=True, help="Copy this back when the job ends. It may be repeated."
    ),
    click.option("--fetch-to", type=_FOLDER, metavar="DIR", help=f"Results go to DIR/JOB/RANK. [default: {RESULTS}]"),
    click.option("--no-fetch", is_flag=True, help="With --delete-after, do not fetch what the job wrote first."),
    heading=OUTPUT,
)
@options(
    click.option("--keep-going", is_flag=True, help="Let the others run on when one fails."),
    click.option("--time-limit", type=values.DURATION, help="Stop the job after this long, and count it as failed."),
    click.option(
        "--grace",
        type=values.DURATION,
        default=f"{GRACE_SECONDS}s",
        show_default=True,
        help="The time between TERM and KILL.",
    ),
    click.option(
        "--silence-limit",
        type=values.TIMEOUT,
        default="never",
        show_default=True,
        help="Stop the job when its workers have not heard from tpuctl for this long.",
    ),
    heading="Stopping",
)
@launch_options
@options(
    tpu_options,
    query_option("--wait", is_flag=True, help="First wait until every slice is ready."),
    heading=FINDING,
)
@options(
    click.option(
        "--create", is_flag=True, help="Create the TPU, and replace it after each preemption. One that exists is used."
    ),
    click.option(
        "--delete-after", is_flag=True, help="Delete the TPU however the run ends. One that tpuctl only found is kept."
    ),
    click.option(
        "--max-preemptions",
        type=values.INDEX,
        help=f"How often to replace a preempted TPU. [default: {MAX_PREEMPTIONS}]",
    ),
    click.option(
        "--retries", type=values.INDEX, help="How often to run a job again that failed by itself. [default: 0]"
    ),
    click.option(
        "--dry-run", is_flag=True, help="Print as JSON what --create and --sync would do, and change nothing."
    ),
    heading="Creating and recovering",
)
@spec_options
@workload_options
@ssh_options()
@api_options
@common_options
@click.pass_obj
def run(invocation: Invocation, /, env: tuple[str, ...], create: bool, report: str | None, **job_options: Any) -> None:
    """Run a command on every worker, each with its launch settings.

    COMMAND is a list of arguments; for a shell line, use bash -c. The first failure stops the others, and so does
    Ctrl-C. A lost connection does not: tpuctl reconnects, and the same command takes up a job that it has left. The
    exit code is 9 if the command failed, and 6 if the TPU was taken away.

    With --create it first makes sure that the TPU exists, as `tpuctl create` does, and gets a new one after each
    preemption. Types and zones are tried in order, and --timeout bounds each wait by itself, by default to 30m.
    After a preemption the wait has no end, unless --timeout is given.

    On GKE, --create submits jobset/NAME or job/NAME, and without it the command runs in the pods of a live workload.
    """
    variables = _job_variables(env)
    spec = invocation.spec() if create else None
    request = core.JobRequest(env=variables, create=spec, no_sync=[report] if report else [], **job_options)
    for parameter in () if create else click.get_current_context().command.params:
        if parameter.name in invocation.spec_options:
            raise InputError(f"{parameter.opts[-1]} needs --create", "Add it, or leave that out.")
    prints_output = not request.detach or bool(request.setup)
    warn_of_idle(
        {"--log-dir": prints_output, "--show": prints_output}, "with --detach; `tpuctl logs NAME` has the output"
    )
    warn_of_idle({"--no-fetch": request.delete_after}, "without --delete-after")
    warn_of_idle({"--fetch-to": request.fetches}, "where nothing is fetched; add --fetch")
    write_report = partial(_write_report, None if request.dry_run else report, is_supervised=create)
    write_report(result := core.RunResult())  # so that a bad path shows at once, and no earlier report stays
    try:
        with invocation.showing(never_waits=True):
            try:
                with signals_as_interrupts():
                    result = core.run(request, invocation.query(), invocation.settings(), ssh=invocation.ssh())
            except BaseException as error:
                result = getattr(error, "result", None) or result
                raise
            finally:
                write_report(result)  # before any wait for a reader
    except BrokenPipeError:
        raise click.exceptions.Exit(_BY_CLOSED_PIPE) from None
    if result.manifests:
        from tpuctl.render.documents import to_json

        emit(to_json({"apiVersion": "v1", "kind": "List", "items": result.manifests}))
    elif request.dry_run:
        show_dry_run(result.requests, result.syncs if request.sync else None)
    elif request.detach and result.job:
        emit(f"{result.job.id}\n")


def _write_report(path: str | None, result: "core.RunResult", *, is_supervised: bool) -> None:
    if path is not None:
        from tpuctl.render.documents import to_json
        from tpuctl.render.jobs import report

        Path(path).write_text(to_json(report(result, is_supervised=is_supervised)))


def _job_variables(given: Sequence[str]) -> dict[str, str]:
    """Each is NAME=VALUE, or NAME for the value that it has here. With a value among them, this does not return.

    Any user of a machine can read any process's arguments. So the program then starts again at once with only the names
    there, and the values in its environment, which only its own user can read.
    """
    if carried := os.environ.pop(_ENV_VALUES, None):
        given = json.loads(carried)
    elif (words := _without_values(sys.orig_argv, given)) != sys.orig_argv:
        os.execve(sys.executable, words, {**os.environ, _ENV_VALUES: json.dumps(given)})
    variables = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals and name not in os.environ:
            raise InputError(f"{_ENV_FLAG} names {quoted(name)}, which is not set here", "Set it, or write NAME=VALUE.")
        variables[name] = value if equals else os.environ[name]
    return variables


def _without_values(words: Sequence[str], given: Sequence[str]) -> list[str]:
    names = {text: text.partition("=")[0] for text in given}
    joined = {f"{_ENV_FLAG}={text}": f"{_ENV_FLAG}={name}" for text, name in names.items()}
    cut = words.index("--") if "--" in words else len(words)
    ours = [
        names.get(word, word) if before == _ENV_FLAG else joined.get(word, word)
        for before, word in zip(["", *words], words[:cut], strict=False)
    ]
    return [*ours, *words[cut:]]
