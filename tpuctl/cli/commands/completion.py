"""The command `tpuctl completion`: a shell's completion script."""

import click

from tpuctl.cli import values
from tpuctl.cli.base import Command, common_options
from tpuctl.cli.output import emit

# click's scripts for these two would put a space after `jobset/` or `v6e=`.
_SCRIPTS = {
    "bash": r"""_tpuctl() {
    local kind word
    while IFS=, read -r kind word; do
        case $kind in
        dir) compopt -o dirnames ;;
        file) compopt -o default ;;
        plain) COMPREPLY+=("$word") ;;
        esac
    done < <(env COMP_WORDS="${COMP_WORDS[*]}" COMP_CWORD="$COMP_CWORD" _TPUCTL_COMPLETE=bash_complete "$1")
    [[ ${COMPREPLY[0]-} != *[/=] ]] || compopt -o nospace
}

complete -o nosort -F _tpuctl tpuctl
""",
    "zsh": r"""#compdef tpuctl

_tpuctl() {
    local kind word about
    local -a reply whole unfinished
    reply=("${(@f)$(env COMP_WORDS="${words[*]}" COMP_CWORD=$((CURRENT - 1)) _TPUCTL_COMPLETE=zsh_complete tpuctl)}")
    compset -P 1 '--*='
    for kind word about in $reply; do
        case $kind:$word in
        dir:*) _path_files -/ ;;
        file:*) _path_files -f ;;
        *[/=]) unfinished+=($word) ;;
        *) whole+=($word${${about:#_}:+:$about}) ;;
        esac
    done
    _describe -V word whole -M 'm:{a-zA-Z}={A-Za-z}' -- unfinished -S ''
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
    _tpuctl "$@"
else
    compdef _tpuctl tpuctl
fi
""",
}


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
    from click.shell_completion import FishComplete

    script = _SCRIPTS.get(shell) or FishComplete(ctx.find_root().command, {}, "tpuctl", "_TPUCTL_COMPLETE").source()
    emit(script.rstrip() + "\n")
