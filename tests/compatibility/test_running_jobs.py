"""An upgrade while jobs run: a release's own code shares the ledger and the workers with today's.

The first release is left out, since its processes have to end before an upgrade.
"""

import subprocess
import sys

import pytest

from tests.support.command import ROOT, wait_until
from tests.support.leases import SELECT, running, states, waiting
from tests.support.releases import LATER_RELEASES
from tests.support.workers import bash, by_rank


@pytest.fixture(params=LATER_RELEASES, ids=lambda release: release.name)
def released(request, tpuctl):
    """Starts the release's command."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", request.param.name, "tpuctl"], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout does not have the release's commit")
    tpuctl.program("tar", "x", stdin=archive.stdout)  # `python -m` looks in this folder first
    found = tpuctl.program(sys.executable, "-c", "import tpuctl; print(tpuctl.__file__)")
    assert found.out.startswith(str(tpuctl.folder.resolve()))
    return lambda command, *more: tpuctl.start_program(sys.executable, "-m", "tpuctl", *command.split(), *more)


def test_jobs_and_waiters_of_a_release_keep_their_places(tpuctl, released):
    script = "echo started; read line; tpuctl select-core --within-lease --ordinal 1 -- printenv TPU_VISIBLE_CHIPS"
    old_job = released(f"{SELECT} --cores-per-replica 2 -- sh -c", f"{script}; tpuctl select-core --dry-run; cat")
    assert old_job.stdout.readline() == "started\n"
    print(file=old_job.stdin, flush=True)
    assert [old_job.stdout.readline() for _ in range(2)] == ["1\n", "2\n"]
    new_job = running(tpuctl, "--chips 2")
    old_waiter = released(f"{SELECT} --cores-per-replica 4 -- cat")
    assert "held by request 1, 3" in old_waiter.stderr.readline()
    new_waiter = waiting(tpuctl, "-- echo last", env={"TPU_VISIBLE_CHIPS": "3"})
    last_waiter = released(f"{SELECT} --cores-per-replica 4 --ttl 100")
    assert "2 earlier requests" in last_waiter.stderr.readline()
    for job in (old_job, new_job):
        job.stdin.close()
    wait_until(lambda: "cat" in tpuctl("cores").lines[5])
    assert new_waiter.poll() is None
    old_waiter.stdin.close()
    assert (new_waiter.stdout.read(), last_waiter.stdout.read()) == ("last\n", "0\n")
    assert set(states(tpuctl)) == {"leased"}


def test_a_detached_job_of_a_release_is_followed_and_cancelled(tpuctl, pod, released):
    job = released("run train --detach", *bash("echo up; exec sleep 300")).stdout.read().strip()
    follower = tpuctl.start("logs train --follow")
    assert by_rank(follower.stdout.readline() + follower.stdout.readline()) == {0: ["up"], 1: ["up"]}
    (listed,) = tpuctl("jobs train -o json").json["jobs"]
    assert (listed["id"], listed["state"], listed["command"]) == (job, "running", bash("echo up; exec sleep 300")[1:])
    assert f"job {job} is cancelled on ranks 0-1" in tpuctl("cancel train").err and pod.count("sleep 300") == 0
    assert follower.wait(30) == 9 and "was cancelled" in follower.stderr.read()
