"""An assignment as a table, a document, CSV or bare ids."""

import itertools
from typing import Any

from tpuctl.core.placement.formats.saved.writer import assignment_document
from tpuctl.core.placement.mesh import REPLICA_AXES
from tpuctl.render.flags import with_flags
from tpuctl.render.placement.summary import axes_table, summary
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.text import csv_table, lines, padded_table

_CSV_COLUMNS = ("replica", "logical_core", "id", "slice", "host", "ordinal", "x", "y", "z", "core")


def table(view: AssignmentView, colour: bool) -> str:
    assignment, shown = view.assignment, view.shown
    columns: dict[str, list[object]] = {
        "replica": [placed.replica for placed in shown],
        "logical_core": [placed.logical_core for placed in shown],
        "index": [placed.index for placed in shown],
        "slice": [placed.device.slice for placed in shown],
        "device": [placed.device.id for placed in shown],
        "host": [placed.device.host for placed in shown],
        "ordinal": [placed.device.ordinal for placed in shown],
        "coords": [placed.device.coords for placed in shown],
        "core": [placed.device.core for placed in shown],
    }
    if len(assignment.mesh.sizes) <= len(REPLICA_AXES):  # then it would only repeat the first two
        del columns["index"]
    if len(assignment.slices) == 1:
        del columns["slice"]
    devices = padded_table(list(columns), zip(*columns.values(), strict=True), colour)
    return f"{summary(assignment)}\n{devices}\n{axes_table(assignment, colour)}"


def document(view: AssignmentView) -> dict[str, Any]:
    saved = assignment_document(view.assignment, view.shown, is_partial=view.is_partial, job_name=view.job_name)
    return saved | {"notes": [with_flags(note) for note in view.assignment.notes]}


def csv(view: AssignmentView) -> str:
    rows = []
    for placed in view.shown:
        device = placed.device
        where = (device.id, device.slice, device.host, device.ordinal, *device.position)
        rows.append((placed.replica, placed.logical_core, *where))
    return csv_table(_CSV_COLUMNS, rows)


def ids(view: AssignmentView) -> str:
    replicas = itertools.groupby(view.shown, key=lambda placed: placed.replica)
    return lines(" ".join(str(placed.device.id) for placed in members) for _, members in replicas)
