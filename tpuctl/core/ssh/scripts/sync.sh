# shellcheck shell=bash disable=SC2015,SC2030,SC2031,SC2154
# Bringing a working folder up to date. KEY stands for the folder, and SOURCE for the one that it is a copy of.
#
# A manifest has a line for each path that was copied: its digest, its time at the source, its kind, permissions, size
# and time here, and the path. They are sorted by path. That of format 1 has only the paths.

# claim_folder FOLDER KEY SOURCE OTHER_FOLDER [now]
# Whose it is: ours, free or taken. It counts as taken once this source has a copy in the other folder.
claim_folder() (
    local owner claim=$home_files/folders/$2
    cd || return
    [[ ! $5 ]] || { make_private "${claim%/*}" && lock_folders; } || return
    { read -r owner < "$claim"; } 2> /dev/null
    if [[ -d $4 || ($owner && $owner != "$3" && -d $1) ]]; then
        tell folder taken
    elif [[ $owner == "$3" ]] || { [[ $5 ]] && mkdir -p -- "$1" && echo "$3" > "$claim"; }; then
        tell folder ours
    else
        [[ ! $5 ]] && tell folder free
    fi
)

# Until the subshell ends. Workers that share a home share it too.
lock_folders() {
    exec 9>> "$home_files/folders.lock" && flock -w 600 9
}

# list_copied FOLDER KEY
# The manifest's digest, and the lines in which it and the folder differ.
list_copied() (
    local manifest=$worker_files/sync/$2 earlier=$state/sync/$2
    set -o pipefail
    if enter "$1" 2> /dev/null; then
        find_job_here
        [[ ! -e $manifest.new ]] || { lock_folders && recover_manifest "$1"; } || return
    fi
    if [[ -e $manifest ]]; then
        tell manifest "$(md5sum < "$manifest")"
        cut -z -d ' ' -f 7- "$manifest" | describe "$1" 'd 0 0 0 %p\0' '%y %m %s %T@ %p\0' |
            sort -z --merge -t ' ' -k 5 - <(cut -z -d ' ' -f 3- "$manifest") | uniq -z -u
    elif [[ -e $earlier ]]; then
        tell earlier "$(stat -c '%.9Y %.9Z' -- "$earlier")"
        cat -- "$earlier"
    fi
)

# recover_manifest FOLDER
# After an update that was killed, those lines of its manifest count which the files bear out.
recover_manifest() {
    [[ -e $manifest.new ]] || return 0
    touch -- "$manifest" && {
        cat -- "$manifest.new"
        cut -z -d ' ' -f 7- "$manifest.new" | describe "$1" '? ? d 0 0 0 %p\0' '? ? %y %m %s %T@ %p\0'
    } | sort -z -s -t ' ' -k 3 | uniq -z -d -f 2 | merge - "$manifest" > "$manifest.recovered" &&
        mv -f -- "$manifest.recovered" "$manifest" && rm -- "$manifest.new"
}

# merge FILE...
# Of the lines of one path, the first is kept.
merge() {
    sort -z -s -u -t ' ' -k 7 -- "$@"
}

# send_manifest KEY
send_manifest() {
    gzip -1 < "$worker_files/sync/$1"
}

# A job that was started in this folder, or has gone into it.
find_job_here() {
    local file folder each
    find_records
    for file in "${records[@]}"; do
        [[ ! -s ${file%record}status ]] && read_listed "$file" && is_supervised && ! get status _ || continue
        get folder folder || folder=
        for each in ${folder:+"$folder"} "/proc/$group/cwd"; do
            [[ $(cd -P -- "$each" 2> /dev/null && pwd)/ == "$(pwd -P)"/* ]] && tell busy "${job##*/}" && return
        done
    done
    return 1
}

# update_copy FOLDER KEY MANIFEST_DIGEST GUARD_DIGEST [records-only]
# Its input is an archive. Nothing is done if the manifest, or a path in the list `guard`, has changed since the client
# looked.
update_copy() {
    local manifest=$worker_files/sync/$2 found='' reason
    unpack "$1" --gzip && make_private "$worker_files/sync" && lock_folders || return
    [[ -e $manifest ]] && found=$(md5sum < "$manifest")
    if [[ $found != "$3" || $(look_at "$1" < "$staging/guard" | md5sum) != "$4 "* ]] || { [[ ! $5 ]] && find_job_here; }; then
        tell changed 'files that are to be replaced keep changing there'
        return
    fi
    # Before any change, so that a full disk changes nothing.
    merge "$staging/records" ${found:+"$manifest"} | grep -azv '^forget ' > "$manifest.new"
    [[ ${PIPESTATUS[*]} == 0\ [01] ]] || return
    # A folder goes only if it is empty, so what a job wrote into it stays.
    [[ -s $staging/delete ]] && remove_listed < "$staging/delete" 2> /dev/null
    set_aside || return
    # A worker that shares the folder, and not the lock, may have been quicker.
    reason=$(move_in 2>&1) || { tell changed "${reason%%$'\n'*}"; return; }
    mv -f -- "$manifest.new" "$manifest"
}

remove_listed() {
    xargs -0 rm -df --
}

move_aside() {
    mv -T --backup=numbered -- "$@"
}

# The list has each path and then its new name.
set_aside() {
    local paths index
    mapfile -d '' paths < "$staging/aside"
    for ((index = 0; index < ${#paths[@]}; index += 2)); do
        [[ -e ${paths[index]} || -L ${paths[index]} ]] || continue
        move_aside "${paths[@]:index:2}" || return
        tell aside $((index / 2))
    done
    return 0
}
