#compdef tpuctl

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
