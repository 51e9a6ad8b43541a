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

from tests.support.command import ROOT, Command
from tests.support.example_cloud import stage
from tests.support.leases import running, waiting
from tests.support.releases import DOCUMENTS, surface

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


@contextmanager
def fresh_command():
    with tempfile.TemporaryDirectory() as folder, closing(Command(Path(folder))) as tpuctl:
        yield tpuctl


def record_files(target):
    with fresh_command() as tpuctl, closing(stage(tpuctl)):
        for name, command in SAVED.items():
            (target / name).write_bytes(tpuctl(command).raw)
        printed = {command: tpuctl.program("sh", "-c", command) for command in DOCUMENTS}
        outputs = {command: {"code": result.code, "out": result.out} for command, result in printed.items()}
        text = json.dumps(outputs, indent=1).replace(str(tpuctl.folder.resolve()), "/scratch")
        (target / "outputs.json").write_text(f"{text}\n")
        (target / "surface.json").write_text(f"{json.dumps(surface(tpuctl), indent=1)}\n")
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
        shutil.copyfile(tpuctl.folder / "state/ledger.sqlite", target / "ledger.sqlite")


def record_odd_ledgers(target):
    for name, arguments in ODD_VALUES.items():
        with fresh_command() as tpuctl:
            tpuctl("select-core -t v6e-4 --label earlier")
            script = f"import enum, numpy, tpuctl.core as core; core.Cores().acquire(core.CoreRequest({arguments}))"
            tpuctl.program(sys.executable, "-c", script)
            if "damaged" in tpuctl("cores", code=None).err:
                shutil.copyfile(tpuctl.folder / "state/ledger.sqlite", target / f"ledger-after-{name}.sqlite")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    record_files(folder)
    record_ledger(folder)
    record_odd_ledgers(folder)
