"""The `jax` baseline: what the installed JAX's `create_device_mesh` makes of a slice, when it may split axes."""

from dataclasses import dataclass
from typing import Any

from tpuctl.core.base.errors import InputError, PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.jax import HOW_TO_INSTALL, import_jax

DEVICE_KINDS = {
    "v2": "TPU v2",
    "v3": "TPU v3",
    "v4": "TPU v4",
    "v5e": "TPU v5 lite",
    "v5p": "TPU v5",
    "v6e": "TPU v6 lite",
    "tpu7x": "TPU7x",
}


@dataclass(frozen=True)
class FakeDevice:
    """All that JAX's mesh code asks of a device."""

    id: int
    process_index: int
    coords: tuple[int, ...]
    core_on_chip: int
    device_kind: str
    platform: str = "tpu"


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    placed = _jaxs(tpu_slice, mesh, may_split=True)
    if placed is None:
        raise PlacementError(
            f"the installed JAX refuses these {mesh.size} devices",
            "It needs a whole box of chips, of a generation that it knows. Use another `baseline`, or none.",
        )
    return [tpu_slice.at[(*each.coords, each.core_on_chip)] for each in placed.flat], []


def needs_splitting(tpu_slice: Slice, mesh: Mesh) -> bool:
    """Whether JAX refuses the mesh when it is called as it is by default."""
    return _jaxs(tpu_slice, mesh, may_split=False) is None


def _jaxs(tpu_slice: Slice, mesh: Mesh, *, may_split: bool) -> Any:
    """A smaller mesh takes the first devices, as in `jax.make_mesh`. JAX lists them one host after another."""
    if tpu_slice.generation is None:
        raise InputError("JAX's placement depends on the generation, which is not known", "Give `accelerator_type`.")
    try:
        import_jax()
    except ImportError:
        raise InputError("`baseline='jax'` needs JAX, which cannot be imported", HOW_TO_INSTALL) from None
    from tpuctl.jax import originals

    kind = DEVICE_KINDS[tpu_slice.generation.name]
    listed = [device for devices in tpu_slice.hosts.values() for device in devices][: mesh.size]
    fakes = [FakeDevice(each.id, each.task, each.coords, each.core, kind) for each in listed]
    return originals.unless_refused(
        originals.create_device_mesh, mesh.sizes, fakes, allow_split_physical_axes=may_split
    )
