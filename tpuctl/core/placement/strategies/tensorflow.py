"""The placements of `tf.tpu.experimental.DeviceAssignment.build`, and its refusals."""

import itertools
import math
from collections.abc import Sequence

from tpuctl.core.errors import PlacementError, counted
from tpuctl.core.hardware.slices import Device, Slice
from tpuctl.core.placement.mesh import Mesh, boxes
from tpuctl.core.placement.model import PlacementRequest
from tpuctl.core.placement.strategies.rings import Cell, comb, snake

_NO_STRIDE = (1, 1, 1, 1)
_CORE_FIRST = (3, 0, 1, 2)


def most_replicas(part: Slice, cores: int, request: PlacementRequest) -> int:
    _, bounds = _frame(part, request)
    stride = request.computation_stride or _NO_STRIDE
    fitting = [math.prod(_slots(bounds, shape, stride)) for shape in _shapes(bounds, cores, request)]
    return min(max(fitting, default=0), len(part.devices) // cores)


def place(part: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    corner, bounds = _frame(part, request)
    stride = request.computation_stride or _NO_STRIDE
    shape = _choose_shape(part, bounds, mesh, request)
    if len(part.devices) < math.prod(bounds):
        if stride != _NO_STRIDE:
            raise PlacementError(
                "TensorFlow allows no stride on a topology with missing devices", "Drop --computation-stride."
            )
        in_task_order = [device for devices in part.hosts.values() for device in devices]
        note = "devices are missing, so TensorFlow's rule gives up the block's shape and deals devices in task order"
        return in_task_order[: mesh.size], [note]
    slots = _slots(bounds, shape, stride)
    can_ring = shape[3] == bounds[3] and stride == _NO_STRIDE and mesh.replicas == math.prod(slots)
    if request.order == "ring" and not can_ring:
        raise PlacementError(
            "ring order needs whole chips, no stride, and as many replicas as fit",
            f"Use --order auto or mesh; {counted(math.prod(slots), 'replica')} of this shape would fit.",
        )
    if can_ring and request.order != "mesh":
        starts = [(*chip, 0) for chip in _ring(slots[:3])]
        members = [(*chip, core) for chip in _ring(shape[:3]) for core in range(shape[3])]
    else:
        starts = _cube_of(mesh.replicas, slots)
        members = list(itertools.product(*map(range, shape)))
    devices = []
    for start in starts:
        # Replicas interleave within a stride, and whole footprints follow one another.
        origin = [
            low + slot // gap * gap * side + slot % gap
            for low, slot, gap, side in zip(corner, start, stride, shape, strict=True)
        ]
        for member in members:
            x, y, z, core = (base + at * gap for base, at, gap in zip(origin, member, stride, strict=True))
            devices.append(part.at[x, y, z, core])
    return devices, []


def _frame(part: Slice, request: PlacementRequest) -> tuple[Cell, Cell]:
    """(corner, sides) of the topology that TensorFlow would see: the slice, or one host by itself."""
    if request.within_host is None:
        return (0, 0, 0, 0), part.bounds
    columns = list(zip(*part.at, strict=True))
    return tuple(map(min, columns)), tuple(max(column) - min(column) + 1 for column in columns)


def _slots(bounds: Cell, shape: Cell, stride: Cell) -> list[int]:
    """How many replicas fit along each axis."""
    return [full // (side * gap) * gap for full, side, gap in zip(bounds, shape, stride, strict=True)]


def _shapes(bounds: Cell, cores: int, request: PlacementRequest) -> list[Cell]:
    """The shape asked for; else every block of that size, whole chips and compact ones first."""
    if request.computation_shape:
        return [request.computation_shape]
    return sorted(boxes(cores, bounds), key=lambda box: (-box[3], sum(box[:3]), box[2], box[1]))


def _choose_shape(part: Slice, bounds: Cell, mesh: Mesh, request: PlacementRequest) -> Cell:
    stride, cores = request.computation_stride or _NO_STRIDE, mesh.cores_per_replica
    for shape in _shapes(bounds, cores, request):
        if math.prod(_slots(bounds, shape, stride)) >= mesh.replicas:
            return shape
    block = f"shape {_listed(request.computation_shape)}" if request.computation_shape else counted(cores, "core")
    spacing = "" if stride == _NO_STRIDE else f" at stride {_listed(stride)}"
    most = most_replicas(part, cores, request)
    raise PlacementError(
        f"{counted(mesh.replicas, 'block')} of {block}{spacing} cannot tile the {len(part.devices)} devices, "
        f"which TensorFlow sees as {_listed(bounds)}",
        f"At most {counted(most, 'replica')} would fit; --strategy auto needs no blocks."
        if most
        else f"A block's shape times its stride must fit within {_listed(bounds)}; --strategy auto needs no blocks.",
    )


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


def _cube_of(replicas: int, slots: Sequence[int]) -> list[Cell]:
    """The first `replicas` slots of a box as near a cube as fits; the tightest axis is sized first."""
    sides, left = {}, replicas
    for done, axis in enumerate(sorted(_CORE_FIRST, key=slots.__getitem__)):
        root = next(side for side in itertools.count(1) if side ** (4 - done) >= left)
        sides[axis] = min(root, slots[axis])
        left = -(-left // sides[axis])
    cells = itertools.product(*(range(sides[axis]) for axis in reversed(_CORE_FIRST)))
    return [(x, y, z, core) for z, y, x, core in itertools.islice(cells, replicas)]


def _ring(sides: Sequence[int]) -> list[Cell]:
    """A comb in each layer, alternately forward and back, with one corner column as the way home.

    A line, or a box with an odd side, is left in raster order.
    """
    long = [axis for axis, side in enumerate(sides) if side > 1]
    if len(long) < 2 or any(sides[axis] % 2 for axis in long):
        return [cell[::-1] for cell in itertools.product(*map(range, reversed(sides)))]
    columns, rows, layers = (*(sides[axis] for axis in long), 1)[:3]
    _, *layer = comb(rows, columns)
    sweep = [(layer[step][1], layer[step][0], level) for step, level in snake((len(layer), layers))]
    cells = [(0, 0, 0), *sweep, *((0, 0, level) for level in range(layers - 1, 0, -1))]
    return [tuple(cell[long.index(axis)] if axis in long else 0 for axis in range(3)) for cell in cells]
