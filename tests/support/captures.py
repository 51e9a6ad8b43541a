"""Captures of slices, as TensorFlow and JAX would give them."""

from tpuctl.core import find_slices
from tpuctl.core.hardware.capture import CapturedTopology
from tpuctl.core.placement.formats.protos import write_topology_proto


def topology_bytes(mesh_shape, tasks, devices_per_task, coordinates):
    return write_topology_proto(CapturedTopology(mesh_shape, tasks, devices_per_task, coordinates))


def dump(kind, keep=lambda device: True, hosts=lambda host: host):
    return [
        {"id": d.id, "process_index": hosts(d.host), "coords": d.coords, "core_on_chip": d.core}
        for d in find_slices(kind)[0].devices
        if keep(d)
    ]
