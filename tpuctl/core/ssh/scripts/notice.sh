# shellcheck shell=bash disable=SC2034
# Asking the worker's metadata server whether its machine is being taken away.

# Sets `notice` to preemption, maintenance, none, or unknown if there is no answer.
read_notice() {
    local server=$GCE_METADATA_HOST product='' asking
    if [[ ! $server ]]; then
        { read -r product < "$TPUCTL_SYSROOT/sys/class/dmi/id/product_name"; } 2> /dev/null
        [[ $product == Google* ]] && server=169.254.169.254
    fi
    notice=unknown
    [[ $server ]] || return 0
    # In a process of its own, since bash has no timeout for connecting.
    exec {asking}< <(ask_for_notice 2> /dev/null)
    read -r -t 2 -u "$asking" notice || { (($? > 128 && $! > 1)) && kill -KILL "$!"; notice=unknown; }
    exec {asking}<&-
}

tell_notice() {
    read_notice
    tell notice "$notice"
}

is_under_notice() {
    [[ $notice == preemption || $notice == maintenance ]]
}

# A live migration is a maintenance event too, but ends nothing.
ask_for_notice() {
    local value
    [[ $server =~ :[0-9]+$ ]] || server+=:80
    server=${server//[][]/}
    read_metadata preempted || { echo unknown; return; }
    [[ $value == TRUE* ]] && { echo preemption; return; }
    if read_metadata maintenance-event && [[ $value == TERMINATE* ]]; then echo maintenance; else echo none; fi
}

# read_metadata KEY
read_metadata() {
    local reply=''
    {
        printf 'GET /computeMetadata/v1/instance/%s HTTP/1.0\r\nMetadata-Flavor: Google\r\n\r\n' "$1" >&0
        read -r -N 4096 reply
    } <> "/dev/tcp/${server%:*}/${server##*:}"
    value=${reply#*$'\r\n\r\n'}
    [[ $reply == HTTP/1.?\ 200* ]]
}
