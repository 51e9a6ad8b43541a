"""The operations that send, each once, however a TPU's compiler has fused or split it.

An asynchronous collective is a `-start` and a `-done`, of which the start counts. A fused one is spread over a fusion
that starts it, any that carry it on beside other work, and one that ends it. Each of those may repeat the instruction.

A fused reduce-scatter is an all-reduce of which each device keeps a slice. It sends half of what an all-reduce does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tpuctl.core.placement.program.computations import Running
from tpuctl.core.placement.program.instructions import Instruction

WANTED_OPCODES = "all-|collective-|ragged-all-|reduce-scatter|send$|custom-call|dynamic-slice$"


class Operation(NamedTuple):
    """`kind` is its opcode without `-start`, unless it is the all-reduce within a reduce-scatter."""

    kind: str
    instruction: Instruction
    runs: int
    uncertain: set[str]


def operations(running: Sequence[Running]) -> Iterator[Operation]:
    started = {
        _identity(instruction)
        for each in running
        if any(_stage(each, caller) == "start" for caller, _ in each.runs_by_caller)
        for instruction in each.computation.instructions
        if instruction.opcode != "custom-call"
    }
    for each in running:
        for instruction in each.computation.instructions:
            if instruction.opcode.endswith(("-done", "-update", "-slice")):
                continue
            is_started = _identity(instruction) in started
            runs = sum(
                runs for caller, runs in each.runs_by_caller if not (is_started and _stage(each, caller) == "later")
            )
            if runs:
                yield Operation(_kind(instruction, each), instruction, runs, each.uncertain)


def _identity(instruction: Instruction) -> tuple[str, str]:
    """What the copies of an instruction share. A channel will not do, since it is not unique in a TPU's dump."""
    return instruction.opcode, instruction.shape.partition("{")[0]


def _stage(running: Running, caller: Instruction | None) -> str | None:
    """Whether this call starts a fused collective, or is a later part of one."""
    name, computation = caller.name if caller else "", running.computation

    def calls_target(target: str) -> bool:
        return any(f'custom_call_target="{target}"' in each.rest for each in computation.instructions)

    if name.startswith("async-collective-done"):
        return "later"
    if name.startswith("async-collective-start") or calls_target("AsyncCollectiveStart"):
        return "start"
    if computation.name.startswith("async_collective_fusion") or calls_target("AsyncCollectiveDone"):
        return "later"
    return None


def _kind(instruction: Instruction, running: Running) -> str:
    if instruction.opcode == "all-reduce" and _is_scattered(instruction, running):
        return "reduce-scatter"
    return instruction.opcode.removesuffix("-start")


def _is_scattered(all_reduce: Instruction, running: Running) -> bool:
    """By the fusion's name, or because its result is a slice of the sum."""
    computation = running.computation
    if not all(caller and caller.opcode == "fusion" for caller, _ in running.runs_by_caller):
        return False
    return computation.name.startswith("all-reduce-scatter") or any(
        (each.opcode, each.name) == ("dynamic-slice", computation.root) and each.operands[0] == all_reduce.name
        for each in computation.instructions
    )
