# shellcheck shell=bash disable=SC2154
# Ending a job's processes, and no others. The variables of read_record say which job.
#
# The supervisor does this in a trap, where a bare `return` would give the status from before the trap.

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
    return 0
}

has_members() {
    local pid
    for pid in "${!members[@]}"; do
        is_running "$pid" "${members[$pid]}" && return 0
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

# Writes down what the members are. Options are left out, since they may hold a secret.
name_members() {
    local pid words names=''
    for pid in "${!members[@]}"; do
        mapfile -d '' -n 2 words < "/proc/$pid/cmdline" || continue
        [[ ${words[1]} == -* || ${words[1]} == *=* ]] && unset 'words[1]'
        ((${#words[@]} && ${#names} < 200)) && names+=", ${words[*]//[^[:print:]]/ }"
    done
    [[ $names ]] && put killed "${names:2:300}"
} 2> /dev/null

# stop_members [TERM]
# TERM if asked, the grace period, KILL. Several callers may be in here at once, but only one sends TERM, since a second
# one could cut short a checkpoint.
stop_members() {
    local -A members=()
    local round containers=() is_stubborn=yes
    find_members
    find_containers
    if [[ $1 ]]; then
        signal_members TERM
        signal_members CONT
    fi
    # The record has the grace period in tenths of a second.
    for ((round = 0; round < grace; round++)); do
        has_members || find_members
        has_members || { is_stubborn=; break; }
        sleep 0.1
    done
    ((${#containers[@]})) && stop_containers "$is_stubborn"
    [[ $is_stubborn ]] || return 0
    for ((round = 0; round < 30; round++)); do
        find_members
        has_members || return 0
        signal_members KILL
        sleep 0.1
    done
    put survivors yes
}

# request_stop REASON
# It is safe to repeat. The supervisor does the stopping, and so knows of it even where no file can be written. One that
# has gone cannot, and nor can one of format 1.
request_stop() {
    local first=TERM
    get status _ && return
    if get stopping _; then first=; else put stopping "$1"; fi
    if is_supervised && [[ ! $is_v1 ]]; then
        ((supervisor > 1)) && kill -USR1 "$supervisor"
    else
        (trap '' TERM HUP && stop_members "$first")
    fi
} 2> /dev/null

# cancel_job ID REASON
# It returns once the supervisor has written down the job's end, so that the next command sees that.
cancel_job() {
    local limit
    read_record "$1" || return 0
    request_stop "$2"
    limit=$((SECONDS + grace / 10 + 15))
    while ((SECONDS < limit)) && is_supervised && ! get status _; do
        sleep 0.1
    done
    tell_what_is_left
    read_ending
    tell job "$job_boot" "$ending" "$about"
}

tell_what_is_left() {
    local name text
    for name in killed container survivors pruned unplaced; do
        get "$name" text && tell left "$name" "$text"
    done
    return 0
}
