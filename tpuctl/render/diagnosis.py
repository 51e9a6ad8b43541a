"""A diagnosis, as a table or a document. Both have the workers with most faults first."""

from collections.abc import Iterator, Sequence
from typing import Any

from tpuctl.core.base.arguments import age_text
from tpuctl.core.inputs import SCHEMA
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.doctor import SEVERITIES, WHY_UNCHECKED, Diagnosis, Finding, WorkerReport
from tpuctl.core.ssh.facts import PACKAGES, ChipHolder
from tpuctl.render.colours import BAD, GOOD, QUIET, UNSETTLED, Styled, styled
from tpuctl.render.flags import with_flags
from tpuctl.render.screen import Screen
from tpuctl.render.tables import padded_table
from tpuctl.render.text import lines, printable

_HEADINGS = ("rank", "name", "verdict", "chips", "held_by", "job", *PACKAGES, "disk")
_STYLES = {"unreachable": BAD, "fault": BAD, "warning": UNSETTLED, "unknown": UNSETTLED, "note": QUIET, "ok": GOOD}


def table(diagnosis: Diagnosis, screen: Screen) -> str:
    rows = padded_table(_HEADINGS, map(_row, diagnosis.worst_first), screen, fold_first=("job", "held_by"))
    findings = lines([*_finding_lines(diagnosis, screen), *_unchecked_lines(diagnosis)])
    return f"{rows}\n{findings}" if findings else rows


def document(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "healthy": not diagnosis.faults,
        "findings": [_finding_record(finding) for finding in diagnosis.findings],
        "unchecked": list(diagnosis.unchecked),
        "workers": [_record(report) for report in diagnosis.worst_first],
    }


def _row(report: WorkerReport) -> list[object]:
    found = {finding.severity for finding in report.findings}
    verdict = next((each for each in ("fault", "warning") if each in found), "unknown" if report.unchecked else "ok")
    verdict = verdict if report.is_reachable else "unreachable"
    row: list[object] = [report.rank, report.name, Styled(verdict, _STYLES[verdict])]
    if not (facts := report.facts):
        return row + [None] * (len(_HEADINGS) - len(row))
    fullest = max((disk.used_percent for disk in facts.disks), default=None)
    return [
        *row,
        f"{facts.usable_chips}/{report.expected_chips or '?'}",
        _holders_cell(facts.holders),
        ",".join(job.id for job in report.running_jobs) or None,
        *(facts.versions[name] for name in PACKAGES),
        None if fullest is None else f"{fullest}%",
    ]


def _holders_cell(holders: Sequence[ChipHolder]) -> str | None:
    if not holders:
        return None
    first, *others = holders
    return f"{first.pid} {first.user} {age_text(first.age_seconds)}{f' +{len(others)}' if others else ''}"


def _finding_lines(diagnosis: Diagnosis, screen: Screen) -> Iterator[str]:
    """The gravest first. A finding that several workers have stands once."""
    ranks_by_finding: dict[Finding, list[int]] = {finding: [] for finding in diagnosis.findings}
    for report in diagnosis.worst_first:
        for finding in report.findings:
            ranks_by_finding.setdefault(finding, []).append(report.rank)
    for finding, ranks in sorted(ranks_by_finding.items(), key=lambda item: SEVERITIES.index(item[0].severity)):
        label = f"{finding.severity}{f' on {ranks_text(ranks)}' if ranks else ''}:"
        yield f"{styled(label, _STYLES[finding.severity], screen.colour)} {printable(with_flags(finding.message))}"


def _unchecked_lines(diagnosis: Diagnosis) -> Iterator[str]:
    for check, reason in WHY_UNCHECKED.items():
        ranks = [report.rank for report in diagnosis.workers if check in report.unchecked]
        if ranks or check in diagnosis.unchecked:
            yield f"not checked{f' on {ranks_text(ranks)}' if ranks else ''}: {check}, since {reason}."


def _record(report: WorkerReport) -> dict[str, Any]:
    facts = report.facts
    return {
        "rank": report.rank,
        "reachable": report.is_reachable,
        "findings": [_finding_record(finding) for finding in report.findings],
        "name": report.name,
        "address": report.address,
        "chips": facts.usable_chips if facts else None,
        "expected_chips": report.expected_chips,
        "holders": [holder._asdict() for holder in facts.holders] if facts else [],
        "jobs": [job.id for job in report.running_jobs],
        "versions": dict(facts.versions) if facts else dict.fromkeys(PACKAGES),
        "disks": [disk._asdict() for disk in facts.disks] if facts else [],
        "unchecked": list(report.unchecked),
    }


def _finding_record(finding: Finding) -> dict[str, str]:
    return {"check": finding.check, "severity": finding.severity, "message": with_flags(finding.message)}
