"""The checks: some look at one worker, and some compare them all. None does more than read the facts."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tpuctl.core.durations import age_text
from tpuctl.core.errors import counted
from tpuctl.core.remote.doctor.facts import PACKAGES, Disk, Facts, Holder
from tpuctl.core.remote.doctor.model import Finding, Patient, Severity
from tpuctl.core.remote.ranks import ranks_text

_LOCK_FILE = "/tmp/libtpu_lockfile"
_NEARLY_FULL_PERCENT, _FULL_PERCENT = 90, 95
_PLENTY_BYTES, _ENOUGH_BYTES = 20 * 10**9, 10**9
_HOLDERS_NAMED = 4

Answered = Sequence[tuple[Patient, Facts]]


def examine(patients: Sequence[Patient]) -> list[Finding]:
    """Adds to the findings of each, and returns those that are about them all."""
    answered = [(patient, patient.facts) for patient in patients if patient.facts]
    for patient, facts in answered:
        patient.findings += [*_chips(patient, facts), *_lock(facts), *filter(None, map(_disk, facts.disks))]
    for check in (_jobs, _holders, _versions):
        for patient, finding in check(answered):
            patient.findings.append(finding)
    if all(facts.sees_all_processes for _, facts in answered):
        return []
    return [Finding("holders", "note", "other users' processes cannot be seen", "Seeing them takes sudo.")]


def _chips(patient: Patient, facts: Facts) -> Iterator[Finding]:
    expected = patient.expected_chips
    if expected is not None and facts.chips != expected:
        problem = f"it has {counted(facts.chips, 'chip')}, and should have {expected}"
        yield Finding("chips", "fault", problem, "Reboot the worker; if that does not help, recreate the TPU.")
    elif facts.usable_chips < facts.chips:
        problem = f"only {facts.usable_chips} of its {facts.chips} chips have a device file"
        yield Finding("chips", "fault", problem, "The driver has not taken them: reboot the worker.")


def _lock(facts: Facts) -> Iterator[Finding]:
    if facts.lock_owner:
        severity: Severity = "warning" if facts.can_write_lock else "fault"
        shut_out = "other users" if facts.can_write_lock else "you"
        problem = f"{_LOCK_FILE} belongs to {facts.lock_owner}, so libtpu may not start for {shut_out}"
        yield Finding("lock", severity, problem, f"Once nothing holds the chips, run `sudo rm {_LOCK_FILE}` there.")


def _disk(disk: Disk) -> Finding | None:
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


def _jobs(answered: Answered) -> Iterator[tuple[Patient, Finding]]:
    """The workers that lack a job are the odd ones, since the others are waiting for them."""
    for job in dict.fromkeys(job for patient, _ in answered for job in patient.running_jobs):
        ranks = [patient.machine.rank for patient, _ in answered if job in patient.running_jobs]
        problem = f"job {job.id} is not running here, but is on {ranks_text(ranks)}, which may be waiting for this one"
        advice = f"End it with `tpuctl cancel NAME --job {job.id}`, and start it on every worker."
        if job.is_detached:
            advice = f"`tpuctl logs NAME --job {job.id}` may say why. {advice}"
        for patient, _ in answered:
            if job not in patient.running_jobs:
                yield patient, Finding("job", "fault", problem, advice)


def _holders(answered: Answered) -> Iterator[tuple[Patient, Finding]]:
    """Chips that are held everywhere are a job at work. Held on some workers only, they are a job that waits.

    The smaller side is the odd one: a rank that died among many that wait, or one process that an earlier job left.
    """
    busy = [patient.machine.rank for patient, facts in answered if facts.holders]
    idle = [patient.machine.rank for patient, facts in answered if not facts.holders]
    for patient, facts in answered:
        if facts.holders:
            problem = f"its chips are held by {_named(facts.holders)}"
            running = {job.id for job in patient.running_jobs}
            stray = " ".join(str(holder.pid) for holder in facts.holders if holder.job not in running)
            advice = f"A new job cannot have them. If that is left over, run `kill {stray}` there."
            if not stray:
                advice = f"That is job {facts.holders[0].job}, which `tpuctl cancel NAME` ends."
            if len(busy) <= len(idle):
                yield patient, Finding("holders", "fault", f"{problem}, but are free on {ranks_text(idle)}", advice)
            else:
                yield patient, Finding("holders", "note", problem, advice)
        elif len(idle) < len(busy):
            problem = f"its chips are free, but are held on {ranks_text(busy)}, which may be waiting for this one"
            yield patient, Finding("holders", "fault", problem, "End the job there, and start it on every worker.")


def _named(holders: Sequence[Holder]) -> str:
    named = [f"pid {each.pid} ({each.user}, {age_text(each.age_seconds)}: {each.command})" for each in holders]
    if len(named) > _HOLDERS_NAMED:
        named[_HOLDERS_NAMED:] = [f"and {len(named) - _HOLDERS_NAMED} more"]
    return ", ".join(named)


def _versions(answered: Answered) -> Iterator[tuple[Patient, Finding]]:
    """The commonest version counts as the right one, and in a tie that of the lowest rank."""
    for name in PACKAGES:
        compared = [(patient, facts) for patient, facts in answered if name == "python" or facts.versions["python"]]
        for usual, count in Counter(facts.versions[name] for _, facts in compared).most_common(1):
            for patient, facts in compared:
                if facts.versions[name] != usual:
                    here, there = facts.versions[name] or "missing", usual or "missing"
                    problem = f"{name} is {here} here, but {there} on {counted(count, 'other worker')}"
                    advice = "Install the same version on all, as a script for `tpuctl run --setup` can."
                    yield patient, Finding("versions", "fault", problem, advice)
