"""What the workers know of a preemption decides how a job's end is judged."""

import json
import signal

import pytest

from tests.support.command import wait_until
from tests.support.worker_metadata import MAINTENANCE, PREEMPTED
from tests.support.workers import bash

CREATE = "run train --create -t v5p-8 --spot --delete-after --grace 0.2"
EXITS_0 = "trap 'echo saved; exit 0' TERM; [ $TPUCTL_ATTEMPT = 1 ] || { sleep 300 & wait; }"


@pytest.fixture
def service(pod, service):
    return service.place_on(pod)


def started(tpuctl, pod, command, line=EXITS_0, ranks=2):
    job = tpuctl.start(command, "--report report.json", bash(line))
    wait_until(lambda: pod.count("sleep 300") == ranks)
    return job


def report(tpuctl):
    return json.loads((tpuctl.folder / "report.json").read_text())


@pytest.mark.parametrize(("notice", "sign"), [(PREEMPTED, "preemption"), (MAINTENANCE, "maintenance")])
def test_exiting_0_under_a_notice_is_no_success(tpuctl, pod, notice, sign):
    job = started(tpuctl, pod, "run train")
    pod.workers[1].metadata |= notice
    for rank in (0, 1):
        pod.signal_job(rank, signal.SIGTERM)
    assert job.wait(30) == 6 and f"had a {sign} notice while the command ran" in job.stderr.read()
    assert [(each["outcome"], each["status"], each["interruption"]) for each in report(tpuctl)["workers"]] == [
        ("succeeded", 0, None),
        ("lost", 0, sign),
    ]
    assert tpuctl("jobs train -o json").json["jobs"][0]["state"] == "lost"
    tpuctl("logs train --follow", code=6)


def test_a_live_migration_is_no_notice(tpuctl, pod):
    pod.workers[0].metadata["maintenance-event"] = "MIGRATE_ON_HOST_MAINTENANCE"
    tpuctl("run train -- true")


@pytest.mark.parametrize("noticed", [0, 1])
def test_nobody_is_signalled_while_a_notice_stands(tpuctl, pod, noticed):
    """Rank 0 fails at once. Rank 1's wrapper goes too, and its child takes longer than the grace period to save."""
    saves = "trap 'trap - TERM; sleep 1.5; touch saved; exit' TERM; sleep 300 & wait"
    line = f'[ $TPUCTL_RANK = 0 ] && exec sleep 300; {"exec" * (not noticed)} bash -c "{saves}"; true'
    job = started(tpuctl, pod, "run train --grace 0.1", line)
    pod.workers[noticed].metadata |= PREEMPTED
    for rank in (1, 0):
        pod.signal_job(rank, signal.SIGTERM)
    assert job.wait(30) == 6 and pod.files("saved") == [None, ""]


def test_nor_when_the_shutdown_ends_our_shells_and_the_api_is_early(tpuctl, cloud, pod):
    job = started(tpuctl, pod, "run train --grace 0.1", "trap 'sleep 2; echo saved; exit' TERM; sleep 300 & wait")
    cloud.add(pod.node(state="PREEMPTED"))
    for rank in (0, 1):
        pod.workers[rank].metadata |= PREEMPTED
        pod.signal_all(rank, signal.SIGTERM)
    assert job.wait(30) == 6 and job.stdout.read().count("saved") == 2


def test_a_notice_on_a_rank_that_runs_on_explains_anothers_failure(tpuctl, pod):
    job = started(tpuctl, pod, "run train --grace 0.1", "exec sleep 300")
    pod.workers[1].metadata |= PREEMPTED
    pod.signal_job(0, signal.SIGKILL)
    assert "notice has come for rank 1" in job.stderr.readline() and pod.count("sleep 300") == 1
    pod.power_off(1)
    assert job.wait(30) == 6


def test_a_notice_explains_a_rank_that_was_killed_with_its_supervisor(tpuctl, pod):
    job = started(tpuctl, pod, "run train --workers 0", ranks=1)
    pod.workers[0].metadata |= PREEMPTED
    pod.signal_all(0, signal.SIGKILL)
    assert job.wait(30) == 6


def test_a_shutdowns_term_is_evidence_without_any_notice(tpuctl, cloud, pod):
    job = started(tpuctl, pod, "run train --workers 0", ranks=1)
    cloud.add(pod.node(), pod.node(), pod.node(state="PREEMPTED"))
    pod.signal_all(0, signal.SIGTERM)
    assert job.wait(30) == 6 and job.stdout.read() == "[0] saved\n"


def test_but_on_a_worker_that_stays_up_it_is_a_failure_and_never_a_success(tpuctl, pod):
    job = started(tpuctl, pod, "run train --workers 0 --timeout 2", ranks=1)
    pod.signal_all(0, signal.SIGTERM)
    assert job.wait(30) == 9 and ", after it got a TERM that tpuctl did not send" in job.stderr.read()


def test_with_no_metadata_server_the_api_is_asked_about_a_success(tpuctl, cloud, pod):
    pod.workers[0].metadata.clear()
    cloud.add(pod.node(), pod.node(state="PREEMPTED"))
    assert "exited 0, perhaps only because" in tpuctl.fails(6, "run train -- true")


def test_a_reboot(tpuctl, pod):
    job = started(tpuctl, pod, "run train --grace 0.1", "exec sleep 300")
    pod.reboot(1)
    assert job.wait(30) == 6 and "rebooted while the command ran" in job.stderr.read() and not pod.count("sleep 300")
    assert "rank 1: lost (the worker rebooted)" in tpuctl("jobs train").out


@pytest.mark.parametrize(("year", "code"), [(2020, 7), (2999, 6)])
def test_maintenance_counts_only_if_it_came_after_the_start(tpuctl, cloud, pod, year, code):
    job = started(tpuctl, pod, "run train --workers 0", ranks=1)
    cloud.add(pod.node(healthDescription=f"The TPU had a maintenance event at {year}-03-14T09:15:00.123456789Z"))
    pod.power_off(0)
    pod.bring_up(0)
    assert job.wait(30) == code


def test_a_supervised_job_that_exits_0_on_the_notice_goes_on_with_a_new_tpu(tpuctl, pod, service):
    job = started(tpuctl, pod, CREATE, ranks=1)
    pod.workers[0].metadata |= PREEMPTED
    pod.signal_all(0, signal.SIGTERM)
    assert any("has not reported the preemption yet" in line for line in job.stderr)
    pod.power_off(0)
    service.preempt(service.find("train", "nodes"))
    assert (job.wait(30), service.states(), len(service.writes)) == (0, {}, 4)
    said = job.stderr.read().splitlines()
    assert "waiting for a new TPU for as long as it takes" in said
    assert said[-1].startswith("in all: 2 attempts, 1 preemption, ") and said[-1].endswith("s run")
    account = report(tpuctl)
    assert account["attempts"] == 2 and account["seconds_waited"] > 0 and account["seconds_run"] > 0


def test_a_supervised_job_is_started_again_after_a_reboot(tpuctl, pod, service):
    job = started(tpuctl, pod, CREATE, ranks=1)
    pod.reboot(0)
    assert (job.wait(30), len(service.writes), report(tpuctl)["attempts"]) == (0, 2, 2)


def test_a_supervised_bug_is_not_waited_on(tpuctl, pod, service):
    said = tpuctl(CREATE, "-- false", code=9).err
    assert "in all: 1 attempt, 0 preemptions" in said and "not reported" not in said and service.states() == {}
