"""An assignment as a table, a document, CSV or bare ids."""

import itertools
from typing import Any

from tpuctl.core.placement.formats.saved.writer import assignment_document, axis_records, overall_record
from tpuctl.core.placement.model import Assignment
from tpuctl.render.flags import with_flags
from tpuctl.render.placement.step import program_field
from tpuctl.render.placement.summary import cost_tables, shown_axes, summary
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.screen import Screen
from tpuctl.render.tables import csv_table, padded_table
from tpuctl.render.text import lines

_CSV_COLUMNS = ("replica", "logical_core", "id", "slice", "host", "ordinal", "x", "y", "z", "core")


def table(view: AssignmentView, screen: Screen) -> str:
    assignment, shown, mesh = view.assignment, view.shown, view.assignment.mesh
    where: dict[str, list[object]] = {
        "slice": [placed.device.slice for placed in shown],
        "device": [placed.device.id for placed in shown],
        "host": [placed.device.host for placed in shown],
        "ordinal": [placed.device.ordinal for placed in shown],
        "coords": [placed.device.coords for placed in shown],
        "core": [placed.device.core for placed in shown],
    }
    if len(assignment.slices) == 1:
        del where["slice"]
    names = ("replica", "logical_core") if mesh.is_replica_form else mesh.names
    axes = shown_axes(mesh)
    headings = [f"{names[axis]}_index" if names[axis].lower() in where else names[axis] for axis in axes]
    indexes = [[placed.index[axis] for placed in shown] for axis in axes]
    devices = padded_table([*headings, *where], zip(*indexes, *where.values(), strict=True), screen)
    return f"{summary(assignment)}\n{devices}\n{cost_tables(assignment, screen)}"


def costs_alone(view: AssignmentView, screen: Screen) -> str:
    return f"{summary(view.assignment)}\n{cost_tables(view.assignment, screen, with_overall=True)}"


def document(view: AssignmentView) -> dict[str, Any]:
    assignment = view.assignment
    saved = assignment_document(assignment, view.shown, is_partial=view.is_partial, job_name=view.job_name)
    baseline = {"baseline": strategy_record(assignment.baseline)} if assignment.baseline else {}
    return saved | {"notes": [with_flags(note) for note in assignment.notes]} | program_field(assignment) | baseline


def strategy_record(assignment: Assignment) -> dict[str, Any]:
    """Its costs without its devices, for a baseline or a comparison."""
    costs = {"overall": overall_record(assignment), "axes": axis_records(assignment)}
    return {"strategy": assignment.strategy} | costs | program_field(assignment)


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
