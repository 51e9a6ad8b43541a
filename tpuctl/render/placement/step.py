"""Where a program's time goes on a placement, as tables or as a record."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from tpuctl.core.placement.model import Assignment
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import printable

if TYPE_CHECKING:
    from tpuctl.core.placement.program.timing import StepTime

_UNITS = ("B", "kB", "MB", "GB", "TB", "PB")


def step_tables(assignment: Assignment, screen: Screen) -> list[str]:
    """None without a program. What crosses slices has a table of its own."""
    program, step, baseline = assignment.program, assignment.step, assignment.baseline
    if program is None or step is None:
        return []
    steps = {"seconds": step} | ({f"{baseline.strategy} seconds": baseline.step} if baseline and baseline.step else {})
    seconds = zip(*map(_seconds, steps.values()), strict=True)
    rows: list[tuple[object, ...]] = [
        (each.kind, each.axes, each.group_size, each.count, size_text(each.bytes), *times)
        for each, times in zip(step.collectives, seconds, strict=True)
    ]
    total = sum(each.bytes for each in step.collectives)
    rows.append(("total", "", "", "", size_text(total), *(column.seconds for column in steps.values())))
    tables = [
        f"{printable(program.name)}: one step's communication, under the model\n"
        + padded_table(("collective", "axes", "group", "count", "bytes", *steps), rows, screen)
    ]
    if step.crossing_bytes:
        crossing = [each for each in step.collectives if each.crossing_bytes]
        rows = [(each.kind, each.axes, size_text(each.crossing_bytes), each.crossing_seconds) for each in crossing]
        rows.append(("total", "", size_text(step.crossing_bytes), step.crossing_seconds))
        table = padded_table(("collective", "axes", "bytes", "seconds"), rows, screen)
        tables.append(f"the part of that which crosses slices\n{table}")
    return tables


def program_field(assignment: Assignment | None) -> dict[str, Any]:
    """Empty without a program."""
    if assignment is None or assignment.step is None:
        return {}
    step = assignment.step
    collectives = list(map(asdict, step.collectives))
    crossing = {"crossing_bytes": step.crossing_bytes, "crossing_seconds": step.crossing_seconds}
    return {"program": {"seconds": step.seconds, "collectives": collectives, **crossing}}


def _seconds(step: "StepTime") -> list[float]:
    return [each.seconds for each in step.collectives]


def size_text(count: int) -> str:
    """In decimal units, as bandwidths are.

    >>> size_text(512), size_text(999_600), size_text(48_300_000_000)
    ('512 B', '1 MB', '48.3 GB')
    """
    rounded = float(f"{count:.3g}")
    power = max(power for power in range(len(_UNITS)) if power == 0 or rounded >= 1000**power)
    return f"{rounded / 1000**power:g} {_UNITS[power]}"
