# shellcheck shell=bash disable=SC2154
# Bringing a working folder up to date. Its manifest lists the paths that were copied there, and only those are ever
# deleted. All lists of paths have a NUL after each.

enter() {
    manifest=$state/sync/$1
    cd && mkdir -p -- "$2" "$state/sync" && CDPATH='' cd -- "$2" || return
}

# list_copied KEY WORKDIR
# The mode, size, time and path of each that is still there.
list_copied() (
    enter "$1" "$2" || return
    [[ -s $manifest ]] && LC_ALL=C xargs -0 stat --printf '%f %s %.9Y %n\0' -- < "$manifest" 2> /dev/null
    return 0
)

# Passes on the paths that lead through no link, since a job may have put one in the place of a folder.
inside_only() {
    local path parent
    while IFS= read -r -d '' path; do
        [[ /$path/ == //* || /$path/ == */../* ]] && continue
        parent=$path
        while [[ $parent == */* ]]; do
            parent=${parent%/*}
            [[ -L $parent ]] && continue 2
        done
        printf '%s\0' "$path"
    done
}

# update_copy KEY WORKDIR SIZE SIZE SIZE
# The call is followed by three parts of those sizes: the paths to delete, the new manifest, and an archive.
update_copy() (
    # All of it is read whatever happens, or the shell would take the rest for commands.
    head -c $(($3 + $4 + $5)) | {
        apply_update "$@"
        status=$?
        cat > /dev/null
        exit "$status"
    }
)

apply_update() {
    enter "$1" "$2" || return
    # A folder goes only if it is empty, so what a job wrote into it stays.
    head -c "$3" | inside_only | xargs -0 -r rm -df -- 2> /dev/null
    head -c "$4" > "$manifest.$$" && mv -- "$manifest.$$" "$manifest" || return
    tar --extract --gzip --preserve-permissions --no-same-owner --warning=no-timestamp --file -
}
