"""What every command shares: help that begins with examples, `--config` and `-v`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tpuctl.cli.output import say

if TYPE_CHECKING:
    from tpuctl.core.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])


class Session:
    """One run of the program."""

    def __init__(self) -> None:
        self.config: str | None = None
        self.verbose = False
        self.runs_job = False

    def settings(self) -> "Settings":
        from tpuctl.core.settings import Settings, ignore

        settings = Settings(self.config, log=say if self.verbose else ignore)
        settings.check_named_config()
        return settings


class Command(click.Command):
    def __init__(self, *args: Any, examples: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(
            "".join(["Examples:\n", *(f"  {line.strip()}\n" for line in self.examples.strip().splitlines()), "\n"])
        )
        super().format_help(ctx, formatter)


class Group(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _remember(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
    if value not in (None, False):
        setattr(ctx.ensure_object(Session), str(parameter.name), value)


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
