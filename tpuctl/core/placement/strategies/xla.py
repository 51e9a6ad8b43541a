"""The `xla` strategy: XLA's generic computation placer, which is blind to topology."""

from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.request import PlacementRequest


def most_replicas(tpu_slice: Slice, cores: int, request: PlacementRequest) -> int:
    return len(tpu_slice.devices) // cores


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    """Logical core c of replica r is the device at `c * replicas + r` in id order."""
    used = tpu_slice.devices[: mesh.size]
    return [device for replica in range(mesh.replicas) for device in used[replica :: mesh.replicas]], []
