"""A diagnosis: what was found on each worker, and about the TPU as a whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tpuctl.core.remote.doctor.facts import Facts
from tpuctl.core.remote.jobs.records import Job
from tpuctl.core.remote.ssh.client import Machine

# A fault hangs or breaks a job, a warning may, and a note only explains.
Severity = Literal["fault", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("fault", "warning", "note")


class Finding(NamedTuple):
    check: str
    severity: Severity
    problem: str
    advice: str

    @property
    def message(self) -> str:
        return f"{self.problem.rstrip('.')}. {self.advice}"


@dataclass
class Patient:
    """One worker. It has no `facts` if it did not answer, and no `expected_chips` if its type is not known."""

    machine: Machine
    expected_chips: int | None
    is_reachable: bool = False
    facts: Facts | None = None
    running_jobs: list[Job] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class Diagnosis(NamedTuple):
    """`findings` are those that are about no one worker."""

    patients: Sequence[Patient]
    findings: Sequence[Finding]

    @property
    def faults(self) -> int:
        findings = (*self.findings, *(finding for patient in self.patients for finding in patient.findings))
        return sum(finding.severity == "fault" for finding in findings)

    @property
    def odd_ones_first(self) -> list[Patient]:
        return sorted(self.patients, key=lambda patient: (_oddness(patient.findings), patient.machine.rank))


def _oddness(findings: Iterable[Finding]) -> list[int]:
    """Lowest for the most faults, and then for the most warnings."""
    severities = [finding.severity for finding in findings]
    return [-severities.count(severity) for severity in ("fault", "warning")]
