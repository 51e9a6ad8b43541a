"""A module's text as computations and their instructions.

HLO text lists computations, each a header, one instruction to a line, and a closing brace.

>>> module = '''HloModule step
... ENTRY %main (p: f32[8]) -> f32[8] {
...   %p = f32[8] parameter(0)
...   ROOT %sum = f32[8] all-reduce(f32[8] %p), replica_groups={}
... }'''
>>> (main,) = read_computations(module.splitlines(), wanted="all-reduce")
>>> main.root, [(each.opcode, each.operands) for each in main.instructions]
('sum', [('all-reduce', ['p'])])
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tpuctl.core.base.errors import quoted
from tpuctl.core.placement.program.shapes import tuple_items

_HEADER = re.compile(r"\s*(ENTRY\s+)?%?([\w.-]+)\s*[({]")
_CLOSING = re.compile(r"\s*\}(?:\s*,\s*execution_thread=.*|\s*)")
_ASSIGNMENT = re.compile(r"\s*(ROOT\s+)?%?([\w.-]+)\s*=(?=\s)")
_OPCODE = re.compile(r"\s([a-z][a-z0-9-]*)(?=\()")  # the first such word, since no shape has one
_QUOTED_VALUE = re.compile(r'="[^"\\]*(?:\\.[^"\\]*)*"')
_CALLEES = re.compile(r",\s*(calls|to_apply|body|condition|\w+_computations?)=(?:\{([^{}]*)\}|(%?[\w.-]+))")
_CALLING = re.compile("(?:while|call|conditional|fusion|async|custom-call)(?:-start)?")


class CutShortError(ValueError):
    """The text ends before the module does."""


class Instruction(NamedTuple):
    """`rest` is all that follows the opcode: the operands in parentheses, and then the attributes."""

    line_number: int
    name: str
    shape: str
    opcode: str
    rest: str

    @property
    def attributes(self) -> str:
        """`rest` without its quoted values, in which a user's names could pass for attributes."""
        return _QUOTED_VALUE.sub("=", self.rest)

    @property
    def operands(self) -> list[str]:
        """Their names, each of which may follow a shape or a comment. A constant has its value here."""
        return [re.split(r"[\s%/]", item)[-1] for item in tuple_items(self.rest)]

    def attribute(self, name: str) -> str | None:
        """One whose value is a single word."""
        found = re.search(rf",\s*{name}=%?([\w.-]+)", self.attributes)
        return found[1] if found else None


class Call(NamedTuple):
    """`role` is the attribute that names the callee, such as `body`."""

    instruction: Instruction
    role: str
    callee: str


@dataclass(eq=False)
class Computation:
    """`instructions` has only the wanted ones. `scalars` has, by name, those whose result is or holds a scalar."""

    name: str
    is_entry: bool
    root: str = ""
    instructions: list[Instruction] = field(default_factory=list)
    scalars: dict[str, Instruction] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)


def read_computations(lines: Iterable[str], wanted: str) -> Iterator[Computation]:
    """`wanted` is a pattern for the opcodes to keep."""
    is_wanted = re.compile(wanted)
    current: Computation | None = None
    statements: list[tuple[int, re.Match[str], list[str]]] = []  # each with the number of its first line
    for number, line in enumerate(lines, 1):
        if assignment := _ASSIGNMENT.match(line):
            statements.append((number, assignment, [line]))
        elif line.rstrip().endswith("{") and (header := _HEADER.match(line)):
            if current:
                raise CutShortError(f"the computation {quoted(current.name)} is not closed before line {number}")
            current, statements = Computation(header[2], is_entry=bool(header[1])), []
        elif current and _CLOSING.fullmatch(line):
            for first_line, start, parts in statements:
                _add(current, _instruction(first_line, start, " ".join(parts)), is_wanted)
                if start[1]:
                    current.root = start[2]
            yield current
            current = None
        elif statements and not line.lstrip().startswith("//"):  # a kernel's metadata has line breaks in it
            statements[-1][2].append(line)
    if current:
        raise CutShortError(f"it ends inside the computation {quoted(current.name)}")


def _instruction(line_number: int, assignment: re.Match[str], text: str) -> Instruction:
    opcode = _OPCODE.search(text, assignment.end())
    if opcode is None:
        raise CutShortError(f"line {line_number} is not a whole instruction")
    shape = text[assignment.end() : opcode.start()].strip()
    return Instruction(line_number, assignment[2], shape, opcode[1], text[opcode.end() :])


def _add(computation: Computation, instruction: Instruction, is_wanted: re.Pattern[str]) -> None:
    if is_wanted.match(instruction.opcode):
        computation.instructions.append(instruction)
    if "[]" in instruction.shape:
        computation.scalars[instruction.name] = instruction
    if _CALLING.fullmatch(instruction.opcode):
        for role, several, one in _CALLEES.findall(instruction.attributes):
            computation.calls += (Call(instruction, role, name) for name in re.findall(r"[\w.-]+", several or one))
