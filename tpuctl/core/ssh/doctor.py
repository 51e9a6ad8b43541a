"""A diagnosis: the checks that compare what the workers say about themselves."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tpuctl.core.base.arguments import age_text
from tpuctl.core.base.errors import command, counted
from tpuctl.core.cluster.model import Tpu, is_healthy
from tpuctl.core.files.entries import some_of
from tpuctl.core.jobs.model import Job
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.facts import PACKAGES, ChipHolder, DiskUsage, WorkerFacts

# A fault hangs or breaks a job, a warning may, and a note only explains.
Severity = Literal["fault", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("fault", "warning", "note")
_LOCK_FILE, _LOG_FOLDER = "/tmp/libtpu_lockfile", "/tmp/tpu_logs"
_ENOUGH_LOCKED_BYTES, _LINUXS_LOCKED_BYTES = 1 << 30, 8 << 20
WHY_UNCHECKED = {
    "chips": "nothing says how many the TPU should have",
    "coordinator": "the worker gave no answer",
    "disk": "df gave no answer",
    "health": "there is no API to ask",
    "holders": "other users' processes are seen only with sudo",
    "versions": "Python gave no answer, or is older than 3.8",
}
_NEARLY_FULL_PERCENT, _FULL_PERCENT = 90, 95
_PLENTY_BYTES, _ENOUGH_BYTES = 20 * 10**9, 10**9
_HOLDERS_NAMED = 4


class Finding(NamedTuple):
    check: str
    severity: Severity
    problem: str
    advice: str

    @property
    def message(self) -> str:
        return f"{self.problem.rstrip('.')}. {self.advice}"


class WorkerReport(NamedTuple):
    """One worker. It has no `facts` if it did not answer, and no `expected_chips` if its type is not known.

    `unchecked` are the checks that could not be made on it.
    """

    rank: int
    name: str
    address: str
    expected_chips: int | None
    is_reachable: bool = False
    facts: WorkerFacts | None = None
    running_jobs: tuple[Job, ...] = ()
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[str, ...] = ()


class Diagnosis(NamedTuple):
    """`findings` and `unchecked` are those that are about no one worker."""

    workers: tuple[WorkerReport, ...]
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...] = ()

    @property
    def faults(self) -> int:
        findings = (*self.findings, *(finding for report in self.workers for finding in report.findings))
        return sum(finding.severity == "fault" for finding in findings)

    @property
    def worst_first(self) -> list[WorkerReport]:
        return sorted(self.workers, key=lambda report: (_health(report.findings), report.rank))


def _health(findings: Iterable[Finding]) -> list[int]:
    """Lowest for the most faults, and then for the most warnings."""
    severities = [finding.severity for finding in findings]
    return [-severities.count(severity) for severity in ("fault", "warning")]


Answered = Sequence[tuple[WorkerReport, WorkerFacts]]


def examine(reports: Sequence[WorkerReport], slices: Sequence[Tpu]) -> Diagnosis:
    """The reports with their findings, and with what the API says of the `slices`."""
    answered = [(report, report.facts) for report in reports if report.facts]
    found: dict[int | None, list[Finding]] = defaultdict(list)  # by rank
    for rank, finding in (each for tpu in slices for each in _from_api(tpu)):
        found[rank].append(finding)
    for report, facts in answered:
        found[report.rank] += [*_chips(report, facts), *_other_users(facts), *_locked_memory(facts)]
        found[report.rank] += [*_python(facts), *filter(None, map(_disk, facts.disks))]
    for report, finding in (*_jobs(answered), *_holders(answered), *_versions(answered)):
        found[report.rank].append(finding)
    if not all(facts.sees_all_processes for _, facts in answered):
        found[None].append(
            Finding("holders", "note", "other users' processes cannot be seen", "Seeing them takes sudo.")
        )
    workers = (
        report._replace(findings=(*report.findings, *found[report.rank]), unchecked=_unchecked(report))
        for report in reports
    )
    return Diagnosis(tuple(workers), tuple(found[None]))


def _unchecked(report: WorkerReport) -> tuple[str, ...]:
    if not (facts := report.facts):
        return ()
    was_made = {
        "chips": report.expected_chips is not None,
        "holders": facts.sees_all_processes,
        "versions": facts.versions["python"] or facts.missing_python,
        "disk": facts.disks,
    }
    return (*report.unchecked, *(check for check, evidence in was_made.items() if not evidence))


def _from_api(tpu: Tpu) -> Iterator[tuple[int | None, Finding]]:
    """Each with the rank that it is about, if a symptom names one."""
    if not is_healthy(tpu.health):
        advice = "Maintenance passes by itself; for anything else that lasts, recreate the TPU."
        yield None, Finding("health", "fault", f"the API says that {tpu.title} is {tpu.health}", advice)
    if tpu.maintenance:
        problem = f"{tpu.title} has maintenance coming ({tpu.maintenance})"
        yield None, Finding("health", "warning", problem, "It will end any job, so save checkpoints.")
    # Symptoms stay listed after a TPU has recovered.
    severity: Severity = "warning" if is_healthy(tpu.health) else "fault"
    advice = "See /tmp/tpu_logs and `sudo dmesg` on the worker, and start the job again."
    for symptom, worker in itertools.zip_longest(tpu.symptoms, tpu.symptom_workers):
        rank = tpu.workers[worker].rank if worker is not None and worker < len(tpu.workers) else None
        yield rank, Finding("symptoms", severity, f"the API reports for {tpu.title}: {symptom}", advice)


def _chips(report: WorkerReport, facts: WorkerFacts) -> Iterator[Finding]:
    expected = report.expected_chips
    if expected is not None and facts.chips != expected:
        problem = f"it has {counted(facts.chips, 'chip')}, and should have {expected}"
        yield Finding("chips", "fault", problem, "Reboot the worker; if that does not help, recreate the TPU.")
    elif facts.usable_chips < facts.chips:
        problem = f"only {facts.usable_chips} of its {facts.chips} chips have a device file"
        yield Finding("chips", "fault", problem, "The driver has not taken them: reboot the worker.")


def _other_users(facts: WorkerFacts) -> Iterator[Finding]:
    remove = f"Once nothing holds the chips, run `sudo rm {_LOCK_FILE}` there."
    share = f"Run `sudo chmod -R a+rwX {_LOG_FOLDER}` there."
    for check, path, owner, can_write, effect, advice in (
        ("lock", _LOCK_FILE, facts.lock_owner, facts.can_write_lock, "may not start", remove),
        ("logs", _LOG_FOLDER, facts.logs_owner, facts.can_write_logs, "cannot write its logs", share),
    ):
        if owner:
            problem = f"{path} belongs to {owner}, so libtpu {effect} for {'other users' if can_write else 'you'}"
            yield Finding(check, "warning" if can_write else "fault", problem, advice)


def _locked_memory(facts: WorkerFacts) -> Iterator[Finding]:
    """Root is not bound by the limit, and hears of it only if it has been set below Linux's own default."""
    limit, is_bound = facts.locked_memory_bytes, facts.is_bound_by_limits
    if limit is not None and limit < (_ENOUGH_LOCKED_BYTES if is_bound else _LINUXS_LOCKED_BYTES):
        problem = f"the limit on locked memory is {limit >> 10:,} KiB, which is too low for chips that use VFIO"
        advice = (
            "Put `* - memlock unlimited` in /etc/security/limits.conf with `setup`, after which tpuctl logs in anew."
        )
        yield Finding("memlock", "fault" if is_bound else "warning", problem, advice)


