#!/bin/sh
# A tour of tpuctl with no cloud, no TPU and no root. `make demo` runs it, with the tpuctl and python3 of .venv.
set -eu

root=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
# shellcheck source-path=SCRIPTDIR/..
. "$root/examples/demo/showing.sh"

# Only the picture is left, and only by a tour that reaches its end.
kept=$(mktemp -d "${TMPDIR:-/tmp}/tpuctl-demo.XXXXXX")
scratch=$kept/scratch
leftover=$kept
trap 'rm -rf "$leftover"' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM
mkdir "$scratch"
cd "$scratch"
ln -s "$root/examples" examples
# These hide any real chips, settings and metadata server. Nothing listens on port 9.
export TPUCTL_STATE_DIR="$scratch/state" TPUCTL_SYSROOT="$scratch" TPUCTL_CONFIG=/dev/null CLOUDSDK_CONFIG="$scratch"
export GCE_METADATA_HOST=127.0.0.1:9 GCE_METADATA_IP=127.0.0.1:9

sandbox() {
    PYTHONPATH=$root python3 -m tests.support.sandbox "$@"
}

say "1. resolve finds a TPU's workers. Here it reads what gcloud saved."
show tpuctl resolve --from examples/two-slices.yaml

say "2. plan chooses a slice and a mesh for a model, and estimates the cost."
show tpuctl plan llama3.1-70b --seq 8192 --batch 512 --tokens 100e9 --within 7d

say "3. assign says which chip runs which replica. Each of these eight replicas is a ring of neighbouring chips."
show tpuctl assign -t v6e-64 --mesh data=8,model=8 -o grid
print_command tpuctl assign -t v6e-64 --mesh data=8,model=8 -o svg '>' "$kept/placement.svg"
tpuctl assign -t v6e-64 --mesh data=8,model=8 -o svg > "$kept/placement.svg"

say "4. select-core shares a host's chips. One job holds chip 0, so the next, which needs two neighbours, gets others."
show tpuctl select-core -t v6e-4 --label notebook
show tpuctl select-core -t v6e-4 --cores-per-replica 2 -- printenv TPU_VISIBLE_CHIPS
show tpuctl release-core --request 1

say "5. run gets a spot TPU, runs a job through preemptions, fetches its results and deletes the TPU."
if missing=$(sandbox --check 2>&1); then
    say "The cloud is a fake, and its workers are sshd servers on this machine."
    sandbox -- sh "$root/examples/demo/spot-job.sh"
    say "To try it yourself, run: make sandbox"
elif [ $? = 69 ]; then
    say "$missing So this only shows what would be asked for. The API here is a closed port, hence the warning."
    show tpuctl run train --create -t v6e-16 --spot --project demo --zone us-east5-b --delete-after --dry-run \
        --api-endpoint http://127.0.0.1:9 --no-auth -- python3 train.py
else
    printf '%s\n' "$missing" >&2
    exit 1
fi

leftover=$scratch
printf '\n# The picture from step 3 opens in a browser:\n%s\n' "$kept/placement.svg"
