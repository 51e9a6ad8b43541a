"""A diagnosis: what each worker says about itself through scripts/probe.sh, and the checks that compare that."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from tpuctl.core.base.arguments import age_text
from tpuctl.core.base.errors import counted
from tpuctl.core.base.frozen import FrozenDict
from tpuctl.core.cluster.model import Tpu, is_healthy
from tpuctl.core.hardware.generations import generation_of_function
from tpuctl.core.jobs.model import Job
from tpuctl.core.jobs.ranks import ranks_text
from tpuctl.core.ssh.shell import Answer

PACKAGES = ("python", "jax", "jaxlib", "libtpu")
_LONGEST_COMMAND = 200
# A row of `df -P`: the total, what is used, what is left, the share that is used, and the mount point.
_DISK_ROW = r".*? +\d+ +\d+ +(\d+) +(\d+)% +(/.*)"
# A fault hangs or breaks a job, a warning may, and a note only explains.
Severity = Literal["fault", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("fault", "warning", "note")
_LOCK_FILE = "/tmp/libtpu_lockfile"
_NEARLY_FULL_PERCENT, _FULL_PERCENT = 90, 95
_PLENTY_BYTES, _ENOUGH_BYTES = 20 * 10**9, 10**9
_HOLDERS_NAMED = 4


class ChipHolder(NamedTuple):
    """A process that has a chip open. `job` is the id of the job of ours that started it."""

    pid: int
    user: str
    age_seconds: int
    command: str
    job: str | None


class DiskUsage(NamedTuple):
    mount: str
    free_bytes: int
    used_percent: int
    inodes_used_percent: int | None


class WorkerFacts(NamedTuple):
    """`lock_owner` is there only if the lock file is another user's."""

    chips: int  # on the PCI bus
    usable_chips: int  # with a device file too
    holders: tuple[ChipHolder, ...]
    sees_all_processes: bool
    lock_owner: str | None
    can_write_lock: bool
    versions: Mapping[str, str | None]
    disks: tuple[DiskUsage, ...]


class Finding(NamedTuple):
    check: str
    severity: Severity
    problem: str
    advice: str

    @property
    def message(self) -> str:
        return f"{self.problem.rstrip('.')}. {self.advice}"


class WorkerReport(NamedTuple):
    """One worker. It has no `facts` if it did not answer, and no `expected_chips` if its type is not known."""

    rank: int
    name: str
    address: str
    expected_chips: int | None
    is_reachable: bool = False
    facts: WorkerFacts | None = None
    running_jobs: tuple[Job, ...] = ()
    findings: tuple[Finding, ...] = ()


class Diagnosis(NamedTuple):
    """`findings` are those that are about no one worker."""

    workers: tuple[WorkerReport, ...]
    findings: tuple[Finding, ...]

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


