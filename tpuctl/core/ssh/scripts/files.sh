# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Writing a job's files, and deleting those of old jobs. docs/concepts/jobs.md states these limits.
#
# A job's files are ~/.tpuctl/v2/NAME-wN/jobs/ID.*, or on a full disk under /dev/shm/tpuctl-UID/. ID.record and ID.status
# describe it. A stream begins in ID.stdout or ID.stderr, and goes on in the folder ID.stdout.more or ID.stderr.more, in
# files named after their offsets. Beside jobs/, setup/ has the setup scripts and the marks of their success, sync/ the
# manifests of what was copied, first-job/ the times from which files count as results, and started the boot whose
# start-up script has ended. In ~/.tpuctl/v2/, folders/ says whose each synced folder is, and place/ has the code for
# --place. The marks and manifests of v1/ are carried over when they are first needed.

quick_seconds=60 most_quick_jobs=40 most_other_jobs=200 least_old_kilobytes=$((64 << 10)) most_old_kilobytes=$((1 << 20))

make_spare() {
    make_private "$memory" && has_memory && make_private "${spare%/*}"
}

# put NAME TEXT
# It writes over the old line, so that a reader never finds the file empty, and no new block is needed.
put() {
    echo "$2" 1<> "$job.$1" || { make_spare && echo "$2" 1<> "$spare.$1"; }
} 2> /dev/null

# flag NAME
# An empty file, beside the record.
flag() {
    if [[ -e $spare.record ]] || ! : >> "$job.$1"; then make_spare && : >> "$spare.$1"; fi
} 2> /dev/null

# mark_seen ID...
mark_seen() {
    local id
    for id; do
        locate "$id"
        flag seen
    done
}

# Sets `now`, in seconds since 1970. bash 4 has only whole ones.
read_time() {
    now=$EPOCHREALTIME
    [[ $now ]] || printf -v now '%(%s)T' -1
}

# Sets `uptime`, in seconds. Unlike the date, nobody sets it.
read_uptime() {
    IFS=. read -r uptime _ < /proc/uptime
}

# prune_jobs [quick]
# For a job that has just ended. Quick jobs are counted apart, so that a loop of them never pushes out a long job. They
# go in batches, so that most of them start no process here.
prune_jobs() {
    local index heard size most=0 kilobytes=0 others=0 quick=0 files doomed=()
    if [[ $1 ]]; then
        flag quick
        files=("$job_files"/*.quick "$memory$job_files"/*.quick)
        ((${#files[@]} > most_quick_jobs)) || return
    fi
    # On a disk that is short of room, old output gets less.
    [[ $1 ]] || most=$(($(stat -f -c '%a * %S' -- "$job_files" || echo 0) / 2048))
    ((most = most < least_old_kilobytes ? least_old_kilobytes : most > most_old_kilobytes ? most_old_kilobytes : most))
    find_records
    read_uptime
    for ((index = ${#records[@]} - 1; index >= 0; index--)); do
        read_listed "${records[index]}" && [[ ! $is_v1 ]] && ! is_supervised || continue
        # Its client may not have read it yet.
        get client _ heard && ((heard > 0 && uptime - heard < 3600)) && [[ $job_boot == "$boot" ]] && continue
        files=("$job".*)
        has_memory && files+=("$spare".*)
        if [[ -e $job.quick || -e $spare.quick ]]; then
            ((++quick > most_quick_jobs / 2)) && doomed+=("${files[@]}")
        elif ((++others > most_other_jobs)); then
            doomed+=("${files[@]}")
        elif [[ ! $1 ]] && ! get pruned _; then
            while read -r size _; do ((kilobytes += size)); done < <(du -sk -- "${files[@]}")
            ((kilobytes > most)) || continue
            # The record stays, since the job's other ranks may have written less and kept theirs.
            rm -rf -- "$job".std* && has_memory && rm -rf -- "$spare".std*
            put pruned yes
        fi
    done
    ((${#doomed[@]})) && rm -rf -- "${doomed[@]}"
} 2> /dev/null
