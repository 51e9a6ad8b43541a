"""Reading a program: from a file, from its text, or from what JAX has compiled."""

import os
from typing import Protocol, runtime_checkable

from tpuctl.core.base import arguments
from tpuctl.core.base.errors import blaming
from tpuctl.core.base.limits import MAX_PROGRAM_BYTES
from tpuctl.core.inputs.files import InputFile, read_file, unpacked
from tpuctl.core.inputs.kinds import PROGRAM_READER, naming_wrong_kinds
from tpuctl.core.placement.program.model import Program
from tpuctl.core.placement.program.reader import read_module


@runtime_checkable
class Compiled(Protocol):
    """What `jit(f).lower(...).compile()` returns."""

    def as_text(self) -> str | None: ...


ProgramSource = str | os.PathLike[str] | Compiled | Program


def read_program(source: ProgramSource) -> Program:
    """The collectives of a compiled XLA module. A `source` of several lines is the module's text, and not a path.

    It may also be what JAX's `compile()` returns.
    """
    if isinstance(source, Program):
        return source
    given = source.as_text() if isinstance(source, Compiled) else source
    if isinstance(given, str) and "\n" in given:
        file = InputFile("the program", given.encode(errors="replace"))
    else:
        path = arguments.path("source", given)
        with blaming("program"):
            file = read_file(path, MAX_PROGRAM_BYTES)
    with blaming("program"):
        file = unpacked(file, MAX_PROGRAM_BYTES)
        with naming_wrong_kinds([file], PROGRAM_READER):
            return read_module(file)
