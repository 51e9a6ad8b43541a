# shellcheck shell=bash disable=SC2154
# The containers of a job. They are children of Docker's daemon, so killing `docker run` leaves them holding the chips.

# Sets `containers` to the words of each `docker run` among the members, with a line for each word.
find_containers() {
    local pid words
    for pid in "${!members[@]}"; do
        mapfile -d '' words < "/proc/$pid/cmdline" || continue
        printf -v words '\n%s' "${words[@]##/*/}"
        [[ $words == *$'\n'docker$'\n'?(container$'\n')run$'\n'* ]] && containers+=("$words"$'\n')
    done
} 2> /dev/null

# stop_containers [IS_STUBBORN]
# A container is certainly the job's only if the job gave its name and then its image. One that only has that image may
# be another's, and so is named and left.
stop_containers() {
    local docker=(docker) listed name image words doubtful='' may_be_left=$1
    [[ ${containers[*]} == *$'\n'sudo$'\n'* ]] && docker=(sudo -n docker)
    listed=$(timeout 5 "${docker[@]}" ps --no-trunc --format '{{.Names}} {{.Image}}') || may_be_left=yes
    while read -r name image; do
        for words in "${containers[@]}"; do
            [[ $image && $words == *$'\n'"$image"$'\n'* ]] || continue
            may_be_left=
            [[ ${words%%$'\n'"$image"$'\n'*}$'\n' == *$'\n'--name[=$'\n']"$name"$'\n'* ]] &&
                timeout 5 "${docker[@]}" kill "$name" > /dev/null || doubtful+=" $name"
            break
        done
    done <<< "$listed"
    [[ $doubtful || $may_be_left ]] && put container "${docker[*]/-n/} kill${doubtful:- NAME}"
} 2> /dev/null
