"""Diagnosing a TPU: asking every worker for the same facts, and adding what the API says."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tpuctl.core.cluster.model import Tpu, is_healthy
from tpuctl.core.deadline import Deadline
from tpuctl.core.errors import InputError
from tpuctl.core.remote.doctor.checks import examine
from tpuctl.core.remote.doctor.facts import read_facts
from tpuctl.core.remote.doctor.model import Diagnosis, Finding, Patient, Severity
from tpuctl.core.remote.jobs.records import records_by_job, running_ranks
from tpuctl.core.remote.listener import JobListener
from tpuctl.core.remote.ssh.failures import most_telling
from tpuctl.core.usecases.workers.reaching import Pod

_PROBE_SECONDS = 60


def diagnose(pod: Pod, listener: JobListener, python: str = "python3") -> Diagnosis:
    """`python` is the interpreter on the workers whose packages are compared."""
    machines = pod.machines()
    expected = {worker.rank: _chips_per_worker(tpu) for tpu in pod.cluster.slices for worker in tpu.workers}
    patients = {machine.rank: Patient(machine, expected[machine.rank]) for machine in machines}
    with pod.connected(machines, ["probe"], listener, needs_all=False, may_write=False) as (board, (shells, failures)):
        if any(isinstance(failure, InputError) for failure in failures.values()):  # which is no worker's fault
            raise most_telling(failures)
        for shell in shells:
            shell.call(["probe", python.replace("~/", "./", 1) if python.startswith("~/") else python])
        deadline = Deadline(_PROBE_SECONDS)
        while (busy := sum(shell.is_busy for shell in shells)) and not deadline.has_passed:
            listener.progress("checking", len(shells) - busy, len(shells))
            board.turn()
    for rank, failure in failures.items():
        problem = str(failure).replace(str(patients[rank].machine), "it")  # a finding stands under its rank
        patients[rank].findings.append(Finding("reachability", "fault", problem, failure.hint))
    for shell in shells:
        patient = patients[shell.machine.rank]
        patient.is_reachable = True
        if shell.answer.status is None:
            advice = "It may be out of memory, or going down; if that lasts, recreate the TPU."
            patient.findings.append(Finding("reachability", "fault", "it let us in, but did not answer", advice))
        else:
            patient.facts = read_facts(shell.answer)
    for job, records in records_by_job(shells).items():
        for rank in running_ranks(records):
            patients[rank].running_jobs.append(job)
    general = [finding for tpu in pod.cluster.slices for finding in _from_api(tpu, patients)]
    return Diagnosis(list(patients.values()), general + examine(list(patients.values())))


def _chips_per_worker(tpu: Tpu) -> int | None:
    with suppress(InputError):  # the type is not known
        return math.prod(tpu.accelerator().host_block(len(tpu.hosts)))
    return None


def _from_api(tpu: Tpu, patients: Mapping[int, Patient]) -> Iterator[Finding]:
    """Those about the whole slice. A symptom that names a worker goes to that worker."""
    if not is_healthy(tpu.health):
        advice = "Maintenance passes by itself; for anything else that lasts, recreate the TPU."
        yield Finding("health", "fault", f"the API says that {tpu.title} is {tpu.health}", advice)
    if tpu.maintenance:
        problem = f"{tpu.title} has maintenance coming ({tpu.maintenance})"
        yield Finding("health", "warning", problem, "It will end any job, so save checkpoints.")
    # Symptoms stay listed after a TPU has recovered.
    severity: Severity = "warning" if is_healthy(tpu.health) else "fault"
    advice = "See /tmp/tpu_logs and `sudo dmesg` on the worker, and start the job again."
    for symptom, worker in itertools.zip_longest(tpu.symptoms, tpu.symptom_workers):
        finding = Finding("symptoms", severity, f"the API reports for {tpu.title}: {symptom}", advice)
        if worker is not None and worker < len(tpu.workers):
            patients[tpu.workers[worker].rank].findings.append(finding)
        else:
            yield finding
