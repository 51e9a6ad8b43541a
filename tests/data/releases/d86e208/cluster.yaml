schema: 1
master: grpc://10.0.0.9:8470
coordinator: 10.0.0.9:1234
slices:
- name: train-0
  project: demo
  zone: us-east5-a
  state: READY
  health: HEALTHY
  accelerator_type: v5p-16
  topology: 2x2x2
  workers:
  - {worker: 0, rank: 0, internal_ip: 10.0.0.9, external_ip: 203.0.113.9, port: 8470}
  - {worker: 1, rank: 1, internal_ip: 10.0.0.2, external_ip: 203.0.113.2, port: 8470}
  source: tpu
  phase: ready
  symptoms: []
  worker_order: reported
- name: train-1
  project: demo
  zone: us-east5-a
  state: READY
  health: HEALTHY
  accelerator_type: v5p-16
  topology: 2x2x2
  workers:
  - {worker: 0, rank: 2, internal_ip: 10.0.0.14, external_ip: 203.0.113.14, port: 8470}
  - {worker: 1, rank: 3, internal_ip: 10.0.0.11, external_ip: 203.0.113.11, port: 8470}
  source: tpu
  phase: ready
  symptoms: []
  worker_order: reported
