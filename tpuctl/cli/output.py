"""Output: results to standard output, and all else to standard error."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from tpuctl.core.base.errors import Table, shortened
from tpuctl.render.colours import MESSAGES, styled
from tpuctl.render.flags import with_flags
from tpuctl.render.formats import Format
from tpuctl.render.screen import STDERR, STDOUT, screen_of, wants_colour
from tpuctl.render.text import printable

if TYPE_CHECKING:
    from tpuctl.cli.spool import Spool

V = TypeVar("V")
spools: "dict[int, Spool]" = {}  # by descriptor, while writing must not wait


def emit(result: str | bytes) -> bool:
    """False if the reader has gone. The bytes are UTF-8 on every platform and locale."""
    try:
        with open(STDOUT, "wb", closefd=False) as stream:
            stream.write(result if isinstance(result, bytes) else result.encode())
    except BrokenPipeError:
        return False
    return True


def show(chosen: Format[V], value: V) -> bool:
    """Emit a value in a format. All of it is written before any is sent, so an error leaves no half result."""
    return emit(chosen.write(value, screen_of(STDOUT)))


def say(message: str) -> None:
    _write_line(printable(message))


def log(message: str) -> None:
    """Say one of the library's lines of detail."""
    say(with_flags(shortened(message)))


def report(kind: str, message: str) -> None:
    """Say one of the library's errors, hints or warnings."""
    _write_line(f"{styled(f'{kind}:', MESSAGES[kind], wants_colour(STDERR))} {printable(with_flags(message))}")


def report_rows(table: Table) -> None:
    from tpuctl.render.tables import padded_table

    rows = ([with_flags(cell) for cell in row] for row in table.rows)
    for line in padded_table(table.headings, rows, screen_of(STDERR).indented(2)).splitlines():
        _write_line(f"  {line}")


def _write_line(line: str) -> None:
    write_message(f"{line}\n")


def write_message(text: str) -> None:
    if STDERR in spools:
        spools[STDERR].write(text.encode(), is_vital=True)
        return
    with suppress(OSError):  # a closed stderr must not change the result
        os.write(STDERR, text.encode())
