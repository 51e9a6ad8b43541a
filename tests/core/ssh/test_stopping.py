"""However a job is ended, its processes go from every worker, and no others do."""

import json
import os
import signal

import pytest

from tests.support.command import wait_until
from tests.support.workers import bash

# Children that leave the group, lose their parent, clear their environment, ignore TERM, or are stopped.
UNRULY = """
sleep 300 &
(setsid sleep 300 &)
(env -i sleep 300 &)
setsid env -i bash -c "trap '' TERM; exec sleep 300" &
sleep 300 & sleep 0.2; kill -STOP $!
trap 'echo term >> signals' TERM
while true; do sleep 301 & wait; done
"""


def started(tpuctl, pod, options=""):
    job = tpuctl.start(f"run train --grace 0.5 {options}", bash(UNRULY))
    wait_until(lambda: pod.count("sleep 301") == 2 and pod.count("sleep 300") == 10)
    return job


def leftovers(pod):
    return [line for line in pod.processes().values() if "sleep 30" in line]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_job_before_the_client_ends(tpuctl, pod, number):
    job = started(tpuctl, pod, "--report report.json")
    job.send_signal(number)
    assert job.wait(30) == 128 + number and leftovers(pod) == []
    assert pod.files("signals") == ["term\n"] * 2
    workers = json.loads((tpuctl.folder / "report.json").read_text())["workers"]
    assert [(each["outcome"], each["status"]) for each in workers] == [("stopped", 137)] * 2


@pytest.mark.parametrize("options", ["", "--ssh-option ControlPath=none"])
def test_a_killed_client(tpuctl, pod, options):
    started(tpuctl, pod, options).kill()
    wait_until(lambda: not leftovers(pod), seconds=20)  # short of the silence limit
    assert pod.files("signals") == ["term\n"] * 2


def test_a_second_ctrl_c_leaves_the_stopping_to_the_workers(tpuctl, pod):
    job = started(tpuctl, pod, "--grace 3")
    job.send_signal(signal.SIGINT)
    wait_until(lambda: all(pod.files("signals")))
    job.send_signal(signal.SIGINT)
    assert job.wait(30) == 130 and leftovers(pod)
    wait_until(lambda: not leftovers(pod))


def test_a_connection_gone_silent_ends_the_job_at_both_ends(tpuctl, cloud, pod):
    """A stopped sshd neither passes anything on nor closes, as when packets are lost."""
    cloud.add(pod.node(), pod.node(), pod.node(state="PREEMPTED"))
    job = started(tpuctl, pod, "--silence-limit 2")
    for pid in pod.connections():
        os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: not leftovers(pod))
    assert job.wait(30) == 6 and "was lost while the command ran" in job.stderr.read()


def test_a_broken_connection_stops_the_others_and_nothing_runs_twice(tpuctl, pod):
    job = tpuctl.start("run train", bash("echo ran >> count; exec sleep 300"))
    wait_until(lambda: pod.count("sleep 300") == 2)
    os.kill(pod.connections()[0], signal.SIGKILL)
    assert job.wait(30) == 7 and "other ranks: 1 stopped" in job.stderr.read()
    assert leftovers(pod) == [] and pod.files("count") == ["ran\n"] * 2


def test_the_grace_period_is_time_to_save(tpuctl, pod):
    line = "trap 'sleep 0.5; echo saved; exit' TERM; sleep 300 & wait"
    job = tpuctl.start("run train --workers 0 --grace 1h", bash(line))
    wait_until(lambda: pod.count("sleep 300"))
    job.send_signal(signal.SIGINT)
    assert (job.wait(30), job.stdout.read()) == (130, "[0] saved\n")


def test_only_the_jobs_own_processes_are_signalled(tpuctl, pod):
    tpuctl("run train --detach -- sleep 300")
    tpuctl("ssh train", bash("sleep 300 > /dev/null 2>&1 &"))
    tpuctl("run train --keep-going", bash("sleep 300 & setsid sleep 300 & sleep 0.2; exit 1"), code=9)
    assert pod.count("sleep 300") == 3


def test_after_a_success_only_a_daemon_stays(tpuctl, pod):
    assert tpuctl("run train --workers 0", bash("sleep 300 & setsid -f sleep 301; echo done")).out == "[0] done\n"
    assert leftovers(pod) == ["sleep 301"]


def test_a_job_that_kills_its_supervisor_is_still_ended(tpuctl, cloud, pod):
    cloud.add(pod.node(), None)
    tpuctl.fails(6, "run train --workers 0 --silence-limit 2", bash("kill -KILL $PPID; exec sleep 300"))
    wait_until(lambda: not leftovers(pod))


def test_a_stale_record_signals_nobody(tpuctl, pod):
    """After a reboot, the ids in a record may be those of other processes."""
    job = tpuctl("run train --workers 0 --detach -- sleep 300").out.strip()
    (record,) = pod.workers[0].home.rglob("*.record")
    supervisor, start, _, group, grace, _, about = record.read_text().split(" ", 6)
    record.write_text(" ".join([supervisor, start, "an-earlier-boot", group, grace, "another-mark", about]))
    tpuctl(f"cancel train --job {job}")
    assert pod.count("sleep 300") == 1
