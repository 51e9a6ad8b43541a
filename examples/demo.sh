#!/bin/sh
# The three commands on the bundled examples: no cloud, no TPU, and a throwaway state folder.
set -eu

examples=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# An empty sysroot and config hide any real chips and settings.
export TPUCTL_STATE_DIR="$scratch/state" TPUCTL_SYSROOT="$scratch" TPUCTL_CONFIG=/dev/null

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show tpuctl resolve --from "$examples/two-slices.yaml"
show tpuctl resolve --from "$examples/two-slices.yaml" --rank 3 -o env
show tpuctl assign -t v5p-32 --replicas 4 --cores-per-replica 4
show tpuctl assign -t v6e-64 --mesh data=-1,model=8 -o grid
show tpuctl select-core -t v6e-4 --label demo
show tpuctl select-core -t v6e-4 --cores-per-replica 2 -- printenv TPU_VISIBLE_CHIPS
show tpuctl cores
