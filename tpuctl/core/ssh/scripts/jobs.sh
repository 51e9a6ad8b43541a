# shellcheck shell=bash disable=SC2034,SC2154
# Starting a job and supervising it. Its files are ID.record, and later ID.stopping and ID.status. A detached job
# also has ID.stdout and ID.stderr, and only a detached job's files are kept after its end.

# describe_job ID MARK ABOUT GRACE SILENCE TIME_LIMIT WORKDIR VARIABLE... -- COMMAND...
# A variable is NAME=VALUE, or NAME to unset it.
describe_job() {
    job=$state/jobs/$1 mark=$2 about=$3 grace=$4 silence=$5 time_limit=$6 workdir=$7
    shift 7
    variables=()
    while [[ $1 != -- ]]; do
        variables+=("$1")
        shift
    done
    arguments=("${@:2}")
}

make_private() {
    # shellcheck disable=SC2174
    [[ -d $1 ]] || mkdir -p -m 700 -- "$1"
}

# A job still runs where its record cannot be written, so that a full disk can be cleared with one.
run_attached() {
    describe_job "$@"
    make_private "$state/jobs" 2> /dev/null
    (supervise attached) 3>&1 4>&2 2> /dev/null
    local status=$?
    rm -f -- "$job".{record,stopping,status}
    return "$status"
}

run_detached() {
    describe_job "$@"
    make_private "$state/jobs" || return
    read -r _ < <(exec < /dev/null 3>> "$job.stdout" 4>> "$job.stderr" 2> /dev/null && supervise detached)
    [[ -s $job.record ]] && return
    echo "the job's record cannot be written in $state/jobs" >&2
    return 1
}

# run_setup KEY SCRIPT, then the arguments of describe_job up to --
# KEY stands for this TPU and this content.
run_setup() {
    local file=$state/setup/$1
    [[ -e $file.done ]] && return
    make_private "$state/setup" && printf %s "$2" > "$file" && chmod +x -- "$file" || return
    run_attached "${@:3}" "$file" && : > "$file.done"
}

# Becomes the command. The variables are set last, since they may have any name, and PATH is among them.
launch() {
    cd || exit 126
    [[ -d $workdir ]] || mkdir -p -- "$workdir" || exit 126
    CDPATH='' cd -- "$workdir" || exit 126
    set -- "TPUCTL_JOB_MARK=$mark" "${variables[@]}" -- "${arguments[@]}"
    while [[ $1 != -- ]]; do
        # shellcheck disable=SC2163
        if [[ $1 == *=* ]]; then export "$1"; else unset "$1"; fi
        shift
    done
    if [[ $2 != */* ]] && ! type -P -- "$2" > /dev/null; then
        echo "tpuctl: $2: command not found" >&2
        exit 127
    fi
    exec "$@"
}

# The client sends an empty line every few seconds, and a sign to stop the job.
watch_client() {
    local sign
    while true; do
        read -r -n 1 -t "$silence" sign || { stop_job silence; return; }
        [[ $sign ]] && { stop_for "$sign"; return; }
        # Without its supervisor, the job's end would never be reported.
        is_supervised || { stop_job silence; return; }
    done
}

# supervise attached|detached
# Runs in a subshell, with the job's output on descriptors 3 and 4. Succeeds if the job did, and was not stopped.
supervise() {
    local helpers=() helper status reason='' round
    trap : PIPE
    supervisor=$BASHPID job_boot=$boot
    read_process "$supervisor"
    supervisor_start=$process_start
    # With job control, each of these gets a process group of its own, and SIGINT is not ignored in it.
    set -m
    launch < /dev/null >&3 2>&4 3>&- 4>&- &
    group=$!
    if [[ $1 == attached ]]; then
        watch_client <&0 &
        helpers+=($!)
    fi
    if [[ $time_limit ]]; then
        { sleep "$time_limit" && stop_job time-limit; } > /dev/null 3>&- 4>&- &
        helpers+=($!)
    fi
    set +m
    echo "$supervisor $supervisor_start $boot $group $grace $mark $about" > "$job.record"
    [[ $1 == attached || -s $job.record ]] || stop_job unrecorded
    tell started

    wait "$group"
    status=$?
    read -r reason < "$job.stopping"
    ending="$status ${EPOCHREALTIME:-$(date +%s.%N)} $reason"
    tell exited "$ending"
    if ((status != 0)) || [[ $reason ]]; then
        stop_job exited || tell survivors
    else
        # After a success only the group is cleared, so a daemon stays. One may need a moment to leave the group.
        for ((round = 0; round < 10; round++)); do
            kill -0 -- "-$group" || break
            sleep 0.1
        done
        ((round < 10)) || mark='' stop_job exited || tell survivors
    fi
    # A helper that is in stop_job ignores this, and finishes.
    for helper in "${helpers[@]}"; do
        ((helper > 1)) && kill -- "-$helper"
    done
    wait
    echo "$ending" > "$job.status"
    ((status == 0)) && [[ ! $reason ]]
}
