"""`--setup`, the wait for a machine's start-up, and the environment that a job then has."""

import os
import shutil
import sys

import pytest

from tests.support.command import wait_until, write_script
from tests.support.workers import USER, bash, by_rank
from tpuctl.core.inputs.files import read_script

SET_UP = "run train --setup setup.sh"


def test_setup_runs_once_for_each_tpu_and_content(tpuctl, cloud, pod):
    tpuctl.write("code/needs", "x")
    line = "run train --sync code --setup setup.sh --env A=a --workdir w -- sh -c", ["echo job >> ~/log"]
    script = 'echo "$(cat needs)$A$TPUCTL_RANK" >> ~/log; echo installed\n'
    tpuctl.write("setup.sh", script)
    assert sorted(tpuctl(*line).lines) == ["[0] installed", "[1] installed"]
    tpuctl.write("setup.sh", f"\ufeff{script}".replace("\n", "\r\n"))  # the same script, saved on Windows
    assert tpuctl(*line).out == ""
    cloud.add(pod.node(id="5678"))
    tpuctl(*line)
    tpuctl.write("setup.sh", "#!/usr/bin/awk -f\nBEGIN { print 6 * 7 }")
    assert "[1] 42" in tpuctl(*line).lines
    assert pod.files("log")[1].split() == ["xa1", "job", "job", "xa1", "job", "job"]


@pytest.mark.parametrize(("saved", "read"), [("a\rb\r", "a\nb\n"), ("printf 'a\rb'\r\n", "printf 'a\rb'\n")])
def test_a_carriage_return_ends_a_line_unless_there_are_line_feeds(tpuctl, saved, read):
    assert read_script(str(tpuctl.write("setup.sh", saved)), 100) == read


def test_it_runs_again_in_another_folder_a_new_one_or_another_boot(tpuctl, pod):
    def ran(workdir):
        return sorted(by_rank(tpuctl(f"{SET_UP} --workdir {workdir} -- true").out))

    tpuctl.write("setup.sh", "echo ran")
    assert [ran("a"), ran("b"), ran("a")] == [[0, 1], [0, 1], []]
    shutil.rmtree(pod.workers[0].home / "a")
    assert ran("a") == [0]
    pod.reboot(1)
    assert [ran("a"), ran("a")] == [[1], []]


@pytest.mark.parametrize("options", ["--keep-going", "--keep-going --detach"])
def test_a_failed_setup_starts_no_job_and_is_tried_again(tpuctl, pod, options):
    tpuctl.write("setup.sh", "echo ran >> log\n{ [ $TPUCTL_RANK = 0 ] || [ -e mended ]; } | cat\ntrue")
    error = tpuctl.fails(9, f"{SET_UP} {options} -- touch job")
    assert "the setup setup.sh failed first on rank 1 " in error and "line 2 of the setup failed" in error
    assert pod.files("job") == [None, None]
    (pod.workers[1].home / "mended").touch()
    tpuctl(f"{SET_UP} -- true")
    assert pod.files("log") == ["ran\n", "ran\nran\n"]


def test_a_script_with_its_own_first_line_decides_for_itself(tpuctl, pod):
    tpuctl.write("setup.sh", "#!/bin/sh\nfalse\ntrue")
    tpuctl(f"{SET_UP} -- true")


def test_the_job_has_what_a_new_login_has_and_our_variables(tpuctl, pod):
    for worker in pod.workers:
        (worker.home / ".bashrc").write_text("export TPU_WORKER_ID=9 MINE=bashrc THEIRS=kept MEGASCALE_PORT=1")
    tpuctl.write("setup.sh", "mkdir -p ~/.local/bin; ln -s /usr/bin/printenv ~/.local/bin/tool; tool HOME > /dev/null")
    line = "tool TPU_WORKER_ID MINE THEIRS; echo ${MEGASCALE_PORT-unset}"
    assert by_rank(tpuctl(f"{SET_UP} --env MINE=ours", bash(line)).out)[1] == ["1", "ours", "kept", "unset"]
    assert [worker.logins for worker in pod.workers] == [2, 2]


@pytest.mark.skipif(os.getuid(), reason="needs root to have other groups")
def test_a_group_that_was_joined_by_hand(tpuctl, pod):
    tpuctl("ssh train", bash(f"echo docker:x:4243:{USER} >> /etc/group"))
    assert tpuctl("run train --workers 0 -- id -Gn").out == "[0] own docker\n"


def play_systemd(worker, *, journal="Finished running startup scripts.", began=0):
    """The start-up script runs for as long as the file `starting` is in the home."""
    (worker.home / "starting").touch()
    state = "[ -e ~/starting ] && echo activating || echo inactive"
    write_script(
        worker.folder / "bin/systemctl", f'case "$*" in is-active\\ google*) {state};; show*) echo {began};; esac'
    )
    write_script(worker.folder / "bin/journalctl", f"echo '{journal}'")


def test_a_job_waits_for_the_startup_script(tpuctl, pod):
    play_systemd(pod.workers[1])
    assert "start-up script is still running on rank 1" in tpuctl.fails(5, "run train --timeout 1.5 -- touch marker")
    tpuctl("run train --no-startup-wait -- true")
    job = tpuctl.start("run train -- test ! -e starting")
    assert job.stderr.readline() == "waiting: the start-up script is still running on rank 1\n"
    (pod.workers[1].home / "starting").unlink()
    assert job.wait(30) == 0 and pod.files("marker") == [None, None]


def test_a_script_that_has_run_for_long_is_taken_for_a_service(tpuctl, pod):
    play_systemd(pod.workers[0], began=1)
    uptime = tpuctl.write("uptime", "7200.00 1.00\n")
    pod.workers[0].mounts["/proc/uptime"] = f"mount --bind {uptime} /proc/uptime"
    pod.reboot(0)
    assert tpuctl("run train -- true").err == ""


def test_the_failure_of_a_startup_script_that_we_gave_is_the_runs(tpuctl, pod, service):
    service.place_on(pod)
    play_systemd(pod.workers[0], journal='Script "startup-script" failed with error: exit status 100')
    tpuctl.write("start.sh", "true")
    job = tpuctl.start("run train --create -t v5p-8 --startup-script start.sh --delete-after -- touch marker")
    assert any("waiting: the start-up script" in line for line in job.stderr)
    (pod.workers[0].home / "starting").unlink()
    assert "error: the start-up script failed on rank 0: exit status 100" in job.stderr.read()
    assert (job.wait(30), service.states(), pod.files("marker")) == (9, {}, [None, None])


def test_a_setup_waits_for_apts_lock(tpuctl, pod):
    (lock := pod.workers[1].sysroot / "var/lib/dpkg/lock-frontend").parent.mkdir(parents=True)
    hold = f"import fcntl, os, time\nfcntl.lockf(file := open('{lock}', 'w'), fcntl.LOCK_EX)\nopen('held', 'w')\n"
    hold += "while os.path.exists('held'): time.sleep(0.02)"
    tpuctl("run train --workers 1 --detach --", [sys.executable, "-S", "-c", hold])
    wait_until((pod.workers[1].home / "held").exists)
    tpuctl.write("setup.sh", "[ ! -e held ]")
    job = tpuctl.start(f"{SET_UP} -- true")
    assert any("apt or dpkg is at work and holds its lock on rank 1" in line for line in job.stderr)
    (pod.workers[1].home / "held").unlink()
    assert job.wait(30) == 0
