"""Checking a placement from anywhere against the rules of TPUReplicate."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from tpuctl.core.hardware.capture import StatedType
from tpuctl.core.hardware.slices import Device
from tpuctl.core.hardware.topology import in_bounds
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.placement.formats.claims import Claim, Entry, Violation
from tpuctl.core.placement.formats.readers import read_claim
from tpuctl.core.placement.mesh import make_mesh
from tpuctl.core.placement.model import Assignment, topology_notes
from tpuctl.core.placement.verify.signature import Signature, read_signature


@dataclass(frozen=True)
class Report:
    """`assignment` is there when the file places every core and breaks no placement rule."""

    kind: str
    replicas: int
    cores_per_replica: int
    violations: tuple[Violation, ...]
    assignment: Assignment | None
    signature: Signature | None
    notes: tuple[str, ...]

    @property
    def valid(self) -> bool:
        return not self.violations


def verify_file(file: InputFile, stated: StatedType, weights: Mapping[str, float]) -> Report:
    claim, signed = read_claim(file, stated)
    mesh = make_mesh(claim.names, claim.sizes, weights)
    violations = list(claim.violations)
    if mesh.replicas == 0 and claim.kind != "tpu-replicate-metadata":
        violations.append(Violation("replicas", "there are 0 replicas; at least 1 is needed"))
    if mesh.cores_per_replica == 0:
        violations.append(Violation("cores", "a replica has 0 cores; at least 1 is needed"))
    devices = _check_entries(claim, violations)
    violations += _uneven_tasks(claim)
    notes = (*claim.notes, *(topology_notes(claim.slices[0]) if claim.slices else ()))
    assignment = (
        Assignment(claim.slices, mesh, tuple(devices), claim.kind, notes) if devices and not violations else None
    )
    signature = None
    if signed:
        signature, conflicts = read_signature(signed, mesh.replicas)
        violations += conflicts
    return Report(claim.kind, mesh.replicas, mesh.cores_per_replica, tuple(violations), assignment, signature, notes)


def _check_entries(claim: Claim, violations: list[Violation]) -> list[Device]:
    cores = math.prod(claim.sizes[1:])
    by_id = {device.id: device for part in claim.slices[:1] for device in part.devices}
    first_use: dict[Hashable, int] = {}
    devices = []
    for entry in claim.entries:
        found = _locate(entry, claim, by_id)
        if isinstance(found, Device):
            devices.append(found)
            problems = list(_mismatches(entry, found))
            for name in (f"device {found.id}", f"ordinal {found.ordinal} of host {found.host}"):
                if (first := first_use.setdefault((found.slice, name), entry.place)) != entry.place:
                    user = f"replica {first // cores}, logical core {first % cores}"
                    problems.append(("duplicate", f"{name}, at {found.position}, is already used by {user}"))
                    break
        else:
            problems = [found]
        violations += [Violation(rule, message, *divmod(entry.place, cores)) for rule, message in problems]
    return devices


def _locate(entry: Entry, claim: Claim, by_id: Mapping[int, Device]) -> Device | tuple[str, str]:
    """The entry's device, or the rule that it breaks and how."""
    if not 0 <= entry.slice < len(claim.slices):
        return "bounds", f"there is no slice {entry.slice}"
    part = claim.slices[entry.slice]
    if entry.position is None:
        assert entry.id is not None
        return by_id.get(entry.id) or ("bounds", f"there is no device {entry.id}: ids run from 0 to {len(by_id) - 1}")
    if not in_bounds(entry.position, part.bounds):
        return "bounds", f"{entry.position} is outside the mesh of {part.bounds}"
    return part.at.get(entry.position) or ("missing", f"there is no device at {entry.position}")


def _mismatches(entry: Entry, device: Device) -> Iterator[tuple[str, str]]:
    job = re.match(r"/job:([^/]+)", entry.tpu_device or entry.host_device or "")
    job_name = job[1] if job else "worker"
    for noun, claimed, actual in (
        ("id", entry.id, device.id),
        ("host", entry.host, device.host),
        ("ordinal", entry.ordinal, device.ordinal),
        ("tpu_device", entry.tpu_device, device.tpu_device(job_name)),
        ("host_device", entry.host_device, device.host_device(job_name)),
    ):
        if isinstance(claimed, int) and claimed < 0:
            yield "bounds", f"the {noun} is {claimed}, which is negative"
        elif claimed is not None and str(claimed).lower() != str(actual).lower():
            yield "mismatch", f"the device at {device.position} has the {noun} {actual}, not {claimed}"


def _uneven_tasks(claim: Claim) -> Iterator[Violation]:
    """Only a file that lists every device of a slice shows how many each task has."""
    for part in claim.slices:
        counts = sorted({len(devices) for devices in part.hosts.values()})
        if len(counts) > 1 and not part.has_holes:
            yield Violation("tasks", f"not every task has the same number of devices: from {counts[0]} to {counts[-1]}")
