# Made-up TPUs, in the form that `gcloud compute tpus tpu-vm list --format yaml` prints.
---
acceleratorConfig:
  topology: 2x2x2
  type: V5P
acceleratorType: v5p-16
health: HEALTHY
name: projects/demo/locations/us-east5-a/nodes/train-0
networkEndpoints:
- accessConfig:
    externalIp: 203.0.113.9
  ipAddress: 10.0.0.9
  port: 8470
- accessConfig:
    externalIp: 203.0.113.2
  ipAddress: 10.0.0.2
  port: 8470
state: READY
---
acceleratorConfig:
  topology: 2x2x2
  type: V5P
acceleratorType: v5p-16
health: HEALTHY
name: projects/demo/locations/us-east5-a/nodes/train-1
networkEndpoints:
- accessConfig:
    externalIp: 203.0.113.14
  ipAddress: 10.0.0.14
  port: 8470
- accessConfig:
    externalIp: 203.0.113.11
  ipAddress: 10.0.0.11
  port: 8470
state: READY