def _python(facts: WorkerFacts) -> Iterator[Finding]:
    if facts.missing_python is not None:
        advice = "Install it, or give `python` its path from the worker's home."
        yield Finding("python", "fault", f"the interpreter {facts.missing_python} was not found", advice)


def _disk(disk: DiskUsage) -> Finding | None:
    """A share alone misleads: a large disk has much room at 95%, and a small one has little when it is empty."""
    advice = "Make room; /tmp/tpu_logs and /var/log are the usual causes."
    problem = f"the disk at {disk.mount} is {disk.used_percent}% full, with {disk.free_bytes / 1e9:.1f} GB free"
    if disk.used_percent >= _FULL_PERCENT and disk.free_bytes < _ENOUGH_BYTES:
        return Finding("disk", "fault", problem, advice)
    if disk.inodes_used_percent == 100:
        return Finding("disk", "fault", f"the disk at {disk.mount} has no inodes left", "Delete some small files.")
    if disk.used_percent >= _NEARLY_FULL_PERCENT and disk.free_bytes < _PLENTY_BYTES:
        return Finding("disk", "warning", problem, advice)
    return None


def _jobs(answered: Answered) -> Iterator[tuple[WorkerReport, Finding]]:
    """The workers that lack a job are reported, since the others are waiting for them."""
    for job in dict.fromkeys(job for report, _ in answered for job in report.running_jobs if not job.is_independent):
        ranks = [report.rank for report, _ in answered if job in report.running_jobs]
        problem = f"job {job.id} is not running here, but is on {ranks_text(ranks)}, which may be waiting for this one"
        advice = f"{job.command_for('logs')} may say why. "
        advice += f"End it with {job.command_for('cancel')}, and start it on every worker."
        for report, _ in answered:
            if job not in report.running_jobs:
                yield report, Finding("job", "fault", problem, advice)


