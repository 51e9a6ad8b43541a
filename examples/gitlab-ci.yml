# For .gitlab-ci.yml. The first job waits for a one-host TPU, and the second gets its settings as variables.
variables:
  TPU: train
  RANK: "0"

resolve:
  script:
    - tpuctl resolve "$TPU" --wait --rank "$RANK" -o dotenv > tpu.env
  artifacts:
    reports:
      dotenv: tpu.env

train:
  needs: [resolve]
  tags: [tpu]
  script:
    - python train.py
