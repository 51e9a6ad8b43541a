"""How often each of a module's computations runs in one step.

One is the entry, and its instructions call the others: a loop its body, a fusion or an asynchronous start the
computation that it wraps.

>>> module = '''HloModule step
... %layer (p: f32[8]) -> f32[8] {
...   ROOT %sum = f32[8] all-reduce(%p), replica_groups={}
... }
... ENTRY %main (p: f32[8]) -> f32[8] {
...   ROOT %loop = f32[8] while(%p), body=%layer, backend_config={"known_trip_count":{"n":"32"}}
... }'''
>>> [(each.computation.name, each.runs) for each in running_computations(module.splitlines(), wanted="all-reduce")]
[('main', 1), ('layer', 32)]
"""

import graphlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from tpuctl.core.base.errors import quoted
from tpuctl.core.base.limits import MAX_STEP_TOTAL
from tpuctl.core.placement.program.instructions import Computation, CutShortError, Instruction, read_computations
from tpuctl.core.placement.program.loops import Scope, trip_count


@dataclass
class Running:
    """A computation's runs, by the instruction that calls it. `uncertain` are the opcodes whose counts are guesses."""

    scope: Scope
    runs_by_caller: list[tuple[Instruction | None, int]] = field(default_factory=list)
    uncertain: set[str] = field(default_factory=set)

    @property
    def computation(self) -> Computation:
        return self.scope.computation

    @property
    def runs(self) -> int:
        return sum(runs for _, runs in self.runs_by_caller)


def running_computations(lines: Iterable[str], wanted: str) -> list[Running]:
    """Those that the entry reaches, callers first. `wanted` is a pattern for the opcodes to keep."""
    by_name: dict[str, Computation] = {}
    for computation in read_computations(lines, wanted):
        if by_name.setdefault(computation.name, computation) is not computation:
            raise ValueError(f"there are two computations named {quoted(computation.name)}")
    entries = [each for each in by_name.values() if each.is_entry]
    if not entries:
        raise CutShortError("it has no ENTRY computation, which XLA writes last")
    if len(entries) > 1:
        raise ValueError("there are several ENTRY computations")
    reached, running = {entries[0].name: Running(Scope(entries[0]), [(None, 1)])}, []
    for name in _callers_first(by_name):
        if (caller := reached.get(name)) and caller.runs:
            if caller.runs > MAX_STEP_TOTAL:
                raise ValueError(f"{quoted(name)} runs more than {MAX_STEP_TOTAL:.0e} times in a step")
            running.append(caller)
            _follow_calls(caller, by_name, reached)
    return running


def _follow_calls(caller: Running, by_name: dict[str, Computation], reached: dict[str, Running]) -> None:
    runs = caller.runs
    for instruction, role, name in caller.computation.calls:
        times = trip_count(instruction, caller.scope, by_name) if instruction.opcode == "while" else 1
        if name in reached:  # its parameters then have no one value
            reached[name].scope = Scope(by_name[name])
        callee = reached.setdefault(name, Running(Scope(by_name[name], instruction, caller.scope)))
        # A loop's condition is asked once more, when it says to stop.
        callee.runs_by_caller.append((instruction, runs * (1 if times is None else times + (role == "condition"))))
        callee.uncertain |= caller.uncertain
        if times is None or instruction.opcode == "conditional":
            callee.uncertain.add(instruction.opcode)


def _callers_first(by_name: dict[str, Computation]) -> list[str]:
    callees = {name: [call.callee for call in each.calls] for name, each in by_name.items()}
    if missing := [callee for called in callees.values() for callee in called if callee not in by_name]:
        raise CutShortError(f"the computation {quoted(missing[0])} is called, but is not there")
    try:
        return list(graphlib.TopologicalSorter(callees).static_order())[::-1]
    except graphlib.CycleError as cycle:
        raise ValueError(f"the computation {quoted(cycle.args[1][0])} calls itself") from None
