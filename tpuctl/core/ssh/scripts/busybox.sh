# shellcheck shell=bash disable=SC2015,SC2154,SC2317
# For an image that has BusyBox, whose programs lack GNU's options for listing, packing and sorting any name.
# These take the place of the functions of the same names in the other files, and of a few programs.

is_busybox() {
    ! command find / -maxdepth 0 -printf '' 2> /dev/null
}

if declare -F probe > /dev/null && is_busybox; then
    # The doctor's searches are all for links, by -lname. With -printf they give the targets.
    find() {
        local paths=() patterns=() path pattern target prints_targets=''
        while [[ $1 == /* ]]; do
            if [[ -d $1 ]]; then paths+=("$1"/*); else paths+=("$1"); fi
            shift
        done
        while (($#)); do
            [[ $1 == -lname ]] && patterns+=("$2")
            [[ $1 == -printf ]] && prints_targets=yes
            shift
        done
        for path in "${paths[@]}"; do
            target=$(readlink -- "$path") && for pattern in "${patterns[@]}"; do
                # shellcheck disable=SC2053
                [[ $target == $pattern ]] && if [[ $prints_targets ]]; then printf '%s ' "$target"; else echo "$path"; fi
            done
        done
    }
fi

if [[ $entry_format ]] && is_busybox; then
    # print_entries FORMAT FORMAT [OPTION]
    # As find's -printf, for the paths on its input, with folders in the first format.
    print_entries() {
        local paths lines index fields=(${3:+"$3"} -c '%f %a %s %Y %y %Z %z' --)
        while mapfile -d '' -n 500 paths && ((${#paths[@]})); do
            mapfile -t lines < <(stat "${fields[@]}" "${paths[@]}")
            if ((${#lines[@]} < ${#paths[@]})); then
                for index in "${!paths[@]}"; do lines[index]=$(stat "${fields[@]}" "${paths[index]}"); done
            fi
            for index in "${!paths[@]}"; do
                # shellcheck disable=SC2086
                [[ ${lines[index]} ]] && print_entry "$1" "$2" "${paths[index]}" ${lines[index]}
            done
        done 2> /dev/null
        return 0
    }

    # Only what has changed after `since`, if that is set.
    print_entry() {
        local format=$2 kind='?' target='' modified=$7.${9#*.}0 changed=${11}.${13#*.}0
        [[ $changed > $since ]] || return
        case $((16#$4 >> 12)) in
            4) format=$1 kind=d ;;
            8) kind=f ;;
            10) kind=l && IFS= read -r -d '' target < <(readlink -- "$3") ;;
        esac
        format=${format/\%y/$kind} format=${format/\%m/$5} format=${format/\%s/$6}
        format=${format/\%T@/$modified} format=${format/\%C@/$changed}
        printf '%s%s\0' "${format%%\%p*}" "$3"
        [[ $format == *'%p\0' ]] || printf '%s\0' "${target%$'\n'}"
    }

    describe() (
        enter "$1" 2> /dev/null || exec cat > /dev/null
        print_entries "$2" "$3"
    )

    time_of_change() {
        printf '%s\0' "$1" | print_entries '%C@%p\0' '%C@%p\0' | grep -aoE '^[0-9]+\.[0-9]{10}'
    }

    list_trees() {
        local each IFS=$' \t\n' -
        set -o pipefail
        for each; do
            printf '%s\0' "$each" | print_entries "$entry_format" "$entry_format" -L
            find -H "$each" -mindepth 1 -print0 | print_entries "$entry_format" "$entry_format" || return
        done
    }

    list_changed() {
        local since -
        set -o pipefail
        find . -xdev "${@:2}" -print0 | print_entries 'd 0 0 0 0 %p\0\0' 'd 0 0 0 0 %p\0\0'
        since=$(time_of_change "$1")
        find . -xdev "${@:2}" -o ! -type d -print0 | print_entries '' "$entry_format"
    }

    hash_files() (
        enter "$1" && while IFS= read -r -d '' path; do
            digest=$(md5sum < "$path") && printf '%s  %s\0' "${digest%% *}" "$path"
        done 2> /dev/null
        return 0
    )

    # Its tar takes no list, and changes absolute names. A file that shrinks meanwhile is filled up, as by GNU's.
    send_files() {
        local path size
        enter "$1" || return
        while IFS= read -r -d '' path; do
            [[ -r $path ]] && size=$(stat -L -c %s -- "$path") || continue
            print_header L "${#path}" && printf %s "$path" && print_zeros $((-${#path} & 511))
            print_header 0 "$size" && cat -- "$path" /dev/zero 2> /dev/null | read_input "$size"
            print_zeros $((-size & 511))
        done
    }

    # print_header TYPE SIZE
    # The checksum is the sum of the bytes, with its own eight taken for spaces.
    print_header() {
        local size sum index
        printf -v size %012o "$2"
        printf -v sum %d "'$1"
        for ((index = 0; index < 12; index++)); do ((sum += 48 + ${size:index:1})); done
        print_zeros 124 && printf %s "$size" && print_zeros 12 && printf '%06o\0 %s' $((sum + 256)) "$1"
        print_zeros 355
    }

    print_zeros() {
        local spaces
        printf -v spaces '%*s' "$1" ''
        printf %b "${spaces// /\\0}"
    }

    extract() {
        tar -x ${1:+-z} -o -C "$staging" -f -
    }

    remove_listed() {
        local path
        while IFS= read -r -d '' path; do rm -f -- "$path" || rmdir -- "$path"; done
    }

    move_aside() {
        [[ ! -e $2 ]] && mv -T -- "$1" "$2"
    }

    # by_lines PROGRAM -z ARGUMENT... [FILE]
    by_lines() {
        tr '\0\n' '\n\1' | command "$1" "${@:3}" | tr '\n\1' '\0\n'
    }

    cut() {
        if (($# == 6)); then by_lines cut "${@:1:5}" < "$6"; else by_lines cut "$@"; fi
    }

    uniq() { by_lines uniq "$@"; }
    sort() { [[ $2 == --merge ]] && set -- "$1" "${@:3}"; command sort "$@"; }
    touch() { [[ $1 == -d ]] && set -- -d "${2%.*}" "${@:3}"; command touch "$@"; }
    flock() { ! type -P flock > /dev/null || command flock "$3"; }
fi
