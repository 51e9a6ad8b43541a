"""The placement request: what a caller asks for, and the checks that need no hardware."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tpuctl.core.arguments import (
    check_fields,
    flag,
    mapping_of,
    number,
    optional,
    positive_count,
    sequence_of,
    text,
    whole_number,
    wrong_argument,
)
from tpuctl.core.errors import InputError, blaming, quoted, suggest
from tpuctl.core.frozen import FrozenDict
from tpuctl.core.limits import MAX_AXES
from tpuctl.core.placement import ORDERS, PREFERENCES, STRATEGIES
from tpuctl.core.placement.mesh import default_axis_name

FILL = -1  # the size of an axis that takes whatever the others leave
MeshArgument = str | Mapping[str, int] | Sequence[int] | Sequence[tuple[str, int]]

_AXIS_NAME = r"[^\W\d][\w.-]{0,63}"
_AXIS = rf"\s*(?:(?P<name>{_AXIS_NAME})\s*=\s*)?(?P<size>-1|0*[1-9][0-9]{{0,17}})\s*"
_MESH_HINT = "Write it as data=4,model=16 or 4,16; one size may be -1."


class Axis(NamedTuple):
    """One axis as it was asked for. Its size may be `FILL`."""

    name: str
    size: int


@dataclass(frozen=True, kw_only=True)
class PlacementRequest:
    """The options of `tpuctl assign`, under the same names.

    `mesh` is text such as "data=4,model=-1", a mapping from names to sizes, or a sequence of sizes. A mapping is kept
    as a tuple of pairs, because its order matters. Types are checked here, and values by `assign`.
    """

    replicas: int | None = None
    cores_per_replica: int | None = None
    mesh: MeshArgument | None = None
    allow_partial: bool = False
    strategy: str | None = None
    computation_shape: Sequence[int] | None = None
    computation_stride: Sequence[int] | None = None
    order: str | None = None
    within_host: int | None = None
    weights: Mapping[str, float] = field(default_factory=FrozenDict)
    prefer: str = "gather"

    def __post_init__(self) -> None:
        check_fields(
            self,
            replicas=optional(whole_number),
            cores_per_replica=optional(whole_number),
            mesh=optional(_mesh_argument),
            allow_partial=flag,
            strategy=optional(text),
            computation_shape=optional(sequence_of(whole_number)),
            computation_stride=optional(sequence_of(whole_number)),
            order=optional(text),
            within_host=optional(whole_number),
            weights=mapping_of(number),
            prefer=text,
        )


def strategy_name(request: PlacementRequest) -> str:
    """The one asked for; else TensorFlow's if any of its options is given; else the default."""
    return request.strategy or ("tensorflow" if _has_tensorflow_options(request) else "auto")


def check_request(request: PlacementRequest) -> None:
    for name, choice, known in (
        ("strategy", request.strategy, STRATEGIES),
        ("order", request.order, ORDERS),
        ("prefer", request.prefer, PREFERENCES),
    ):
        if choice is not None and choice not in known:
            raise InputError(f"`{name}` cannot be {quoted(choice)}", suggest(choice, known))
    for name, count in (("replicas", request.replicas), ("cores_per_replica", request.cores_per_replica)):
        optional(positive_count)(name, count)
        if count is not None and request.mesh is not None:
            raise InputError(
                "`mesh` cannot be combined with `replicas` or `cores_per_replica`", "Give one or the other."
            )
    for name, sides in (
        ("computation_shape", request.computation_shape),
        ("computation_stride", request.computation_stride),
    ):
        if sides is not None and (len(sides) != 4 or min(sides) < 1):
            cause = f"`{name}` should be four positive numbers, not {quoted(list(sides))}"
            raise InputError(cause, "Write X,Y,Z,CORES, such as 2,2,1,1.")
    if _has_tensorflow_options(request) and request.strategy not in (None, "tensorflow"):
        raise InputError(
            f"`strategy='{request.strategy}'` takes no `computation_shape`, `computation_stride` or `order`",
            "Drop them, or use `strategy='tensorflow'`.",
        )


def requested_axes(mesh: MeshArgument) -> list[Axis]:
    """The axes of a request's `mesh`, in whichever form it was given.

    >>> requested_axes("data=4,-1")
    [Axis(name='data', size=4), Axis(name='axis1', size=-1)]
    """
    items: Sequence[Any] = mesh.split(",") if isinstance(mesh, str) else list(mesh)
    with blaming("mesh"):
        if len(items) > MAX_AXES:
            raise InputError(f"the mesh has {len(items)} axes, past the limit of {MAX_AXES}", "Merge some of them.")
        if not items:
            raise InputError("the mesh has no axes", _MESH_HINT)
        axes = [_axis(item, default_axis_name(index)) for index, item in enumerate(items)]
        names = [axis.name for axis in axes]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the mesh has two axes named {repeated[0]}", "Give each axis its own name.")
        if sum(axis.size == FILL for axis in axes) > 1:
            raise InputError("the mesh has more than one size of -1", _MESH_HINT)
    return axes


def _axis(item: str | int | tuple[str, int], default_name: str) -> Axis:
    if isinstance(item, str):
        match = re.fullmatch(_AXIS, item)
        axis = Axis(match["name"] or default_name, int(match["size"])) if match else None
    else:
        axis = Axis(default_name, item) if isinstance(item, int) else Axis(*item)
    if axis is None or (axis.size < 1 and axis.size != FILL):
        raise InputError(f"{quoted(item)} is not a mesh axis with a positive size", _MESH_HINT)
    if not re.fullmatch(_AXIS_NAME, axis.name):
        hint = "Begin with a letter, and go on with letters, digits, dots, dashes and underscores."
        raise InputError(f"{quoted(axis.name)} is not a name for a mesh axis", hint)
    return axis


def _mesh_argument(name: str, mesh: Any) -> MeshArgument:
    if isinstance(mesh, str):
        return text(name, mesh)
    if isinstance(mesh, Mapping):
        return tuple(mapping_of(whole_number)(name, mesh).items())
    try:
        items = sequence_of(lambda _, item: item)(name, mesh)
    except InputError:
        raise wrong_argument(name, "text, a mapping from names to sizes, or a sequence of sizes", mesh) from None
    if items and all(isinstance(item, (tuple, list)) and len(item) == 2 for item in items):
        return tuple((text(name, axis), whole_number(f"{name}[{quoted(axis)}]", size)) for axis, size in items)
    return sequence_of(whole_number)(name, items)


def _has_tensorflow_options(request: PlacementRequest) -> bool:
    return bool(request.computation_shape or request.computation_stride or request.order not in (None, "auto"))
