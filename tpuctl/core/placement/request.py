"""The placement request: what a caller asks for, and the checks that need no hardware."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tpuctl.core.base.arguments import (
    check_fields,
    flag,
    instance_of,
    mapping_of,
    number,
    one_of,
    optional,
    positive_count,
    sequence_of,
    text,
    texts,
    whole_number,
    wrong_argument,
)
from tpuctl.core.base.errors import InputError, advising, blaming, quoted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.base.limits import MAX_AXES
from tpuctl.core.placement import ORDERS, PREFERENCES, STRATEGIES
from tpuctl.core.placement.mesh import AXIS_NAME, default_axis_name
from tpuctl.core.placement.model import Assignment

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program

FILL = -1  # the size of an axis that takes whatever the others leave
MeshArgument = str | Mapping[str, int] | Sequence[int] | Sequence[tuple[str, int]]

_AXIS = rf"\s*(?:(?P<name>{AXIS_NAME})\s*=\s*)?(?P<size>-1|0*[1-9][0-9]{{0,17}})\s*"
_MESH_HINT = "Write it as data=4,model=16 or 4,16; one size may be -1."


class Axis(NamedTuple):
    """One axis as it was asked for. Its size may be `FILL`."""

    name: str
    size: int


@dataclass(frozen=True, kw_only=True)
class PlacementRequest:
    """The options of `tpuctl assign`, under the same names.

    `mesh` is text such as "data=4,model=-1", a mapping from names to sizes, or a sequence of sizes. A mapping is kept
    as a tuple of pairs, because its order matters. `dcn` takes the same forms. Types are checked here, and values
    by `assign`. `baseline` may also be an `Assignment`.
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
    dcn: MeshArgument | None = None
    baseline: str | Assignment | None = None
    program: "Program | None" = None
    all_to_all: Sequence[str] = ()
    keep_hosts: bool = False

    def __post_init__(self) -> None:
        check_fields(
            self,
            replicas=optional(whole_number),
            cores_per_replica=optional(whole_number),
            mesh=optional(mesh_argument),
            allow_partial=flag,
            strategy=optional(text),
            computation_shape=optional(sequence_of(whole_number)),
            computation_stride=optional(sequence_of(whole_number)),
            order=optional(text),
            within_host=optional(whole_number),
            weights=mapping_of(number),
            prefer=text,
            dcn=optional(mesh_argument),
            baseline=optional(_baseline_argument),
            program=optional(program_argument),
            all_to_all=texts,
            keep_hosts=flag,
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
        optional(one_of(known))(name, choice)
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
    if request.program and request.weights:
        raise InputError("`weights` cannot be combined with `program`", "The program says how busy each axis is.")
    if request.keep_hosts and strategy_name(request) != "auto":
        raise InputError(
            f"`keep_hosts` cannot be combined with the {strategy_name(request)} strategy, whose rule is fixed",
            "Use `strategy='auto'`, with none of TensorFlow's options.",
        )
    if _has_tensorflow_options(request) and request.strategy not in (None, "tensorflow"):
        raise InputError(
            f"`strategy='{request.strategy}'` takes no `computation_shape`, `computation_stride` or `order`",
            "Drop them, or use `strategy='tensorflow'`.",
        )


def uses_default_weights(request: PlacementRequest) -> bool:
    """Whether nothing says what the traffic is, or bounds the placement."""
    return request.baseline is None and request.prefer == "gather" and not (request.weights or request.program)


def ranks_by_gather_alone(request: PlacementRequest) -> bool:
    """Whether only a cheaper gather is worth leaving the baseline for: shorter steps can cost a real program more."""
    return request.baseline is not None and request.prefer == "gather" and request.program is None


def requested_axes(mesh: MeshArgument, parameter: str = "mesh") -> list[Axis]:
    """The axes of a request's `mesh` or `dcn`, in whichever form it was given.

    >>> requested_axes("data=4,-1")
    [Axis(name='data', size=4), Axis(name='axis1', size=-1)]
    """
    items: Sequence[Any] = mesh.split(",") if isinstance(mesh, str) else list(mesh)
    with blaming(parameter):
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


def filled_sizes(axes: Sequence[Axis], total: int) -> list[int]:
    fixed = math.prod(axis.size for axis in axes if axis.size != FILL)
    return [max(1, total // fixed) if axis.size == FILL else axis.size for axis in axes]


def _axis(item: str | int | tuple[str, int], default_name: str) -> Axis:
    if isinstance(item, str):
        match = re.fullmatch(_AXIS, item)
        axis = Axis(match["name"] or default_name, int(match["size"])) if match else None
    else:
        axis = Axis(default_name, item) if isinstance(item, int) else Axis(*item)
    if axis is None or (axis.size < 1 and axis.size != FILL):
        raise InputError(f"{quoted(item)} is not a mesh axis with a positive size", _MESH_HINT)
    if not re.fullmatch(AXIS_NAME, axis.name):
        hint = "Begin with a letter, and go on with letters, digits, dots, dashes and underscores."
        raise InputError(f"{quoted(axis.name)} is not a name for a mesh axis", hint)
    return axis


def mesh_argument(name: str, mesh: Any) -> MeshArgument:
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


def _baseline_argument(name: str, baseline: Any) -> str | Assignment:
    if not isinstance(baseline, (str, Assignment)):
        raise wrong_argument(name, "the name of a strategy, or an Assignment", baseline)
    return text(name, baseline) if isinstance(baseline, str) else baseline


def program_argument(name: str, program: Any) -> "Program":
    from tpuctl.core.placement.program.model import Program

    with advising("Read it with read_program()."):
        return instance_of(Program)(name, program)


def _has_tensorflow_options(request: PlacementRequest) -> bool:
    return bool(request.computation_shape or request.computation_stride or request.order not in (None, "auto"))
