"""`run --create`, from the fake API to real sshd servers and back."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.cloud import ZONE
from tests.support.command import TPUCTL, wait_until
from tests.support.workers import USER, bash

CREATE = "run train --create -t v5p-8 --spot --delete-after --grace 0.2"


@pytest.fixture
def pod(make_pod, cloud):
    """Asked for before `service`, whose routes then come first."""
    return make_pod({"train": 2})


@pytest.fixture
def service(pod, service):
    return service.place_on(pod)


def sleeping(tpuctl, pod, *arguments, **options):
    """A job that sleeps unless it has done so before."""
    job = tpuctl.start(*arguments, bash("[ -e ~/slept ] || { touch ~/slept; sleep 300; }"), **options)
    wait_until(lambda: pod.count("sleep 300"))
    return job


def test_a_job_outlives_a_preemption(tpuctl, pod, service):
    tpuctl.write(
        "code/job.sh", 'echo "attempt $TPUCTL_ATTEMPT of $(cat version)"; [ $TPUCTL_ATTEMPT = 1 ] || sleep 300'
    )
    tpuctl.write("code/version", "one")
    tpuctl.write("setup.sh", "echo once >> ~/set-up")
    options = "--zone z-a,z-b --sync code --setup setup.sh --log-dir logs --report report.json"
    job = tpuctl.start(CREATE, options, "-- sh job.sh")
    assert job.stdout.readline() == "[0] attempt 0 of one\n"
    tpuctl.write("code/version", "another")
    pod.power_off(0)
    assert any("lost the connection" in line for line in job.stderr)  # so the API is late with the news
    service.preempt(service.find("train", "nodes"))
    assert job.wait(60) == 0 and job.stdout.read() == "[0] attempt 1 of another\n"
    assert service.sent() == ["POST z-a", "DELETE z-a", "POST z-b", "DELETE z-b"] and service.states() == {}
    assert pod.files("set-up") == ["once\n"] * 2 and "still exists" not in job.stderr.read()
    assert (tpuctl.folder / "logs/0.log").read_text() == "attempt 0 of one\nattempt 1 of another\n"
    report = json.loads((tpuctl.folder / "report.json").read_text())
    assert (report["preemptions"], report["retries"], report["left"], report["workers"][0]["status"]) == (1, 0, [], 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_job_and_deletes_the_tpu(tpuctl, pod, service, number):
    job = sleeping(tpuctl, pod, CREATE)
    job.send_signal(number)
    assert (job.wait(30), service.states(), pod.count("sleep 300")) == (128 + number, {}, 0)


def test_after_term_the_delete_does_not_wait_out_the_grace_period(tpuctl, pod, service):
    job = tpuctl.start(CREATE, "--grace 1h", bash("trap '' TERM; exec sleep 300"))
    wait_until(lambda: pod.count("sleep 300"))
    job.terminate()
    assert (job.wait(30), service.states()) == (143, {})


def test_a_reader_that_has_stopped_does_not_keep_the_tpu(tpuctl, pod, service):
    job = tpuctl.start(CREATE, "-- seq 1000000", stderr=subprocess.STDOUT)
    wait_until(lambda: len(service.writes) == 2 and service.states() == {})
    lines = job.stdout.read().splitlines()
    assert job.wait(30) == 0 and lines.index("[0] 1000000") == lines.index("[0] 1") + 999999 and "in all" in lines[-1]


@pytest.mark.parametrize("code", [0, 143])
def test_the_tpu_stays_under_another_job(tpuctl, pod, service, code):
    job = tpuctl.start(CREATE, bash("echo up; until [ -e go ]; do sleep 0.05; done"))
    job.stdout.readline()
    other = tpuctl("run train --detach -- sleep 300").out.strip()
    job.terminate() if code else (pod.workers[0].home / "go").touch()
    assert (job.wait(30), service.states(), pod.count("sleep 300")) == (code, {f"{ZONE}/train": "ACTIVE"}, 1)
    assert f"still exists, since job {other} is still running on it" in job.stderr.read().strip().splitlines()[-2]


def test_a_lost_runs_job_is_taken_up_and_its_tpu_deleted(tpuctl, pod, relay, service):
    line = "echo $TPUCTL_ATTEMPT >> starts; echo up; until [ -e go ]; do sleep 0.05; done"
    first = tpuctl.start(CREATE, bash(line))
    first.stdout.readline()
    relay.stall()
    first.kill(), first.wait()
    relay.cut(), relay.restore()
    again = tpuctl.start(CREATE, bash(line))
    assert again.stdout.readline() == "[0] up\n"
    (pod.workers[0].home / "go").touch()
    assert (again.wait(30), service.states(), len(service.writes), pod.files("starts")[0]) == (0, {}, 2, "0\n")


def test_a_terminal_that_closes_during_a_wait_deletes_the_tpu(tpuctl, service):
    service.stuck = {"WAITING_FOR_RESOURCES"}
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    job = tpuctl.start(CREATE, "-- true", before=["setsid", "--ctty"], env={"TERM": "xterm"}, **streams)
    seen = b""
    while b"WAITING_FOR" not in seen:
        seen += os.read(ours, 65536)
    os.close(theirs), os.close(ours)
    assert (job.wait(30), service.states()) == (129, {})


def test_a_killed_runs_tpu_is_adopted_but_a_live_runs_is_not(tpuctl, pod, service):
    first = sleeping(tpuctl, pod, CREATE)
    same = [TPUCTL, *first.args[1:]]
    assert "only found it" in tpuctl.program(*same).err
    from_elsewhere = tpuctl.start_program(*same, env={"XDG_STATE_HOME": str(tpuctl.folder / "another machine")})
    assert any("in use by another run" in line for line in from_elsewhere.stderr) and len(service.writes) == 1
    first.kill()
    assert (from_elsewhere.wait(30), service.states(), len(service.writes)) == (0, {}, 2)


def test_a_cancelled_job_is_not_retried(tpuctl, pod, service):
    job = sleeping(tpuctl, pod, CREATE, "--retries 5")
    tpuctl("cancel train")
    assert (job.wait(20), service.states()) == (9, {})


def test_retries_and_a_tpu_that_is_kept(tpuctl, service):
    options = "--create -t v5p-8 --retries 1 --time-limit 0.3 --grace 0.2 --report report.json"
    result = tpuctl("run train", options, bash("echo $TPUCTL_ATTEMPT; sleep 300"), code=9)
    assert result.lines == ["[0] 0", "[0] 1"] and "`tpuctl delete train --project demo --zone us-east5-a`" in result.err
    left = json.loads((tpuctl.folder / "report.json").read_text())["left"]
    assert left == [{"name": "projects/demo/locations/us-east5-a/queuedResources/train", "state": "ACTIVE"}]


def test_a_different_command_does_not_adopt_a_killed_runs_tpu(tpuctl, service):
    service.stuck = {"PROVISIONING"}
    killed = tpuctl.start(CREATE, "-- echo one", env={"LOGNAME": "alice"})
    assert any("is PROVISIONING" in line for line in killed.stderr)
    killed.kill(), killed.wait()
    service.stuck.clear()
    for user, word in [("alice", "two"), ("bob", "one")]:
        result = tpuctl(CREATE, f"--ssh-user {USER} -- echo {word}", env={"LOGNAME": user})
        assert result.out == f"[0] {word}\n" and "only found it" in result.err and len(service.writes) == 1
    tpuctl(CREATE, f"--ssh-user {USER} -- echo one", env={"LOGNAME": "alice"})
    assert service.states() == {}


def test_a_replacement_that_copied_the_labels_is_not_deleted(tpuctl, pod, service):
    job = tpuctl.start(CREATE, bash("echo up; until [ -e go ]; do sleep 0.05; done"))
    assert job.stdout.readline() == "[0] up\n"
    service.replace(service.find("train"))
    (pod.workers[0].home / "go").touch()
    assert (job.wait(30), service.sent(), service.states()) == (0, [f"POST {ZONE}"], {f"{ZONE}/train": "ACTIVE"})


def test_no_new_tpu_is_asked_for_past_max_preemptions(tpuctl, pod, service):
    job = tpuctl.start(CREATE, "--max-preemptions 1", bash("echo up; sleep 300"))
    for rank in range(2):
        assert job.stdout.readline() == "[0] up\n"
        service.take_back(service.find("train"))
        pod.power_off(rank)
    assert (job.wait(60), service.sent(), service.states()) == (6, [f"POST {ZONE}", f"DELETE {ZONE}"] * 2, {})
    assert "Raise --max-preemptions" in job.stderr.read()


def test_a_dry_run_prints_the_request_and_does_nothing(tpuctl, pod, service):
    (request,) = tpuctl(CREATE, "--dry-run --report report.json -- touch marker").json["requests"]
    assert request["method"] == "POST" and "tpuctl-give-back" in request["body"]["tpu"]["nodeSpec"][0]["node"]["labels"]
    assert service.writes == [] and pod.files("marker") == [None] * 2 and not (tpuctl.folder / "report.json").exists()


def test_a_detached_job_keeps_the_tpu_that_was_made_for_it(tpuctl, pod, service):
    result = tpuctl("run train --create -t v5p-8 --detach -- sleep 300")
    assert service.states() == {f"{ZONE}/train": "ACTIVE"} and "`tpuctl delete train " in result.err
    assert f"job {result.out.strip()}: running on rank 0" in tpuctl("logs train").err
