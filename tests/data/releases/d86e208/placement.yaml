schema: 1
strategy: auto
slices: 2
slice:
  accelerator_type: v5p-32
  topology: 2x2x4
  wrap: [false, false, false]
  chips: 16
  devices: 16
  hosts: 4
  host_order: assumed
axes:
- {name: data, size: 4, gather: 0.5, load: 1, hops: 1, weight: 1, slices: 2, optimal: false, lower_bound: null}
- name: model
  size: 8
  gather: 0.4375
  load: 1
  hops: 1
  weight: 4
  slices: 1
  optimal: true
  lower_bound: {gather: 0.4375, load: 1, hops: 1}
overall: {gather: 0.45, load: 1.0, hops: 1.0}
notes: []
devices:
- index: [0, 0]
  id: 0
  slice: 0
  host: 0
  ordinal: 0
  coords: [0, 0, 0]
  core: 0
  tpu_device: /job:worker/task:0/device:TPU:0
  host_device: /job:worker/task:0/device:CPU:0
- index: [0, 1]
  id: 1
  slice: 0
  host: 0
  ordinal: 1
  coords: [1, 0, 0]
  core: 0
  tpu_device: /job:worker/task:0/device:TPU:1
  host_device: /job:worker/task:0/device:CPU:0
- index: [0, 2]
  id: 5
  slice: 0
  host: 1
  ordinal: 1
  coords: [1, 0, 1]
  core: 0
  tpu_device: /job:worker/task:1/device:TPU:1
  host_device: /job:worker/task:1/device:CPU:0
- index: [0, 3]
  id: 9
  slice: 0
  host: 2
  ordinal: 1
  coords: [1, 0, 2]
  core: 0
  tpu_device: /job:worker/task:2/device:TPU:1
  host_device: /job:worker/task:2/device:CPU:0
- index: [0, 4]
  id: 13
  slice: 0
  host: 3
  ordinal: 1
  coords: [1, 0, 3]
  core: 0
  tpu_device: /job:worker/task:3/device:TPU:1
  host_device: /job:worker/task:3/device:CPU:0
- index: [0, 5]
  id: 12
  slice: 0
  host: 3
  ordinal: 0
  coords: [0, 0, 3]
  core: 0
  tpu_device: /job:worker/task:3/device:TPU:0
  host_device: /job:worker/task:3/device:CPU:0
- index: [0, 6]
  id: 8
  slice: 0
  host: 2
  ordinal: 0
  coords: [0, 0, 2]
  core: 0
  tpu_device: /job:worker/task:2/device:TPU:0
  host_device: /job:worker/task:2/device:CPU:0
- index: [0, 7]
  id: 4
  slice: 0
  host: 1
  ordinal: 0
  coords: [0, 0, 1]
  core: 0
  tpu_device: /job:worker/task:1/device:TPU:0
  host_device: /job:worker/task:1/device:CPU:0
- index: [1, 0]
  id: 2
  slice: 0
  host: 0
  ordinal: 2
  coords: [0, 1, 0]
  core: 0
  tpu_device: /job:worker/task:0/device:TPU:2
  host_device: /job:worker/task:0/device:CPU:0
- index: [1, 1]
  id: 3
  slice: 0
  host: 0
  ordinal: 3
  coords: [1, 1, 0]
  core: 0
  tpu_device: /job:worker/task:0/device:TPU:3
  host_device: /job:worker/task:0/device:CPU:0
- index: [1, 2]
  id: 7
  slice: 0
  host: 1
  ordinal: 3
  coords: [1, 1, 1]
  core: 0
  tpu_device: /job:worker/task:1/device:TPU:3
  host_device: /job:worker/task:1/device:CPU:0
- index: [1, 3]
  id: 11
  slice: 0
  host: 2
  ordinal: 3
  coords: [1, 1, 2]
  core: 0
  tpu_device: /job:worker/task:2/device:TPU:3
  host_device: /job:worker/task:2/device:CPU:0
- index: [1, 4]
  id: 15
  slice: 0
  host: 3
  ordinal: 3
  coords: [1, 1, 3]
  core: 0
  tpu_device: /job:worker/task:3/device:TPU:3
  host_device: /job:worker/task:3/device:CPU:0
- index: [1, 5]
  id: 14
  slice: 0
  host: 3
  ordinal: 2
  coords: [0, 1, 3]
  core: 0
  tpu_device: /job:worker/task:3/device:TPU:2
  host_device: /job:worker/task:3/device:CPU:0
- index: [1, 6]
  id: 10
  slice: 0
  host: 2
  ordinal: 2
  coords: [0, 1, 2]
  core: 0
  tpu_device: /job:worker/task:2/device:TPU:2
  host_device: /job:worker/task:2/device:CPU:0
