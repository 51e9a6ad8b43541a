"""What a release left on workers and on TPUs, and what it remembered of them here, is still understood."""

import json

import pytest

from tests.support.cloud import ZONE
from tests.support.command import wait_until
from tests.support.logins import OS_LOGIN_USER
from tests.support.releases import (
    AS_ALICE,
    GIVING_BACK,
    LATER_RELEASES,
    PREPARING,
    REPORTING,
    holds,
    install_files,
    recorded,
    state_home,
)
from tests.support.workers import USER, bash, by_rank

pytestmark = pytest.mark.parametrize("release", LATER_RELEASES, ids=lambda release: release.name)


@pytest.fixture
def left(release, pod):
    """The workers have the recorded homes."""
    left = recorded(release, "workers.json")
    for worker, home in zip(pod.workers, left["homes"], strict=True):
        install_files(worker.home, home)
    return left


def test_the_logs_of_jobs_that_ended(tpuctl, left):
    failed = tpuctl("logs train --follow --job", left["jobs"]["failed"], code=9)
    assert by_rank(failed.out) == {0: ["out 0"], 1: ["out 1"]} and by_rank(failed.err)[1] == ["err 1"]
    assert "on rank 1 " in failed.err and "with status 3; other ranks: 1 succeeded" in failed.err
    assert "cancelled on ranks 0-1" in tpuctl("logs train --job", left["jobs"]["cancelled"]).err


def test_the_latest_job_is_shown_and_its_processes_are_cancelled(tpuctl, pod, left):
    job = left["jobs"]["running"]
    assert by_rank(tpuctl("logs train").out) == {0: ["so far"], 1: ["so far"]}
    tpuctl("run train", bash(f"TPUCTL_JOB_MARK={job}.$TPUCTL_RANK setsid sleep 300 &> /dev/null &"))
    wait_until(lambda: pod.count("sleep 300") == 2)
    assert f"job {job} is cancelled on ranks 0-1" in tpuctl("cancel train").err and pod.count("sleep 300") == 0


def test_nothing_is_copied_or_set_up_again_and_what_was_copied_can_be_deleted(tpuctl, pod, left):
    install_files(tpuctl.folder / "code", left["code"])
    tpuctl.write("setup.sh", left["setup"])
    (tpuctl.folder / "code/train.py").unlink()
    said = tpuctl(PREPARING).err
    assert "copying 0 files" in said and "on ranks 0-1, and deleting 1" in said
    assert pod.files("tpuctl-work/code/train.py") == [None] * 2 and pod.files("set-up") == ["once\n"] * 2


@pytest.mark.parametrize("is_edited_here", [False, True])
def test_a_synced_folder_goes_on_being_used_with_its_results(tpuctl, pod, left, is_edited_here):
    install_files(tpuctl.folder / "code", left["code"])
    copy = pod.workers[0].home / "tpuctl-work/code"
    for name in ("checkpoint", "train.py", "data/café.txt"):
        (copy / name).write_text("the job's")
    (tpuctl.folder / "code/data/café.txt").unlink()
    if is_edited_here:
        tpuctl.write("code/train.py", "edited")
    for _ in range(2):
        assert by_rank(tpuctl("run train --sync code -- cat train.py").out)[0] == [
            "edited" if is_edited_here else "the job's"
        ]
        assert [path.read_text() for path in copy.rglob("*") if path.is_file()].count("the job's") == 3


@pytest.mark.parametrize("name", ["published", "accepted"])
def test_known_hosts_and_the_user_name(tpuctl, pod, release, name):
    files = {path: file for path, file in recorded(release, "ssh.json").items() if path.endswith((name, "user"))}
    install_files(state_home(tpuctl) / "ssh", files)
    pod.logins.attributes = lambda name: None
    pod.authorize(pod.key.with_suffix(".pub").read_text().strip(), OS_LOGIN_USER)
    # No private key is recorded, so rank 0's line gets the key of today's server. Rank 1's is then another machine's.
    (known_hosts,) = state_home(tpuctl).rglob(name)
    lines = sorted(known_hosts.read_text().splitlines())
    known_hosts.write_text(f"{lines[0].split()[0]} {pod.workers[0].host_key}\n{lines[1]}\n")
    assert tpuctl("run train --workers 0 -- printenv USER").out == f"[0] {OS_LOGIN_USER}\n"
    assert "another host key" in tpuctl.fails(4, "run train --workers 1 -- true")


@pytest.mark.parametrize("kind", GIVING_BACK)
def test_the_same_command_adopts_a_tpu_and_deletes_it(tpuctl, pod, service, release, kind):
    service.place_on(pod).add_as_sent(name="train", **recorded(release, "made.json")[kind])
    result = tpuctl(GIVING_BACK[kind], env=AS_ALICE | {"TPUCTL_SSH_USER": USER})
    assert result.out == "[0] ran\n" and "was left by an interrupted run" in result.err
    assert (service.sent(), service.states()) == ([f"DELETE {ZONE}"], {})


@pytest.mark.parametrize("kind", GIVING_BACK)
def test_a_dead_tpu_is_known_as_tpuctls_own(tpuctl, service, release, kind):
    service.add_as_sent(name="train", **recorded(release, "made.json")[kind])
    service.preempt(service.find("train", "nodes"))
    tpuctl("create train -t v5p-8")
    assert service.sent() == [f"DELETE {ZONE}", f"POST {ZONE}"]


def test_the_note_of_a_write_in_doubt(tpuctl, service, release):
    install_files(state_home(tpuctl) / "turns", recorded(release, "turns.json"))
    assert "may still take effect" in tpuctl.fails(7, "create train -t v5p-8 --timeout 0.5") and service.writes == []


@pytest.mark.parametrize("name", REPORTING)
def test_a_report_has_every_field(tpuctl, pod, request, release, name):
    options, command = REPORTING[name]
    if "--create" in options:
        request.getfixturevalue("service").place_on(pod)
    tpuctl(options, "--report report.json", command, code=None)
    now, then = json.loads((tpuctl.folder / "report.json").read_text()), recorded(release, name)
    assert isinstance(now["job"], str) and holds(now, then | {"job": now["job"]})
