"""The conventional placement, which follows JAX's rule for a torus. It needs no JAX.

The axes choose from the last to the first. Each takes as many whole physical axes as multiply to its size, and of those
a chip's cores before any other. For data=2, fsdp=32 on 2x4x4 chips of two cores, `fsdp` takes y, z and the cores:

>>> from tpuctl.core import find_slices
>>> [[digit.radix for digit in digits] for digits in conventional_digits([2, 32], *find_slices("tpu7x-64"))]
[[2, 1, 1, 1], [1, 4, 4, 2]]

If some axis finds none, all choose again, and may split physical axes. A later axis gets a line's lower digit.

On older and on small slices whose chips have two cores, JAX just cuts up its list of devices, which goes host by host.
"""

import itertools
import math
from collections.abc import Sequence

from tpuctl.core.base.errors import PlacementError
from tpuctl.core.hardware.catalog import HOST_SHAPE
from tpuctl.core.hardware.slices import Bounds, Device, Slice
from tpuctl.core.placement.factors import boxes
from tpuctl.core.placement.mesh import Mesh
from tpuctl.core.placement.request import PlacementRequest
from tpuctl.core.placement.strategies.auto.blocks import candidate_blocks, devices_at
from tpuctl.core.placement.strategies.auto.digits import CORE, UNUSED, AxisDigits, Digit, lay_out
from tpuctl.core.placement.strategies.rings import Cell

Shares = tuple[int, ...]  # the factor that one axis takes of x, y, z and core


def has_convention(tpu_slice: Slice, mesh: Mesh) -> bool:
    """It is for a mesh that fills a slice. Replicas of so many cores are TensorFlow's idea, and not JAX's."""
    return 1 < mesh.size == math.prod(tpu_slice.bounds) and not mesh.is_replica_form


def place(tpu_slice: Slice, mesh: Mesh, request: PlacementRequest) -> tuple[list[Device], list[str]]:
    if not has_convention(tpu_slice, mesh):
        raise PlacementError("there is no conventional placement")
    (block,) = candidate_blocks(tpu_slice, mesh.size)
    axes = conventional_digits([mesh.sizes[axis] for axis in mesh.long_axes], tpu_slice)
    return devices_at(tpu_slice, block, lay_out(axes, list(map(conventional_cells, axes)), block.lines)), []


def conventional_cells(digits: AxisDigits) -> list[Cell]:
    """An axis counts through its digits, with x the slowest."""
    return list(itertools.product(*(range(digit.radix) for digit in digits)))


def is_in_host_order(tpu_slice: Slice) -> bool:
    wide, deep, high, cores = tpu_slice.bounds
    return cores > 1 and (high == 1 or max(wide, deep) <= 2)


def conventional_digits(sizes: Sequence[int], tpu_slice: Slice) -> list[AxisDigits]:
    bounds, last_first = tpu_slice.bounds, sizes[::-1]
    listed = _listed_shares(last_first, bounds) if is_in_host_order(tpu_slice) else None
    strides, axes = [1] * len(bounds), []
    for shares in listed or _whole_shares(last_first, bounds) or _split_shares(last_first, bounds):
        pairs = list(zip(shares, strides, strict=True))
        axes.append(tuple(Digit(share, stride) if share > 1 else UNUSED for share, stride in pairs))
        strides = [share * stride for share, stride in pairs]
    return axes[::-1]


def _listed_shares(sizes: Sequence[int], bounds: Bounds) -> list[Shares] | None:
    """The list counts through a chip's cores, a host's x and y, and then the hosts. None if a size cuts across that."""
    in_host = [math.gcd(side, host_side) for side, host_side in zip(bounds, HOST_SHAPE, strict=False)]
    hosts = [side // part for side, part in zip(bounds, in_host, strict=False)]
    left, taken = [(CORE, bounds[CORE]), *enumerate(in_host), *enumerate(hosts)], []
    for size in sizes:
        shares = [1] * len(bounds)
        while (wanted := size // math.prod(shares)) > 1:
            physical, radix = left.pop(0)
            if max(wanted, radix) % min(wanted, radix):
                return None
            shares[physical] *= min(wanted, radix)
            left[:0] = [(physical, radix // wanted)] * (radix > wanted)
        taken.append(tuple(shares))
    return taken


def _whole_shares(sizes: Sequence[int], bounds: Bounds) -> list[Shares] | None:
    free, taken = [physical for physical, side in enumerate(bounds) if side > 1], []
    for size in sizes:
        subsets = (each for count in range(len(free), 0, -1) for each in itertools.combinations(free, count))
        fitting = [subset for subset in subsets if math.prod(bounds[physical] for physical in subset) == size]
        if not fitting:
            return None
        chosen = min(fitting, key=lambda subset: (-len(subset), CORE not in subset))
        free = [physical for physical in free if physical not in chosen]
        taken.append(tuple(side if physical in chosen else 1 for physical, side in enumerate(bounds)))
    return taken


def _split_shares(sizes: Sequence[int], bounds: Bounds) -> list[Shares]:
    """The most chips in whole axes, then the most such axes, then the most of those that are split already, then x."""
    left, taken = list(bounds), []

    def preference(shares: Shares) -> tuple[int, int, int, Shares]:
        whole = [share for share, side in zip(shares, bounds, strict=True) if share == side > 1]
        of_split = math.prod(share for share, rest, side in zip(shares, left, bounds, strict=True) if rest < side)
        return math.prod(whole), len(whole), of_split, shares

    for size in sizes:
        fitting = (each for each in boxes(size, left) if not any(map(int.__mod__, left, each)))
        taken.append(max(fitting, key=preference))
        left = [rest // share for rest, share in zip(left, taken[-1], strict=True)]
    return taken
