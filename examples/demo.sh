#!/bin/sh
# tpuctl on the bundled examples: no cloud, no TPU, no root, and a throwaway state folder.
set -eu

examples=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# An empty sysroot and config hide any real chips and settings.
export TPUCTL_STATE_DIR="$scratch/state" TPUCTL_SYSROOT="$scratch" TPUCTL_CONFIG=/dev/null

say() {
    printf '\n# %s\n' "$*"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

say "Workers and launch settings, from what gcloud and kubectl saved."
show tpuctl resolve --from "$examples/two-slices.yaml"
show tpuctl resolve --from "$examples/two-slices.yaml" --rank 3 -o env
show tpuctl resolve --from "$examples/group.yaml" --from "$examples/instances.yaml"
show tpuctl resolve --from "$examples/jobset.yaml"

say "Which slice a model fits on, with which mesh, and at what cost."
show tpuctl plan llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 7d

say "Which device runs which replica."
show tpuctl assign -t v5p-32 --replicas 4 --cores-per-replica 4
show tpuctl assign -t v6e-64 --mesh data=-1,model=8 -o grid
show tpuctl assign -t v6e-64 --mesh fsdp=16,tensor=4 --program "$examples/step.hlo" -o summary
tpuctl assign --from "$examples/jobset.yaml" --mesh data=2,model=16 -o json > "$scratch/placement.json"
show tpuctl verify "$scratch/placement.json"
show tpuctl types v6e-16

say "Sharing a host's chips."
show tpuctl select-core -t v6e-4 --label demo
show tpuctl select-core -t v6e-4 --cores-per-replica 2 -- printenv TPU_VISIBLE_CHIPS
show tpuctl cores
show tpuctl release-core --request 1

say "What a spot job would ask for. A dry run first reads the API, which here is a closed port of this machine."
show tpuctl run train --create -t v6e-16 --spot --project demo --zone us-east5-b --delete-after --dry-run \
    --api-endpoint http://127.0.0.1:9 --no-auth -- python train.py

say "list, create and delete need a cloud, and run, jobs, logs, cancel, cp, ssh and doctor need workers. See tpuctl --help."
