"""The logical mesh: named axes, how busy each is, and how it is cut across slices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tpuctl.core.base.errors import InputError, PlacementError, counted, quoted, suggest

T = TypeVar("T")
WEIGHT_STEP = 4
REPLICA_AXES = ("replica", "core")
DATA_AXES = ("data", "dp", "replica", "batch", "fsdp")  # usual names for the axes that split a batch
AXIS_NAME = r"[^\W\d][\w.-]{0,63}"
MAX_WEIGHT = 1e12
_EXPERT_AXIS = "expert"  # which routes tokens by all-to-all
_FEW_AXES = 3


@dataclass(frozen=True)
class Mesh:
    """The array that a program sees its devices in. An axis's weight says how much traffic runs along it.

    `all_to_all` names the axes whose traffic is all-to-all, where that of the others is gathers.
    To TensorFlow and XLA, the first axis is the replicas and the others together are each replica's logical cores.
    """

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    weights: tuple[float, ...]
    all_to_all: tuple[str, ...] = ()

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

    @property
    def is_replica_form(self) -> bool:
        """Whether it was asked for as replicas and cores, and not by its own axes."""
        return self.names == REPLICA_AXES

    @property
    def long_axes(self) -> list[int]:
        """Those longer than 1, or the first if none is."""
        return [axis for axis, size in enumerate(self.sizes) if size > 1] or [0]

    @property
    def busiest_axis(self) -> int:
        return max(self.long_axes, key=lambda axis: (self.weights[axis], axis))

    @property
    def brief(self) -> str:
        return brief_text(self.names, self.sizes)

    def groups(self, axis: int, items: Sequence[T]) -> list[Sequence[T]]:
        """The groups along one axis, each in ring order, of `items` that fill the mesh in row-major order.

        >>> make_mesh(["a", "b"], [2, 3]).groups(0, "ABCDEF")
        ['AD', 'BE', 'CF']
        """
        stride = math.prod(self.sizes[axis + 1 :])
        span = stride * self.sizes[axis]
        return [
            items[start + offset : start + span : stride]
            for start in range(0, len(items), span)
            for offset in range(stride)
        ]

    def share_of(self, slices: int) -> "Mesh":
        """What each of that many `slices` holds. The leading axes cross slices; the last of several never does.

        >>> make_mesh(["stage", "data", "model"], [2, 8, 4]).share_of(4).sizes
        (1, 4, 4)
        """
        sizes, left = list(self.sizes), slices
        for axis, (name, size) in enumerate(zip(self.names, self.sizes, strict=True)):
            if left == 1:
                break
            if axis > 0 and axis == len(sizes) - 1:
                raise self._uncuttable(slices, f"the last axis, {name}, would have to cross slices")
            if size % left and left % size:
                reason = f"{name}={size} neither divides nor is a multiple of the {left} slices that it must cross"
                raise self._uncuttable(slices, reason)
            crossed = min(size, left)
            sizes[axis] //= crossed
            left //= crossed
        if left > 1:
            raise self._uncuttable(slices, "it has fewer devices than there are slices")
        return replace(self, sizes=tuple(sizes))

    def _uncuttable(self, slice_count: int, reason: str) -> PlacementError:
        return PlacementError(
            f"{self.brief} cannot be cut across {counted(slice_count, 'slice')}: {reason}",
            f"Make {self.names[0]} a multiple of {slice_count}, or say with `dcn` which axes cross slices.",
        )


def make_mesh(
    names: Sequence[str],
    sizes: Sequence[int],
    weights: Mapping[str, float] | None = None,
    all_to_all: Sequence[str] = (),
) -> Mesh:
    """A mesh with a weight for every axis.

    >>> make_mesh(["a", "b", "c"], [2, 1, 8]).weights
    (1, 0, 4)
    >>> make_mesh(["a", "b", "c"], [2, 1, 8], {"a": 10}).weights
    (10, 0, 1)
    """
    _check_weights(weights or {}, names)
    if unknown := [name for name in all_to_all if name not in names]:
        raise InputError(f"`all_to_all` names {quoted(unknown[0])}, which is not an axis", suggest(unknown[0], names))
    chosen: list[float] = []
    next_default = 1
    for name, size in zip(names, sizes, strict=True):
        if size == 1:  # it sends nothing
            chosen.append(0)
        elif weights:  # the caller knows its traffic, and the axes that it leaves out are the quiet ones
            chosen.append(weights.get(name, 1))
        else:  # by JAX's convention, each axis is busier than the one before
            chosen.append(next_default)
            next_default *= WEIGHT_STEP
    exchanging = tuple(name for name in names if name in all_to_all or name.lower() == _EXPERT_AXIS)
    return Mesh(tuple(names), tuple(sizes), tuple(chosen), exchanging)


def _check_weights(weights: Mapping[str, float], names: Sequence[str]) -> None:
    for name, weight in weights.items():
        if name not in names:
            raise InputError(f"`weights`: a weight names {quoted(name)}, which is not an axis", suggest(name, names))
        if not 0 <= weight <= MAX_WEIGHT:
            raise InputError(f"`weights`: the weight of {name} is {weight}", "A weight is a number from 0 to 1e12.")


def default_axis_name(axis: int) -> str:
    return f"axis{axis}"


def brief_text(names: Sequence[str], sizes: Sequence[int]) -> str:
    """As `mesh_text`, but a long list of named axes is given without those of size 1.

    >>> brief_text(["data", "stage", "fsdp", "tensor", "expert"], [1, 1, 64, 4, 1])
    'fsdp=64,tensor=4'
    """
    if len(names) <= _FEW_AXES or max(sizes) == 1 or default_axis_name(0) in names:
        return mesh_text(names, sizes)
    return ",".join(f"{name}={size}" for name, size in zip(names, sizes, strict=True) if size != 1)


def mesh_text(names: Sequence[str], sizes: Sequence[int]) -> str:
    """As a user would write it: `data=4,model=8`, or `4,8` for axes that were given no names."""
    return ",".join(
        str(size) if name == default_axis_name(axis) else f"{name}={size}"
        for axis, (name, size) in enumerate(zip(names, sizes, strict=True))
    )
