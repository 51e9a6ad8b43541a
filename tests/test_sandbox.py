"""The sandbox, and the first job that it starts with."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import need_namespaces
from tests.support.command import ROOT, wait_until

FROM_THE_CLONE = {"PYTHONPATH": str(ROOT)}
MODULE = (sys.executable, "-m", "tests.support.sandbox")
TRAIN = (sys.executable, ROOT / "examples/first-job/train.py")
SANDBOX_WORKERS = 5


def processes_with(text):
    """Those that have it in their arguments or their variables."""
    found = subprocess.run(
        "grep -lsaF -f - /proc/[0-9]*/cmdline /proc/[0-9]*/environ",
        shell=True,
        input=text.encode(),
        capture_output=True,
    )
    return found.stdout.split()


def test_a_first_job_and_then_a_new_tpu(sandbox):
    tpuctl = sandbox.tpuctl
    tpuctl("create first -t v6e-8 --wait")
    tpuctl("create train -t v6e-16 --spot --zone us-east5-b,europe-west4-a --wait")
    tpuctl("run train --sync . --setup setup.sh --fetch out -- python train.py --seconds 0")
    results = sorted(path.read_text() for path in sandbox.folder.glob("tpuctl-results/*/*/out/result.txt"))
    assert results == [f"rank {rank} of 4 finished 5 steps\n" for rank in range(4)]
    assert [worker["chips"] for worker in tpuctl("doctor first -o json", code=None).json["workers"]] == [8]
    assert tpuctl("ssh train --worker 3 -- hostname").out.endswith("-w-3\n")
    assert tpuctl("ssh train -- ls").lines == ["tpuctl-work"]
    assert "WorkersInTheSandbox" in tpuctl.fails(5, "create more -t v6e-4 --wait")

    mark = f"{sandbox.root}/mark"
    tpuctl("run train --detach -- env -i", f"MARK={mark}", "sleep 300")
    wait_until(lambda: processes_with(mark))
    tpuctl("delete train --yes")
    assert not processes_with(mark) and sandbox.project.states() == {"us-east5-b/first": "ACTIVE"}
    assert tpuctl("run again --create -t v6e-16 --delete-after -- ls").out == ""


def test_a_group_on_compute_engine_is_preempted(sandbox):
    tpuctl = sandbox.tpuctl
    assert "no quota" in tpuctl.fails(5, "create train -t tpu7x-64 --zone us-central1-c --wait")
    job = tpuctl.start(
        "run train --create -t tpu7x-16 --spot --zone us-central1-c --max-preemptions 0 --sync . --",
        "python3 train.py --steps 600 --seconds 0.1",
    )
    wait_until(lambda: len(list(sandbox.checkpoints.glob("*.step"))) == 2)
    assert [tpuctl.program("preempt", "train").code for _ in range(2)] == [0, 1]
    assert job.wait(60) == 6 and job.stdout.read().count("SIGTERM: saved") == 2


def test_the_api_takes_no_other_token(sandbox):
    assert "only the token" in sandbox.tpuctl.fails(4, "list", env={"CLOUDSDK_AUTH_ACCESS_TOKEN": "another"})


@pytest.mark.parametrize(("number", "code"), [(None, 3), (signal.SIGTERM, 143)])
def test_nothing_is_left_however_it_ends(tpuctl, number, code):
    need_namespaces()
    line = "tpuctl run train --create -t v6e-8 --detach -- sleep 300 >&2; sleep 300 & echo $SANDBOX; read -r; exit 3"
    process = tpuctl.start_program(*MODULE, "--", "bash", "-c", line, env=FROM_THE_CLONE)
    root = process.stdout.readline().strip()
    assert Path(root, "first-job/train.py").exists() and processes_with(root)
    process.send_signal(number) if number else process.stdin.close()
    assert process.wait(30) == code and not os.path.exists(root) and not processes_with(root)


def test_it_says_what_is_missing(tpuctl):
    result = tpuctl.program(*MODULE, env=FROM_THE_CLONE | {"PATH": str(tpuctl.folder / "bin")})
    assert result.code == 69 and result.err.startswith("The sandbox needs ") and result.err.count("\n") == 1


def test_the_first_job_needs_no_tpuctl_and_no_checkpoints(tpuctl):
    assert tpuctl.program(*TRAIN, "--seconds", "0").code == 0
    assert (tpuctl.folder / "out/result.txt").read_text() == "rank 0 of 1 finished 5 steps\n"
