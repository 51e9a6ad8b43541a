import os
import shutil
import sys

import pytest

from tests.support.command import wait_until, write_script
from tests.support.workers import USER, bash

HOLD = "exec sleep 300 < $TPUCTL_SYSROOT/dev/vfio/0"


@pytest.fixture
def pod(make_pod):
    """Four workers, each with its own Python packages and disk."""
    pod = make_pod({"train": 4})
    for worker in pod.workers:
        python = f'PYTHONPATH={worker.folder}/packages exec {os.path.realpath(sys.executable)} -S "$@"'
        write_script(worker.folder / "bin/python3", python)
        for name, version in {"jax": "0.6.2", "jaxlib": "0.6.2", "libtpu": "0.0.17"}.items():
            install(worker, name, version)
        fill_disk(worker, 40_000_000, 60)
    return pod


def install(worker, name, version):
    folder = worker.folder / f"packages/{name}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (folder.parent / f"{name}.py").write_text("open('marker', 'w')")


def fill_disk(worker, free, percent):
    rows = f"Filesystem 1024-blocks Used Available Capacity Mounted on\\n/dev/root 9 9 {free} {percent}%% /\\n"
    write_script(worker.folder / "bin/df", f"printf '{rows}'")


def findings(document):
    return [
        (worker["rank"], finding["check"], finding["severity"])
        for worker in document["workers"]
        for finding in worker["findings"]
    ]


def test_a_healthy_pod_is_left_as_it_was(tpuctl, pod):
    def files():
        return {path: path.lstat().st_mtime_ns for path in pod.folder.rglob("*") if path.name != "sshd.log"}

    before = files()
    document = tpuctl("doctor train -o json").json
    assert (document["schema"], document["healthy"], document["findings"], findings(document)) == (1, True, [], [])
    assert document["workers"][3] == {
        "rank": 3,
        "reachable": True,
        "findings": [],
        "name": "train-w3",
        "address": pod.workers[3].address,
        "chips": 4,
        "expected_chips": 4,
        "holders": [],
        "jobs": [],
        "versions": {"python": sys.version.split()[0], "jax": "0.6.2", "jaxlib": "0.6.2", "libtpu": "0.0.17"},
        "disks": [{"mount": "/", "free_bytes": 40_960_000_000, "used_percent": 60, "inodes_used_percent": 60}],
    }
    assert files() == before and pod.logins.writes == []


def test_each_worker_has_its_own_fault_and_the_odd_ones_come_first(tpuctl, pod):
    _, one, two, _ = pod.workers
    shutil.rmtree(next((one.sysroot / "sys/bus/pci/devices").iterdir()))
    (two.sysroot / "dev/vfio/2").unlink()
    install(two, "libtpu", "0.0.11")
    fill_disk(two, 1000, 99)
    pod.take_down(3)
    document = tpuctl("doctor train -o json", code=9).json
    assert [(rank, check) for rank, check, _ in findings(document)] == [
        *((2, "chips"), (2, "disk"), (2, "versions"), (1, "chips"), (3, "reachability"))
    ]
    assert not document["healthy"] and [each["reachable"] for each in document["workers"]] == [True, True, False, True]
    table = tpuctl("doctor train", code=9)
    assert [line.split()[:4] for line in table.lines[1:5]] == [
        ["2", "train-w2", "fault", "3/4"],
        ["1", "train-w1", "fault", "3/4"],
        ["3", "train-w3", "unreachable", "-"],
        ["0", "train-w0", "ok", "4/4"],
    ]
    assert "fault on rank 2: libtpu is 0.0.11 here, but 0.0.17 on 2 other workers. Install" in table.out
    assert "fault on rank 3: it cannot be reached: " in table.out


def test_a_job_everywhere_is_well_and_one_that_lost_a_rank_is_not(tpuctl, pod):
    line = f"[ $TPUCTL_RANK != 2 ] || echo $$ > pid; {HOLD}"
    job = tpuctl("run train --detach", bash(line)).out.strip()
    wait_until(lambda: pod.count("sleep 300") == 4)
    document = tpuctl("doctor train -o json").json
    (holder,) = document["workers"][2]["holders"]
    assert holder["age_seconds"] < 120 and document["workers"][2]["jobs"] == [job]
    assert [holder[key] for key in ("pid", "user", "command", "job")] == [
        int(pod.files("pid")[2]),
        USER,
        "sleep 300",
        job,
    ]
    tpuctl(f"ssh train --worker 2 -- kill {holder['pid']}")
    wait_until(lambda: list(pod.workers[2].home.rglob("*.status")))
    document = tpuctl("doctor train -o json", code=9).json
    assert [each for each in findings(document) if each[2] == "fault"] == [(2, "job", "fault"), (2, "holders", "fault")]
    assert f"tpuctl cancel NAME --job {job}" in document["workers"][0]["findings"][0]["message"]


def test_a_leftover_process_is_named_and_its_command_stays_text(tpuctl, pod):
    tpuctl("ssh train --worker 1", bash(f"({HOLD.replace('exec', 'exec -a $0')}) > /dev/null 2>&1 &"), ["\x1b[2Jold"])
    result = tpuctl("doctor train", code=9)
    pid = result.lines[1].split()[4]
    assert f"fault on rank 1: its chips are held by pid {pid} ({USER}, " in result.out and "\x1b" not in result.out
    assert (
        f"old 300), but are free on ranks 0,2-3. A new job cannot have them. If that is left over, run `kill {pid}`"
        in result.out
    )


@pytest.mark.skipif(os.getuid(), reason="needs root to give a file away")
def test_another_users_lock_file(tpuctl, pod):
    for worker in pod.workers:
        (worker.sysroot / "tmp/libtpu_lockfile").touch()
    os.chown(pod.workers[3].sysroot / "tmp/libtpu_lockfile", 4242, 4242)
    document = tpuctl("doctor train -o json").json
    assert findings(document) == [(3, "lock", "warning")]  # root is not shut out by it
    assert "belongs to bob" in document["workers"][0]["findings"][0]["message"]


@pytest.mark.parametrize(("health", "code", "severity"), [("TIMEOUT", 9, "fault"), ("HEALTHY", 0, "warning")])
def test_the_apis_health_and_symptoms(tpuctl, cloud, pod, health, code, severity):
    symptoms = [{"symptomType": "HBM_OUT_OF_MEMORY", "workerId": "2"}, {"symptomType": "MESH_BUILD_FAIL"}]
    cloud.add(pod.node(health=health, symptoms=symptoms))
    document = tpuctl("doctor train -o json", code=code).json
    assert (
        findings(document) == [(2, "symptoms", severity)] and "MESH_BUILD_FAIL" in document["findings"][-1]["message"]
    )
    assert [each["check"] for each in document["findings"]] == ["health"] * bool(code) + ["symptoms"]


def test_it_makes_and_publishes_no_key(tpuctl, make_pod):
    pod = make_pod(has_key=False)
    assert "`tpuctl ssh` and `tpuctl run` publish the key" in tpuctl("doctor train", code=9).out
    assert not pod.key.exists() and pod.logins.writes == []