def read_facts(answer: Answer) -> WorkerFacts:
    kinds = Counter(generation_of_function(*text.partition(" ")[::2]) for text in answer.texts("function"))
    generation = next((kind for kind, _ in kinds.most_common() if kind), None)
    chips = usable = 0
    if generation:
        files = sum(file.startswith("/dev/vfio/") == generation.vfio for file in answer.texts("device"))
        chips = kinds[generation] // generation.pci_functions
        usable = min(chips, files // generation.pci_functions)
    access, _, lock_owner = "".join(answer.texts("lock")).partition(" ")
    versions = dict(text.partition(" ")[::2] for text in answer.texts("version"))
    versions.setdefault("libtpu", versions.get("libtpu-nightly", ""))
    return WorkerFacts(
        chips=chips,
        usable_chips=usable,
        holders=tuple(filter(None, map(_holder, answer.texts("holder")))),
        sees_all_processes=not answer.texts("unprivileged"),
        lock_owner=lock_owner or None,
        can_write_lock=access != "closed",
        versions=FrozenDict((name, versions.get(name) or None) for name in PACKAGES),
        disks=_disks(answer),
    )


def _holder(text: str) -> ChipHolder | None:
    match = re.fullmatch(r"(\d+) (?:-|TPUCTL_JOB_MARK=([\w-]+)\S*) +(\S+) +(\d+) +(.*)", text)
    return match and ChipHolder(int(match[1]), match[3], int(match[4]), match[5][:_LONGEST_COMMAND], match[2])


def _disks(answer: Answer) -> tuple[DiskUsage, ...]:
    blocks, inodes = (
        {row[3]: row for text in answer.texts(kind) if (row := re.fullmatch(_DISK_ROW, text))}
        for kind in ("disk-k", "disk-i")
    )
    return tuple(
        DiskUsage(mount, int(row[1]) * 1024, int(row[2]), int(inodes[mount][2]) if mount in inodes else None)
        for mount, row in blocks.items()
    )


Answered = Sequence[tuple[WorkerReport, WorkerFacts]]


def examine(reports: Sequence[WorkerReport], slices: Sequence[Tpu]) -> Diagnosis:
    """The reports with their findings, and with what the API says of the `slices`."""
    answered = [(report, report.facts) for report in reports if report.facts]
    found: dict[int | None, list[Finding]] = defaultdict(list)  # by rank
    for rank, finding in (each for tpu in slices for each in _from_api(tpu)):
        found[rank].append(finding)
    for report, facts in answered:
        found[report.rank] += [*_chips(report, facts), *_lock(facts), *filter(None, map(_disk, facts.disks))]
    for report, finding in (*_jobs(answered), *_holders(answered), *_versions(answered)):
        found[report.rank].append(finding)
    if not all(facts.sees_all_processes for _, facts in answered):
        found[None].append(
            Finding("holders", "note", "other users' processes cannot be seen", "Seeing them takes sudo.")
        )
    workers = (report._replace(findings=(*report.findings, *found[report.rank])) for report in reports)
    return Diagnosis(tuple(workers), tuple(found[None]))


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


def _lock(facts: WorkerFacts) -> Iterator[Finding]:
    if facts.lock_owner:
        severity: Severity = "warning" if facts.can_write_lock else "fault"
        shut_out = "other users" if facts.can_write_lock else "you"
        problem = f"{_LOCK_FILE} belongs to {facts.lock_owner}, so libtpu may not start for {shut_out}"
        yield Finding("lock", severity, problem, f"Once nothing holds the chips, run `sudo rm {_LOCK_FILE}` there.")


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
    for job in dict.fromkeys(job for report, _ in answered for job in report.running_jobs):
        ranks = [report.rank for report, _ in answered if job in report.running_jobs]
        problem = f"job {job.id} is not running here, but is on {ranks_text(ranks)}, which may be waiting for this one"
        advice = f"`tpuctl logs NAME --job {job.id}` may say why. "
        advice += f"End it with `tpuctl cancel NAME --job {job.id}`, and start it on every worker."
        for report, _ in answered:
            if job not in report.running_jobs:
                yield report, Finding("job", "fault", problem, advice)


def _holders(answered: Answered) -> Iterator[tuple[WorkerReport, Finding]]:
    """Chips that are held everywhere are a job at work. Held on some workers only, they are a job that waits.

    The smaller side is reported: a rank that died among many that wait, or one process that an earlier job left.
    """
    busy = [report.rank for report, facts in answered if facts.holders]
    idle = [report.rank for report, facts in answered if not facts.holders]
    for report, facts in answered:
        if facts.holders:
            problem = f"its chips are held by {_named(facts.holders)}"
            running = {job.id for job in report.running_jobs}
            stray = " ".join(str(holder.pid) for holder in facts.holders if holder.job not in running)
            advice = f"A new job cannot have them. If that is left over, run `kill {stray}` there."
            if not stray:
                advice = f"That is job {facts.holders[0].job}, which `tpuctl cancel NAME` ends."
            if len(busy) <= len(idle):
                yield report, Finding("holders", "fault", f"{problem}, but are free on {ranks_text(idle)}", advice)
            else:
                yield report, Finding("holders", "note", problem, advice)
        elif len(idle) < len(busy):
            problem = f"its chips are free, but are held on {ranks_text(busy)}, which may be waiting for this one"
            yield report, Finding("holders", "fault", problem, "End the job there, and start it on every worker.")


def _named(holders: Sequence[ChipHolder]) -> str:
    named = [f"pid {each.pid} ({each.user}, {age_text(each.age_seconds)}: {each.command})" for each in holders]
    if len(named) > _HOLDERS_NAMED:
        named[_HOLDERS_NAMED:] = [f"and {len(named) - _HOLDERS_NAMED} more"]
    return ", ".join(named)


def _versions(answered: Answered) -> Iterator[tuple[WorkerReport, Finding]]:
    """The commonest version counts as the right one, and in a tie that of the lowest rank."""
    for name in PACKAGES:
        compared = [(report, facts) for report, facts in answered if name == "python" or facts.versions["python"]]
        for usual, count in Counter(facts.versions[name] for _, facts in compared).most_common(1):
            for report, facts in compared:
                if facts.versions[name] != usual:
                    here, there = facts.versions[name] or "missing", usual or "missing"
                    problem = f"{name} is {here} here, but {there} on {counted(count, 'other worker')}"
                    advice = "Install the same version on all, as a script for `tpuctl run --setup` can."
                    yield report, Finding("versions", "fault", problem, advice)
