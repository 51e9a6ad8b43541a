"""The CI recipes, on their good and bad paths."""

import shutil

import pytest
import yaml

from tests.support.cloud import node, queued
from tests.support.command import ROOT, write_script
from tests.support.sysfs import add_chips

EXAMPLES = ROOT / "examples"


@pytest.fixture
def request_for_two(tpuctl, cloud):
    """A queued resource that becomes two slices, and an ssh that runs its command here."""
    write_script(tpuctl.folder / "bin/ssh", 'export REACHED="$3"; shift 3; exec "$@"')
    cloud.add(*(queued("q", state, {"multisliceParams": {"nodeCount": 2}}) for state in ("PROVISIONING", "ACTIVE")))
    cloud.add(node("q-0"))
    cloud.add(node("q-1", ["10.0.1.7", "10.0.1.3"]))


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_shellcheck(tpuctl):
    result = tpuctl.program("shellcheck", ROOT / ".ci/run", *EXAMPLES.glob("*.sh"))
    assert result.code == 0, result.out


def test_the_demo(tpuctl):
    result = tpuctl.program(EXAMPLES / "demo.sh")
    assert result.code == 0 and "2,3" in result.lines and not (tpuctl.folder / "state").exists()


def test_launch(tpuctl, request_for_two):
    result = tpuctl.program(EXAMPLES / "launch.sh", "q", "sh", "-c", 'echo "$JAX_PROCESS_ID $REACHED $0"', "a 'b' $c")
    hosts = ["10.0.0.9", "10.0.0.2", "10.0.1.7", "10.0.1.3"]
    assert (result.code, sorted(result.lines)) == (0, [f"{rank} {host} a 'b' $c" for rank, host in enumerate(hosts)])


def test_launch_reports_a_failed_worker(tpuctl, request_for_two):
    result = tpuctl.program(EXAMPLES / "launch.sh", "q", "sh", "-c", '[ "$JAX_PROCESS_ID" != 2 ] || exit 9')
    assert result.code == 1 and "rank 2 failed with status 9" in result.err


def test_launch_starts_nothing_without_a_whole_cluster(tpuctl, cloud, request_for_two):
    cloud.add(node("q-1", state="PREEMPTED"))
    result = tpuctl.program(EXAMPLES / "launch.sh", "q", "echo", "started")
    assert (result.code, result.out) == (6, "")
    assert tpuctl.program(EXAMPLES / "launch.sh", "q").code == 1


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
