# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# The first process of each pod. Kubernetes judges a pod by its exit code alone, and a program's own would mislead it:
#
#   it saves on TERM and exits 0            its index would count as done         we exit 143, which starts the job again
#   it crashes since a peer was evicted     the Job would fail as for a bug       we wait, in case a TERM follows
#   it crashes since a peer's node died     likewise, and no TERM follows         we look for a peer that is silent
#
# wrapper.py adds the job's settings. Lines that begin "tpuctl JOB:" tell a client how things stand, and a client answers
# through an annotation of the pod, which is the file `word`. Times are in tenths of a second, unless they say otherwise.

files=/run/tpuctl/files own=/dev/shm/.tpuctl restart_status=143

supervise() {
    exec 2> /dev/null
    trap note_term TERM
    exec {idle}<> <(:)
    say began
    set_position
    if prepare 2>&1; then status=0; else status=126; fi
    read -r word < /run/tpuctl/word/word
    is_told_to_stop && : "${reason:=stopped}"
    if [[ $status == 0 && ! $reason && $has_setup ]]; then
        run '' "${setup_runner[@]}" "$own/setup"
        ((status == 0)) || : "${reason:=setup}"
        [[ $reason ]] || { say set-up && wait_for_word "$seconds_for_setups" go stop kill release restart; }
        is_told_to_stop && : "${reason:=stopped}"
    fi
    if [[ $status == 0 && ! $reason ]]; then
        [[ $first_job ]] && mkdir -p "${first_job%/*}" && : > "$first_job" && sleep 0.02
        run "$time_limit" "$@"
        [[ $has_place && $status == 0 && ! $reason && ! -e $own/placed ]] && say unplaced
    fi
    [[ -f /dev/termination-log ]] && say ended "$status" "${reason:--}" > /dev/termination-log
    say ended "$status" "${reason:--}"
    finish
}

# Any failure is given a code that starts nothing again.
finish() {
    local code=$status
    [[ $code == 0 && ! $reason ]] || ((code != 0 && code != restart_status && code != 255)) || code=1
    ((code == 0)) || wait_for_word "$seconds_for_a_term" release restart || ! has_lost_a_peer || is_taken=yes
    # A client that has spoken may be waiting to hear of a silent node.
    [[ $code != 0 && $word == stop ]] && wait_for_word 240 release restart
    wait_for_word "$seconds_for_a_fetch" release restart
    [[ $is_taken || $word == restart ]] && exit "$restart_status"
    exit "$code"
}

say() {
    echo "tpuctl $TPUCTL_JOB: $*"
}

note_term() {
    [[ $is_taken ]] || say signal
    is_taken=yes reason=${reason:-signal}
}

