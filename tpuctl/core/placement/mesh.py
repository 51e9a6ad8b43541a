"""The logical mesh: named axes, how busy each is, and how it is cut across slices."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tpuctl.core.errors import InputError, PlacementError, counted, quoted, suggest
from tpuctl.core.limits import MAX_AXES

T = TypeVar("T")
WEIGHT_STEP = 4
REPLICA_AXES = ("replica", "core")
_MESH_HINT = "Write it as data=4,model=16 or 4,16; one size may be -1."


@dataclass(frozen=True)
class Mesh:
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    weights: tuple[float, ...]

    def __str__(self) -> str:
        return mesh_text(self.names, self.sizes)

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @property
    def replicas(self) -> int:
        return self.sizes[0]

    @property
    def cores_per_replica(self) -> int:
        return math.prod(self.sizes[1:])

    def groups(self, axis: int, items: Sequence[T]) -> list[Sequence[T]]:
        """The rings along one axis, of `items` in row-major order."""
        step = math.prod(self.sizes[axis + 1 :])
        span = step * self.sizes[axis]
        return [items[base + i : base + span : step] for base in range(0, len(items), span) for i in range(step)]

    def share_of(self, slices: int) -> "Mesh":
        """What each slice holds. The leading axes cross slices; the last of several axes never does."""
        sizes, left = list(self.sizes), slices
        for axis, (name, size) in enumerate(zip(self.names, self.sizes, strict=True)):
            if left == 1:
                break
            if axis == len(sizes) - 1 and axis > 0:
                reason = f"the last axis, {name}, would have to cross slices"
            elif size % left and left % size:
                reason = f"{name}={size} neither divides nor is a multiple of the {left} slices that it must cross"
            else:
                sizes[axis], left = size // min(size, left), left // min(size, left)
                continue
            raise self._uncuttable(slices, reason)
        if left > 1:
            raise self._uncuttable(slices, "it has fewer devices than there are slices")
        return replace(self, sizes=tuple(sizes))

    def _uncuttable(self, slices: int, reason: str) -> PlacementError:
        return PlacementError(
            f"{self} cannot be cut across {counted(slices, 'slice')}: {reason}",
            f"Only leading axes cross slices: make {self.names[0]} a multiple of {slices}.",
        )


def make_mesh(names: Sequence[str], sizes: Sequence[int], weights: Mapping[str, float]) -> Mesh:
    """With no weights, each axis longer than 1 weighs four times the one before; with some, the rest weigh 1."""
    for name, weight in weights.items():
        if name not in names:
            raise InputError(f"a weight names {quoted(name)}, which is not an axis", suggest(name, names))
        if not 0 <= weight <= 1e12:
            raise InputError(f"the weight of {name} is {weight}", "A weight is a number from 0 to 1e12.")
    chosen = [
        0 if size == 1 else weights.get(name, 1) if weights else WEIGHT_STEP ** sum(s > 1 for s in sizes[:axis])
        for axis, (name, size) in enumerate(zip(names, sizes, strict=True))
    ]
    return Mesh(tuple(names), tuple(sizes), tuple(chosen))


def default_axis_name(axis: int) -> str:
    return f"axis{axis}"


def mesh_text(names: Sequence[str], sizes: Sequence[int]) -> str:
    return ",".join(
        str(size) if name == default_axis_name(axis) else f"{name}={size}"
        for axis, (name, size) in enumerate(zip(names, sizes, strict=True))
    )


def parse_mesh(text: str) -> tuple[list[str], list[int]]:
    """Names and sizes of `data=4,model=-1` or `4,8,4`; a size of -1 is left for the caller to fill."""
    parts = text.split(",")
    if len(parts) > MAX_AXES:
        raise InputError(f"the mesh has {len(parts)} axes, past the limit of {MAX_AXES}", "Merge some of them.")
    names, sizes = [], []
    for axis, part in enumerate(parts):
        match = re.fullmatch(r"\s*(?:([^\W\d][\w.-]{0,63})\s*=\s*)?(-1|0*[1-9][0-9]{0,17})\s*", part)
        if not match:
            raise InputError(f"{quoted(part)} is not a mesh axis with a positive size", _MESH_HINT)
        name = match[1] or default_axis_name(axis)
        if name in names:
            raise InputError(f"the mesh has two axes named {name}", "Give each axis its own name.")
        names.append(name)
        sizes.append(int(match[2]))
    if sizes.count(-1) > 1:
        raise InputError("the mesh has more than one size of -1", _MESH_HINT)
    return names, sizes


def divisors(number: int) -> list[int]:
    low = [factor for factor in range(1, math.isqrt(number) + 1) if number % factor == 0]
    return sorted({*low, *(number // factor for factor in low)})


def boxes(volume: int, bounds: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Every box of exactly this volume that fits within `bounds`."""
    if not bounds:
        if volume == 1:
            yield ()
    elif volume <= math.prod(bounds):
        for side in divisors(volume):
            if side <= bounds[0]:
                for rest in boxes(volume // side, bounds[1:]):
                    yield (side, *rest)


def nearest_sizes(sizes: Sequence[int], total: int, count: int = 3) -> list[tuple[int, ...]]:
    """Meshes of `total` devices that change as few of `sizes` as possible, and those as little as possible."""
    best: dict[int, list[tuple[int, float, tuple[int, ...]]]] = {total: [(0, 0.0, ())]}
    for wanted in sizes:
        extended: dict[int, list[tuple[int, float, tuple[int, ...]]]] = {}
        for left, starts in best.items():
            for size in divisors(left):
                change = abs(math.log(size / wanted))
                extended.setdefault(left // size, []).extend(
                    (changes + (size != wanted), round(distance + change, 6), (*start, size))
                    for changes, distance, start in starts
                )
        best = {left: sorted(starts)[:count] for left, starts in extended.items()}
    return [mesh for _, _, mesh in best[1]]
