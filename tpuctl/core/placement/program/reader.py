"""The reader of a compiled XLA module: from its HLO text to a `Program`. It passes over no collective in silence.

How each part of a module counts:

- Groups that are listed, written as an iota, or written as a mesh's axes or parts of them, with or without
  `device_ids`: As they are written.
- A `while` body: `known_trip_count` times, or as often as its counter says, which is how a TPU's compiler leaves it.
  The start, the step and the bound may come from outer loops. If one of them is not a constant, the body counts once,
  with a warning.
- The branches of a `conditional`: All of them, with a warning.
- `-start` and `-done` pairs, `async-start`, and fusions such as `async-collective-start` and `-done`: Once for each
  operation, without the operand that a start's result repeats.
- An `all-reduce-scatter` fusion, or any whose result is a slice of an all-reduce: As one reduce-scatter.
- Tuples and tiled layouts: The bytes of the elements, without padding.
- `ragged-all-to-all`: As an even all-to-all that fills its result, with a warning.
- Anything else that sends, such as `collective-broadcast`, `send`, a transfer between slices that is already lowered to
  a `send`, or a kernel that communicates: Not at all. A warning gives its count and its bytes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tpuctl.core.base.errors import InputError, counted
from tpuctl.core.base.limits import MAX_DEVICES, MAX_GROUP_MEMBERS, MAX_STEP_TOTAL
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.inputs.kinds import HOW_TO_GET_A_PROGRAM, STABLE_HLO
from tpuctl.core.placement.program.computations import Running, running_computations
from tpuctl.core.placement.program.groups import named_mesh, read_groups, read_pairs, written_groups
from tpuctl.core.placement.program.instructions import CutShortError, Instruction
from tpuctl.core.placement.program.model import KINDS, PERMUTE, Collective, Groups, Program
from tpuctl.core.placement.program.operations import WANTED_OPCODES, Operation, operations
from tpuctl.core.placement.program.shapes import shape_bytes, started_result, tuple_items

_MODULE = re.compile(r"\s*HloModule\b")
_BEFORE_PARTITIONING = re.compile(r'custom_call_target="(?:Sharding"|SPMD\w+Shape"|xla\.sdy\.)')
_KERNEL_THAT_SENDS = re.compile(r"has_communication\W{1,8}true")
_DOUBTS = {
    "while": "in a loop whose count is not a constant, so its body is counted once; the real step may send far more",
    "conditional": "in the branches of a conditional, which are all counted as if they ran",
}


def read_module(file: InputFile) -> Program:
    lines = file.text().splitlines()
    headers = list(filter(_MODULE.match, lines))
    if not headers:
        if re.search(STABLE_HLO, file.text()[: 1 << 16]):
            raise _not_partitioned(file.name)
        raise InputError(
            f"{file.name} is not an XLA module: it has no line that begins with HloModule", HOW_TO_GET_A_PROGRAM
        )
    if len(headers) > 1:
        raise InputError(f"{file.name} holds {len(headers)} modules", "Keep only the one of the train step.")
    try:
        running = running_computations(lines, WANTED_OPCODES)
        if _is_not_partitioned(headers[0], running):
            raise _not_partitioned(file.name)
        totals = _Totals(_device_count(headers[0], file.name))
        for operation in operations(running):
            totals.add(operation)
    except CutShortError as error:
        raise InputError(f"{file.name} is cut short: {error}", "Save or copy the whole module again.") from None
    except ValueError as error:
        raise InputError(f"{file.name}: {error}", f"Give the module unedited. {HOW_TO_GET_A_PROGRAM}") from None
    return totals.program(file.name)


def _not_partitioned(file_name: str) -> InputError:
    return InputError(
        f"{file_name} is not partitioned yet, so it lacks the collectives that the compiler adds",
        f"Compile it first. {HOW_TO_GET_A_PROGRAM}",
    )


def _is_not_partitioned(header: str, running: Sequence[Running]) -> bool:
    """A compiled module is scheduled. One from an earlier stage will do once the partitioner has added collectives."""
    instructions = [each for one in running for each in one.computation.instructions if each.opcode != "dynamic-slice"]
    if any(_BEFORE_PARTITIONING.search(each.rest) for each in instructions if each.opcode == "custom-call"):
        return True
    return "is_scheduled=true" not in header and all(each.opcode == "custom-call" for each in instructions)


def _device_count(header: str, file_name: str) -> int:
    """XLA leaves out a count of 1. An older pmap has replicas where jit has partitions, and numbers them alike."""
    partitions, replicas = (
        int(found[1]) if (found := re.search(rf"\b{name}=([0-9]{{1,19}})", header)) else 1
        for name in ("num_partitions", "replica_count")
    )
    if min(partitions, replicas) > 1:
        cause = (
            f"{file_name} has {replicas} replicas of {partitions} partitions, and tpuctl reads only one or the other"
        )
        raise InputError(cause, "Compile the step with jit over one mesh of all the devices.")
    if not 0 < partitions * replicas <= MAX_DEVICES:
        raise ValueError(f"it is for {partitions * replicas:,} devices, and the limit is from 1 to {MAX_DEVICES:,}")
    return partitions * replicas


def _untimed_kind(instruction: Instruction) -> str | None:
    """What to call an instruction that is none of the model's kinds; None if it sends nothing to another device."""
    if instruction.opcode == "custom-call":
        return "communicating kernel" if _KERNEL_THAT_SENDS.search(instruction.rest) else None
    if instruction.opcode == "send" and "is_host_transfer=true" in instruction.attributes:
        return "send between slices" if "megascale" in instruction.rest else None
    return instruction.opcode.removesuffix("-start")


