"""Processes that go on after one rank has failed: because they are meant to, or because nothing can end them."""

import pytest

from tests.support.command import wait_until
from tests.support.workers import bash

# KILL does nothing in the worker's shells, as for another user's process, and their pauses are skipped.
NO_KILL = 'kill() { [[ $2 == KILL ]] || builtin kill "$@"; }; sleep() { :; }; export -f kill sleep'
IGNORES_TERM = "(trap '' TERM; touch ready; exec sleep 300) & until [ -e ready ]; do command sleep 0.05; done"
WARNING = "warning: some of the job's processes outlived KILL on rank 1:"


def test_following_a_job_that_keeps_going_leaves_its_other_ranks(tpuctl, pod):
    waits = "until [ -e go ]; do sleep 0.05; done; echo on; until [ -e end ]; do sleep 0.05; done"
    tpuctl("run train --detach --keep-going", bash(f"[ $TPUCTL_RANK = 0 ] || {{ printf boom; exit 3; }}; {waits}"))
    follower = tpuctl.start("logs train --follow")
    assert follower.stdout.readline() == "[1] boom\n"  # a line without an end is shown only once its rank has ended
    (pod.workers[0].home / "go").touch()
    assert follower.stdout.readline() == "[0] on\n"
    (pod.workers[0].home / "end").touch()
    assert follower.wait(30) == 9 and "other ranks: 1 succeeded" in follower.stderr.read()


@pytest.fixture
def pod_without_kill(pod):
    (pod.workers[1].home / ".bashrc").write_text(NO_KILL)
    return pod


def test_run_warns_of_processes_that_outlive_kill(tpuctl, pod_without_kill):
    result = tpuctl("run train --keep-going --grace 0.1", bash(f"{IGNORES_TERM}; exit 3"), code=9)
    assert WARNING in result.err and pod_without_kill.count("sleep 300") == 1


def test_so_does_cancel(tpuctl, pod_without_kill):
    tpuctl("run train --detach --grace 0.1", bash(f"{IGNORES_TERM}; wait"))
    wait_until(lambda: pod_without_kill.count("sleep 300") == 2)
    assert WARNING in tpuctl("cancel train").err and pod_without_kill.count("sleep 300") == 1
