#!/usr/bin/env bash
# Fail a build if any placement is invalid on the TPU that it will run on, after reporting on all of them.
# Usage: check-placements.sh TYPE FILE...
set -euo pipefail

type=${1:?give an accelerator type}
status=0
for file in "${2:?name the files}" "${@:3}"; do
    echo "== $file"
    tpuctl verify -t "$type" -- "$file" || status=$?
done
exit "$status"
