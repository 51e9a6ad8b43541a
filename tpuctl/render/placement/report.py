"""What `verify` found."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from tpuctl.core.errors import counted
from tpuctl.core.placement.verify.rules import Report
from tpuctl.core.placement.verify.signature import Signature, Tensor, tensor_shape_text
from tpuctl.render.documents import SCHEMA
from tpuctl.render.placement.figures import axes_table, axis_records, overall_record, slice_record, summary
from tpuctl.render.text import lines, padded_table, printable, styled


def table(report: Report, colour: bool) -> str:
    verdict = styled("valid", "green", colour) if report.valid else styled("invalid", "bold red", colour)
    size = f"{counted(report.replicas, 'replica')} of {counted(report.cores_per_replica, 'core')}"
    broken = "" if report.valid else f", {counted(len(report.violations), 'violation')}"
    parts = [f"{verdict}: {report.kind}, {size}{broken}\n"]
    if report.assignment:
        parts[0] += f"{summary(report.assignment)}\n"
        parts.append(axes_table(report.assignment, colour))
    if report.violations:
        rows = [(each.rule, each.replica, each.logical_core, each.message) for each in report.violations]
        parts.append(padded_table(("rule", "replica", "logical_core", "problem"), rows, colour))
    if report.signature:
        parts.append(_signature_text(report.signature, colour))
    return "\n".join(parts)


def document(report: Report, colour: bool) -> dict[str, Any]:
    assignment = report.assignment
    return {
        "schema": SCHEMA,
        "valid": report.valid,
        "kind": report.kind,
        "replicas": report.replicas,
        "cores_per_replica": report.cores_per_replica,
        "violations": list(map(asdict, report.violations)),
        "slice": assignment and slice_record(assignment),
        "axes": axis_records(assignment) if assignment else [],
        "overall": assignment and overall_record(assignment),
        "signature": report.signature and _signature_record(report.signature),
        "notes": report.notes,
    }


def _names(tensors: Iterable[Tensor]) -> list[str]:
    return [tensor.name if tensor.replica is None else f"{tensor.name}@{tensor.replica}" for tensor in tensors]


def _values(signature: Signature) -> tuple[Tensor, ...]:
    return (*signature.inputs, *signature.shared, *signature.outputs)


def _signature_text(signature: Signature, colour: bool) -> str:
    rows = [(each.name, each.kind, each.dtype, tensor_shape_text(each.shape)) for each in _values(signature)]
    orders = {f"replica {replica} takes": signature.arguments(replica) for replica in range(signature.replicas)}
    orders |= {"flattened inputs": signature.flattened(), "replicated outputs": signature.replicated_outputs()}
    listed = lines(printable(f"{title}: {', '.join(_names(tensors)) or 'none'}") for title, tensors in orders.items())
    return f"{padded_table(('value', 'kind', 'dtype', 'shape'), rows, colour)}\n{listed}"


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
