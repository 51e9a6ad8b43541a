# shellcheck shell=bash disable=SC2016,SC2154
# What syncing and copying share. A list of paths has a NUL after each, and each begins with ./ or /.

# The kind, permissions, size, time and time of change, then the path, and then a link's target.
entry_format='%y %m %s %T@ %C@ %p\0%l\0'

# with_input SIZE FUNCTION ARGUMENT...
# For a call that is followed by so many bytes.
with_input() {
    read_input "$1" | ("${@:2}") # without the brackets, an older bash would run no EXIT trap
    set -- "${PIPESTATUS[@]}"
    (($1 == 0)) || give_up $(($2 ? $2 : 1))
    return "$2"
}

# read_input SIZE [OPERAND]...
read_input() {
    dd bs=1M count="$1" iflag=count_bytes,fullblock status=none "${@:2}"
}

# give_up STATUS
# The shell ends, or it would take the rest of a call's input for commands.
give_up() {
    finish "$1"
    exit
}

# enter FOLDER
# Only for a subshell.
enter() {
    export LC_ALL=C TAR_OPTIONS=
    cd && CDPATH='' cd -- "$1" || return
}

# make_and_enter FOLDER
make_and_enter() {
    enter "$1" 2> /dev/null || { mkdir -p -- "$1" && enter "$1"; }
}

# describe FOLDER FORMAT FORMAT
# Those of the listed paths that exist, with folders in the first format. find fails for each that does not.
describe() (
    enter "$1" 2> /dev/null || exec cat > /dev/null
    of_folders=$2 of_others=$3 xargs -0 -r sh -c \
        'exec find "$@" -maxdepth 0 -type d -printf "$of_folders" -o -printf "$of_others"' sh 2> /dev/null
    (($? == 0 || $? == 123))
)

# look_at FOLDER
look_at() {
    describe "$1" 'd 0 0 0 0 %p\0\0' "$entry_format"
}

# hash_files FOLDER
hash_files() (
    enter "$1" && xargs -0 md5sum -z -- 2> /dev/null
    return 0
)

# unpack FOLDER [OPTION]
# Only for a subshell. The archive goes into $staging, on the folder's own disk, so that a rename puts a file in place.
unpack() {
    local old
    make_and_enter "$1" || return
    for old in ./".tpuctl-incoming.$worker."*; do
        [[ -e $old ]] && ! read_process "${old##*.}" && rm -rf -- "$old"
    done
    staging=./.tpuctl-incoming.$worker.$BASHPID
    trap '' HUP PIPE # once all has come, it is put in place whatever happens to the client
    trap 'rm -rf -- "$staging"' EXIT
    mkdir -m 700 -- "$staging" && extract "${@:2}" && [[ -e $staging/moves ]]
}

extract() {
    tar --extract "$@" --preserve-permissions --no-same-owner --warning=no-timestamp -C "$staging" -f -
}

# The paths in the list `moves`, where those of one folder stand together.
move_in() {
    local paths path folder batch=()
    mapfile -d '' paths < "$staging/moves"
    for path in "${paths[@]}" ''; do
        if [[ $folder && (${path%/*} != "$folder" || ${#batch[@]} -ge 200) ]]; then
            mv -f -t "$folder/" -- "${batch[@]}" || return
            batch=()
        fi
        folder=${path%/*} batch+=("$staging/files/$path")
    done
}
