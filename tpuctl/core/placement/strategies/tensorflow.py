"""The `tensorflow` strategy: the placements of `tf.tpu.experimental.DeviceAssignment.build`, and its refusals.

Each replica is a block of one `shape`, in x, y, z and cores. A `stride` spreads a block's members out, and other
replicas fill the gaps. A *slot* is a place where a replica could stand. On a line of 8 with shape 2 and stride 2 there
are four, which hold the chips {0, 2}, {1, 3}, {4, 6} and {5, 7}.
"""

import itertools
import math
from collections.abc import Sequence

from tpuctl.core.base.errors import PlacementError, counted
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.factors import boxes
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.rings import Cell, comb, snake

Sides = Sequence[int]  # along x, y, z and cores
_NO_STRIDE = (1, 1, 1, 1)
_CORE_FIRST = (3, 0, 1, 2)


def most_replicas(tpu_slice: Slice, cores: int, request: PlacementRequest) -> int:
    _, bounds = _frame(tpu_slice, request)
    stride = request.computation_stride or _NO_STRIDE
    fitting = [math.prod(_slots(bounds, shape, stride)) for shape in _shapes(bounds, cores, request)]
    return min(max(fitting, default=0), len(tpu_slice.devices) // cores)


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    corner, bounds = _frame(tpu_slice, request)
    stride = request.computation_stride or _NO_STRIDE
    shape = _choose_shape(tpu_slice, bounds, mesh, request)
    if len(tpu_slice.devices) < math.prod(bounds):
        return _in_task_order(tpu_slice, mesh, stride)
    slots = _slots(bounds, shape, stride)
    can_ring = shape[3] == bounds[3] and stride == _NO_STRIDE and mesh.replicas == math.prod(slots)
    if request.order == "ring" and not can_ring:
        raise PlacementError(
            "ring order needs whole chips, no stride, and as many replicas as fit",
            f"Use `order='auto'` or mesh; {counted(math.prod(slots), 'replica')} of this shape would fit.",
        )
    if can_ring and request.order != "mesh":
        used_slots = [(*chip, 0) for chip in _ring(slots[:3])]
        members = [(*chip, core) for chip in _ring(shape[:3]) for core in range(shape[3])]
    else:
        used_slots = _cube_of(mesh.replicas, slots)
        members = list(itertools.product(*map(range, shape)))
    devices = []
    for slot in used_slots:
        origin = [corner[axis] + _slot_start(slot[axis], shape[axis], stride[axis]) for axis in range(4)]
        for member in members:
            x, y, z, core = (origin[axis] + member[axis] * stride[axis] for axis in range(4))
            devices.append(tpu_slice.at[x, y, z, core])
    return devices, []


def _in_task_order(tpu_slice: Slice, mesh: Mesh, stride: Sides) -> tuple[list[Device], list[str]]:
    if stride != _NO_STRIDE:
        raise PlacementError(
            "TensorFlow allows no stride on a topology with missing devices", "Drop `computation_stride`."
        )
    devices = [device for devices in tpu_slice.hosts.values() for device in devices]
    note = "devices are missing, so TensorFlow's rule gives up the block's shape and takes devices in task order"
    return devices[: mesh.size], [note]


def _frame(tpu_slice: Slice, request: PlacementRequest) -> tuple[Sides, Sides]:
    """The corner and the bounds of the topology that TensorFlow would see: the slice, or one host by itself."""
    if request.within_host is None:
        return (0, 0, 0, 0), tpu_slice.bounds
    columns = list(zip(*tpu_slice.at, strict=True))
    return [min(column) for column in columns], [max(column) - min(column) + 1 for column in columns]


def _slots(bounds: Sides, shape: Sides, stride: Sides) -> list[int]:
    """How many replicas fit along each axis: `gap` of them interleave in each footprint of `side * gap`."""
    return [length // (side * gap) * gap for length, side, gap in zip(bounds, shape, stride, strict=True)]


def _slot_start(slot: int, side: int, gap: int) -> int:
    footprint, within_footprint = divmod(slot, gap)
    return footprint * side * gap + within_footprint


def _shapes(bounds: Sides, cores: int, request: PlacementRequest) -> Sequence[Sides]:
    """The shape asked for; else every block of that size, whole chips and compact ones first."""
    if request.computation_shape:
        return [request.computation_shape]

    def preference(shape: Sides) -> tuple[int, ...]:
        x, y, z, cores_per_chip = shape
        return -cores_per_chip, x + y + z, z, y

    return sorted(boxes(cores, bounds), key=preference)


def _choose_shape(tpu_slice: Slice, bounds: Sides, mesh: Mesh, request: PlacementRequest) -> Sides:
    stride, cores = request.computation_stride or _NO_STRIDE, mesh.cores_per_replica
    for shape in _shapes(bounds, cores, request):
        if math.prod(_slots(bounds, shape, stride)) >= mesh.replicas:
            return shape
    block = f"shape {_listed(request.computation_shape)}" if request.computation_shape else counted(cores, "core")
    spacing = "" if stride == _NO_STRIDE else f" at stride {_listed(stride)}"
    if most := most_replicas(tpu_slice, cores, request):
        limit = f"At most {counted(most, 'replica')} would fit"
    else:
        limit = f"A block's shape times its stride must fit within {_listed(bounds)}"
    raise PlacementError(
        f"{counted(mesh.replicas, 'block')} of {block}{spacing} cannot tile the {len(tpu_slice.devices)} devices, "
        f"which TensorFlow sees as {_listed(bounds)}",
        f"{limit}; `strategy='auto'` needs no blocks.",
    )


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


def _cube_of(replicas: int, slots: Sides) -> list[Cell]:
    """The first `replicas` slots of a box as near a cube as fits; the tightest axis is sized first."""
    sides, replicas_left = {}, replicas
    for axes_done, axis in enumerate(sorted(_CORE_FIRST, key=slots.__getitem__)):
        axes_left = 4 - axes_done
        even_share = next(side for side in itertools.count(1) if side**axes_left >= replicas_left)
        sides[axis] = min(even_share, slots[axis])
        replicas_left = math.ceil(replicas_left / sides[axis])
    cells = itertools.product(*(range(sides[axis]) for axis in reversed(_CORE_FIRST)))
    return [(x, y, z, core) for z, y, x, core in itertools.islice(cells, replicas)]


def _ring(sides: Sequence[int]) -> list[Cell]:
    """TensorFlow's ring: a comb in each layer, alternately forward and back, with one corner column as the way home.

    A line, or a box with an odd side, is left in raster order.
    """
    long_axes = [axis for axis, side in enumerate(sides) if side > 1]
    if len(long_axes) < 2 or any(sides[axis] % 2 for axis in long_axes):
        return [(x, y, z) for z in range(sides[2]) for y in range(sides[1]) for x in range(sides[0])]
    columns, rows = sides[long_axes[0]], sides[long_axes[1]]
    layers = sides[long_axes[2]] if len(long_axes) == 3 else 1
    without_corner = [(column, row) for row, column in comb(rows, columns)[1:]]
    sweep = [(*without_corner[step], layer) for step, layer in snake((len(without_corner), layers))]
    way_home = [(0, 0, layer) for layer in range(layers - 1, 0, -1)]
    # So far the long axes came first. Put each back in its place.
    return [
        tuple(cell[long_axes.index(axis)] if axis in long_axes else 0 for axis in range(3))
        for cell in [(0, 0, 0), *sweep, *way_home]
    ]
