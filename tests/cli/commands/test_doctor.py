import os
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.command import wait_until, write_script
from tests.support.peers import OFFLINE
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
        limit_locked_memory(worker, "unlimited")
    return pod


def install(worker, name, version):
    folder = worker.folder / f"packages/{name}.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (folder.parent / f"{name}.py").write_text("open('marker', 'w')")


def fill_disk(worker, free, percent):
    rows = f"Filesystem 1024-blocks Used Available Capacity Mounted on\\n/dev/root 9 9 {free} {percent}%% /\\n"
    write_script(worker.folder / "bin/df", f"printf '{rows}'")


def limit_locked_memory(worker, kilobytes):
    """A test cannot raise the real limit."""
    (worker.home / ".bashrc").write_text(f"ulimit() {{ echo {kilobytes}; }}; export -f ulimit")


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
        "unchecked": [],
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
    assert f"`tpuctl cancel train --job {job} --project demo" in document["workers"][0]["findings"][0]["message"]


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
    assert "--zone us-east5-a -- true` publishes the key" in tpuctl("doctor train", code=9).out
    assert not pod.key.exists() and pod.logins.writes == []


def test_a_missing_interpreter_a_foreign_log_folder_and_little_locked_memory(tpuctl, pod):
    for worker in pod.workers[1:]:
        (worker.home / ".local/bin").mkdir(parents=True)
        (worker.home / ".local/bin/mine").symlink_to(worker.folder / "bin/python3")
    limit_locked_memory(pod.workers[1], 64)
    wanted = {(0, "python"), (1, "memlock")}
    if not os.getuid():
        for worker, mode in zip(pod.workers[2:], (0o755, 0o1777), strict=True):
            (logs := worker.sysroot / "tmp/tpu_logs").mkdir()
            logs.chmod(mode)
            os.chown(logs, 4242, 4242)
        wanted.add((2, "logs"))
    document = tpuctl("doctor train --python mine -o json", code=9).json
    assert {each[:2] for each in findings(document)} == wanted
    assert (
        "fault on ranks 0-3: the interpreter venv/bin/python was not found"
        in tpuctl("doctor train --python venv/bin/python", code=9).out
    )


def test_what_could_not_be_checked_is_not_ok(tpuctl, pod):
    write_script(pod.workers[1].folder / "bin/df", "exit 1")
    for worker in pod.workers:
        write_script(worker.folder / "bin/python3", "exit 1")
    saved = tpuctl.write("train.json", tpuctl("resolve train -o json").raw)
    result = tpuctl(f"doctor --from {saved}")
    assert [line.split()[2] for line in result.lines[1:5]] == ["unknown"] * 4
    assert [line.partition(",")[0] for line in result.lines[6:]] == [
        *("not checked on rank 1: disk", "not checked: health", "not checked on ranks 0-3: versions")
    ]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        yield free.getsockname()[1]


def test_jax_waits_for_a_coordinator_that_is_not_listening(tpuctl, make_pod, port):
    pod = make_pod()
    program = "import jax; jax.distributed.initialize(num_processes=2, process_id=1)"
    line = f"[ $TPUCTL_RANK = 1 ] || exec sleep 300; export {' '.join(map('='.join, OFFLINE.items()))}; "
    tpuctl(f"run train --detach --coordinator-port {port}", bash(f"{line} exec {sys.executable} -c '{program}'"))
    wait_until(lambda: any("event_engine" in threads(pid) for pid, line in pod.processes().items() if "jax" in line))
    said = f"fault on rank 1: it waits for a coordinator at {pod.workers[0].address}:{port}, which is not listening"
    assert said in tpuctl("doctor train", code=9).out


def test_a_python_whose_connections_keep_failing_waits_too(tpuctl, make_pod, port):
    pod = make_pod()
    address = pod.workers[0].address, port
    program = f"import socket, time\nwhile socket.socket().connect_ex({address}): time.sleep(0.1)"
    tpuctl(f"run train --detach --coordinator-port {port} --", [sys.executable, "-S", "-c", program])
    found = findings(tpuctl("doctor train -o json", code=9).json)
    assert [each for each in found if "coordinator" in each] == [
        (1, "coordinator", "fault"),
        (0, "coordinator", "warning"),
    ]


def threads(pid):
    with suppress(OSError):
        return [each.read_text().strip() for each in Path(f"/proc/{pid}/task").glob("*/comm")]
    return []


def test_a_coordinator_whose_port_one_rank_cannot_reach(tpuctl, pod, port):
    job = tpuctl(f"run train --detach --coordinator-port {port} -- sleep 300").out.strip()
    assert findings(tpuctl("doctor train -o json").json) == []  # a program need not use its coordinator
    # The workers share this machine's network, so one's firewall is a connection that times out.
    write_script(
        pod.workers[2].folder / "bin/timeout", 'case "$*" in *dev/tcp*) exit 124;; esac; exec /usr/bin/timeout "$@"'
    )
    with socket.create_server((pod.workers[0].address, port)):
        document = tpuctl("doctor train -o json", code=9).json
    assert findings(document) == [(2, "coordinator", "fault")] and document["workers"][0]["jobs"] == [job]
    assert "its port cannot be reached from here" in document["workers"][0]["findings"][0]["message"]


def test_the_trials_of_an_independent_job_end_one_by_one(tpuctl, pod):
    tpuctl("run train --detach --independent", bash(f"[ $TPUCTL_RANK = 2 ] && {HOLD}"))
    wait_until(lambda: pod.count("sleep 300") == 1)
    assert findings(tpuctl("doctor train -o json").json) == [(2, "holders", "note")]
