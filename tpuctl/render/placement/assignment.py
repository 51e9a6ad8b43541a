"""An assignment as a table, a document, CSV or bare ids."""

import itertools
from typing import Any

from tpuctl.core.placement.mesh import REPLICA_AXES
from tpuctl.render.documents import SCHEMA
from tpuctl.render.placement.figures import axes_table, axis_records, overall_record, slice_record, summary
from tpuctl.render.placement.view import AssignmentView
from tpuctl.render.text import csv_table, lines, padded_table

_CSV_COLUMNS = ("replica", "logical_core", "id", "slice", "host", "ordinal", "x", "y", "z", "core")


def table(view: AssignmentView) -> str:
    assignment, shown = view.assignment, view.shown
    columns: dict[str, list[object]] = {
        "replica": [placed.replica for placed in shown],
        "logical_core": [placed.logical_core for placed in shown],
        "index": [placed.index for placed in shown],
        "slice": [placed.device.slice for placed in shown],
        "device": [placed.device.id for placed in shown],
        **{name: [getattr(placed.device, name) for placed in shown] for name in ("host", "ordinal", "coords", "core")},
    }
    if len(assignment.mesh.sizes) <= len(REPLICA_AXES):
        del columns["index"]
    if len(assignment.slices) == 1:
        del columns["slice"]
    devices = padded_table(list(columns), zip(*columns.values(), strict=True), view.colour)
    return f"{summary(assignment)}\n{devices}\n{axes_table(assignment, view.colour)}"


def document(view: AssignmentView) -> dict[str, Any]:
    assignment = view.assignment
    devices = [
        {
            "index": placed.index,
            "id": (device := placed.device).id,
            "slice": device.slice,
            "host": device.host,
            "ordinal": device.ordinal,
            "coords": device.coords,
            "core": device.core,
            "tpu_device": device.tpu_device(view.job_name),
            "host_device": device.host_device(view.job_name),
        }
        for placed in view.shown
    ]
    return {
        "schema": SCHEMA,
        "strategy": assignment.strategy,
        **({"partial": True} if view.partial else {}),
        "slices": len(assignment.slices),
        "slice": slice_record(assignment),
        "axes": axis_records(assignment),
        "overall": overall_record(assignment),
        "notes": assignment.notes,
        "devices": devices,
    }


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
