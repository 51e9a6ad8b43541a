"""The part of `tpuctl run` that `--create` adds: a TPU that is made for the job, and made again when it is taken."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tpuctl.cli import values
from tpuctl.cli.base import Invocation, options
from tpuctl.cli.commands.lifecycle.shared import dry_run_option, show_dry_run, spec_options
from tpuctl.cli.commands.workers.shared import check_platform
from tpuctl.cli.options import refuse_together
from tpuctl.core.cluster import TPU_API
from tpuctl.core.errors import InputError
from tpuctl.core.lifecycle import MAX_PREEMPTIONS

if TYPE_CHECKING:
    from tpuctl.core.hardware.runtime_vars import Variables
    from tpuctl.core.remote.listener import JobListener
    from tpuctl.core.usecases.workers.reaching import Pod
    from tpuctl.core.usecases.workers.running import Run

supervision_options = options(
    click.option("--create", is_flag=True, help="Make the TPU if need be, as the options down to --dry-run say."),
    click.option("--delete-after", is_flag=True, help="Delete it however the run ends, unless it was only found."),
    click.option(
        "--max-preemptions", type=values.INDEX, help=f"How often to get a new one. [default: {MAX_PREEMPTIONS}]"
    ),
    click.option(
        "--retries", type=values.INDEX, help="How often to run a job again that failed by itself. [default: 0]"
    ),
    spec_options,
    dry_run_option,
)


class Supervising(NamedTuple):
    """The values of those options, but for the spec's."""

    create: bool
    delete_after: bool
    max_preemptions: int | None
    retries: int | None
    dry_run: bool

    def check(self, invocation: Invocation, *, detach: bool) -> None:
        given = (name for name, value in self._asdict().items() if value is not None and value is not False)
        needing_create = () if self.create else {*given, *invocation.spec_options}
        for parameter in click.get_current_context().command.params:
            if parameter.name in needing_create:
                raise InputError(f"{parameter.opts[-1]} needs --create", "Add it, or leave that out.")
        if self.create:
            saved = {"--from": invocation.query_options["from_file"]}
            refuse_together("--create", saved, "A saved description cannot be made again.")
            if (source := invocation.query_options["source"]) not in (None, TPU_API):
                refuse_together("--create", {f"--source {source}": True}, "Only the Cloud TPU API makes TPUs for it.")
        if detach:
            watching = {
                "--delete-after": self.delete_after,
                "--max-preemptions": self.max_preemptions,
                "--retries": self.retries,
            }
            refuse_together("--detach", watching, "Nothing watches a job that is detached.")


class Supervision:
    """Making it checks all that can be checked before a TPU is billed. `ranks` are those that any option names."""

    def __init__(self, invocation: Invocation, given: Supervising, run: "Run", ranks: Sequence[int]) -> None:
        check_platform()
        from dataclasses import replace

        from tpuctl.core.usecases.lifecycle.creating import Creation
        from tpuctl.core.usecases.lifecycle.supervising import check_can_run, command_mark

        self._query, self._settings = replace(invocation.query(), wait=True), invocation.settings()
        self._ssh, self._run = invocation.ssh(), run
        self._creation = Creation(self._query, invocation.spec(), self._settings)
        check_can_run(self._creation.order, self._ssh, ranks, self._settings)
        self._goal = self._creation.goal("job-done")._replace(
            give_back=command_mark(self._creation.order.name, run.request.command) if given.delete_after else None,
            max_preemptions=MAX_PREEMPTIONS if given.max_preemptions is None else given.max_preemptions,
            retries=given.retries or 0,
        )

    def rehearse(self, listener: "JobListener") -> None:
        show_dry_run(self._creation.rehearse(self._goal, listener))

    def run(self, variables_for: "Callable[[Pod], Mapping[int, Variables]]", listener: "JobListener") -> None:
        from tpuctl.core.usecases.lifecycle.supervising import Attempts

        attempts = Attempts(self._run, self._query, self._settings, self._ssh, variables_for)
        self._creation.pursue(self._goal, listener, attempts)

    def for_the_report(self) -> dict[str, Any]:
        from tpuctl.render.remote.supervision import fields

        return fields(self._creation.state)
