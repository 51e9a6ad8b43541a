"""The command `tpuctl run`: one command on every worker of a TPU."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tpuctl.cli import values
from tpuctl.cli.base import Invocation, WithCommand, signals_as_interrupts
from tpuctl.cli.commands.workers.shared import (
    find_pod,
    reaching_options,
    workers_option,
)
from tpuctl.cli.commands.workers.supervised import Supervising, Supervision, supervision_options
from tpuctl.cli.options import launch_options, query_option, warn_of_idle
from tpuctl.cli.output import emit
from tpuctl.core.remote import GRACE_SECONDS, SILENCE_SECONDS

if TYPE_CHECKING:
    from tpuctl.core.hardware.runtime_vars import Variables
    from tpuctl.core.usecases.workers.reaching import Pod
    from tpuctl.core.usecases.workers.running import Run

_BY_CLOSED_PIPE = 141  # as a shell reports SIGPIPE; the job was stopped, so 0 would be untrue
_FILE, _FOLDER = click.Path(readable=False), click.Path(readable=False, file_okay=False)


@click.command(
    cls=WithCommand,
    examples="""
        tpuctl run train --sync . --setup setup.sh -- python train.py
        tpuctl run train --env HF_TOKEN --detach -- python train.py --steps 100000
        tpuctl run train --create -t v6e-16 --spot --zone us-east5-b,europe-west4-a --delete-after -- python train.py
        tpuctl run train --workers 0,2-5 -- bash -c 'df -h | tail -n 1'
    """,
)
@workers_option
@click.option("--sync", type=_FOLDER, metavar="DIR", help="First copy what is in DIR, but for what git ignores.")
@click.option("--workdir", metavar="DIR", help="The working folder. [default: the home; ~/tpuctl-work/DIR to sync]")
@click.option("--setup", type=_FILE, metavar="FILE", help="A script that is run first, once for each TPU and content.")
@click.option("--env", metavar="K[=V]", multiple=True, help="A variable for the job; K alone has its value here.")
@launch_options
@click.option("--log-dir", type=_FOLDER, metavar="DIR", help="Also write each worker's output to DIR/RANK.log.")
@click.option("--show", type=values.RANKS_OR_NONE, help="Print only the output of these ranks, or of none.")
@click.option("--keep-going", is_flag=True, help="Let the others run on when one fails.")
@click.option("--time-limit", type=values.DURATION, help="Stop the job after this long, and count it as failed.")
@click.option(
    "--grace", type=values.DURATION, default=f"{GRACE_SECONDS}s", show_default=True, help="From TERM to KILL."
)
@click.option(
    "--silence-limit",
    type=values.DURATION,
    default=f"{SILENCE_SECONDS}s",
    show_default=True,
    help="Stop the job when its connection has been silent for this long.",
)
@click.option("--report", type=_FILE, metavar="FILE", help="Write each worker's status there, as JSON.")
@click.option("--detach", is_flag=True, help="Print the job's id, and leave it running.")
@query_option("--wait", is_flag=True, help="First wait until every slice is ready.")
@supervision_options
@reaching_options
@click.pass_obj
def run(
    invocation: Invocation,
    /,
    workers: tuple[int, ...] | None,
    env: tuple[str, ...],
    framework: str,
    self_contained: bool,
    coordinator_port: int | None,
    megascale_port: int | None,
    log_dir: str | None,
    show: tuple[int, ...] | None,
    report: str | None,
    **job_options: Any,
) -> None:
    """Run a command on every worker, each with its launch settings.

    COMMAND is a list of arguments; for a shell line, use bash -c. The first failure stops the others, and so does
    Ctrl-C. The exit code is 9 if the command failed, and 6 if the TPU went away.

    With --create it first makes sure that the TPU exists, as `tpuctl create` does, and gets a new one after each
    preemption. Several zones are then tried in order, and --timeout bounds each wait by itself, by default to 30m.
    """
    from tpuctl.cli.commands.workers.variables import job_variables

    variables = job_variables(env)
    from tpuctl.cli.display import Display
    from tpuctl.core.remote.jobs.request import JobRequest
    from tpuctl.core.usecases.workers.running import Run, launch_variables

    supervising = Supervising(*map(job_options.pop, Supervising._fields))
    request = JobRequest(env=variables, **job_options)
    supervising.check(invocation, detach=request.detach)
    prints_output = not request.detach or bool(request.setup)
    warn_of_idle({"--log-dir": prints_output, "--show": prints_output}, "with --detach; `tpuctl logs` has the output")
    with Display(is_verbose=invocation.verbose, shown=show, log_dir=log_dir).showing() as display:

        def variables_for(pod: "Pod") -> "dict[int, Variables]":
            pod.check_ranks(show or ())
            ranks = [machine.rank for machine in pod.machines(workers)]
            launch = launch_variables(
                pod.cluster.with_ports(coordinator=coordinator_port),
                ranks,
                framework=framework,
                self_contained=self_contained,
                megascale_port=megascale_port,
            )
            display.start_logs(ranks)
            return launch

        job_run = Run(request, invocation.settings(), display)
        supervision = None
        if supervising.create:
            supervision = Supervision(invocation, supervising, job_run, [*(workers or ()), *(show or ())])
            if supervising.dry_run:
                supervision.rehearse(display)
                return
            display.start_logs(())  # so that a folder which cannot be made shows before anything is billed
        _write_report(report, job_run, supervision)  # the same for its path, and no earlier report stays
        try:
            if supervision:
                with signals_as_interrupts():
                    supervision.run(variables_for, display)
            else:
                pod = find_pod(invocation, silence=request.silence_limit)
                launch = variables_for(pod)
                with signals_as_interrupts():
                    job_run.on(pod, launch)
        except BrokenPipeError:
            raise click.exceptions.Exit(_BY_CLOSED_PIPE) from None
        finally:
            _write_report(report, job_run, supervision)
    if request.detach and job_run.job:
        emit(f"{job_run.job.id}\n")


def _write_report(path: str | None, job_run: "Run", supervision: Supervision | None) -> None:
    if path is not None:
        from tpuctl.render.documents import to_json
        from tpuctl.render.remote.report import document

        written = document(job_run.job, list(job_run.results.values()))
        Path(path).write_text(to_json(written | supervision.for_the_report() if supervision else written))