read_clock() {
    read -r now _ < /proc/uptime
    now=${now/./} now=$((10#$now / 10))
}

pause() {
    read -r -t 0.1 -u "$idle" _
    read -r word < /run/tpuctl/word/word
    read_clock
}

is_told_to_stop() {
    [[ $word && $word != go ]]
}

# wait_for_word SECONDS WORD...
# Fails if the time runs out first. A TERM ends it too.
wait_for_word() {
    local until
    read_clock
    until=$((now + 10 * $1))
    until [[ $is_taken || ($word && " ${*:2} " == *" $word "*) ]]; do
        ((now < until)) || return 1
        pause
    done
}

# GKE's webhook sets some of these, and then knows best. The slices' variables go together, so that they agree.
set_position() {
    local index names=() slice=${TPUCTL_SLICE:-0}
    rank=$((slice * hosts + JOB_COMPLETION_INDEX)) mark=$TPUCTL_JOB.$rank
    for ((index = 0; index < slices * hosts; index++)); do
        name=${host_name/SLICE/$((index / hosts))}
        names+=("${name/INDEX/$((index % hosts))}")
    done
    peers=("${names[@]:0:rank}" "${names[@]:rank+1}") names=("${names[@]:slice*hosts:hosts}")
    printf -v name %s, "${names[@]}"
    export TPUCTL_RANK=$rank TPUCTL_ATTEMPT=$((attempt + ${TPUCTL_RESTARTS:-0}))
    export TPU_WORKER_ID=${TPU_WORKER_ID:-$JOB_COMPLETION_INDEX} TPU_WORKER_HOSTNAMES=${TPU_WORKER_HOSTNAMES:-${name%,}}
    [[ $MEGASCALE_COORDINATOR_ADDRESS ]] || for name in "${megascale[@]}"; do
        [[ $name == MEGASCALE_SLICE_ID=* ]] && name=MEGASCALE_SLICE_ID=$slice
        [[ -v ${name%%=*} ]] || export "${name?}"
    done
    [[ $JAX_NUM_PROCESSES ]] && export JAX_PROCESS_ID=$rank
    [[ $TF_CONFIG ]] && TF_CONFIG=${TF_CONFIG/'"index":0'/'"index":'$rank}
    first_job=${first_job:+$HOME/${first_job/POD/$TPUCTL_POD}}
    unset TPUCTL_SLICE TPUCTL_RESTARTS TPUCTL_POD
    add_own_programs
}

prepare() {
    if [[ $workdir ]] && ! { cd && mkdir -p -- "$workdir" && CDPATH='' cd -- "$workdir"; }; then
        echo "tpuctl: the working folder cannot be made. Give --workdir one that the image's user can write"
        return 1
    fi
    # So that a later sync into this pod gets a folder of its own.
    [[ $claim ]] && { mkdir -p "$HOME/${claim%/*}" && echo "$TPUCTL_JOB" > "$HOME/$claim"; } 2> /dev/null
    [[ ! $has_setup$has_place ]] || mkdir -p "$own" || return
    { [[ ! $has_code ]] || unpack code .; } && { [[ ! $has_place ]] || unpack place "$own"; } || return
    [[ ! $has_setup ]] || { cat "$files"/setup.* > "$own/setup" && chmod +x "$own/setup"; } || return
    [[ ! $has_env ]] || mapfile -d '' variables < <(cat "$files"/env.*)
}

unpack() {
    cat "$files/$1".* |
        TAR_OPTIONS='--preserve-permissions --warning=no-timestamp' tar -x -z -o --strip-components=1 -C "$2" -f -
}

# run TIME_LIMIT COMMAND...
# Sets `status`, once all of the command's processes have ended.
run() {
    local began round
    # With job control it gets a process group of its own, and SIGINT is not ignored in it.
    set -m
    launch "${@:2}" < /dev/null 2>&1 {idle}<&- &
    group=$!
    set +m
    read_clock
    began=$now
    while kill -0 "$group" && [[ ! $reason ]]; do
        [[ $1 ]] && ((now - began >= $1)) && reason=time-limit && break
        is_told_to_stop && reason=stopped && break
        pause
    done
    for ((round = 0; round < 10; round++)); do
        [[ ! $reason ]] && kill -0 -- "-$group" || break
        pause
    done
    # A daemon that the setup has started stays.
    if [[ $reason ]]; then end_members; else mark='' end_members; fi
    while was_taken=$is_taken; wait "$group"; status=$?; [[ $is_taken != "$was_taken" ]]; do :; done
}

# The variables are set last, since they may have any name.
launch() {
    set -- "TPUCTL_JOB_MARK=$mark" "${variables[@]}" -- "${has_place:+$own}" "$@"
    while [[ $1 != -- ]]; do
        export "${1?}"
        shift
    done
    [[ $2 ]] && export PYTHONPATH=$2${PYTHONPATH:+:$PYTHONPATH} TPUCTL_PLACED=$2/placed
    set -- -- "${@:3}"
    [[ $2 == */* ]] || type -P -- "$2" > /dev/null || { echo "tpuctl: $2: command not found" && exit 127; }
    exec "$@"
}

# TERM, the grace period, KILL. After an eviction the period is as long as Kubernetes allows.
end_members() {
    local -A members=()
    local began=$now limit=$grace
    find_members
    signal_members TERM
    signal_members CONT
    while has_members || { find_members && has_members; }; do
        pause
        [[ $reason == signal ]] && limit=$grace_if_taken
        [[ $word == kill ]] && limit=0
        ((now - began < limit)) || signal_members KILL
        ((now - began < limit + 600)) || break
    done
}

is_supervised() {
    :
}

# A pod on a dead node keeps its name in DNS, and one that has finished loses it within half a minute. If all of several
# peers are silent, that is a network policy.
has_lost_a_peer() {
    local silent
    mapfile -t silent < <(print_silent "${peers[@]}")
    ((${#silent[@]} > 0 && (${#silent[@]} < ${#peers[@]} || ${#peers[@]} == 1))) || return
    ! wait_for_word 35 release restart && [[ $(print_silent "${silent[@]}") ]]
}

# print_silent HOST...
# One that refuses a connection is alive.
print_silent() {
    local host said count=0
    for host; do
        {
            # shellcheck disable=SC2016
            said=$(LC_ALL=C timeout 5 bash -c ': <> "/dev/tcp/$0/8471"' "$host" 2>&1)
            (($? > 1)) || [[ $said == *'No route'* ]] && echo "$host"
        } &
        ((++count % 64)) || wait
    done
    wait
}
