"""The command `tpuctl completion`: a shell's completion script."""

import click

from tpuctl.cli import values
from tpuctl.cli.base import Command, common_options
from tpuctl.cli.output import emit


@click.command(
    cls=Command,
    examples="""
        tpuctl completion bash > ~/.local/share/bash-completion/completions/tpuctl
        source <(tpuctl completion zsh)
        tpuctl completion fish > ~/.config/fish/completions/tpuctl.fish
    """,
)
@click.argument("shell", type=values.choice(("bash", "zsh", "fish")))
@common_options
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script."""
    from click.shell_completion import get_completion_class

    generator = get_completion_class(shell)
    assert generator
    emit(generator(ctx.find_root().command, {}, "tpuctl", "_TPUCTL_COMPLETE").source().rstrip() + "\n")
