_tpuctl() {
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
