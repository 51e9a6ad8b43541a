"""The entry to the `auto` strategy: a regular placement where a block exists, and an irregular one where none does."""

from collections.abc import Sequence

from tpuctl.core.base.errors import PlacementError
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.cost.axes import Limit
from tpuctl.core.placement.hosts import host_sides
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.request import PlacementRequest, ranks_by_gather_alone
from tpuctl.core.placement.strategies.auto.blocks import candidate_blocks, devices_at, fewest_hosts
from tpuctl.core.placement.strategies.auto.digits import lay_out, ring_cells
from tpuctl.core.placement.strategies.auto.rules import axis_rules
from tpuctl.core.placement.strategies.auto.search import best_layout


def most_replicas(tpu_slice: Slice, cores: int, request: PlacementRequest) -> int:
    if request.keep_hosts:
        from tpuctl.core.placement.strategies.auto.by_host import most_replicas_by_host

        return most_replicas_by_host(tpu_slice, cores)
    return len(tpu_slice.devices) // cores


def place(
    tpu_slice: Slice, mesh: Mesh, request: PlacementRequest, limits: Sequence[Limit] | None = None
) -> tuple[list[Device], list[str]]:
    """Within the limits, if a regular placement keeps them."""
    blocks = candidate_blocks(tpu_slice, mesh.size)
    rules = axis_rules(tpu_slice, mesh, limits, keep_hosts=request.keep_hosts)
    layout = best_layout(mesh, blocks, tpu_slice, request.prefer, rules) if blocks else None
    if layout is None:
        return _without_layout(tpu_slice, mesh, request, limits, has_blocks=bool(blocks))
    block, axes = layout
    if request.keep_hosts:
        from tpuctl.core.placement.strategies.auto.by_host import cells_by_host

        orders = [cells_by_host(digits, block.lines, host_sides(tpu_slice)) for digits in axes]
    elif ranks_by_gather_alone(request):
        from tpuctl.core.placement.strategies.auto.side_costs import counted_cells, with_least_side_costs

        axes = with_least_side_costs(axes, block.lines, rules)
        orders = [counted_cells(digits, block.lines) for digits in axes]
    else:
        orders = [ring_cells(digits, block.lines) for digits in axes]
    return devices_at(tpu_slice, block, lay_out(axes, orders, block.lines)), []


def _without_layout(
    tpu_slice: Slice, mesh: Mesh, request: PlacementRequest, limits: Sequence[Limit] | None, *, has_blocks: bool
) -> tuple[list[Device], list[str]]:
    if request.keep_hosts:
        from tpuctl.core.placement.strategies.auto.by_host import place_in_tiles

        devices = place_in_tiles(tpu_slice, mesh, request)
        return devices, _given_up("no block has a box for each host", len({device.host for device in devices}))
    if has_blocks:
        raise PlacementError("no regular placement on the fewest hosts keeps the limits")
    from tpuctl.core.placement.strategies.auto.irregular import place_irregularly

    hosts = fewest_hosts(tpu_slice, mesh.size)
    cause = "devices are missing, and no whole block" if tpu_slice.has_holes else "no block"
    notes = _given_up(f"{cause} of {mesh.size} devices lies on the fewest hosts ({hosts})", hosts)
    return place_irregularly(tpu_slice, mesh, request, limits), notes


def _given_up(cause: str, hosts: int) -> list[str]:
    if hosts == 1:  # within a host there is little to lose
        return []
    return [f"{cause}, so regular groups were given up: collectives may cost more, or fail to compile"]
