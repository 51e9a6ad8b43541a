"""Runs in TensorFlow's environment. It reads questions as JSON, and prints TensorFlow's answers."""

import base64
import json
import sys

import numpy as np
import tensorflow as tf
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.tpu.device_assignment import DeviceOrderMode


def device_id(position, mesh_shape):
    x, y, z, core = map(int, position)
    return int((x + mesh_shape[0] * (y + mesh_shape[1] * z)) * mesh_shape[3] + core)


def answer(question):
    """A question has a request, and either a `topology_proto` or a `mesh_shape` with each task's `coordinates`."""
    if "topology_proto" in question:
        parsed = tf.tpu.experimental.Topology(serialized=base64.b64decode(question["topology_proto"]))
        mesh_shape, coordinates = parsed.mesh_shape, parsed.device_coordinates
    else:
        mesh_shape, coordinates = question["mesh_shape"], np.array(question["coordinates"])
    topology = tf.tpu.experimental.Topology(mesh_shape=mesh_shape, device_coordinates=coordinates)
    try:
        built = tf.tpu.experimental.DeviceAssignment.build(
            topology,
            question["computation_shape"],
            question["computation_stride"],
            question["replicas"],
            DeviceOrderMode[question["order"].upper()],
        )
    except (ValueError, AssertionError) as refusal:
        return {"refused": type(refusal).__name__}
    ids = [[device_id(position, mesh_shape) for position in replica] for replica in built.core_assignment]
    replicas, cores = range(built.num_replicas), range(built.num_cores_per_replica)
    for_xla = xla_data_pb2.DeviceAssignmentProto(
        replica_count=len(replicas),
        computation_count=len(cores),
        computation_devices=[{"replica_device_ids": column} for column in zip(*ids, strict=True)],
    )
    return {
        "ids": ids,
        "topology_proto": base64.b64encode(topology.serialized()).decode(),
        "xla_proto": base64.b64encode(for_xla.SerializeToString()).decode(),
        "device_assignment": built.core_assignment.flatten().tolist(),
        "tpu_devices": [built.tpu_device(replica, core, "worker") for replica in replicas for core in cores],
        "host_devices": [built.host_device(replica, 0, "worker") for replica in replicas],
    }


print(json.dumps([answer(question) for question in json.load(sys.stdin)]))
