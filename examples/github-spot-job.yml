# For .github/workflows/. The runner has tpuctl installed, and credentials that last as long as the job.
name: train on a spot TPU
on: workflow_dispatch

jobs:
  train:
    runs-on: self-hosted
    timeout-minutes: 1440
    env:
      TPUCTL_PROJECT: demo
      TPU: ci-${{ github.run_id }}  # so that two runs never share one, and a rerun finds its own
      ZONES: us-east5-b,europe-west4-a
    steps:
      - uses: actions/checkout@v4
      - name: Get a TPU, train through preemptions, and delete it
        # With exec, it is tpuctl that gets the signal when the run is cancelled.
        run: >
          exec tpuctl run "$TPU" --create -t v6e-16 --spot --zone "$ZONES" --timeout 2h --delete-after
          --sync . --show 0 --report "$RUNNER_TEMP/report.json" -- python train.py
      - name: Delete it even if that step was killed
        if: always()
        run: tpuctl delete "$TPU" --zone "$ZONES" --yes
