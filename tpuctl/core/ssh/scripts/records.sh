# shellcheck shell=bash disable=SC2154
# A job that was started earlier: showing its output, and cancelling it.

# show_job ID STDOUT_OFFSET STDERR_OFFSET [follow]
# When following, a sign from the client stops the job, and the client's going ends only this.
show_job() {
    local is_over sign
    read_record "$1" || return
    {
        (($2 + $3)) && { dd bs=1 skip="$2" count=0 <&5; dd bs=1 skip="$3" count=0 <&6; } 2> /dev/null
        while true; do
            # Asked before the output is read, so that none is missed.
            is_over=yes
            [[ ! -s $job.status ]] && is_supervised && is_over=
            cat <&5 && cat <&6 >&2 || return
            [[ $is_over || ! $4 ]] && break
            read -r -n 1 -t 0.5 sign || (($? > 128)) || return
            [[ $sign ]] && (stop_for "$sign")
        done
    } 5< "$job.stdout" 6< "$job.stderr"
    if [[ ! $is_over ]]; then
        tell running
    elif [[ -s $job.status ]]; then
        tell exited "$(< "$job.status")"
    fi
}

# cancel_job ID REASON
# It returns once the supervisor has written down the job's end, so that the next command sees that.
cancel_job() {
    local round
    read_record "$1" && [[ ! -s $job.status ]] || return 0
    (stop_job "$2") || tell survivors
    for ((round = 0; round < 30; round++)); do
        is_supervised || break
        sleep 0.1
    done
}
