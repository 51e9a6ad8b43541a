# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Starting a job and supervising it. The supervisor belongs to no connection, and ends with the job.

shutdown_seconds=120 # a machine that has sent TERM to every process is down within these

# describe_job ID MARK ABOUT GRACE SILENCE TIME_LIMIT WORKDIR PLACE VARIABLE... -- COMMAND...
# A variable is NAME=VALUE, or NAME to unset it. PLACE is empty, or the folder that gives a Python our placement.
describe_job() {
    locate "$1"
    mark=$2 about=$3 grace=$4 silence=$5 time_limit=$6 workdir=$7 place=$8 done_file=
    shift 8
    variables=()
    while [[ $1 != -- ]]; do
        variables+=("$1")
        shift
    done
    arguments=("${@:2}")
}

is_claimed() {
    [[ -e $job.client ]] || { has_memory && [[ -e $spare.client ]]; }
}

# start_job attached|detached
# The job that was described, unless it has been started: so a client that had no answer may ask again.
start_job() {
    local round
    if claim 2> /dev/null; then
        [[ $1 == attached ]] && note_heartbeat
        wait_a_moment < <(exec < /dev/null 2> /dev/null && supervise "$1")
    else
        for ((round = 0; round < 30; round++)); do
            is_claimed && ! get record _ || break
            sleep 0.1
        done
    fi
    get record _ && return
    echo "its record can be written neither in $job_files nor in $memory" >&2
    return 1
}

# For the job's end, on the supervisor's output. That is long enough for a shell to say that it cannot find a program,
# and saves a quick job the polling. Much output ends the wait.
wait_a_moment() {
    local round
    read -r _ || return
    for ((round = 0; round < 6; round++)); do
        read -r -t 0.05 _ && { read -r -t 1 _; return; }
        (($? > 128)) && [[ ! -e $job.stdout.more ]] || return
    done
}

# Succeeds for one caller only.
claim() {
    local -
    set -o noclobber
    is_claimed && return 1
    { make_private "$job_files" && : > "$job.client"; } || { ! is_claimed && make_spare && : > "$spare.client"; }
}

