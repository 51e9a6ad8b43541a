# shellcheck shell=bash disable=SC2015,SC2154
# The facts that the doctor compares. Nothing is written, no chip is opened, and JAX is not imported. Each fact is one
# message. TPUCTL_SYSROOT, if the worker has it, is put before /sys, /dev and /tmp.

# probe PYTHON
probe() {
    local root=${TPUCTL_SYSROOT%/}
    probe_chips
    probe_holders
    probe_owner lock "$root/tmp/libtpu_lockfile"
    probe_owner logs "$root/tmp/tpu_logs"
    probe_memory_limit
    probe_disks
    probe_programs
    (add_own_programs && probe_versions "$1")
    return 0
} 2> /dev/null

probe_chips() {
    local function vendor device subsystem file
    for function in "$root"/sys/bus/pci/devices/*; do
        read -r vendor < "$function/vendor" || continue
        [[ $vendor == 0x1ae0 ]] || continue
        read -r device < "$function/device"
        read -r subsystem < "$function/subsystem_device"
        tell function "${device#0x}" "${subsystem#0x}"
    done
    for file in "$root"/dev/accel[0-9]* "$root"/dev/vfio/[0-9]*; do
        [[ -e $file ]] && tell device "${file#"$root"}"
    done
}

# Only root sees what other users' processes have open.
probe_holders() {
    local as_root=() pid details mark
    if ((EUID != 0)); then
        if timeout 5 sudo -n true < /dev/null; then as_root=(sudo -n); else tell unprivileged; fi
    fi
    for pid in $(
        "${as_root[@]}" find /proc/[0-9]*/fd -maxdepth 1 \
            \( -lname "$root/dev/accel[0-9]*" -o -lname "$root/dev/vfio/[0-9]*" \) < /dev/null | cut -d / -f 3 | uniq
    ); do
        details=$(timeout 5 ps -ww -o user:64= -o etimes= -o args= -p "$pid") || details='? 0 ?'
        [[ -e /proc/$pid ]] || continue
        mark=$(timeout 5 grep -z '^TPUCTL_JOB_MARK=' "/proc/$pid/environ" | tr -cd 'A-Za-z0-9_=.-')
        tell holder "$pid" "${mark:--}" "${details//$'\n'/ }"
    done
}

# probe_owner KIND PATH
probe_owner() {
    local access=closed
    [[ -e $2 && ! -O $2 ]] || return
    [[ -w $2 ]] && access=open
    [[ $1 == logs && $(stat -L -c %a -- "$2") == *7 ]] || tell "$1" "$access" "$(stat -L -c %U -- "$2")"
}

# In kilobytes. A process with CAP_IPC_LOCK is not bound by it.
probe_memory_limit() {
    local name mask
    while read -r name mask; do
        [[ $name == CapEff: ]] && tell memlock "$(ulimit -l)" $((16#$mask >> 14 & 1))
    done < /proc/self/status
}

# Our processes that are told of a coordinator and of other ranks, or in which JAX has started gRPC.
probe_programs() {
    local -A programs=()
    local path pid address inodes=
    for path in $(timeout 5 grep -lszE '^JAX_NUM_PROCESSES=([2-9]|[0-9]{2,})$' /proc/[0-9]*/environ); do
        read_program "${path//[!0-9]/}" && [[ $address ]] && programs[$pid]=yes && tell coordinator "$address" && break
    done
    # shellcheck disable=SC2044
    for path in $(find /proc/[0-9]*/exe -maxdepth 0 -lname '*/python*' -user "$EUID"); do
        read_program "${path//[!0-9]/}" || continue
        [[ $address ]] && programs[$pid]=yes && tell python
        grep -qsxE 'grpc_global_tim|event_engine' "/proc/$pid"/task/*/comm &&
            timeout 5 grep -qs /jaxlib/ "/proc/$pid/maps" && programs[$pid]=yes && tell grpc
    done
    for pid in "${!programs[@]}"; do
        inodes+=" $(find "/proc/$pid/fd" -lname 'socket:*' -printf '%l ')"
    done
    [[ $inodes == *socket* ]] || return
    cat /proc/net/tcp /proc/net/tcp6 | while read -r _ _ address state _ _ _ _ _ inode _; do
        [[ $inodes == *"[$inode]"* ]] && tell socket "$address" "$state"
    done
}

# read_program PID
# Sets `pid`, and `address` to its coordinator's. Fails for another rank's process, where ranks share a machine.
read_program() {
    local found pattern='JAX_COORDINATOR_ADDRESS=([][:alnum:].:[-]+:[0-9]+) '
    pid=$1 address=
    found=$(timeout 5 grep -szE '^(JAX_COORDINATOR_ADDRESS|TPUCTL_JOB_MARK)=' "/proc/$pid/environ" | tr '\0' ' ')
    [[ $found =~ $pattern ]] && address=${BASH_REMATCH[1]}
    [[ $found =~ TPUCTL_JOB_MARK=(([^.\ ]+)\.[0-9]+) ]] || return 0
    set -- "${BASH_REMATCH[@]}"
    ! read_record "$3" || [[ $mark == "$2" ]]
}

# knock HOST:PORT...
# Tells of the first that takes a connection. bash has no timeout for connecting.
knock() {
    local address host
    for address; do
        host=${address%:*}
        # shellcheck disable=SC2016
        timeout 3 bash --norc -c ': <> "$0"' "/dev/tcp/${host//[][]/}/${address##*:}" && tell open "$address" && break
    done
    return 0
} < /dev/null 2> /dev/null

# The kernel counts those that were refused.
count_failed_connections() {
    local before
    before=$(grep '^Tcp: [0-9]' /proc/net/snmp | cut -d ' ' -f 8)
    sleep 2
    (($(grep '^Tcp: [0-9]' /proc/net/snmp | cut -d ' ' -f 8) > before)) && tell failing
    return 0
}

probe_disks() {
    local option line
    for option in -k -i; do
        timeout 5 df -P "$option" -- / /tmp "$HOME" | while read -r line; do tell "disk$option" "$line"; done
    done
}

# The versions are read from the packages' metadata. -B keeps Python from writing bytecode.
probe_versions() {
    local name version
    cd && type -P -- "$1" > /dev/null || { tell no-python "$1"; return; }
    timeout 20 "$1" -B -c 'import sys; sys.path = list(filter(None, sys.path)); import importlib.metadata as m
print("python", sys.version.split()[0])
for name in ("jax", "jaxlib", "libtpu", "libtpu-nightly"): [print(name, each.version) for each in list(m.distributions(name=name))[:1]]
' < /dev/null | while read -r name version; do tell version "$name" "$version"; done
}
