"""However a job is ended, its processes go from every worker, and no others do."""

import json
import re
import signal

import pytest

from tests.support.command import wait_until, write_script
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
# Docker's client, whose container ignores TERM and is no child of it.
DOCKER = """
case $1 in
    run) trap '' TERM; sleep 301 ;;
    ps) echo mine image; echo others another-image ;;
    kill) [ "$2" = mine ] && kill "$(cat ~/container)" ;;
esac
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
    wait_until(lambda: not leftovers(pod), seconds=20)
    assert pod.files("signals") == ["term\n"] * 2


def test_a_second_ctrl_c_kills_at_once(tpuctl, pod):
    job = started(tpuctl, pod, "--grace 1h")
    job.send_signal(signal.SIGINT)
    wait_until(lambda: all(pod.files("signals")))
    job.send_signal(signal.SIGINT)
    assert job.wait(30) == 130
    wait_until(lambda: not leftovers(pod))
    assert pod.files("signals") == ["term\n"] * 2


def test_the_same_command_waits_for_a_killed_clients_job_to_stop_and_starts_anew(tpuctl, pod):
    line = "flock -n lock bash -c \"trap '' TERM; [ -e first ] || { touch first; exec sleep 300; }\""
    job = tpuctl.start("run train --grace 1.5", bash(line))
    wait_until(lambda: pod.count("sleep 300") == 2)
    job.kill()
    assert "taking up" not in tpuctl("run train --grace 1.5", bash(line)).err and leftovers(pod) == []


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


def test_after_a_success_only_a_daemon_stays_and_the_rest_is_named(tpuctl, pod):
    result = tpuctl("run train --workers 0", bash("nohup sleep 300 & setsid -f sleep 301; echo done"))
    assert result.out == "[0] done\n" and leftovers(pod) == ["sleep 301"]
    assert re.fullmatch(r"warning: .* on rank 0 was stopped: sleep 300\. .* add --detach\n", result.err)


@pytest.mark.parametrize(
    ("options", "is_stopped"),
    [("--name mine image", True), ("--rm --name=mine image x", True), ("image", False), ("image --name mine", False)],
)
def test_a_container_is_stopped_if_it_is_surely_the_jobs_and_else_named(tpuctl, pod, options, is_stopped):
    write_script(pod.workers[0].folder / "bin/docker", DOCKER)
    tpuctl("ssh train", bash("setsid sleep 300 &> /dev/null & echo $! > ~/container"))
    said = tpuctl.fails(9, f"run train --workers 0 --time-limit 0.5 --grace 0.2 -- docker run {options}")
    assert pod.count("sleep 300") == (not is_stopped)
    stopping = "`tpuctl run train --workers 0 --project demo --zone us-east5-a -- docker kill mine` stops it"
    assert (stopping in said) is not is_stopped


def test_a_job_that_kills_its_supervisor_is_still_ended(tpuctl, pod):
    assert "not written down" in tpuctl.fails(7, "run train", bash("kill -KILL $PPID; exec sleep 300"))
    wait_until(lambda: not leftovers(pod))


def test_a_stale_record_signals_nobody(tpuctl, pod):
    """After a reboot, the ids in a record may be those of other processes."""
    job = tpuctl("run train --workers 0 --detach -- sleep 300").out.strip()
    (record,) = pod.workers[0].home.rglob("*.record")
    supervisor, start, _, group, grace, _, about = record.read_text().split(" ", 6)
    record.write_text(" ".join([supervisor, start, "an-earlier-boot", group, grace, "another-mark", about]))
    tpuctl(f"cancel train --job {job}")
    assert pod.count("sleep 300") == 1
