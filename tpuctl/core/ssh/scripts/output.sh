# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# Keeping the newest of a job's output, in bounded space.
#
# A stream is stored in segments, and the oldest are deleted. The first is ID.stdout, and the others are named after the
# offset of their first byte. So with ID.stdout.more/900 and ID.stdout.more/1400 on disk, a reader at 1000 goes on from
# there, and one at 200 knows that it has missed 700 bytes.
#
# Beside each segment, SEGMENT.times has lines of OFFSET TIME: all before OFFSET was written by TIME.

most_kept_bytes=$((256 << 20)) segments_kept=16 first_segment_bytes=$((1 << 20)) block_bytes=65536

# list_segments STREAM
# Sets `segments`, which maps offsets to files, in order.
list_segments() {
    local file files=("$job.$1".more/*[0-9])
    has_memory && files+=("$spare.$1".more/*[0-9])
    segments=()
    [[ -e $job.$1 ]] && segments[0]=$job.$1
    for file in "${files[@]}"; do
        [[ -e $file ]] && segments[${file##*/}]=$file
    done
    return 0
}

# read_position DESCRIPTOR
# Sets `position`, which a child's reads and writes move too.
read_position() {
    local process=$BASHPID
    read -r _ position < "/proc/$process/fdinfo/$1"
}

# collect STREAM
# Stores its standard input. It never fails or stops reading, since either would reach the job. A trickle is taken by
# bash itself, which starts no process and loses nothing to a full disk, and more than that by dd.
collect() {
    local LC_ALL=C stream=$1 start=0 size=0 stamps=0 limit=$first_segment_bytes segment='' is_full=''
    local byte text format has_more
    trap '' TERM HUP XFSZ # a job that is told to shut down still prints
    while IFS= read -r -d '' -n 1 byte; do
        ((start + size)) || open_segment "$job.$stream"
        text='' format=%s has_more=yes
        while [[ $byte ]] || ! format='%s\0'; do
            text+=$byte
            ((${#text} < 256)) || break
            # shellcheck disable=SC2162
            read -t 0 && IFS= read -r -d '' -n 1 byte && continue
            has_more=
            break
        done
        # shellcheck disable=SC2059
        if [[ ! $segment ]] || ! printf "$format" "$text" >&5; then
            is_full=yes
            next_segment && printf "$format" "$text" >&5
        fi
        ((size += ${#text}))
        [[ $format == %s ]] || ((size++))
        stamp
        [[ $has_more ]] && copy_in_bulk
        ((size + 32 * stamps < limit / 2)) && [[ $segment ]] || next_segment
    done
}

# Each read is written at once, so dd's count bounds the bytes from above, by the other half of the segment's limit.
copy_in_bulk() {
    local report said
    [[ $segment ]] || exec 5> /dev/null
    exec {report}< <(exec dd bs="$block_bytes" count=$((limit / 2 / block_bytes)) status=none 2>&1 >&5)
    while read -r -t 0.1 -u "$report" said; (($? > 128)); do
        note_size
    done
    exec {report}<&-
    note_size
    # What dd had read and could not write is lost. Leaving out an offset tells the readers so.
    if [[ $said || ! $segment ]]; then
        ((size++))
        is_full=yes segment=
    fi
}

note_size() {
    read_position 5
    ((position > size)) && size=$position && stamp
}

stamp() {
    ((stamps++))
    read_time
    [[ $segment ]] && echo "$((start + size)) $now" >> "$segment.times"
}

# open_segment FILE
open_segment() {
    segment=
    exec 5> "$1" && segment=$1
}

# A stream takes at most a quarter of the room that is free. With too little for that, it goes on in memory.
next_segment() {
    local free allowed folder=$job.$stream.more
    ((start += size, size = stamps = 0))
    [[ ! $is_full ]] && make_private "$folder" && free=$(stat -f -c '%a * %S' -- "$folder")
    if ((${free:-0} < 8 * first_segment_bytes)); then
        folder=$spare.$stream.more segment=
        make_spare && make_private "$folder" && free=$(stat -f -c '%a * %S' -- "$folder") || return
    fi
    allowed=$((free / 4 < most_kept_bytes ? free / 4 : most_kept_bytes))
    limit=$((allowed / segments_kept > 2 * block_bytes ? allowed / segments_kept : 2 * block_bytes))
    open_segment "$folder/$start"
    drop_segments $((start + limit - allowed))
    [[ $segment ]]
}

# drop_segments OFFSET
# Those that begin before it. The job's own client gets a while to leave a segment first, so that it misses nothing if
# the job only writes faster than the network carries. A client that does not move is waited for once.
drop_segments() {
    local offset reading round
    list_segments "$stream"
    for offset in "${!segments[@]}"; do
        ((offset < $1 && offset < start)) || break
        for ((round = 0; round < 500; round++)); do
            get "reading-$stream" reading && [[ $reading == "$offset" ]] || break
            sleep 0.02
        done
        rm -f -- "${segments[offset]}"{,.times}
    done
}
