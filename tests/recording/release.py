"""Records what a release stores and prints, for tests/compatibility.

Run it with the Python of an environment that has that release, its `test` extra and NumPy installed:

    python -m tests.recording.release tests/data/releases/NAME
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.cloud import HANG, FakeCloud, pointing_at
from tests.support.command import ROOT, Command, wait_until
from tests.support.example_cloud import stage
from tests.support.leases import running, waiting
from tests.support.releases import (
    AS_ALICE,
    DOCUMENTS,
    GIVING_BACK,
    PREPARING,
    REPORTING,
    described_files,
    state_home,
    surface,
)
from tests.support.tpu_service import TpuService
from tests.support.workers import USER, FakeWorkers, bash

SAVED = {
    "cluster.json": "resolve train-0 train-1 --coordinator-port 1234 -o json",
    "cluster.yaml": "resolve train-0 train-1 --coordinator-port 1234 -o yaml",
    "placement.json": "assign -t v5p-32 --slices 2 --mesh data=4,model=8 -o json",
    "placement.yaml": "assign -t v5p-32 --slices 2 --mesh data=4,model=8 -o yaml",
    "captured-placement.json": "assign --from examples/devices.json -t v5p-16 --cores-per-replica 2 -o json",
}
# Arguments of CoreRequest that the first release stored as one thing and summed as another.
ODD_VALUES = {
    "float": "cores_per_replica=8 / 4",
    "bool": "cores_per_replica=True, ordinal=True",
    "numpy": "cores_per_replica=numpy.int64(2), ordinal=numpy.int32(2)",
    "enum": "cores_per_replica=enum.IntEnum('Size', 'ONE TWO').TWO",
}
SOURCES = {
    "code/train.py": "print('training')\n",
    "code/data/café.txt": "one\n",
    "setup.sh": "echo once >> ~/set-up\n",
}
DETACHED = {
    "failed": "echo out $TPUCTL_RANK; echo err $TPUCTL_RANK >&2; exit $((3 * TPUCTL_RANK))",
    "cancelled": "echo up; exec sleep 300",
    "running": "echo so far; exec sleep 300",
}


@contextmanager
def fresh_command():
    with tempfile.TemporaryDirectory() as folder, closing(Command(Path(folder))) as tpuctl:
        yield tpuctl


@contextmanager
def fresh_cloud():
    with fresh_command() as tpuctl, closing(FakeCloud()) as cloud:
        tpuctl.env |= pointing_at(cloud)
        yield tpuctl, cloud


@contextmanager
def fresh_pod(**options):
    with fresh_cloud() as (tpuctl, cloud), closing(FakeWorkers(tpuctl, cloud, **options)) as pod:
        yield tpuctl, cloud, pod


def write_json(path, value):
    path.write_text(f"{json.dumps(value, indent=1)}\n")


def record_files(target):
    with fresh_command() as tpuctl, closing(stage(tpuctl)):
        for name, command in SAVED.items():
            (target / name).write_bytes(tpuctl(command).raw)
        printed = {command: tpuctl.program("sh", "-c", command) for command in DOCUMENTS}
        outputs = {command: {"code": result.code, "out": result.out} for command, result in printed.items()}
        text = json.dumps(outputs, indent=1).replace(str(tpuctl.folder.resolve()), "/scratch")
        text = text.replace(rf"\"user\": \"{USER}\"", r"\"user\": \"alice\"")
        (target / "outputs.json").write_text(f"{text}\n")
        write_json(target / "surface.json", surface(tpuctl))
    shutil.copy(ROOT / "examples/config.yaml", target / "config.yaml")


def record_ledger(target):
    """Every kind of request: ended, plain, owned and timed, shared, a running job, and a waiter."""
    with fresh_command() as tpuctl:
        tpuctl("select-core -t v6e-4 --shared --key prefill")
        tpuctl("release-core --request 1")
        tpuctl("select-core --label café")
        tpuctl(f"select-core --owner {os.getpid()} --ttl 1000000000")
        tpuctl("select-core --shared --key prefill")
        running(tpuctl, "--label job")
        waiting(tpuctl, "--cores-per-replica 2 --label waiter")
        for name in ("ledger.sqlite", "ledger.spare"):
            shutil.copyfile(tpuctl.folder / "state" / name, target / name)


def record_odd_ledgers(target):
    for name, arguments in ODD_VALUES.items():
        with fresh_command() as tpuctl:
            tpuctl("select-core -t v6e-4 --label earlier")
            script = f"import enum, numpy, tpuctl.core as core; core.Cores().acquire(core.CoreRequest({arguments}))"
            tpuctl.program(sys.executable, "-c", script)
            if "damaged" in tpuctl("cores", code=None).err:
                shutil.copyfile(tpuctl.folder / "state/ledger.sqlite", target / f"ledger-after-{name}.sqlite")


def record_workers(target):
    """Their homes after a sync, a setup and three detached jobs, with the files that were given."""
    with fresh_pod() as (tpuctl, _, pod):
        for name, text in SOURCES.items():
            tpuctl.write(name, text)
        tpuctl(PREPARING)
        jobs = {}
        for ending, line in DETACHED.items():
            jobs[ending] = job = tpuctl("run train --detach --keep-going --grace 0.2", bash(line)).out.strip()
            wait_until(lambda job=job: len(tpuctl(f"logs train --job {job}").lines) == 2)
        tpuctl(f"cancel train --job {jobs['cancelled']}")
        sources = {"code": described_files(tpuctl.folder / "code"), "setup": SOURCES["setup.sh"]}
        homes = [described_files(worker.home) for worker in pod.workers]
        write_json(target / "workers.json", {"jobs": jobs, **sources, "homes": homes})


def record_ssh_state(target):
    """Host keys that were accepted on first use, those that the API published later, and OS Login's user name."""
    with fresh_pod(has_key=False) as (tpuctl, _, pod):
        pod.logins.project_metadata = {"enable-oslogin": "true"}
        for attributes in (lambda name: None, pod.logins.published):
            pod.logins.attributes = attributes
            tpuctl("run train -- true")
        write_json(target / "ssh.json", described_files(state_home(tpuctl) / "ssh"))


def record_labels(target):
    """What a run with --delete-after had made when it was killed."""
    made = {}
    for kind, command in GIVING_BACK.items():
        with fresh_cloud() as (tpuctl, cloud):
            service = TpuService().serve_at(cloud)
            service.stuck = {"CREATING"}
            tpuctl.start(command, env=AS_ALICE)
            wait_until(service.states)
            made[kind] = {"collection": service.find("train").collection, "body": service.find("train").body}
    write_json(target / "made.json", made)


def record_turn(target):
    """That of a run which was killed while its request had no answer."""
    with fresh_cloud() as (tpuctl, cloud):
        service = TpuService().serve_at(cloud)
        service.faults["POST"] = [(HANG, False)]
        tpuctl.start("create train -t v5p-8")
        wait_until(lambda: not service.faults["POST"])
        write_json(target / "turns.json", described_files(state_home(tpuctl) / "turns"))


def record_reports(target):
    for name, (options, command) in REPORTING.items():
        with fresh_pod() as (tpuctl, cloud, pod):
            if "--create" in options:
                TpuService().serve_at(cloud).place_on(pod)
            tpuctl(options, "--report", target.resolve() / name, command, code=None)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    record_files(folder)
    record_ledger(folder)
    record_odd_ledgers(folder)
    record_workers(folder)
    record_ssh_state(folder)
    record_labels(folder)
    record_turn(folder)
    record_reports(folder)
