# For .github/workflows/. Each worker of the TPU is a self-hosted runner with tpuctl installed.
name: train
on: workflow_dispatch

jobs:
  train:
    strategy:
      matrix:
        rank: [0, 1]
    runs-on: [self-hosted, "tpu-rank-${{ matrix.rank }}"]
    env:
      TPU: train
      RANK: ${{ matrix.rank }}
    steps:
      - uses: actions/checkout@v4
      - name: Wait for the TPU, and pass this worker's settings to later steps
        run: tpuctl resolve "$TPU" --wait --rank "$RANK" -o dotenv >> "$GITHUB_ENV"
      - run: python train.py
