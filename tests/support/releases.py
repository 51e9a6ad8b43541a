"""What is pinned of each release, and how to bring its recorded ledgers back to life."""

import fcntl
import json
import os
import shutil
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path

from tests.support.command import ROOT
from tests.support.workers import bash

RELEASES = sorted((ROOT / "tests/data/releases").glob("*"))
FIRST_RELEASE = ROOT / "tests/data/releases/a3a4d04"
LATER_RELEASES = [release for release in RELEASES if release != FIRST_RELEASE]
# Shell lines that between them print every machine format, and end with each exit code from 2 to 8 but 4 and 7.
DOCUMENTS = (
    "tpuctl resolve train-0 train-1 -o json",
    "TPU_WORKER_HOSTNAMES=a,b TPU_WORKER_ID=1 tpuctl resolve -o json",
    "tpuctl resolve train-0 -o cluster-spec",
    "tpuctl resolve train-0 --rank 1 -o tf-config",
    "tpuctl resolve train-0 train-1 --rank 3 --self-contained -o dotenv",
    "tpuctl resolve train-0 --rank 1 --framework tensorflow -o dotenv",
    "tpuctl resolve train-0 --rank 1 --framework torch-xla -o env",
    "tpuctl resolve train-0 --external -o hosts",
    "tpuctl resolve train-0 -o ssh-config",
    "tpuctl resolve train-0 train-1 -o ansible",
    "tpuctl resolve sweep --zone europe-west4-b",
    "tpuctl resolve nothing --zone -",
    "tpuctl list --all-zones -o json",
    "tpuctl list --all-zones -o csv",
    "tpuctl list --all-zones -o names",
    "tpuctl assign -t v6e-4 --strategy xla --cores-per-replica 2 -o json",
    "tpuctl assign --from examples/devices.json --strategy xla --only-replica 1 -o json",
    "tpuctl assign -t v6e-16 --cores-per-replica 5 --compare -o json",
    "tpuctl assign -t v6e-4 --strategy xla -o csv",
    "tpuctl assign -t v6e-4 --strategy xla --cores-per-replica 2 -o ids",
    "tpuctl assign -t v6e-4 --strategy xla --batch-size 8 -o inputs",
    "tpuctl assign -t v2-8 --computation-shape 1,2,1,2 -o tpu-replicate",
    "tpuctl assign -t v2-8 --computation-shape 1,2,1,2 -o tpu-replicate-2017",
    "tpuctl assign -t v6e-4 --strategy xla -o xla-text",
    "tpuctl assign -t v6e-4 --replicas 5",
    "tpuctl assign -t v5p-48",
    "tpuctl verify examples/signature.yaml -o json",
    "tpuctl assign -t v6e-8 --strategy xla -o xla-text | tpuctl verify - -t v6e-4 -o json",
    "tpuctl select-core -t v6e-4 --label first --ttl 1000 -o json",
    "tpuctl select-core --cores-per-replica 2 -o dotenv",
    "tpuctl select-core --cores-per-replica 2 --no-wait",
    "tpuctl select-core --defer",
    "tpuctl cores -o json",
)

# The commands whose traces are recorded. One that deletes its TPU is known by its user too, so that is made up.
AS_ALICE = {"LOGNAME": "alice"}
GIVING_BACK = {
    "node": "run train --create -t v5p-8 --spot --no-queue --delete-after -- echo ran",
    "queued resource": "run train --create -t v5p-8 --spot --delete-after -- echo ran",
}
PREPARING = "run train --sync code --setup setup.sh -- true"
REPORTING = {
    "report.json": ["run train", bash("[ $TPUCTL_RANK = 0 ] || exit 3; exec sleep 300")],
    "report-with-create.json": ["run train --create -t v5p-8", "-- true"],
}


def recorded(release, name):
    return json.loads((release / name).read_text())


def holds(now, then):
    """Whether a document still has every field of an earlier one, with the same value."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def described_files(folder):
    """By path. Git keeps neither permissions nor times, and those tell whether a synced copy is current."""
    return {
        str(path.relative_to(folder)): {
            "mode": f"{path.stat().st_mode & 0o777:o}",
            "nanoseconds": path.stat().st_mtime_ns,
            "text": None if path.is_dir() else path.read_text(),
        }
        for path in sorted(folder.rglob("*"))
    }


def install_files(folder, described):
    for name, file in described.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if file["text"] is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_text(file["text"])
        path.chmod(int(file["mode"], 8))
        os.utime(path, ns=(file["nanoseconds"],) * 2)


def state_home(tpuctl):
    return tpuctl.folder / "home/.local/state/tpuctl"


def surface(tpuctl):
    return tpuctl.program(sys.executable, ROOT / "tests/support/surface.py").json


def install_ledger(tpuctl, recorded):
    (tpuctl.folder / "state").mkdir()
    return Path(shutil.copy(recorded, tpuctl.folder / "state/ledger.sqlite"))


def format_1_checksum(connection):
    """Written from the format and not from tpuctl's code, so that a change to either shows."""
    facts = sorted(connection.execute("SELECT name, value FROM facts WHERE name != 'checksum'"))
    return zlib.crc32(ascii((facts, connection.execute("SELECT * FROM requests ORDER BY id").fetchall())).encode())


def format_1_spare(ledger):
    """A ledger's spare copy, as the value of its literal. It is written from the format too."""
    with closing(sqlite3.connect(ledger)) as connection:
        facts = dict(connection.execute("SELECT name, value FROM facts"))
        return 1, facts, connection.execute("SELECT * FROM requests ORDER BY id").fetchall()


def stored_checksum(connection):
    return connection.execute("SELECT value FROM facts WHERE name = 'checksum'").fetchone()[0]


def revive(ledger):
    """Make a recorded ledger's requests those of this boot and this process. Returns the locks that they hold."""
    stat = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    this_process = (os.getpid(), int(stat[19]), os.stat("/proc/self/ns/pid").st_ino)
    with closing(sqlite3.connect(ledger)) as connection, connection:
        assert format_1_checksum(connection) == stored_checksum(connection)
        connection.execute("UPDATE requests SET boot = ?", (this_boot(),))
        connection.execute("UPDATE requests SET pid = ?, started = ?, namespace = ? WHERE pid", this_process)
        connection.execute("UPDATE facts SET value = ? WHERE name = 'checksum'", (format_1_checksum(connection),))
        waiters = connection.execute("SELECT id FROM requests WHERE first_core IS NULL").fetchall()
    locks = [ledger.with_name(f"{request_id}.wait").open("w") for (request_id,) in waiters]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    return locks


def this_boot():
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def recorded_boot(ledger):
    with closing(sqlite3.connect(ledger)) as connection:
        return connection.execute("SELECT boot FROM requests").fetchone()[0]