def _holders(answered: Answered) -> Iterator[tuple[WorkerReport, Finding]]:
    """Chips that are held everywhere are a job at work. Held on some workers only, they are a job that waits.

    The smaller side is reported: a rank that died among many that wait, or one process that an earlier job left.
    """
    busy = [report.rank for report, facts in answered if facts.holders]
    idle = [report.rank for report, facts in answered if not facts.holders]
    if any(job.is_independent for report, _ in answered for job in report.running_jobs):
        idle = []  # no host waits for another
    for report, facts in answered:
        if facts.holders:
            problem = f"its chips are held by {_named(facts.holders)}"
            running = {job.id for job in report.running_jobs}
            stray = " ".join(str(holder.pid) for holder in facts.holders if holder.job not in running)
            advice = f"A new job cannot have them. If that is left over, run `kill {stray}` there."
            if not stray:
                job_id = facts.holders[0].job
                advice = f"That is job {job_id}, which {command('tpuctl', 'cancel', 'NAME', '--job', job_id)} ends."
            if len(busy) <= len(idle):
                yield report, Finding("holders", "fault", f"{problem}, but are free on {ranks_text(idle)}", advice)
            else:
                yield report, Finding("holders", "note", problem, advice)
        elif 0 < len(idle) < len(busy):
            problem = f"its chips are free, but are held on {ranks_text(busy)}, which may be waiting for this one"
            yield report, Finding("holders", "fault", problem, "End the job there, and start it on every worker.")


def _named(holders: Sequence[ChipHolder]) -> str:
    named = [f"pid {each.pid} ({each.user}, {age_text(each.age_seconds)}: {each.command})" for each in holders]
    return some_of(named, _HOLDERS_NAMED)


def _versions(answered: Answered) -> Iterator[tuple[WorkerReport, Finding]]:
    """The commonest version counts as the right one, and in a tie that of the lowest rank."""
    for name in PACKAGES:
        asked = [(report, facts) for report, facts in answered if facts.missing_python is None]
        compared = [(report, facts) for report, facts in asked if name == "python" or facts.versions["python"]]
        for usual, count in Counter(facts.versions[name] for _, facts in compared).most_common(1):
            for report, facts in compared:
                if facts.versions[name] != usual:
                    here, there = facts.versions[name] or "missing", usual or "missing"
                    problem = f"{name} is {here} here, but {there} on {counted(count, 'other worker')}"
                    advice = "Install the same version on all, as a job's setup script can: see `tpuctl run --help`."
                    yield report, Finding("versions", "fault", problem, advice)