# Becomes the command, and says so on descriptor 5 unless that is sure to fail. No command runs without a record. The
# variables are set last, since they may have any name, and PATH is among them.
launch() {
    put record "$supervisor $supervisor_start $boot $BASHPID $grace $mark $about" || exit 126
    cd || exit 126
    [[ -d $workdir ]] || mkdir -p -- "$workdir" || exit 126
    CDPATH='' cd -- "$workdir" || exit 126
    put folder "$PWD"
    add_own_programs
    # Under ssh, a bash at the first level reads .bashrc, which would then outrank the variables.
    set -- SHLVL=3 "TPUCTL_JOB_MARK=$mark" "${variables[@]}" -- "${place:+$HOME/$place}" "$job.placed" "${arguments[@]}"
    while [[ $1 != -- ]]; do
        # shellcheck disable=SC2163
        if [[ $1 == *=* ]]; then export "$1"; else unset "$1"; fi
        shift
    done
    [[ $2 ]] && export PYTHONPATH=$2${PYTHONPATH:+:$PYTHONPATH} TPUCTL_PLACED=$3
    set -- -- "${@:4}"
    if type -P -- "$2" > /dev/null; then
        echo started >&5
    elif [[ $2 != */* ]]; then
        echo "tpuctl: $2: command not found" >&2
        exit 127
    fi
    exec "$@" 5>&-
}

# supervise attached|detached
# Runs in a subshell, whose standard output closes once the status is written.
supervise() {
    local helpers=() collectors=() pid status ended reason asked='' signalled='' was_woken is_quick='' idle=''
    SECONDS=0 supervisor=$BASHPID job_boot=$boot group=''
    read_process "$supervisor"
    supervisor_start=$process_start
    trap : PIPE
    trap 'was_woken=yes signalled=$SECONDS' TERM HUP
    trap 'was_woken=yes; stop_as_asked' USR1
    exec 3> >(collect stdout > /dev/null)
    collectors+=($!)
    exec 4> >(collect stderr > /dev/null 3>&-)
    collectors+=($!)
    # With job control, each of these gets a process group of its own, and SIGINT is not ignored in it.
    set -m
    launch 5>&1 >&3 2>&4 3>&- 4>&- &
    group=$!
    exec 3>&- 4>&-
    if [[ $time_limit ]]; then
        { sleep "$time_limit" && request_stop time-limit; } > /dev/null &
        helpers+=($!)
    fi
    if [[ $silence ]]; then
        { wait_for_silence && request_stop silence; } > /dev/null &
        helpers+=($!)
    fi
    set +m

    # A trap ends a wait early, and bash remembers the status of a child that has ended.
    while was_woken=; wait "$group"; status=$?; [[ $was_woken ]] && ((status > 128)); do :; done
    # A signal that came during a trap ends the next wait too, and leaves no sign.
    ((status > 128)) && { wait "$group"; status=$?; }
    read_time
    ended=$now reason=$asked
    echo ended
    read_notice
    # With no metadata server to say otherwise, a death by TERM may be the machine's shutdown too.
    [[ $notice == unknown && ! $reason ]] && ((status == 143)) && signalled=$SECONDS
    [[ ! $reason ]] && may_be_shutting_down && reason=signal
    ending="$status $ended ${reason:--} $notice"
    clear_up
    for pid in "${helpers[@]}"; do
        ((pid > 1)) && kill -- "-$pid"
    done
    for pid in "${collectors[@]}"; do
        wait_for_collector "$pid"
    done
    [[ $ending == "0 $ended - "* ]] && ! is_under_notice && [[ $done_file ]] && echo "$done_text" > "$done_file"
    [[ $place && $status == 0 && ! -e $job.placed ]] && put unplaced yes
    put status "$ending"
    exec > /dev/null
    list_segments stdout && ((${#segments[@]} < 2)) && list_segments stderr && ((${#segments[@]} < 2)) &&
        [[ $1 == attached ]] && ((SECONDS < quick_seconds)) && is_quick=yes
    prune_jobs "$is_quick"
}

may_be_shutting_down() {
    [[ $signalled ]] && ((SECONDS - signalled < shutdown_seconds))
}

stop_as_asked() {
    [[ $asked ]] && return
    get stopping asked || asked=stopped
    : "${group:=$!}"
    stop_members TERM
}

# For what the command has left running. While the machine is going away that may be what saves, so it is waited for.
clear_up() {
    local -A members=()
    local round
    while [[ ! $asked ]] && { is_under_notice || may_be_shutting_down; } && find_members && has_members; do
        sleep 0.5
        read_notice
    done
    [[ $asked ]] && return
    asked=ended
    if ((status != 0)); then
        stop_members TERM
        return
    fi
    # After a success only the group is cleared, so a daemon stays. One may need a moment to leave the group.
    for ((round = 0; round < 10; round++)); do
        kill -0 -- "-$group" || return
        sleep 0.1
    done
    mark='' find_members
    name_members
    mark='' stop_members TERM
}

# wait_for_collector PID
# Until it has stored all that the job wrote. It outlives the job if a daemon holds its pipe, which is then empty.
wait_for_collector() {
    local round
    for ((round = 0; round < 15000; round++)); do
        read_process "$1" || return
        # shellcheck disable=SC2162
        ((round < 50)) || read -t 0 < "/proc/$1/fd/0" || return
        # A read of a pipe that nobody writes to is a sleep that starts no process.
        [[ $idle ]] || exec {idle}<> <(:)
        read -r -t 0.002 -u "$idle" _
    done
}

# Succeeds once the job's client has not been heard for the silence limit.
wait_for_silence() {
    local heard last
    read_uptime
    last=$uptime
    while sleep 0.5; do
        get client _ heard && ((heard > last)) && last=$heard
        read_uptime
        ((uptime - last > silence)) && return
    done
}
