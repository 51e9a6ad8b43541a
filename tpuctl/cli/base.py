"""What every command shares: the invocation, help that begins with examples, `--config` and `-v`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tpuctl.cli.output import log

if TYPE_CHECKING:
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])


class Invocation:
    """One run of the program. Options that many commands share put their values here, and are not passed to each."""

    def __init__(self) -> None:
        self.config: str | None = None
        self.verbose = False
        self.runs_job = False  # which changes what the exit codes mean
        self.query_options: dict[str, Any] = {}  # by their names in TpuQuery

    def settings(self) -> "Settings":
        from tpuctl.core.settings import Settings

        settings = Settings(self.config, log=log) if self.verbose else Settings(self.config)
        settings.check_named_config()
        return settings

    def query(self) -> "TpuQuery":
        from tpuctl.core.cluster.query import TpuQuery

        return TpuQuery(**self.query_options)


class Command(click.Command):
    def __init__(self, *args: Any, examples: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = [line.strip() for line in examples.strip().splitlines()]

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write("Examples:\n" + "".join(f"  {example}\n" for example in self.examples) + "\n")
        super().format_help(ctx, formatter)


class Group(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added, and not the alphabet's."""
        return list(self.commands)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _remember(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    """These options may stand before or after the command's name, so a default must not undo the other's value."""
    if value not in (None, False):
        setattr(ctx.ensure_object(Invocation), str(parameter.name), value)


common_options = options(
    click.option(
        "--config",
        type=click.Path(readable=False),
        metavar="FILE",
        expose_value=False,
        callback=_remember,
        help="The YAML config file.",
    ),
    click.option(
        "-v",
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=_remember,
        help="Say where each setting came from, and each request made.",
    ),
)
