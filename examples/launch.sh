#!/usr/bin/env bash
# Wait for a queued resource, then run a command on every worker over ssh, each with its own settings.
# Usage: launch.sh QUEUED_RESOURCE COMMAND...
set -euo pipefail

request=${1:?name a queued resource}
shift
command=$(printf '%q ' "${1:?give a command}" "${@:2}")

# The API is asked once. Addresses change when a TPU restarts, so the answer is not kept.
cluster=$(tpuctl resolve "$request" --queued-resource --wait -o json)
addresses=$(tpuctl resolve --from - -o hosts <<< "$cluster")
mapfile -t hosts <<< "$addresses"

# Every worker's settings are made before any worker starts.
settings=()
for rank in "${!hosts[@]}"; do
    settings[rank]=$(tpuctl resolve --from - --rank "$rank" -o env <<< "$cluster")
done

pids=()
for rank in "${!hosts[@]}"; do
    ssh -o BatchMode=yes "${hosts[rank]}" bash -s <<< "${settings[rank]}"$'\n'"exec $command" &
    pids[rank]=$!
done

status=0
for rank in "${!pids[@]}"; do
    wait "${pids[rank]}" || { echo "rank $rank failed with status $?" >&2; status=1; }
done
exit "$status"
