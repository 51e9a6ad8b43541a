#!/usr/bin/env bash
# Wait for a queued resource, copy this folder to it, and run a command on every worker.
# Usage: train.sh QUEUED_RESOURCE COMMAND...
set -euo pipefail

request=${1:?name a queued resource}
: "${2:?give a command}"
shift
results=${RESULTS:-../results}  # outside the folder that is copied

status=0
mkdir -p "$results"
tpuctl run "$request" --queued-resource --wait --sync . --time-limit "${TIME_LIMIT:-6h}" \
    --log-dir "$results" --report "$results/report.json" --show 0 -- "$@" || status=$?

# The job's own failure is never worth a retry, but the workers may show its cause.
if [ "$status" = 9 ]; then
    tpuctl doctor "$request" --queued-resource >&2 || true
fi
exit "$status"
