"""The rules that any placement must keep, and the report of checking a file against them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from tpuctl.core.hardware.slices import Device
from tpuctl.core.hardware.stated import StatedHardware
from tpuctl.core.hardware.topology import in_bounds
from tpuctl.core.inputs.files import InputFile
from tpuctl.core.placement.cost.axes import overall
from tpuctl.core.placement.formats.parsed import ParsedDevice, ParsedPlacement, Violation
from tpuctl.core.placement.formats.readers import parse_placement
from tpuctl.core.placement.formats.replicate import METADATA_KIND
from tpuctl.core.placement.mesh import Mesh, make_mesh
from tpuctl.core.placement.model import Assignment, program_notes, topology_notes
from tpuctl.core.placement.verify.signature import Signature, read_signature

if TYPE_CHECKING:
    from tpuctl.core.placement.program.model import Program


@dataclass(frozen=True)
class CostCheck:
    """A placement's `cost` beside that of tpuctl's `own`. The `measure` is a step's `seconds`, or the mean `gather`."""

    measure: str
    cost: float
    own: float
    at_most: float

    @property
    def ratio(self) -> float:
        if self.own == 0:
            return math.inf if self.cost else 1.0
        return round(self.cost / self.own, 9)  # the later digits are only noise

    def __str__(self) -> str:
        subject = "a step's seconds are" if self.measure == "seconds" else "the mean gather is"
        return (
            f"{subject} {self.cost:.4g}, and {self.own:.4g} in tpuctl's own placement: "
            f"{self.ratio:.4g} times as much, where the limit is {self.at_most:g}"
        )


@dataclass(frozen=True)
class Report:
    """What `verify` found. `assignment` is there when the file places every core and breaks no placement rule."""

    kind: str
    replicas: int
    cores_per_replica: int
    violations: tuple[Violation, ...]
    assignment: Assignment | None
    signature: Signature | None
    notes: tuple[str, ...]
    cost_check: CostCheck | None = None

    @property
    def valid(self) -> bool:
        return not self.violations


class _Problem(NamedTuple):
    """A violation by one device, before it is given its replica and logical core."""

    rule: str
    message: str


def verify_file(
    file: InputFile,
    stated: StatedHardware | None,
    weights: Mapping[str, float],
    program: "Program | None" = None,
    all_to_all: Sequence[str] = (),
) -> Report:
    parsed, signature_field = parse_placement(file, stated)
    mesh = make_mesh(parsed.names, parsed.sizes, weights or parsed.weights, [*all_to_all, *parsed.all_to_all])
    devices, device_violations = _check_devices(parsed)
    violations = [*parsed.violations, *_empty_axes(mesh, parsed.kind), *device_violations, *_uneven_tasks(parsed)]
    notes = (*parsed.notes, *(topology_notes(parsed.slices[0], mesh, program) if parsed.slices else ()))
    assignment = signature = None
    if devices and not violations:
        if program:
            program.check_fits(mesh.size)
        notes += tuple(program_notes(program, mesh, parsed.slices))
        assignment = Assignment(parsed.slices, mesh, tuple(devices), parsed.kind, notes, program)
    elif program:
        notes += (f"{program.name} is not timed, since there is no valid placement of devices",)
    if signature_field:
        signature, conflicts = read_signature(signature_field, mesh.replicas)
        violations += conflicts
    return Report(
        kind=parsed.kind,
        replicas=mesh.replicas,
        cores_per_replica=mesh.cores_per_replica,
        violations=tuple(violations),
        assignment=assignment,
        signature=signature,
        notes=notes,
    )


def with_cost_limit(report: Report, own: Assignment, at_most: float) -> Report:
    assert report.assignment
    cost, own_cost = (
        each.step.seconds if each.step else overall(each.costs).gather for each in (report.assignment, own)
    )
    check = CostCheck("seconds" if own.step else "gather", cost, own_cost, at_most)
    broken = [Violation("cost", str(check))] if check.ratio > at_most else []
    return replace(report, violations=(*report.violations, *broken), cost_check=check)


