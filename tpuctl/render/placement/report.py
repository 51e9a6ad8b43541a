"""The report of `verify`, as a table or a document."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from tpuctl.core.base.errors import counted
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.placement.formats.saved.writer import axis_records, host_fit_field, overall_record, slice_record
from tpuctl.core.placement.verify.rules import CostCheck, Report
from tpuctl.core.placement.verify.signature import Signature, Tensor, tensor_shape_text
from tpuctl.render.colours import BAD, GOOD, styled
from tpuctl.render.flags import with_flags
from tpuctl.render.placement.step import program_field
from tpuctl.render.placement.summary import cost_tables, summary
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines, printable


def table(report: Report, screen: Screen) -> str:
    verdict = styled("valid", GOOD, screen.colour) if report.valid else styled("invalid", BAD, screen.colour)
    size = f"{counted(report.replicas, 'replica')} of {counted(report.cores_per_replica, 'core')}"
    if report.assignment and not report.assignment.mesh.is_replica_form:
        size = f"the mesh {printable(report.assignment.mesh.brief)}"
    broken = "" if report.valid else f", {counted(len(report.violations), 'violation')}"
    parts = [f"{verdict}: {report.kind}, {size}{broken}\n"]
    if report.assignment:
        parts[0] += f"{summary(report.assignment)}\n"
        parts.append(cost_tables(report.assignment, screen))
    if report.cost_check and report.valid:
        parts.append(f"{report.cost_check}\n")
    if report.violations:
        rows = [(each.rule, each.replica, each.logical_core, each.message) for each in report.violations]
        parts.append(padded_table(("rule", "replica", "logical_core", "problem"), rows, screen))
    if report.signature:
        parts.append(_signature_text(report.signature, screen))
    return "\n".join(parts)


def document(report: Report) -> dict[str, Any]:
    assignment = report.assignment
    return {
        "schema": SCHEMA,
        "valid": report.valid,
        "kind": report.kind,
        "replicas": report.replicas,
        "cores_per_replica": report.cores_per_replica,
        "violations": list(map(asdict, report.violations)),
        "slice": slice_record(assignment) if assignment else None,
        "axes": axis_records(assignment) if assignment else [],
        "overall": overall_record(assignment) if assignment else None,
        **host_fit_field(assignment),
        **({"cost_check": _cost_record(report.cost_check)} if report.cost_check else {}),
        "signature": _signature_record(report.signature) if report.signature else None,
        "notes": [with_flags(note) for note in report.notes],
        **program_field(assignment),
    }


def _names(tensors: Iterable[Tensor]) -> list[str]:
    return [tensor.name if tensor.replica is None else f"{tensor.name}@{tensor.replica}" for tensor in tensors]


def _cost_record(check: CostCheck) -> dict[str, Any]:
    """JSON has no infinity."""
    return asdict(check) | {"ratio": check.ratio if math.isfinite(check.ratio) else None}


def _values(signature: Signature) -> tuple[Tensor, ...]:
    return (*signature.inputs, *signature.shared, *signature.outputs)


def _signature_text(signature: Signature, screen: Screen) -> str:
    rows = [(each.name, each.kind, each.dtype, tensor_shape_text(each.shape)) for each in _values(signature)]
    orders = {f"replica {replica} takes": signature.arguments(replica) for replica in range(signature.replicas)}
    orders |= {"flattened inputs": signature.flattened(), "replicated outputs": signature.replicated_outputs()}
    listed = lines(printable(f"{title}: {', '.join(_names(tensors)) or 'none'}") for title, tensors in orders.items())
    return f"{padded_table(('value', 'kind', 'dtype', 'shape'), rows, screen)}\n{listed}"


def _signature_record(signature: Signature) -> dict[str, Any]:
    values = [
        {"name": each.name, "kind": each.kind, "dtype": each.dtype, "shape": each.shape} for each in _values(signature)
    ]
    return {
        "values": values,
        "arguments": [
            {"replica": replica, "values": _names(signature.arguments(replica))}
            for replica in range(signature.replicas)
        ],
        "flattened_inputs": _names(signature.flattened()),
        "replicated_outputs": _names(signature.replicated_outputs()),
    }
