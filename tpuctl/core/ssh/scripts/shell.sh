# shellcheck shell=bash disable=SC2034
# What every shell has: messages to the client, and a look at processes and at the records of jobs.

# begin TOKEN NAME
# A message is a line that begins with the token, which no job knows. Records are kept under the worker's name because
# workers may share a home, and "v1" is their format's version.
begin() {
    token=$1
    state=$HOME/.tpuctl/v1/$2
    read -r boot < /proc/sys/kernel/random/boot_id
    list_jobs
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

# read_record ID
# Sets the variables that describe a job. jobs.sh writes the file.
read_record() {
    job=$state/jobs/$1
    { read -r supervisor supervisor_start job_boot group grace mark about < "$job.record"; } 2> /dev/null
}

is_supervised() {
    [[ $job_boot == "$boot" ]] && is_running "$supervisor" "$supervisor_start"
}

# A line for each job: running, lost or its status file, and what the client said about it.
list_jobs() {
    local file ending
    for file in "$state"/jobs/*.record; do
        file=${file##*/}
        read_record "${file%.record}" || continue
        ending=lost
        is_supervised && ending=running
        [[ -s $job.status ]] && read -r ending < "$job.status"
        tell job "$ending" "$about"
    done
}
