# The shape of `gcloud compute instance-groups managed describe ironwood`, cut down.
kind: compute#instanceGroupManager
name: ironwood
zone: https://www.googleapis.com/compute/v1/projects/demo/zones/us-east5-a
targetSize: 2
resourcePolicies:
  workloadPolicy: https://www.googleapis.com/compute/v1/projects/demo/regions/us-east5/resourcePolicies/ironwood
status:
  appliedAcceleratorTopologies:
  - acceleratorTopology: 2x2x2
    state: ACTIVE
