"""An upgrade on a busy host: each release's own code shares the ledger with today's."""

import subprocess
import sys

import pytest

from tests.support.command import ROOT, wait_until
from tests.support.leases import SELECT, running, states, waiting
from tests.support.releases import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def released(request, tpuctl):
    """Starts the release's command."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", request.param.name, "tpuctl"], capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout does not have the release's commit")
    tpuctl.program("tar", "x", stdin=archive.stdout)  # `python -m` looks in this folder first
    return lambda command, *more: tpuctl.start_program(sys.executable, "-m", "tpuctl", *command.split(), *more)


def test_jobs_and_waiters_of_a_release_keep_their_places(tpuctl, released):
    assert "--within-lease" not in released("select-core --help").stdout.read()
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
