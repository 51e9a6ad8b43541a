"""Objects that pass for JAX's devices on a TPU. This is also imported in the peers' environments."""

from dataclasses import dataclass

from tpuctl.core import find_slices
from tpuctl.jax.strategy import DEVICE_KINDS, FakeDevice


@dataclass(frozen=True)
class InSlice(FakeDevice):
    slice_index: int = 0


def fake_devices(kind, topology=None, slices=1):
    """One host's after another, as JAX lists them."""
    return [
        InSlice(
            each.slice * len(tpu_slice.devices) + each.id,
            each.task,
            each.coords,
            each.core,
            DEVICE_KINDS[tpu_slice.generation.name],
            slice_index=each.slice,
        )
        for tpu_slice in find_slices(kind, topology, slices)
        for on_host in tpu_slice.hosts.values()
        for each in on_host
    ]


def ids(devices):
    """Of an array of them."""
    return [device.id for device in devices.flat]


def placed_ids(assignment):
    """Those that the fake devices have for an assignment's devices."""
    return [device.slice * len(assignment.slices[0].devices) + device.id for device in assignment.devices]
