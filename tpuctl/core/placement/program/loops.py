"""How often a loop runs. A CPU's compiler writes that as `known_trip_count`, and a TPU's leaves it to the counter.

A loop's state is a tuple. Its condition compares one element, the counter, with a bound, and its body adds a step to
that element. So each scalar is followed back to where it comes from, until it is a constant, or an element of the state
plus a constant. For a scan over 32 layers:

    condition   compare(state[0], 32), direction=LT     the counter is element 0, and the bound is 32
    body        tuple(add(state[0], 1), ...)            the step is 1
    caller      while(tuple(copy(0), ...))              the start is 0, so the count is (32 - 0) / 1, rounded up

A compiler also moves constants out of a loop and passes them in its state. An element that the body hands on unchanged
therefore has the value that the caller gave it, through any number of outer loops.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from tpuctl.core.placement.program.instructions import Computation, Instruction

_KNOWN_COUNT = re.compile(r"known_trip_count\W{1,12}n\W{1,12}([0-9]{1,19})")  # in JSON, which may itself be quoted
_SAME_VALUE = ("copy", "copy-start", "copy-done", "bitcast", "reshape", "convert", "opt-barrier")
_SIGNS = {"add": 1, "subtract": -1}
_SWAPPED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE"}
_MOST_STEPS = 250  # for one loop, which also ends any cycle in a damaged module

Path = tuple[int, ...]  # indexes into nested tuples


class Scope(NamedTuple):
    """A computation, with the instruction that calls it and the scope of that, where there is just one."""

    computation: Computation
    call: Instruction | None = None
    caller: "Scope | None" = None


class _Value(NamedTuple):
    """`number`, plus the `element` of a loop's state if there is a `loop`."""

    number: int
    loop: Instruction | None = None
    element: Path = ()


class _UnknownError(Exception):
    """The value depends on the program's data, or on arithmetic that is not followed."""


def trip_count(loop: Instruction, scope: Scope, computations: Mapping[str, Computation]) -> int | None:
    """None if it is not a constant."""
    if known := _KNOWN_COUNT.search(loop.rest):
        return int(known[1])
    try:
        return _Tracer(computations).trip_count(loop, scope)
    except _UnknownError:
        return None


def count_until(start: int, step: int, direction: str, bound: int) -> int | None:
    """How often `counter <direction> bound` holds before it first fails. None if it never fails.

    >>> count_until(0, 3, "LT", 10), count_until(31, -1, "GE", 0), count_until(0, 2, "NE", 5)
    (4, 32, None)
    """
    if direction == "NE":
        count, missed_by = divmod(bound - start, step)
        return None if missed_by or count < 0 else count
    if direction not in _SWAPPED:
        return None
    sign = 1 if direction.startswith("L") else -1
    distance = sign * (bound - start) + direction.endswith("E")
    if distance <= 0:
        return 0
    return -(-distance // (sign * step)) if sign * step > 0 else None


class _Tracer:
    def __init__(self, computations: Mapping[str, Computation]) -> None:
        self._computations = computations
        self._steps_left = _MOST_STEPS

    def trip_count(self, loop: Instruction, scope: Scope) -> int | None:
        condition, body = (Scope(self._callee(loop, role), loop, scope) for role in ("condition", "body"))
        inner, test, _ = self._source(condition, condition.computation.root, ())
        if test.opcode != "compare":
            return None
        counter, bound = (self._value(inner, _operand(test, at), ()) for at in (0, 1))
        direction = test.attribute("direction") or ""
        if counter.loop is None:
            counter, bound, direction = bound, counter, _SWAPPED.get(direction, direction)
        if counter.loop is not loop or bound.loop is not None:
            return None
        start = self._value(scope, _operand(loop, 0), counter.element)
        after = self._value(body, body.computation.root, counter.element)
        if start.loop is not None or after.loop is not loop or after.element != counter.element or not after.number:
            return None
        return count_until(start.number + counter.number, after.number, direction, bound.number)

    def _value(self, scope: Scope, name: str, path: Path) -> _Value:
        scope, source, path = self._source(scope, name, path)
        if source.opcode == "constant" and re.match(r"[su][0-9]+\[\]", source.shape):
            return _Value(_number(_operand(source, 0)))
        if source.opcode == "parameter":
            return _Value(0, scope.call, path)
        if source.opcode in _SIGNS:
            first, second = (self._value(scope, _operand(source, at), ()) for at in (0, 1))
            if second.loop is None:
                return first._replace(number=first.number + _SIGNS[source.opcode] * second.number)
            if first.loop is None and source.opcode == "add":
                return second._replace(number=first.number + second.number)
        raise _UnknownError

    def _source(self, scope: Scope, name: str, path: Path) -> tuple[Scope, Instruction, Path]:
        """Back through all that only hands a value on. It stops at a parameter only for state that a loop changes."""
        while self._steps_left > 0 and (found := scope.computation.scalars.get(name)):
            self._steps_left -= 1
            if found.opcode in _SAME_VALUE:
                name = _operand(found, 0)
            elif found.opcode == "get-tuple-element":
                name, path = _operand(found, 0), (_number(found.attribute("index")), *path)
            elif found.opcode == "tuple" and path:
                name, path = _operand(found, path[0]), path[1:]
            elif found.opcode in ("fusion", "call"):
                scope = Scope(self._callee(found, "calls" if found.opcode == "fusion" else "to_apply"), found, scope)
                name = scope.computation.root
            elif found.opcode == "while" and self._passes_through(found, path):
                name = _operand(found, 0)
            elif found.opcode != "parameter":
                return scope, found, path
            elif scope.call is None or scope.call.opcode not in ("while", "fusion", "call"):
                break
            elif scope.caller and (scope.call.opcode != "while" or self._passes_through(scope.call, path)):
                name = _operand(scope.call, _number(_operand(found, 0)))
                scope = scope.caller
            else:
                return scope, found, path
        raise _UnknownError

    def _passes_through(self, loop: Instruction, path: Path) -> bool:
        """Whether the body leaves that element of the state as it is."""
        body = self._callee(loop, "body")
        scope, source, found = self._source(Scope(body, loop), body.root, path)
        return source.opcode == "parameter" and scope.call is loop and found == path

    def _callee(self, call: Instruction, role: str) -> Computation:
        if (callee := self._computations.get(call.attribute(role) or "")) is None:
            raise _UnknownError
        return callee


def _operand(instruction: Instruction, index: int) -> str:
    operands = instruction.operands
    if not 0 <= index < len(operands):
        raise _UnknownError
    return operands[index]


def _number(text: str | None) -> int:
    if not re.fullmatch("-?[0-9]{1,19}", text or ""):
        raise _UnknownError
    return int(text or "")
