"""Where a program's time goes on a placement, as tables or as a record."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tpuctl.core.placement.model import Assignment
from tpuctl.render.text import padded_table, printable

if TYPE_CHECKING:
    from tpuctl.core.placement.program.timing import StepTime

_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


def step_tables(assignment: Assignment, colour: bool) -> list[str]:
    """None without a program. What crosses slices has a table of its own, since it has no time."""
    program, step, baseline = assignment.program, assignment.step, assignment.baseline
    if program is None or step is None:
        return []
    steps = {"seconds": step} | ({f"{baseline.strategy} seconds": baseline.step} if baseline and baseline.step else {})
    seconds = zip(*map(_seconds, steps.values()), strict=True)
    rows: list[tuple[object, ...]] = [
        (each.kind, each.axes, each.group_size, each.count, _size(each.bytes), *times)
        for each, times in zip(step.collectives, seconds, strict=True)
    ]
    total = sum(each.bytes for each in step.collectives)
    rows.append(("total", "", "", "", _size(total), *(column.seconds for column in steps.values())))
    within = " within slices" if step.crossing_bytes else ""
    tables = [
        f"{printable(program.name)}: one step's communication{within}, under the model\n"
        + padded_table(("collective", "axes", "group", "count", "bytes", *steps), rows, colour)
    ]
    if step.crossing_bytes:
        rows = [(each.kind, each.axes, _size(each.crossing_bytes)) for each in step.collectives if each.crossing_bytes]
        rows.append(("total", "", _size(step.crossing_bytes)))
        tables.append(f"crossing slices, and not timed\n{padded_table(('collective', 'axes', 'bytes'), rows, colour)}")
    return tables


def program_field(assignment: Assignment | None) -> dict[str, Any]:
    """Empty without a program."""
    if assignment is None or assignment.step is None:
        return {}
    step = assignment.step
    collectives = list(map(asdict, step.collectives))
    return {"program": {"seconds": step.seconds, "collectives": collectives, "crossing_bytes": step.crossing_bytes}}


def _seconds(step: "StepTime") -> list[float]:
    return [each.seconds for each in step.collectives]


def _size(count: int) -> str:
    """In decimal units, as bandwidths are.

    >>> _size(512), _size(999_600), _size(48_300_000_000)
    ('512 B', '1 MB', '48.3 GB')
    """
    rounded = float(f"{count:.3g}")
    power = max(power for power in range(len(_UNITS)) if power == 0 or rounded >= 1000**power)
    return f"{rounded / 1000**power:g} {_UNITS[power]}"
