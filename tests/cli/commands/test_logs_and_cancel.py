"""Coming back to a job."""

import os
import re
import signal

from tests.support.command import wait_until
from tests.support.workers import bash, by_rank

UNTIL_TOLD = "echo one; echo oops >&2; until [ -e go ]; do sleep 0.05; done; echo two"


def test_a_detached_job_outlives_its_connection_and_is_found_from_another_machine(tpuctl, pod):
    job = tpuctl("run train --detach", bash(UNTIL_TOLD)).out.strip()
    pod.close_shared_connections()
    tpuctl.env["HOME"] = str(tpuctl.folder / "elsewhere")
    so_far = tpuctl(f"logs train --ssh-key {pod.key}")
    assert by_rank(so_far.out) == {0: ["one"], 1: ["one"]}
    assert by_rank(so_far.err) == {0: ["oops"], 1: ["oops"], None: [f"job {job}: running on ranks 0-1"]}
    follower = tpuctl.start(f"logs train --follow --ssh-key {pod.key}")
    before = follower.stdout.readline()
    for worker in pod.workers:
        (worker.home / "go").touch()
    assert by_rank(before + follower.stdout.read()) == {0: ["one", "two"], 1: ["one", "two"]} and follower.wait() == 0


def test_nothing_ends_the_other_ranks_until_somebody_follows(tpuctl, pod):
    tpuctl("run train --detach", bash("[ $TPUCTL_RANK = 0 ] || { echo boom; exit 3; }; exec sleep 300"))
    wait_until(lambda: list(pod.workers[1].home.rglob("*.status")))
    assert "running on rank 0; failed with status 3 on rank 1" in tpuctl("logs train").err
    assert pod.count("sleep 300") == 1
    followed = tpuctl("logs train -f", code=9)
    assert re.search(r"\| boom\nerror: the command failed first on rank 1 .* 3; other ranks: 1 stopped", followed.err)
    assert pod.count("sleep 300") == 0


def test_cancelling_the_rest_does_not_hide_the_first_failure(tpuctl, pod):
    tpuctl("run train --detach", bash("[ $TPUCTL_RANK = 1 ] && exit 3; exec sleep 300"))
    wait_until(lambda: list(pod.workers[1].home.rglob("*.status")))
    tpuctl("cancel train")
    assert re.search("failed first on rank 1 .* other ranks: 1 cancelled", tpuctl.fails(9, "logs train -f"))


def test_ctrl_c_on_a_follower_leaves_the_job(tpuctl, pod):
    tpuctl("run train --detach", bash("echo up; exec sleep 300"))
    follower = tpuctl.start("logs train -f --workers 1")
    assert follower.stdout.readline() == "[1] up\n"
    follower.send_signal(signal.SIGINT)
    assert follower.wait(30) == 130 and "running on ranks 0-1" in tpuctl("logs train").err


def test_the_latest_job_is_the_default(tpuctl, pod):
    assert "no job" in tpuctl.fails(3, "logs train")
    first = tpuctl("run train --detach", bash("echo first; exec sleep 300")).out.strip()
    second = tpuctl("run train --detach -- echo second").out.strip()
    tpuctl("run train -- echo quick")
    assert tpuctl("logs train -f --workers 0").out == "[0] second\n"
    assert tpuctl(f"logs train --workers 0 --job {first}").out == "[0] first\n"
    assert f"{second}, {first}" in tpuctl.fails(3, "cancel train --job ../other")
    assert f"job {first} is cancelled on ranks 0-1" in tpuctl("cancel train").err and pod.count("sleep 300") == 0
    assert "was cancelled" in tpuctl(f"logs train -f --job {first}", code=9).err
    assert "had already ended" in tpuctl("cancel train").err


def test_cancel_ends_an_attached_job_and_its_client(tpuctl, pod):
    job = tpuctl.start("run train --grace 0.3", bash("trap '' TERM; setsid sleep 300 & wait"))
    wait_until(lambda: pod.count("sleep 300") == 2)
    tpuctl("cancel train")
    assert pod.count("sleep 300") == 0 and job.wait(30) == 9 and "was cancelled" in job.stderr.read()


def test_an_attached_job_is_read_while_it_runs_and_after(tpuctl, pod):
    tpuctl("run train --detach -- echo earlier")
    job = tpuctl.start("run train", bash(f"{UNTIL_TOLD}; exit 3"))
    job.stdout.readline(), job.stdout.readline()
    assert by_rank(tpuctl("logs train").out) == {0: ["one"], 1: ["one"]}
    follower = tpuctl.start("logs train --follow --workers 0")
    follower.stdout.readline()
    follower.kill(), follower.wait()
    (pod.workers[0].home / "go").touch()
    assert job.wait(30) == 9 and tpuctl("logs train --workers 0").lines == ["[0] one", "[0] two"]


def test_cancel_does_what_it_can_and_names_the_rest(tpuctl, cloud, pod):
    tpuctl("run train --detach -- sleep 300")
    pod.close_shared_connections()
    pod.take_down(1)
    cloud.add(pod.node(), None)
    error = tpuctl.fails(6, "cancel train")
    assert "cancelled on rank 0" in error and "rank 1 " in error and pod.count("sleep 300") == 1


def test_a_job_whose_supervisor_was_killed_is_lost_but_can_be_cancelled(tpuctl, pod):
    tpuctl("run train --workers 0 --detach", bash("sleep 0.2; kill -KILL $PPID; exec sleep 300"))
    wait_until(lambda: pod.count("sleep 300"))
    assert "lost on rank 0" in tpuctl("logs train").err
    tpuctl("cancel train")
    assert pod.count("sleep 300") == 0


def test_the_time_limit_needs_no_client(tpuctl, pod):
    tpuctl("run train --detach --time-limit 1 -- sleep 300")
    wait_until(lambda: len(list(pod.folder.rglob("*.status"))) == 2)
    assert "reached the time limit" in tpuctl.fails(9, "logs train -f")


def test_a_record_as_version_1_wrote_it_is_read(tpuctl, pod):
    about = '{"id": "j", "started": 1.5, "workers": 2, "command": "x", '
    about += '"is_detached": true, "keeps_going": false, "grace": 1}'
    files = {"record": f"99999 5 boot 99998 100 j.0 {about}\n", "status": "3 17.25 \n", "stdout": "out\n", "stderr": ""}
    for suffix, text in files.items():
        tpuctl.write(os.path.join(pod.workers[0].home, f".tpuctl/v1/train-w0/jobs/j.{suffix}"), text)
    result = tpuctl("logs train -f", code=9)
    assert result.out == "[0] out\n" and "only 1 of these" in result.err and "with status 3" in result.err
    untimed = tpuctl("logs train --timestamps --tail 1")
    assert untimed.out == "[0] out\n" and "kept no times" in untimed.err
