"""A module's computations, and how often each runs in one step.

HLO text lists computations, each a header, one instruction to a line, and a closing brace. One is the entry, and its
instructions call the others: a loop its body, a fusion or an asynchronous start the computation that it wraps.

>>> module = '''HloModule step
... %layer (p: f32[8]) -> f32[8] {
...   ROOT %sum = f32[8] all-reduce(%p), replica_groups={}
... }
... ENTRY %main (p: f32[8]) -> f32[8] {
...   ROOT %loop = f32[8] while(%p), body=%layer, backend_config={"known_trip_count":{"n":"32"}}
... }'''
>>> [(each.name, runs) for each, runs in running_computations(module.splitlines(), wanted="all-reduce")]
[('main', 1), ('layer', 32)]
"""

import graphlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tpuctl.core.errors import quoted
from tpuctl.core.limits import MAX_STEP_TOTAL

_HEADER = re.compile(r"\s*(ENTRY\s+)?%?([\w.-]+)\s*[({]")
_CLOSING = re.compile(r"\s*\}(?:\s*,\s*execution_thread=.*|\s*)")
_ASSIGNMENT = re.compile(r"\s*(?:ROOT\s+)?%?[\w.-]+\s*=\s")
_OPCODE = re.compile(r"\s([a-z][a-z0-9-]*)(?=\()")  # the first such word, since no shape has one
_QUOTED_VALUE = re.compile(r'="[^"\\]*(?:\\.[^"\\]*)*"')
_CALLEES = re.compile(r",\s*(calls|to_apply|body|condition|\w+_computations?)=(?:\{([^{}]*)\}|(%?[\w.-]+))")
_TRIP_COUNT = re.compile(r"known_trip_count\W{1,12}n\W{1,12}([0-9]{1,19})")  # in JSON, which may itself be quoted
_CALLING = re.compile("(?:while|call|conditional|fusion|async|custom-call)(?:-start)?")


class CutShortError(ValueError):
    """The text ends before the module does."""


class Instruction(NamedTuple):
    """`rest` is all that follows the opcode: the operands in parentheses, and then the attributes."""

    line_number: int
    shape: str
    opcode: str
    rest: str

    @property
    def attributes(self) -> str:
        """`rest` without its quoted values, in which a user's names could pass for attributes."""
        return _QUOTED_VALUE.sub("=", self.rest)


class Call(NamedTuple):
    """`doubt` is the kind of instruction, if `times` is only a guess."""

    callee: str
    times: int
    doubt: str | None


@dataclass
class Computation:
    name: str
    is_entry: bool
    instructions: list[Instruction] = field(default_factory=list)  # only the wanted ones
    calls: list[Call] = field(default_factory=list)
    doubts: set[str] = field(default_factory=set)  # of the calls that lead to it


def running_computations(lines: Iterable[str], wanted: str) -> list[tuple[Computation, int]]:
    """Those that the entry reaches, callers first, each with its runs. `wanted` is a pattern for opcodes to keep."""
    by_name: dict[str, Computation] = {}
    for computation in _computations(lines, re.compile(wanted)):
        if by_name.setdefault(computation.name, computation) is not computation:
            raise ValueError(f"there are two computations named {quoted(computation.name)}")
    entries = [each.name for each in by_name.values() if each.is_entry]
    if not entries:
        raise CutShortError("it has no ENTRY computation, which XLA writes last")
    if len(entries) > 1:
        raise ValueError("there are several ENTRY computations")
    runs, running = {entries[0]: 1}, []
    for computation in (by_name[name] for name in _callers_first(by_name)):
        if times := runs.get(computation.name):
            if times > MAX_STEP_TOTAL:
                raise ValueError(f"{quoted(computation.name)} runs more than {MAX_STEP_TOTAL:.0e} times in a step")
            running.append((computation, times))
            for call in computation.calls:
                runs[call.callee] = runs.get(call.callee, 0) + times * call.times
                by_name[call.callee].doubts |= computation.doubts | ({call.doubt} if call.doubt else set())
    return running


def _callers_first(by_name: dict[str, Computation]) -> list[str]:
    callees = {name: [call.callee for call in each.calls] for name, each in by_name.items()}
    if missing := [callee for called in callees.values() for callee in called if callee not in by_name]:
        raise CutShortError(f"the computation {quoted(missing[0])} is called, but is not there")
    try:
        return list(graphlib.TopologicalSorter(callees).static_order())[::-1]
    except graphlib.CycleError as cycle:
        raise ValueError(f"the computation {quoted(cycle.args[1][0])} calls itself") from None


def _computations(lines: Iterable[str], wanted: re.Pattern[str]) -> Iterator[Computation]:
    current: Computation | None = None
    statements: list[tuple[int, list[str]]] = []  # each with the number of its first line
    for number, line in enumerate(lines, 1):
        if _ASSIGNMENT.match(line):
            statements.append((number, [line]))
        elif line.rstrip().endswith("{") and (header := _HEADER.match(line)):
            if current:
                raise CutShortError(f"the computation {quoted(current.name)} is not closed before line {number}")
            current, statements = Computation(header[2], is_entry=bool(header[1])), []
        elif current and _CLOSING.fullmatch(line):
            for first_line, parts in statements:
                _add(current, _instruction(first_line, " ".join(parts)), wanted)
            yield current
            current = None
        elif statements and not line.lstrip().startswith("//"):  # a kernel's metadata has line breaks in it
            statements[-1][1].append(line)
    if current:
        raise CutShortError(f"it ends inside the computation {quoted(current.name)}")


def _instruction(line_number: int, text: str) -> Instruction:
    start = text.index("=") + 1
    opcode = _OPCODE.search(text, start)
    if opcode is None:
        raise CutShortError(f"line {line_number} is not a whole instruction")
    return Instruction(line_number, text[start : opcode.start()].strip(), opcode[1], text[opcode.end() :])


def _add(computation: Computation, instruction: Instruction, wanted: re.Pattern[str]) -> None:
    if wanted.match(instruction.opcode):
        computation.instructions.append(instruction)
    if _CALLING.fullmatch(instruction.opcode):
        computation.calls += _calls(instruction)


def _calls(instruction: Instruction) -> Iterator[Call]:
    times, doubt = 1, "conditional" if instruction.opcode == "conditional" else None
    if instruction.opcode == "while":
        trips = _TRIP_COUNT.search(instruction.rest)
        times, doubt = (int(trips[1]), None) if trips else (1, "while")
    for role, several, one in _CALLEES.findall(instruction.attributes):
        for callee in re.findall(r"[\w.-]+", several or one):
            # A loop's condition is asked once more, when it says to stop.
            yield Call(callee, times + (role == "condition" and not doubt), doubt)
