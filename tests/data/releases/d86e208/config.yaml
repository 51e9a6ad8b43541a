project: demo
zone: us-east5-a
clusters:
  prod:
    names: [train-0, train-1]
  nightly:
    zone: europe-west4-b
    names: [nightly-request]
    queued_resource: true
  spot:
    zone: [us-east5-b, europe-west4-a]
    accelerator_type: v6e-16
    spot: true
    labels: {team: vision}
host:
  chip_ids: [3, 2, 4, 7, 1, 5, 6, 0]
  bounds: {4: "1,4,1"}
  out_of_service: [5]
