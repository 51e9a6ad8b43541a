"""A signature: a replicated computation's arguments and results, as TPUReplicate arranges them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tpuctl.core.base.errors import suggest
from tpuctl.core.base.limits import MAX_ARGUMENTS
from tpuctl.core.inputs.fields import Field
from tpuctl.core.placement.formats.parsed import Violation

TensorShape = tuple[int | None, ...] | None  # None stands for an unknown rank or dimension

_SHARED_KINDS = {
    "broadcast_inputs": "broadcast_input",
    "variables": "variable",
    "guaranteed_constants": "guaranteed_constant",
}
_DTYPE_SYNONYMS = {"float": "float32", "double": "float64", "half": "float16"}


@dataclass(frozen=True)
class Tensor:
    """One argument or result. `replica` is None for one that is shared, or that stands for every replica's."""

    name: str
    kind: str
    dtype: str
    shape: TensorShape
    replica: int | None = None


@dataclass(frozen=True)
class Signature:
    """A computation's values. `inputs` have the shapes merged over all replicas, and `shared` are passed once."""

    replicas: int
    inputs: tuple[Tensor, ...]
    shared: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    def arguments(self, replica: int) -> list[Tensor]:
        return [*(replace(tensor, replica=replica) for tensor in self.inputs), *self.shared]

    def flattened(self) -> list[Tensor]:
        """The op's operands: each replica's inputs in turn, then the shared values once."""
        return [*self._replica_major(self.inputs), *self.shared]

    def replicated_outputs(self) -> list[Tensor]:
        return self._replica_major(self.outputs)

    def _replica_major(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [replace(tensor, replica=replica) for replica in range(self.replicas) for tensor in tensors]


def tensor_shape_text(shape: TensorShape) -> str:
    return "unknown" if shape is None else f"[{','.join('?' if side is None else str(side) for side in shape)}]"


def merge_shapes(shapes: Sequence[TensorShape]) -> tuple[TensorShape, list[tuple[int, TensorShape]]]:
    """Merge from the last to the first. Also gives each index that conflicts, with the shape that it met."""
    merged: TensorShape = None
    conflicts: list[tuple[int, TensorShape]] = []
    for index in reversed(range(len(shapes))):
        shape = shapes[index]
        if shape is None:
            continue
        if merged is None:
            merged = shape
        elif _agree(shape, merged):
            merged = tuple(side if known is None else known for side, known in zip(shape, merged, strict=True))
        else:
            conflicts.append((index, merged))
    return merged, conflicts


def _agree(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    if len(first) != len(second):
        return False
    return all(one is None or other is None or one == other for one, other in zip(first, second, strict=True))


def read_signature(field: Field, replicas: int) -> tuple[Signature, list[Violation]]:
    sections = ("inputs", *_SHARED_KINDS, "outputs")
    field.allow_only(sections)
    if replicas * sum(len(field[section].items()) for section in sections) > MAX_ARGUMENTS:
        raise field.error(f"comes to more than {MAX_ARGUMENTS:,} values over {replicas} replicas")
    violations: list[Violation] = []
    inputs = tuple(_input(item, number, replicas, violations) for number, item in enumerate(field["inputs"].items()))
    shared = tuple(tensor for key, kind in _SHARED_KINDS.items() for tensor in _tensors(field[key], kind))
    return Signature(replicas, inputs, shared, _tensors(field["outputs"], "output")), violations


def _tensors(field: Field, kind: str) -> tuple[Tensor, ...]:
    return tuple(_tensor(item, kind, f"{kind}{number}") for number, item in enumerate(field.items()))


def _input(field: Field, number: int, replicas: int, violations: list[Violation]) -> Tensor:
    if "replicas" not in field:
        return _tensor(field, "input", f"input{number}")
    field.allow_only(("name", "dtype", "replicas"))
    name = field["name"].optional_text() or f"input{number}"
    given = [_tensor(item, "input", name, field["dtype"]) for item in field["replicas"].items()]
    if not given:
        raise field["replicas"].expected("a list with a dtype and shape for each replica")
    if len(given) != replicas:
        violations.append(Violation("inputs", f"{name} is given for {len(given)} replicas, not {replicas}"))
    dtype = given[0].dtype
    for replica, tensor in enumerate(given):
        if tensor.dtype != dtype:
            violations.append(Violation("dtype", f"{name} is {tensor.dtype} here, but {dtype} in replica 0", replica))
    merged, conflicts = merge_shapes([tensor.shape for tensor in given])
    for replica, met in conflicts:
        own, later = tensor_shape_text(given[replica].shape), tensor_shape_text(met)
        problem = f"{name} is {own} here, but later replicas merge to {later}"
        violations.append(Violation("shape", problem, replica))
    return Tensor(name, "input", dtype, merged)


def _tensor(field: Field, kind: str, name: str, common_dtype: Field | None = None) -> Tensor:
    field.allow_only(("name", "dtype", "shape"))
    dtype = _dtype(common_dtype if common_dtype and not field["dtype"] else field["dtype"])
    return Tensor(field["name"].optional_text() or name, kind, dtype, _shape(field["shape"]))


def _dtype(field: Field) -> str:
    name = field.text().lower().removeprefix("tf.").removeprefix("dt_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
        raise field.error("is not the name of a dtype", suggest(name, ("float32", "bfloat16", "int32", "bool")))
    return _DTYPE_SYNONYMS.get(name, name)


def _shape(field: Field) -> TensorShape:
    return tuple(map(_dimension, field.items())) if field else None


def _dimension(field: Field) -> int | None:
    """An unknown one may be written as null, None, ? or -1."""
    if not field or field.value in ("?", "None"):
        return None
    size = field.integer(-1)
    return None if size == -1 else size
