#!/bin/sh
# The demo's job, which runs inside the sandbox. It fails unless the job really outlives a preemption.
set -eu
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/showing.sh"

fail() {
    echo "The demo has failed: $*." >&2
    exit 1
}

preempt_midway() {
    for rank in 0 1 2 3; do
        until [ -e "$CHECKPOINTS/rank-$rank.step" ]; do sleep 0.1; done
    done
    # In one write, since the job is printing too.
    printf '%s\n\n' "$(say "Meanwhile, Google takes the TPU back." && print_command preempt train)"
    preempt train
}

preempt_midway &
show tpuctl run train --create -t v6e-16 --spot --zone us-east5-b,europe-west4-a --delete-after \
    --sync . --fetch out --show 0 --report report.json -- python3 train.py --steps 10

say "The results of all four workers are here, and no TPU is left."
print_command 'cat tpuctl-results/*/*/out/result.txt'
cat tpuctl-results/*/*/out/result.txt
show tpuctl list --all-zones

grep -q '"preemptions": 1,' report.json || fail "the job was not preempted once"
[ "$(cat tpuctl-results/*/*/out/result.txt | grep -c 'resumed after step')" = 4 ] || fail "a worker did not resume"
left=$(tpuctl list --all-zones -o json)
case $left in *'"name"'*) fail "a TPU is left" ;; esac
