# shellcheck shell=bash disable=SC2034,SC2154
# Writing a job's files, and deleting those of old jobs. docs/run.md lists the files, and states these limits.

quick_seconds=60 most_quick_jobs=40 most_other_jobs=200 most_old_kilobytes=$((1 << 20))

# make_private FOLDER
make_private() {
    # shellcheck disable=SC2174
    [[ -d $1 ]] || mkdir -p -m 700 -- "$1"
}

make_spare() {
    make_private "$memory" && has_memory && make_private "${spare%/*}"
}

# put NAME TEXT
# It writes over the old line, so that a reader never finds the file empty, and no new block is needed.
put() {
    echo "$2" 1<> "$job.$1" || { make_spare && echo "$2" 1<> "$spare.$1"; }
} 2> /dev/null

# mark_seen ID...
mark_seen() {
    local id
    for id; do
        locate "$id"
        : >> "$job.seen" || { make_spare && : >> "$spare.seen"; }
    done
} 2> /dev/null

# Sets `uptime`, in seconds. Unlike the date, nobody sets it.
read_uptime() {
    IFS=. read -r uptime _ < /proc/uptime
}

# prune_jobs [quick]
# For a job that has just ended. Quick jobs are counted apart, so that a loop of them never pushes out a long job. They
# go in batches, so that most of them start no process here.
prune_jobs() {
    local index heard size kilobytes=0 others=0 quick=0 folders marks doomed=()
    if [[ $1 ]]; then
        : >> "$job.quick" || : >> "$spare.quick"
        marks=("$job_folders"/*/job.quick "$memory$job_folders"/*/job.quick)
        ((${#marks[@]} > most_quick_jobs)) || return
    fi
    read_ids
    read_uptime
    for ((index = ${#ids[@]} - 1; index >= 0; index--)); do
        read_record "${ids[index]}" || continue
        [[ $is_v1 ]] && continue
        is_supervised && continue
        # Its client may not have read it yet.
        get client _ heard && ((heard > 0 && uptime - heard < 3600)) && [[ $job_boot == "$boot" ]] && continue
        folders=("${job%/*}")
        has_memory && folders+=("${spare%/*}")
        if [[ -e $job.quick || -e $spare.quick ]]; then
            ((++quick > most_quick_jobs / 2)) && doomed+=("${folders[@]}")
        elif ((++others > most_other_jobs)); then
            doomed+=("${folders[@]}")
        elif [[ ! $1 ]] && ! get pruned _; then
            while read -r size _; do ((kilobytes += size)); done < <(du -sk -- "${folders[@]}")
            ((kilobytes > most_old_kilobytes)) || continue
            # The record stays, since the job's other ranks may have written less and kept theirs.
            rm -f -- "$job".std* && has_memory && rm -f -- "$spare".std*
            put pruned yes
        fi
    done
    ((${#doomed[@]})) && rm -rf -- "${doomed[@]}"
} 2> /dev/null