- index: [1, 7]
  id: 6
  slice: 0
  host: 1
  ordinal: 2
  coords: [0, 1, 1]
  core: 0
  tpu_device: /job:worker/task:1/device:TPU:2
  host_device: /job:worker/task:1/device:CPU:0
- index: [2, 0]
  id: 0
  slice: 1
  host: 0
  ordinal: 0
  coords: [0, 0, 0]
  core: 0
  tpu_device: /job:worker/task:4/device:TPU:0
  host_device: /job:worker/task:4/device:CPU:0
- index: [2, 1]
  id: 1
  slice: 1
  host: 0
  ordinal: 1
  coords: [1, 0, 0]
  core: 0
  tpu_device: /job:worker/task:4/device:TPU:1
  host_device: /job:worker/task:4/device:CPU:0
- index: [2, 2]
  id: 5
  slice: 1
  host: 1
  ordinal: 1
  coords: [1, 0, 1]
  core: 0
  tpu_device: /job:worker/task:5/device:TPU:1
  host_device: /job:worker/task:5/device:CPU:0
- index: [2, 3]
  id: 9
  slice: 1
  host: 2
  ordinal: 1
  coords: [1, 0, 2]
  core: 0
  tpu_device: /job:worker/task:6/device:TPU:1
  host_device: /job:worker/task:6/device:CPU:0
- index: [2, 4]
  id: 13
  slice: 1
  host: 3
  ordinal: 1
  coords: [1, 0, 3]
  core: 0
  tpu_device: /job:worker/task:7/device:TPU:1
  host_device: /job:worker/task:7/device:CPU:0
- index: [2, 5]
  id: 12
  slice: 1
  host: 3
  ordinal: 0
  coords: [0, 0, 3]
  core: 0
  tpu_device: /job:worker/task:7/device:TPU:0
  host_device: /job:worker/task:7/device:CPU:0
- index: [2, 6]
  id: 8
  slice: 1
  host: 2
  ordinal: 0
  coords: [0, 0, 2]
  core: 0
  tpu_device: /job:worker/task:6/device:TPU:0
  host_device: /job:worker/task:6/device:CPU:0
- index: [2, 7]
  id: 4
  slice: 1
  host: 1
  ordinal: 0
  coords: [0, 0, 1]
  core: 0
  tpu_device: /job:worker/task:5/device:TPU:0
  host_device: /job:worker/task:5/device:CPU:0
- index: [3, 0]
  id: 2
  slice: 1
  host: 0
  ordinal: 2
  coords: [0, 1, 0]
  core: 0
  tpu_device: /job:worker/task:4/device:TPU:2
  host_device: /job:worker/task:4/device:CPU:0
- index: [3, 1]
  id: 3
  slice: 1
  host: 0
  ordinal: 3
  coords: [1, 1, 0]
  core: 0
  tpu_device: /job:worker/task:4/device:TPU:3
  host_device: /job:worker/task:4/device:CPU:0
- index: [3, 2]
  id: 7
  slice: 1
  host: 1
  ordinal: 3
  coords: [1, 1, 1]
  core: 0
  tpu_device: /job:worker/task:5/device:TPU:3
  host_device: /job:worker/task:5/device:CPU:0
- index: [3, 3]
  id: 11
  slice: 1
  host: 2
  ordinal: 3
  coords: [1, 1, 2]
  core: 0
  tpu_device: /job:worker/task:6/device:TPU:3
  host_device: /job:worker/task:6/device:CPU:0
- index: [3, 4]
  id: 15
  slice: 1
  host: 3
  ordinal: 3
  coords: [1, 1, 3]
  core: 0
  tpu_device: /job:worker/task:7/device:TPU:3
  host_device: /job:worker/task:7/device:CPU:0
- index: [3, 5]
  id: 14
  slice: 1
  host: 3
  ordinal: 2
  coords: [0, 1, 3]
  core: 0
  tpu_device: /job:worker/task:7/device:TPU:2
  host_device: /job:worker/task:7/device:CPU:0
- index: [3, 6]
  id: 10
  slice: 1
  host: 2
  ordinal: 2
  coords: [0, 1, 2]
  core: 0
  tpu_device: /job:worker/task:6/device:TPU:2
  host_device: /job:worker/task:6/device:CPU:0
- index: [3, 7]
  id: 6
  slice: 1
  host: 1
  ordinal: 2
  coords: [0, 1, 1]
  core: 0
  tpu_device: /job:worker/task:5/device:TPU:2
  host_device: /job:worker/task:5/device:CPU:0
