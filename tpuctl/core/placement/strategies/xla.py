"""XLA's generic computation placer, which is blind to topology."""

from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.model import PlacementRequest


def most_replicas(part: Slice, cores: int, request: PlacementRequest) -> int:
    return len(part.devices) // cores


def place(part: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    """Computation c of replica r is the device at `c * replicas + r` in id order."""
    used = part.devices[: mesh.size]
    return [device for replica in range(mesh.replicas) for device in used[replica :: mesh.replicas]], []
