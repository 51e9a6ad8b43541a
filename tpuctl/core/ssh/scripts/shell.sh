# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# What every shell has: messages to the client, and a look at processes and at the files of jobs.

# begin TOKEN NAME CLIENT
# A message is a line that begins with the token, which no job knows. Files are kept under the worker's name because
# workers may share a home, and "v1" and "v2" are their formats' versions.
begin() {
    local started
    token=$1 worker=$2 client=$3
    state=$HOME/.tpuctl/v1/$2 home_files=$HOME/.tpuctl/v2 memory=/dev/shm/tpuctl-$UID
    worker_files=$home_files/$2 job_files=$home_files/$2/jobs
    read -r boot < /proc/sys/kernel/random/boot_id
    tell boot "$boot"
    { read -r started < "$worker_files/started"; } 2> /dev/null && [[ $started == "$boot" ]] && tell started
    greet
    list_jobs ''
}

greet() {
    lacks_a_group && tell stale
}

# A shared connection keeps the groups that the user had when it was made.
lacks_a_group() {
    local id members
    while IFS=: read -r _ _ id members; do
        [[ ,$members, == *,"${USER:-:}",* && " ${GROUPS[*]} " != *" $id "* ]] && return
    done < /etc/group
    return 1
}

# As a login's .profile does, though before the folder exists too, so that a setup can use what it has just installed.
add_own_programs() {
    [[ :$PATH: == *:"$HOME"/.local/bin:* ]] || PATH=$HOME/.local/bin:$PATH
}

# make_private FOLDER
make_private() {
    # shellcheck disable=SC2174
    [[ -d $1 ]] || mkdir -p -m 700 -- "$1"
}

tell() {
    printf '%s%s\n' "$token" "$*"
}

# On both streams, so that the client knows when it has read all of each.
finish() {
    tell finished "$1"
    tell finished "$1" >&2
}

# read_process PID
# Sets its parent, group and start time. Fails if it has ended; a zombie has, unless some of its threads still run.
read_process() {
    local line=
    { read -r -d '' line < "/proc/$1/stat"; } 2> /dev/null
    # shellcheck disable=SC2086
    set -- ${line##*) }
    [[ $1 && ($1 != Z || ${18} -gt 1) ]] || return 1
    process_parent=$2 process_group=$3 process_start=${20}
}

# is_running PID START
# An id may be used again, but not with the same start time.
is_running() {
    read_process "$1" && [[ $process_start == "$2" ]]
}

# locate ID
# The job's files are $job.NAME. One that the disk has no room for is $spare.NAME, in memory.
locate() {
    job=$job_files/$1 is_v1=
    [[ -e $state/jobs/$1.record ]] && job=$state/jobs/$1 is_v1=yes
    spare=$memory$job
}

# Any user could have made a folder of that name.
has_memory() {
    [[ -O $memory && ! -L $memory ]]
}

# get NAME VARIABLE...
# Fails for a line that a full disk has cut short.
get() {
    { has_memory && read -r "${@:2}" < "$spare.$1"; } || read -r "${@:2}" < "$job.$1"
} 2> /dev/null

# read_record ID
# Sets the variables that describe a job. jobs.sh writes the file.
read_record() {
    locate "$1"
    get record supervisor supervisor_start job_boot group grace mark about
}

is_supervised() {
    [[ $job_boot == "$boot" ]] && is_running "$supervisor" "$supervisor_start"
}

# Sets `ending` to the status file's line, or to running, stopping or lost. The supervisor is looked at first, since it
# writes the status just before it goes.
read_ending() {
    local written
    ending=lost
    if is_supervised; then
        ending=running
        get stopping _ && ending=stopping
    fi
    get status written && ending=$written
    return 0
}

# Sets `records` to the files of all jobs, with those of each place oldest first.
find_records() {
    records=("$state"/jobs/*.record "$job_files"/*.record)
    has_memory && records+=("$memory$job_files"/*.record)
}

# read_listed FILE
# Fails for a record that a full disk has cut short, since the whole one is listed too.
read_listed() {
    local name=${1##*/}
    read_record "${name%.record}" && [[ $1 == "$spare.record" || ! -e $spare.record ]]
}

# list_jobs [all]
# A line for each job: its boot, its ending, and what the client said about it. Without `all`, it leaves out those whose
# end somebody has been told of, so that a long history costs a new command little.
list_jobs() {
    local file
    find_records
    for file in "${records[@]}"; do
        [[ ! $1 && -e ${file%record}seen ]] && continue
        read_listed "$file" && read_ending || continue
        [[ ! $1 && (-e $spare.seen || ($is_v1 && -s $job.status)) ]] || tell job "$job_boot" "$ending" "$about"
    done
}
