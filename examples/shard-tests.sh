#!/usr/bin/env bash
# Run each shard on a chip of its own. Shards beyond the host's chips wait their turn.
# Usage: [RUNNER=pytest] shard-tests.sh SHARD...
set -euo pipefail

shards=("${1:?name the shards}" "${@:2}")
pids=()
for shard in "${shards[@]}"; do
    tpuctl select-core --label "${shard:0:200}" -- "${RUNNER:-pytest}" "$shard" &
    pids+=("$!")
done

status=0
for index in "${!pids[@]}"; do
    wait "${pids[index]}" || { echo "${shards[index]} failed with status $?" >&2; status=1; }
done
exit "$status"
