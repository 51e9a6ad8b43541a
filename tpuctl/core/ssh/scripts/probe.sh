# shellcheck shell=bash
# The facts that the doctor compares. Nothing is written, no chip is opened, and JAX is not imported. Each fact is one
# message. TPUCTL_SYSROOT, if the worker has it, is put before /sys, /dev and the lock file.

# probe PYTHON
probe() {
    local root=${TPUCTL_SYSROOT%/}
    probe_chips
    probe_holders
    probe_lock
    probe_disks
    probe_versions "$1"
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
        details=$(timeout 5 ps -ww -o user:64= -o etimes= -o args= -p "$pid") || continue
        mark=$(timeout 5 grep -z '^TPUCTL_JOB_MARK=' "/proc/$pid/environ" | tr -cd 'A-Za-z0-9_=.-')
        tell holder "$pid" "${mark:--}" "${details//$'\n'/ }"
    done
}

probe_lock() {
    local file=$root/tmp/libtpu_lockfile access=closed
    [[ -e $file && ! -O $file ]] || return
    [[ -w $file ]] && access=open
    tell lock "$access" "$(stat -c %U -- "$file")"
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
    cd && timeout 20 "$1" -B -c 'import sys; sys.path = list(filter(None, sys.path)); import importlib.metadata as m
print("python", sys.version.split()[0])
for name in ("jax", "jaxlib", "libtpu", "libtpu-nightly"): [print(name, each.version) for each in list(m.distributions(name=name))[:1]]
' < /dev/null | while read -r name version; do tell version "$name" "$version"; done
}
