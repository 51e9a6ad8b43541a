"""What every command shares: the invocation, what its help is made from, and the general options."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from tpuctl.core.base.errors import Signalled
from tpuctl.core.base.loading import load

if TYPE_CHECKING:
    from tpuctl.core.cluster.query import TpuQuery
    from tpuctl.core.settings import Settings
    from tpuctl.core.settings.tpu_spec import TpuSpec
    from tpuctl.core.ssh.options import SshOptions

F = TypeVar("F", bound=Callable[..., Any])
# The headings of the help that several commands have.
FINDING, OUTPUT, GENERAL = "Finding the TPU", "Output", "General"


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """So that SIGTERM and a closed terminal end a run as Ctrl-C does. One that is ignored, as by nohup, stays so."""
    import signal

    def interrupt(number: int, frame: object) -> None:
        raise Signalled(number)

    wanted = (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP"))  # Windows has only the first
    numbers = [each for each in wanted if signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


class Invocation:
    """One run of the program. Options that many commands share put their values here, and are not passed to each."""

    def __init__(self) -> None:
        self.config: str | None = None
        self.verbose = False
        self.runs_job = False  # which changes what the exit codes mean
        self.query_options: dict[str, Any] = {}  # by their names in TpuQuery
        self.ssh_options: dict[str, Any] = {}  # those that were given, by their names in SshOptions
        self.spec_options: dict[str, Any] = {}  # those that were given, by their names in TpuSpec
        self.context: click.Context | None = None  # of the command, which its error's hint needs after it has ended
        self._settings: Settings | None = None

    def settings(self) -> "Settings":
        """The same each time, so that the config is read once."""
        from tpuctl.core.settings import Settings

        self._settings = self._settings or Settings(self.config)
        self._settings.check_named_config()
        return self._settings

    def taken(self, name: str) -> str | None:
        """As `Settings.taken`, but it never reads the config."""
        return self._settings.taken(name) if self._settings else None

    def showing(self, *, never_waits: bool = False) -> AbstractContextManager[None]:
        from tpuctl.cli.display import showing

        return showing(is_verbose=self.verbose, never_waits=never_waits)

    def query(self) -> "TpuQuery":
        from tpuctl.core.cluster.query import TpuQuery

        return TpuQuery(**self.query_options)

    def ssh(self) -> "SshOptions":
        from tpuctl.core.ssh.options import SshOptions

        return SshOptions(**self.ssh_options)

    def spec(self) -> "TpuSpec":
        from tpuctl.core.settings.tpu_spec import TpuSpec

        return TpuSpec(**self.spec_options)


class Command(click.Command):
    """`common` has the flags that `-h` shows, in their order there."""

    def __init__(self, *args: Any, examples: str, common: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = [line.strip() for line in examples.strip().splitlines()]
        self.common = common.split()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.ensure_object(Invocation).context = ctx
        return super().parse_args(ctx, args)

    def get_help(self, ctx: click.Context) -> str:
        from tpuctl.cli.help import long_help

        return long_help(self, ctx)


class WithCommand(Command):
    """Only what follows `--` is a command, so that a name or a stray word is never run.

    One that `is_wrapper` takes no names, and leaves the low exit codes to its command, as timeout(1) does.
    """

    def __init__(self, *args: Any, is_wrapper: bool = False, usage: str = "[-- COMMAND...]", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._is_wrapper = is_wrapper
        self._usage = usage

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        command = args[cut + 1 :]
        if self._is_wrapper:
            ctx.ensure_object(Invocation).runs_job = bool(command)
            ctx.allow_extra_args = True
            ctx.allow_interspersed_args = False  # what follows a stray word is its options, and not ours
        stray = super().parse_args(ctx, args[:cut])
        if self._is_wrapper and not ctx.resilient_parsing and (stray or args[cut:] == ["--"]):
            ctx.fail(f"Put -- before the command {stray[0]!r}." if stray else "No command follows --.")
        ctx.params["command"] = command
        return []

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), self._usage]


class LazyCommands(MutableMapping[str, click.Command]):
    """Commands by name, each imported when it is asked for. click still has all the names, for its suggestions.

    `sections` has each one's module and summary, under a heading. The modules are under `commands`, and each has its
    command under its own name.
    """

    def __init__(self, sections: Mapping[str, Mapping[str, tuple[str, str]]]) -> None:
        table = {name: entry for section in sections.values() for name, entry in section.items()}
        self.sections = {heading: list(section) for heading, section in sections.items()}
        self._commands: dict[str, click.Command | str] = {name: module for name, (module, _) in table.items()}
        self.summaries = {name: summary for name, (_, summary) in table.items()}

    def __getitem__(self, name: str) -> click.Command:
        command = self._commands[name]
        if not isinstance(command, str):
            return command
        return cast(click.Command, load(f"tpuctl.cli.commands.{command}:{command}"))

    def __setitem__(self, name: str, command: click.Command) -> None:
        self._commands[name] = command

    def __delitem__(self, name: str) -> None:
        del self._commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._commands)

    def __len__(self) -> int:
        return len(self._commands)


class Group(Command, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added, and not the alphabet's."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:
            from tpuctl.cli.output import say

            say("")  # click would end the line too, but fails if the terminal has closed
            raise click.Abort from interrupt


def options(*decorators: Callable[[Any], Any], heading: str | None = None) -> Callable[[F], F]:
    """Several options as one decorator. In the help, those that have no heading yet come under this one."""

    def decorate(function: F) -> F:
        declared = vars(function).setdefault("__click_params__", [])
        earlier = len(declared)
        for decorator in reversed(decorators):
            function = decorator(function)
        for parameter in declared[earlier:] if heading else ():
            vars(parameter).setdefault("heading", heading)
        return function

    return decorate


def heading_of(option: click.Option) -> str:
    return cast(str, getattr(option, "heading", GENERAL))


def _show_short_help(ctx: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        from tpuctl.cli.help import short_help

        click.echo(short_help(cast(Command, ctx.command), ctx))
        ctx.exit()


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
    click.option(
        "-h",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_show_short_help,
        help="Show the common options.",
    ),
    click.help_option(help="Show all the options."),
)