class _Totals:
    """The totals of a module's instructions, by kind and groups."""

    def __init__(self, devices: int) -> None:
        self._devices = devices
        self._numbers: dict[tuple[str, str], int] = {}  # of the totals, by kind and by the groups as they are written
        self._distinct: dict[tuple[str, Groups], int] = {}  # the same, by the groups that they come to
        self._group_sizes: dict[int, int] = {}
        self._counts: dict[int, Counter[int]] = defaultdict(Counter)  # and then by the bytes of one operation
        self._bytes = 0
        self._untimed_counts: Counter[str] = Counter()
        self._untimed_bytes: Counter[str] = Counter()
        self._uncertain: Counter[str] = Counter()

    def add(self, operation: Operation) -> None:
        kind, instruction, runs, uncertain = operation
        try:
            if kind in KINDS:
                self._add_timed(kind, instruction, runs)
                self._uncertain.update(uncertain)
            elif untimed := _untimed_kind(instruction):
                self._untimed_counts[untimed] += runs
                self._untimed_bytes[untimed] += runs * shape_bytes(
                    (tuple_items(instruction.shape) or [instruction.shape])[0]
                )
        except ValueError as error:
            raise ValueError(f"line {instruction.line_number}: {error}") from None

    def program(self, name: str) -> Program:
        collectives = []
        for (kind, groups), number in self._distinct.items():
            if groups:  # or else every device is by itself
                sizes = tuple(sorted(self._counts[number].items()))
                total = sum(size * count for size, count in sizes)
                collectives.append(Collective(kind, groups, sum(count for _, count in sizes), total, sizes))
        collectives.sort(key=lambda each: (-each.bytes, each.kind, each.groups))
        meshes = (mesh for _, written in self._numbers if (mesh := named_mesh(written, self._devices)))
        return Program(
            name, self._devices, tuple(collectives), next(meshes, None), tuple(self._notes(name, collectives))
        )

    def _add_timed(self, kind: str, instruction: Instruction, runs: int) -> None:
        attributes, shape = instruction.attributes, instruction.shape
        if instruction.opcode.endswith("-start"):
            shape = started_result(shape, kind, len(tuple_items(attributes)))
        number = self._number_of(kind, self._written_groups(kind, attributes))
        is_one_part = instruction.opcode.startswith("reduce-scatter")  # its result is one member's
        size = shape_bytes(shape) * (self._group_sizes[number] if is_one_part else 1)
        self._counts[number][size] += runs
        self._bytes += runs * size
        if self._bytes > MAX_STEP_TOTAL:
            raise ValueError(f"a step sends more than {MAX_STEP_TOTAL:.0e} bytes")

    def _written_groups(self, kind: str, attributes: str) -> str:
        name = "source_target_pairs" if kind == PERMUTE else "replica_groups"
        _, is_there, value = attributes.partition(f"{name}=")
        if not is_there:
            raise ValueError(f"this {kind} has no {name}")
        written = written_groups(value)
        # With a channel and without global ids, a group lists replicas, and stands for all of their partitions.
        is_by_replica = "channel_id=" in attributes and "use_global_device_ids=true" not in attributes
        return "{}" if written == "{{0}}" and is_by_replica else written

    def _number_of(self, kind: str, written: str) -> int:
        if (kind, written) not in self._numbers:
            if len(self._numbers) * self._devices > MAX_GROUP_MEMBERS:
                raise ValueError(f"the module's different groups are past the limit of {MAX_GROUP_MEMBERS:,} members")
            groups = (read_pairs if kind == PERMUTE else read_groups)(written, self._devices)
            number = self._numbers[kind, written] = self._distinct.setdefault((kind, groups), len(self._distinct))
            self._group_sizes[number] = max(map(len, groups), default=1)
        return self._numbers[kind, written]

    def _notes(self, name: str, collectives: Sequence[Collective]) -> Iterator[str]:
        for doubt, where in _DOUBTS.items():
            if self._uncertain[doubt]:
                yield f"{name} has {counted(self._uncertain[doubt], 'collective')} {where}"
        if any(each.kind == "ragged-all-to-all" for each in collectives):
            yield f"{name} has a ragged-all-to-all, which is timed as an even all-to-all that fills its whole result"
        for kind, count in self._untimed_counts.items():
            sent = f"{count:,} in a step, of {self._untimed_bytes[kind]:,} bytes"
            yield f"the time leaves out each {kind} of {name} ({sent}), for which there is no model"
        if not collectives:
            yield f"{name} has no collective to time, so every placement is as good as another"
