# shellcheck shell=bash disable=SC2154
# The worker's end of `cp` and of fetching a job's results.

# tell_if_folder PATH
tell_if_folder() (
    enter "$1" 2> /dev/null && tell folder
    return 0
)

# receive_files FOLDER [OPTION]
# Its input is an archive.
receive_files() {
    unpack "$@" && move_in
}

# receive_file FOLDER PATH PART OFFSET SIZE PERMISSIONS TIME
# The call is followed by the file's bytes from the offset on. They are kept in PART until it is whole.
receive_file() {
    (
        make_and_enter "$1" && { (($4)) || rm -f -- "$3"; } && umask 077 || exit
        read_input $(($5 - $4)) of="$3" seek="$4" oflag=seek_bytes || { rm -f -- "$3"; exit 1; } # or it fills the disk
        [[ $(stat -c %s -- "$3") == "$5" ]] && chmod "$6" -- "$3" && touch -d "@$7" -- "$3" && mv -f -T -- "$3" "$2"
    ) || give_up 1
}

# list_files FOLDER PATTERN
# All that matches, and all that is in that. A name that exists is not taken for a pattern.
list_files() (
    local IFS='' each matches=()
    enter "$1" 2> /dev/null || return 0
    if [[ -e $2 ]]; then
        matches=("$2")
    else
        for each in $2; do
            [[ -e $each && $each != */. && $each != */.. ]] && matches+=("$each")
        done
    fi
    ((${#matches[@]} == 0)) || list_trees "${matches[@]}" || tell incomplete
)

list_trees() {
    find -H "$@" -ignore_readdir_race -printf "$entry_format"
}

# note_first_job KEY
# The pause makes every file of the job newer than the note, by a clock that moves in ticks.
note_first_job() {
    [[ -e $worker_files/first-job/$1 ]] ||
        { make_private "$worker_files/first-job" && : > "$worker_files/first-job/$1" && sleep 0.02; } 2> /dev/null
    return 0
}

# list_new_files FOLDER KEY SYNC_KEY EXPRESSION...
# What has changed since that note, but for what the expression prunes. It tells when the folder was last synced.
list_new_files() (
    enter "$1" 2> /dev/null || return 0
    [[ -e $worker_files/sync/$3 ]] && tell synced "$(time_of_change "$worker_files/sync/$3")"
    list_changed "$worker_files/first-job/$2" "${@:4}" || tell incomplete
)

time_of_change() {
    stat -c %.9Z -- "$1"
}

# list_changed NOTE EXPRESSION...
# What its last alternative prunes is listed too, as a folder.
list_changed() {
    local is_new=(-cnewer "$1")
    [[ -e $1 ]] || is_new=(-true)
    find . -ignore_readdir_race -xdev "${@:2}" -printf 'd 0 0 0 0 %p\0\0' -o ! -type d "${is_new[@]}" -printf "$entry_format"
}

# send_files FOLDER
# Its input is a list. A file that has gone is left out of the archive.
send_files() {
    enter "$1" && tar --create --format=gnu --blocking-factor=128 --absolute-names --no-recursion --dereference \
        --hard-dereference --ignore-failed-read --null --no-unquote --files-from - -f -
    (($? < 2))
}

# send_rest FOLDER PATH OFFSET SIZE DIGEST
# Nothing, unless what comes before the offset has that digest.
send_rest() (
    enter "$1" && [[ $(read_input "$3" if="$2" | md5sum) == "$5 "* ]] &&
        dd if="$2" bs=1M skip="$3" count=$(($4 - $3)) iflag=skip_bytes,count_bytes status=none
    return 0
)
