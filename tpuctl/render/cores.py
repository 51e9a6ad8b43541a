"""A host's status, as a table or a document: its chips, their holders and the queue."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tpuctl.core.base.arguments import age_text
from tpuctl.core.base.errors import counted
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.selector.status import ChipStatus, HostStatus, RequestStatus
from tpuctl.render.colours import CHIP_STATES, Styled
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines, printable

_REQUEST_COLUMNS = ("request", "user", "pid", "age", "command", "label")


def table(status: HostStatus, screen: Screen) -> str:
    free = sum(chip.state == "free" for chip in status.chips)
    origin = "detected" if status.detected else "described"
    rows = [row for chip in status.chips for row in _chip_rows(chip)]
    parts = [
        f"{status.generation} host ({origin}): {counted(len(status.chips), 'chip')}, {free} free\n"
        + padded_table(("chip", "cores", "state", *_REQUEST_COLUMNS), rows, screen)
    ]
    if reasons := [f"chip {chip.chip} is not granted here: {chip.reason}" for chip in status.chips if chip.reason]:
        parts.append(lines(map(printable, reasons)))
    if status.queue:
        queue = [
            (position, _demand_text(request), *_request_cells(request))
            for position, request in enumerate(status.queue, 1)
        ]
        parts.append(padded_table(("queue", "wants", *_REQUEST_COLUMNS), queue, screen))
    counts = ", ".join(f"{count} {name}" for name, count in status.counts.items() if name != "requests")
    return "\n".join([*parts, f"{counted(status.counts['requests'], 'request')}: {counts}\n"])


def document(status: HostStatus) -> dict[str, Any]:
    return {"schema": SCHEMA, **asdict(status)}


def _chip_rows(chip: ChipStatus) -> Iterator[tuple[object, ...]]:
    """One for each holder, and for a process that has the chip open with no lease of its own."""
    state = Styled(chip.state, CHIP_STATES[chip.state])
    for holder in chip.holders:
        cores = tuple(core for core in chip.cores if core in holder.cores)
        yield chip.chip, cores, state, *_request_cells(holder)
    opener = chip.opened_by
    if opener and opener.pid not in (holder.pid for holder in chip.holders):
        yield chip.chip, chip.cores, state, None, opener.user, opener.pid, None, opener.name, "has it open"
    elif not chip.holders:
        yield chip.chip, chip.cores, state, *(None for _ in _REQUEST_COLUMNS)


def _request_cells(request: RequestStatus) -> tuple[object, ...]:
    name = f"{request.request_id} in {request.within}" if request.within else request.request_id
    return name, request.user, request.pid, age_text(request.age_seconds), request.command, request.label


def _demand_text(request: RequestStatus) -> str:
    cores = counted(request.cores_per_replica, "shared core" if request.shared else "core")
    return cores if request.ordinal is None else f"{cores} at {request.ordinal}"
