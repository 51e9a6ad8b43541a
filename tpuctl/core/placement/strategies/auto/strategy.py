"""The entry to the `auto` strategy: a regular placement where a block exists, and an irregular one where none does."""

from tpuctl.core.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.request import PlacementRequest, gather_limits, is_cautious
from tpuctl.core.placement.strategies.auto.blocks import candidate_blocks, fewest_hosts
from tpuctl.core.placement.strategies.auto.digits import lay_out, ring_cells
from tpuctl.core.placement.strategies.auto.search import best_layout
from tpuctl.core.placement.strategies.auto.side_costs import counted_cells, with_least_side_costs


def most_replicas(tpu_slice: Slice, cores: int, request: PlacementRequest) -> int:
    return len(tpu_slice.devices) // cores


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    """Within the limits of the request's baseline, if a regular placement keeps them."""
    blocks, limits = candidate_blocks(tpu_slice, mesh.size), gather_limits(request)
    if not blocks:
        from tpuctl.core.placement.strategies.auto.irregular import place_irregularly

        return place_irregularly(tpu_slice, mesh, request), _irregular_notes(tpu_slice, mesh)
    layout = best_layout(mesh, blocks, tpu_slice, request.prefer, limits)
    if layout is None:
        raise PlacementError("no regular placement on the fewest hosts keeps the baseline's limits")
    (corner, lines), axes = layout
    if is_cautious(request):
        axes = with_least_side_costs(axes, lines)
    cells_of = counted_cells if is_cautious(request) else ring_cells
    (left, front, bottom, first_core), at = corner, tpu_slice.at
    positions = lay_out(axes, [cells_of(digits, lines) for digits in axes], lines)
    return [at[left + x, front + y, bottom + z, first_core + core] for x, y, z, core in positions], []


def _irregular_notes(tpu_slice: Slice, mesh: Mesh) -> list[str]:
    hosts = fewest_hosts(tpu_slice, mesh.size)
    if hosts == 1:  # within a host there is little to lose
        return []
    cause = "devices are missing, and no whole block" if tpu_slice.has_holes else "no block"
    return [
        f"{cause} of {mesh.size} devices lies on the fewest hosts ({hosts}), so regular groups were given up: "
        "collectives may cost more, or fail to compile"
    ]
