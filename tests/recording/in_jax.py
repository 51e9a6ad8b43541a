"""Runs in JAX's environment. It reads questions as JSON, and prints libtpu's numbering or JAX's mesh for each."""

import functools
import json
import sys
from collections import Counter
from dataclasses import dataclass

from jax.experimental import mesh_utils


@dataclass
class FakeDevice:
    """All that JAX's mesh code needs of a device, for where there is no libtpu."""

    id: int
    process_index: int
    coords: list[int]
    core_on_chip: int
    device_kind: str
    platform: str = "tpu"


@functools.cache
def compile_only_devices(name, options):
    from jax.experimental import topologies

    return topologies.get_topology_desc(name, "tpu", **json.loads(options)).devices


def devices_of(question):
    if "fake_devices" in question:
        return [FakeDevice(*fields) for fields in question["fake_devices"]]
    return compile_only_devices(question["name"], json.dumps(question["options"]))


def numbering(devices):
    rows, seen_on_host = [], Counter()
    for device in sorted(devices, key=lambda device: device.id):
        host = device.process_index
        rows.append([device.id, host, seen_on_host[host], *device.coords, device.core_on_chip])
        seen_on_host[host] += 1
    return {"devices": rows}


def mesh(sizes, devices):
    try:
        needs_splitting, placed = False, mesh_utils.create_device_mesh(sizes, devices)
    except (NotImplementedError, ValueError, AssertionError):
        needs_splitting, placed = True, mesh_utils.create_device_mesh(sizes, devices, allow_split_physical_axes=True)
    return {"jax_needs_splitting": needs_splitting, "jax_ids": [device.id for device in placed.flat]}


def answer(question):
    devices = devices_of(question)
    return mesh(question["mesh"], devices) if "mesh" in question else numbering(devices)


print(json.dumps([answer(question) for question in json.load(sys.stdin)]))
