# shellcheck shell=bash disable=SC2154
# Ending a job's processes, and no others. The variables of read_record say which job.

# Adds to `members`, which maps ids to start times. A process is the job's if it has the job's mark in its environment,
# if it is in the job's group, or if its parent is the job's. So a child that calls setsid is found by the mark, and one
# that clears its environment by its group or its parent. The group counts only while the supervisor runs, because its
# id may be anybody's afterwards.
find_members() {
    local -A children=() starts=()
    local path pid index own_group='' found=()
    is_supervised && own_group=$group
    for path in /proc/[0-9]*; do
        pid=${path#/proc/}
        read_process "$pid" || continue
        children[$process_parent]+=" $pid"
        starts[$pid]=$process_start
        [[ $process_group == "$own_group" || ${members[$pid]} == "$process_start" ]] && found+=("$pid")
    done
    # Reading the environment of a process that is stuck in the kernel can hang.
    [[ $mark ]] && for path in $(timeout 5 grep -lszxF "TPUCTL_JOB_MARK=$mark" /proc/[0-9]*/environ); do
        found+=("${path//[!0-9]/}")
    done
    for ((index = 0; index < ${#found[@]}; index++)); do
        pid=${found[index]}
        [[ ${starts[$pid]} && $pid -gt 1 ]] || continue
        members[$pid]=${starts[$pid]}
        # shellcheck disable=SC2206
        found+=(${children[$pid]})
        unset "starts[$pid]"
    done
}

has_members() {
    local pid
    for pid in "${!members[@]}"; do
        is_running "$pid" "${members[$pid]}" && return
    done
    return 1
}

# signal_members SIGNAL
# The group is signalled as one, which also reaches a child that is being forked.
signal_members() {
    local pid own_group=
    ((group > 1)) && is_supervised && own_group=$group
    for pid in "${!members[@]}"; do
        is_running "$pid" "${members[$pid]}" && [[ $process_group != "$own_group" ]] && kill -s "$1" "$pid"
    done
    [[ $own_group ]] && kill -s "$1" -- "-$own_group"
} 2> /dev/null

# Succeeds for the first caller only. On a full disk there is no file to tell by, and every caller is the first.
claim_stop() {
    (set -o noclobber && echo "$1" > "$job.stopping") 2> /dev/null || [[ ! -s $job.stopping ]]
}

# stop_job REASON
# TERM, the grace period, KILL. Several callers may be in here at once, but only the first sends TERM, since a second
# one could cut short a checkpoint. Fails if something outlives KILL.
stop_job() {
    local -A members=()
    local round is_first=
    trap '' TERM
    claim_stop "$1" && is_first=yes
    find_members
    if [[ $is_first ]]; then
        signal_members TERM
        signal_members CONT
    fi
    # The record has the grace period in tenths of a second.
    for ((round = 0; round < grace; round++)); do
        has_members || find_members
        has_members || return 0
        sleep 0.1
    done
    for ((round = 0; round < 30; round++)); do
        find_members
        has_members || return 0
        signal_members KILL
        sleep 0.1
    done
    return 1
}

# stop_for SIGN
stop_for() {
    if [[ $1 == : ]]; then stop_job cancelled; else stop_job stopped; fi
}
