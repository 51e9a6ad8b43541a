# The shape of `gcloud compute instances list --format=yaml`, cut down.
---
kind: compute#instance
name: ironwood-x4rb
zone: https://www.googleapis.com/compute/v1/projects/demo/zones/us-east5-a
machineType: https://www.googleapis.com/compute/v1/projects/demo/zones/us-east5-a/machineTypes/tpu7x-standard-4t
status: RUNNING
networkInterfaces:
- networkIP: 10.0.3.4
metadata:
  items:
  - key: created-by
    value: projects/123456789012/zones/us-east5-a/instanceGroupManagers/ironwood
---
kind: compute#instance
name: ironwood-7kq2
zone: https://www.googleapis.com/compute/v1/projects/demo/zones/us-east5-a
machineType: https://www.googleapis.com/compute/v1/projects/demo/zones/us-east5-a/machineTypes/tpu7x-standard-4t
status: RUNNING
networkInterfaces:
- networkIP: 10.0.3.5
metadata:
  items:
  - key: created-by
    value: projects/123456789012/zones/us-east5-a/instanceGroupManagers/ironwood
