# TPUReplicate's attributes for two replicas on a v6e-4, and the signature of the computation.
num_replicas: 2
num_cores_per_replica: 2
topology: CgQCAgEBEAEYBCIQAAAAAAEAAAAAAQAAAQEAAA==
device_assignment: [0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0]
signature:
  inputs:
    - name: images
      replicas:  # one entry a replica; null is an unknown dimension
        - {dtype: bfloat16, shape: [null, 224, 224, 3]}
        - {dtype: bfloat16, shape: [128, null, null, 3]}
    - {name: labels, dtype: int32, shape: [128]}  # the same in every replica
  broadcast_inputs:
    - {name: learning_rate, dtype: float32, shape: []}
  variables:
    - {name: weights, dtype: resource}  # no shape: its rank is unknown
  guaranteed_constants:
    - {name: class_weights, dtype: float32, shape: [1000]}
  outputs:
    - {name: loss, dtype: float32, shape: []}
