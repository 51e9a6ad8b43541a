"""The demo, and the CI recipes on their good and bad paths."""

import shutil

import pytest
import yaml

from tests.support.cloud import node, queued
from tests.support.command import ROOT, write_script
from tests.support.sysfs import add_chips
from tests.support.workers import why_no_workers

EXAMPLES = ROOT / "examples"


@pytest.fixture
def train(tpuctl, cloud, make_pod):
    """Runs train.sh from a folder of code, on a queued resource that becomes two slices."""
    make_pod({"q-0": 2, "q-1": 2})
    cloud.add(*(queued("q", state, {"multisliceParams": {"nodeCount": 2}}) for state in ("PROVISIONING", "ACTIVE")))
    tpuctl.write("code/job.sh", 'echo "$JAX_PROCESS_ID $1"; [ "$JAX_PROCESS_ID" != "$2" ]')
    return lambda *words: tpuctl.program("env", "-C", "code", EXAMPLES / "train.sh", "q", *words)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_shellcheck(tpuctl):
    result = tpuctl.program("shellcheck", "-x", ROOT / ".ci/run", *EXAMPLES.rglob("*.sh"), *ROOT.glob("tpuctl/**/*.sh"))
    assert result.code == 0, result.out


def test_the_demo(tpuctl):
    """It checks the job's outcome itself. Without sshd it shows a dry run."""
    (temporary := tpuctl.folder / "tmp").mkdir()
    result = tpuctl.program(EXAMPLES / "demo.sh", env={"TMPDIR": str(temporary)})
    assert result.code == 0, result.err
    assert "2,3" in result.lines and not (tpuctl.folder / "state").exists()
    job = "queuedResources" if why_no_workers() else "finished 10 steps, resumed after step"
    assert all(words in result.out for words in ("coordinator 10.0.0.9", "cheapest", "h15", job))
    (picture,) = (path for path in temporary.rglob("*") if path.is_file())
    assert "<svg" in picture.read_text() and str(picture) in result.out
    assert all(len(line) <= 80 for line in result.lines if line.startswith(("#", "$", "    -")) and "/tmp" not in line)


def test_train(tpuctl, train):
    result = train("sh", "job.sh", "a 'b' $c")
    assert (result.code, result.lines) == (0, ["[0] 0 a 'b' $c"])
    assert (tpuctl.folder / "results/3.log").read_text() == "3 a 'b' $c\n"


def test_train_reports_a_failed_worker(train):
    result = train("sh", "job.sh", "x", "2")
    assert result.code == 9 and "failed first on rank 2 " in result.err and "VERDICT" in result.err


def test_train_starts_nothing_without_a_whole_cluster(cloud, train):
    cloud.add(node("q-1", state="PREEMPTED"))
    result = train("echo", "started")
    assert (result.code, result.out, train().code) == (6, "", 1)


def test_the_spot_job(tpuctl, make_pod, service, compute):
    pod = make_pod({"ci-7": 4})
    service.describe = lambda node: {"networkEndpoints": pod.node("ci-7")["networkEndpoints"]}
    service.zones["us-east5-b"].quota = 0
    for worker in pod.workers:
        write_script(worker.folder / "bin/python", 'cat "$1"')
    tpuctl.write("code/train.py", "trained\n")
    job = yaml.safe_load((EXAMPLES / "github-spot-job.yml").read_text())["jobs"]["train"]
    env = job["env"] | {"TPU": "ci-7", "RUNNER_TEMP": str(tpuctl.folder)}
    results = [tpuctl.program("env", "-C", "code", "bash", "-ec", step["run"], env=env) for step in job["steps"][1:]]
    assert [(result.code, result.out) for result in results] == [(0, "[0] trained\n"), (0, "")]
    assert service.sent() == ["POST us-east5-b", "POST europe-west4-a", "DELETE europe-west4-a"]


def test_sharding(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x006f", [4, 5])
    write_script(tpuctl.folder / "bin/runner", 'echo "$TPU_VISIBLE_CHIPS"; [ "$1" != bad ]')
    good = tpuctl.program(EXAMPLES / "shard-tests.sh", *"abcde", env={"RUNNER": "runner"})
    assert good.code == 0 and len(good.lines) == 5 and set(good.lines) <= {"4", "5"}
    bad = tpuctl.program(EXAMPLES / "shard-tests.sh", "bad", "a", env={"RUNNER": "runner"})
    assert (bad.code, len(bad.lines)) == (1, 2) and "bad failed with status 1" in bad.err


def test_checking_placements(tpuctl):
    for kind in ("v6e-4", "v6e-8"):
        tpuctl.write(kind, tpuctl(f"assign -t {kind} -o xla-text").raw)
    assert tpuctl.program(EXAMPLES / "check-placements.sh", "v6e-4", "v6e-4").code == 0
    result = tpuctl.program(EXAMPLES / "check-placements.sh", "v6e-4", "v6e-8", "v6e-4")
    assert result.code == 8 and "there is no device 7" in result.out and "\nvalid" in result.out


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("github-workflow.yml", lambda file: file["jobs"]["train"]["steps"][1]["run"]),
        ("gitlab-ci.yml", lambda file: file["resolve"]["script"][0]),
    ],
)
@pytest.mark.parametrize(("state", "code", "first_lines"), [("READY", 0, ["TPU_WORKER_ID=1"]), ("TERMINATED", 6, [])])
def test_the_ci_steps_fill_an_environment_file(tpuctl, cloud, name, script, state, code, first_lines):
    cloud.add(node("train", state=state))
    step = script(yaml.safe_load((EXAMPLES / name).read_text()))
    env = {"TPU": "train", "RANK": "1", "GITHUB_ENV": "tpu.env"}
    assert tpuctl.program("bash", "-euo", "pipefail", "-c", step, env=env).code == code
    assert (tpuctl.folder / "tpu.env").read_text().splitlines()[:1] == first_lines