def _empty_axes(mesh: Mesh, kind: str) -> Iterator[Violation]:
    if mesh.replicas == 0 and kind != METADATA_KIND:
        yield Violation("replicas", "there are 0 replicas; at least 1 is needed")
    if mesh.cores_per_replica == 0:
        yield Violation("cores", "a replica has 0 cores; at least 1 is needed")


def _check_devices(parsed: ParsedPlacement) -> tuple[list[Device], list[Violation]]:
    """The real devices that the file names, and what is wrong with them."""
    cores = math.prod(parsed.sizes[1:])
    by_id = {device.id: device for device in parsed.slices[0].devices} if parsed.slices else {}
    first_uses: dict[tuple[int, str], int] = {}
    devices, violations = [], []
    for entry in parsed.devices:
        found = _find_device(entry, parsed, by_id)
        if isinstance(found, Device):
            devices.append(found)
            problems = [*_mismatches(entry, found), *_second_use(found, entry.flat_index, first_uses, cores)]
        else:
            problems = [found]
        replica, logical_core = divmod(entry.flat_index, cores)
        violations += [Violation(problem.rule, problem.message, replica, logical_core) for problem in problems]
    return devices, violations


def _find_device(entry: ParsedDevice, parsed: ParsedPlacement, by_id: Mapping[int, Device]) -> Device | _Problem:
    if not 0 <= entry.slice < len(parsed.slices):
        return _Problem("bounds", f"there is no slice {entry.slice}")
    if entry.position is None:
        assert entry.id is not None
        if entry.id not in by_id:
            return _Problem("bounds", f"there is no device {entry.id}: ids run from 0 to {len(by_id) - 1}")
        return by_id[entry.id]
    tpu_slice = parsed.slices[entry.slice]
    if not in_bounds(entry.position, tpu_slice.bounds):
        return _Problem("bounds", f"{entry.position} is outside the mesh of {tpu_slice.bounds}")
    return tpu_slice.at.get(entry.position) or _Problem("missing", f"there is no device at {entry.position}")


def _second_use(device: Device, flat_index: int, first_uses: dict[tuple[int, str], int], cores: int) -> list[_Problem]:
    """Note a use in `first_uses`. A capture's devices come from the file, which may repeat either of their names."""
    for name in (f"device {device.id}", f"ordinal {device.ordinal} of host {device.host}"):
        first_use = first_uses.setdefault((device.slice, name), flat_index)
        if first_use != flat_index:
            user = f"replica {first_use // cores}, logical core {first_use % cores}"
            return [_Problem("duplicate", f"{name}, at {device.position}, is already used by {user}")]
    return []


def _mismatches(entry: ParsedDevice, device: Device) -> Iterator[_Problem]:
    job = re.match(r"/job:([^/]+)", entry.tpu_device or entry.host_device or "")
    job_name = job[1] if job else "worker"
    for noun, said, actual in (
        ("id", entry.id, device.id),
        ("host", entry.host, device.host),
        ("ordinal", entry.ordinal, device.ordinal),
        ("tpu_device", entry.tpu_device, device.tpu_device(job_name)),
        ("host_device", entry.host_device, device.host_device(job_name)),
    ):
        if isinstance(said, int) and said < 0:
            yield _Problem("bounds", f"the {noun} is {said}, which is negative")
        elif said is not None and str(said).lower() != str(actual).lower():
            yield _Problem("mismatch", f"the device at {device.position} has the {noun} {actual}, not {said}")


def _uneven_tasks(parsed: ParsedPlacement) -> Iterator[Violation]:
    """Only a file that lists every device of a slice shows how many each task has."""
    for tpu_slice in parsed.slices:
        counts = sorted({len(devices) for devices in tpu_slice.hosts.values()})
        if len(counts) > 1 and not tpu_slice.has_holes:
            yield Violation("tasks", f"not every task has the same number of devices: from {counts[0]} to {counts[-1]}")
