# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Showing a job to a client, and doing what the client says. Whatever happens to this shell, the job runs on.
#
# A job's own client has its name and the time of its last heartbeat in the file `client`. A time of 0 says that its
# connection has closed.

heartbeat_lapse=8 # seconds without one, after which a job has no client

# watch_job ID BOOT ROLE STDOUT_OFFSET STDERR_OFFSET TAIL [times]
# ROLE is read, follow, own or claim. With BOOT, a job that has no record is taken to be of that boot.
watch_job() {
    local role=$3 offsets=('' "$4" "$5") tail=$6 wants_times=$7 sign feed=''
    supervisor='' group='' mark='' job_boot=$2
    read_record "$1"
    trap : PIPE
    [[ $role == claim ]] && role=own && note_heartbeat
    [[ $role == own ]] && ! is_mine && role=follow && tell taken
    tell watching
    read_ending
    if [[ $role != read && ($ending == running || $ending == stopping) ]]; then
        # In a process of its own, so that a slow network does not hold up a word from the client.
        exec {feed}> >(send_output 2> /dev/null)
    else
        send_output 2> /dev/null
    fi
    # Each sign is a comment, so one that comes when no job is watched does nothing.
    while read -r sign; do
        case $sign in
            '') [[ $role == own ]] && { is_mine && note_heartbeat || { role=follow && tell taken; }; } ;;
            '#ask') tell_notice ;;
            '#spare-saving') tell_notice && ! is_under_notice && request_stop stopped ;;
            '#gracefully') request_stop stopped ;;
            '#at-once') ! get status _ && request_stop stopped && (grace=0 && stop_members) 2> /dev/null ;;
            '#gone') [[ $role == own ]] && is_mine && request_stop stopped ;;
            '#seen') mark_seen "$1" && break ;;
            '#leave') break ;;
        esac
    done
    [[ $feed ]] && exec {feed}>&-
    [[ $role == own ]] && is_mine && put client "$client 0"
    trap - PIPE
}

# run_job, with the arguments of watch_job
# Starts the job that was described, unless the worker has rebooted since the client first asked, and watches it.
run_job() {
    local kind=detached
    [[ $3 == claim ]] && kind=attached
    [[ $2 != "$boot" ]] || start_job "$kind" || return
    watch_job "$@"
}

note_heartbeat() {
    read_uptime
    put client "$client $uptime"
}

is_mine() {
    local holder
    ! get client holder _ || [[ $holder == "$client" ]]
}

# has_client ID
# One that has only just been lost looks alive, so it waits for the next heartbeat, or for the lapse.
has_client() {
    local holder heard first
    read_record "$1" && get client holder first && [[ $holder != "$client" ]] || return
    while read_uptime && read_ending && get client _ heard && [[ $ending == running ]]; do
        ((heard > first)) && return
        ((uptime - heard < heartbeat_lapse)) || break
        sleep 0.1
    done
    return 1
}

# Both streams go to standard output, each piece behind a message that gives its offset, since ssh writes its own
# complaints to standard error. It ends with the job, or when its standard input closes.
send_output() {
    local LC_ALL=C names=('' stdout stderr) opened=() descriptors=() time_files=() pause=0.01 has_sent stream
    [[ $tail ]] && skip_to_tail 1 && skip_to_tail 2
    while true; do
        read_ending # before the output is read, so that none is missed
        has_sent=
        send_stream 1 && send_stream 2 || break
        if [[ $role == read || ($ending != running && $ending != stopping) ]]; then
            tell_what_is_left
            tell ending "$job_boot" "$ending"
            break
        fi
        [[ $has_sent ]] && pause=0.01
        read -r -t "$pause" _
        (($? > 128)) || break
        [[ $pause == 0.01 ]] && pause=0.03 || pause=0.1
    done
    for stream in "${descriptors[@]}" "${time_files[@]}"; do
        [[ $stream ]] && exec {stream}<&-
    done
}

# send_stream NUMBER
# All that is new. The segments are listed before they are read, so one that has a successor is whole.
send_stream() {
    local starts index start text line
    list_segments "${names[$1]}"
    starts=("${!segments[@]}")
    for index in "${!starts[@]}"; do
        start=${starts[index]}
        ((index + 1 < ${#starts[@]} && starts[index + 1] <= offsets[$1])) && continue
        [[ ${opened[$1]} == "${segments[start]}" ]] || open_for_reading "$1" "$start" || continue
        while [[ ${time_files[$1]} ]] && read -r -u "${time_files[$1]}" line; do
            ((${line% *} > offsets[$1])) && tell time "$1" "$line"
        done
        # Bash reads a little by itself. It stops early at a NUL, or at the limit, and then there is more for cat.
        if IFS= read -r -d '' -n 512 -u "${descriptors[$1]}" text; then
            tell_offset "$1"
            printf %s "$text" && { ((${#text} == 512)) || printf '\0'; } && cat <&"${descriptors[$1]}" || return
        elif [[ $text ]]; then
            tell_offset "$1"
            printf %s "$text" || return
        else
            continue
        fi
        read_position "${descriptors[$1]}"
        offsets[$1]=$((start + position)) has_sent=yes
    done
    return 0
}

# Format 1 kept no times, so the present one would be untrue of its output.
tell_offset() {
    now=
    [[ $is_v1 ]] || read_time
    tell output "$1" "${offsets[$1]}" "$now"
}

# open_for_reading NUMBER START
# Fails if the segment has been deleted since it was listed.
open_for_reading() {
    local file=${segments[$2]} descriptor
    for descriptor in ${descriptors[$1]} ${time_files[$1]}; do
        exec {descriptor}<&-
    done
    descriptors[$1]='' time_files[$1]='' opened[$1]=''
    [[ $role == own ]] && put "reading-${names[$1]}" "$2"
    exec {descriptor}< "$file" || return
    descriptors[$1]=$descriptor opened[$1]=$file position=0
    ((offsets[$1] > $2)) && dd bs=1 skip=$((offsets[$1] - $2)) count=0 <&"$descriptor" && read_position "$descriptor"
    offsets[$1]=$(($2 + position))
    [[ $wants_times ]] && exec {descriptor}< "$file.times" && time_files[$1]=$descriptor
    return 0
}

# skip_to_tail NUMBER
# Moves the offset to the stream's last lines. tail reads each segment from its end, and leaves the last one's position
# where it ended then. One line more is taken of each, since a segment may end in the middle of one.
skip_to_tail() {
    local starts last older bytes
    list_segments "${names[$1]}"
    starts=("${!segments[@]}") older=("${segments[@]}")
    ((${#starts[@]})) && exec {last}< "${older[-1]}" || return 0
    older[-1]=-
    bytes=$(tail -qn $((tail + 1)) -- "${older[@]}" <&"$last" | { tail -n "$tail"; cat > /dev/null; } | wc -c)
    read_position "$last"
    exec {last}<&-
    offsets[$1]=$((starts[-1] + position - bytes))
    tell tail "$1" "${offsets[$1]}"
}
