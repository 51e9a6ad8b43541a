# shellcheck shell=bash disable=SC2015,SC2034,SC2154
# What comes before a job: the machine's own start-up, and the user's setup.

startup_unit=google-startup-scripts.service

# tell_startup [checks-failure]
# The seconds for which the start-up script has been running, if it is; and else how it failed, if it did.
tell_startup() {
    local state began
    state=$(timeout 5 systemctl is-active "$startup_unit")
    # sshd may be up before the script's turn has come.
    if [[ $state == activating || ($state == inactive && $(timeout 5 systemctl list-jobs) == *"$startup_unit"*) ]]; then
        read_uptime
        began=$(timeout 5 systemctl show --value -p InactiveExitTimestampMonotonic "$startup_unit")
        [[ $began =~ ^[1-9][0-9]*$ ]] && tell starting $((uptime - began / 1000000)) || tell starting 0
        return 0
    fi
    [[ $1 ]] && tell_startup_failure
    make_private "$worker_files" && echo "$boot" > "$worker_files/started"
    return 0
} < /dev/null 2> /dev/null

# Google's runner exits 0 whatever the script did, and only logs its status. Few users may read the journal themselves.
tell_startup_failure() {
    local log journal=(journalctl --boot --unit "$startup_unit" --lines 50 --output cat --quiet)
    log=$(timeout 5 "${journal[@]}")
    [[ $log ]] || log=$(timeout 5 sudo -n "${journal[@]}")
    if [[ $log =~ startup-script(-url)?(\"\ failed\ with\ error:\ ([[:print:]]*)|\ (exit\ status\ [1-9][0-9]*)) ]]; then
        tell failed "${BASH_REMATCH[3]}${BASH_REMATCH[4]}"
    elif [[ $state == failed ]]; then
        tell failed "its unit has failed"
    fi
}

# /proc/locks names a file by its inode, which anybody can look up. An upgrade lets go of the locks between its steps.
tell_if_apt_is_busy() {
    local file locks
    locks=$(< /proc/locks)
    for file in {"${TPUCTL_SYSROOT%/}",}/var/{lib/dpkg/lock{-frontend,},lib/apt/lists/lock,cache/apt/archives/lock}; do
        [[ $locks && -e $file && $locks == *":$(stat -c %i -- "$file") "* ]] && tell apt && return
    done
    [[ $(timeout 5 systemctl is-active apt-daily.service apt-daily-upgrade.service) == *activating* ]] && tell apt
    return 0
} < /dev/null 2> /dev/null

# read_setup KEY WORKDIR
# KEY stands for this TPU, this script and this folder. A success counts for one boot, and until the folder is made anew.
read_setup() {
    setup_file=$worker_files/setup/$1
    done_text="$boot $(cd && mkdir -p -- "$2" && TZ=UTC stat -L -c '%i %w' -- "$2")"
}

# tell_if_set_up KEY WORKDIR EARLIER_KEY
# A mark of format 1 names no boot or folder. It goes to the first folder that was there when it was made, in this boot.
tell_if_set_up() {
    local found marked born earlier=$state/setup/$3.done
    read_setup "$1" "$2"
    if [[ -e $earlier ]]; then
        marked=$(stat -c %Z -- "$earlier") born=$(cd && stat -L -c %W -- "$2")
        read_time
        read_uptime
        ((marked >= ${now%[.,]*} - uptime && born <= marked + 1)) && make_private "${setup_file%/*}" &&
            echo "$done_text" > "$setup_file.done" && rm -f -- "$earlier"
    fi
    read -r found < "$setup_file.done" && [[ $found == "$done_text" ]] && tell set-up
    return 0
} 2> /dev/null

# describe_setup KEY SCRIPT, then the arguments of describe_job up to --
describe_setup() {
    describe_job "${@:3}"
    read_setup "$1" "$workdir"
    arguments=("$setup_file") done_file=$setup_file.done
    [[ $2 == '#!'* ]] || arguments=("$BASH" -e -o pipefail "$setup_file")
    is_claimed || { make_private "${setup_file%/*}" && printf %s "$2" > "$setup_file" && chmod +x -- "$setup_file"; }
}
