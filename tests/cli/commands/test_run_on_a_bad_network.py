"""A job outlives its connection. A TCP proxy that stalls and cuts stands between the command and real sshd servers."""

import json
import signal

import pytest

from tests.support.command import wait_until
from tests.support.workers import bash, by_rank

COUNTING = "echo ran >> starts; until [ -e stop ]; do echo $((++n)); echo e$n >&2; sleep 0.01; done; echo $n > last"
UNTIL_TOLD = "echo ran >> starts; echo one; until [ -e stop ]; do sleep 0.05; done; echo two"


@pytest.fixture
def start(tpuctl, pod):
    """Starts the command with its output in files, and gives the process, with functions that read them."""

    def start(*arguments, **options):
        files = [tpuctl.folder / f"{name}{len(tpuctl._started)}" for name in ("out", "err")]
        with files[0].open("w") as out, files[1].open("w") as err:
            process = tpuctl.start(*arguments, stdout=out, stderr=err, **options)
        process.out, process.err = (file.read_text for file in files)
        wait_until(lambda: "[0] " in process.out() and "[1] " in process.out())
        return process

    return start


def let_it_end(pod):
    for worker in pod.workers:
        (worker.home / "stop").touch()


def lose(client, relay):
    """Its machine goes, so no word of it gets out."""
    relay.stall()
    client.kill(), client.wait()
    relay.cut()
    relay.restore()


def assert_each_line_came_once(pod, client):
    assert client.wait(60) == 0 and pod.files("starts") == ["ran\n"] * 2
    for rank, last in enumerate(pod.files("last")):
        numbers = range(1, int(last) + 1)
        assert by_rank(client.out())[rank] == [str(number) for number in numbers]
        assert by_rank(client.err())[rank] == [f"e{number}" for number in numbers]


@pytest.mark.parametrize("options", ["", "--ssh-option ControlPath=none"])
def test_resets(pod, relay, start, options):
    job = start("run train", options, bash(COUNTING))
    for count, ranks in enumerate([(1,), (0,), (1,)], 1):
        relay.cut(*ranks)
        wait_until(lambda count=count: job.err().count("reconnected to rank") == count)
    let_it_end(pod)
    assert_each_line_came_once(pod, job)
    assert by_rank(job.err())[None][:2] == [
        "lost the connection to rank 1; reconnecting, while the job runs on",
        "reconnected to rank 1",
    ]


def test_a_stall_that_ssh_gives_up_on_and_through_which_the_job_ends(pod, relay, start):
    job = start("run train --timeout 2 --ssh-option ServerAliveInterval=1", bash(COUNTING))
    relay.stall()
    wait_until(lambda: "lost the connection" in job.err())
    let_it_end(pod)
    wait_until(lambda: all(pod.files("last")))
    relay.restore()
    assert_each_line_came_once(pod, job)


def test_a_stall_that_the_connection_outlives(pod, relay, start):
    job = start("run train", bash(COUNTING))
    relay.stall(1)
    wait_until(lambda: "lost the connection to rank 1" in job.err())
    relay.restore()
    wait_until(lambda: "reconnected to rank 1" in job.err())
    let_it_end(pod)
    assert_each_line_came_once(pod, job)
    assert pod.workers[1].logins == 1


def test_a_laptop_that_sleeps(pod, relay, start):
    job = start("run train", bash(COUNTING))
    job.send_signal(signal.SIGSTOP)
    relay.forget()
    job.send_signal(signal.SIGCONT)
    wait_until(lambda: "reconnected" in job.err())
    let_it_end(pod)
    assert_each_line_came_once(pod, job)


def test_cuts_in_the_midst_of_much_output(pod, relay, start):
    job = start("run train", bash("seq 1000000"))
    for megabytes in (1, 4, 8):
        wait_until(lambda megabytes=megabytes: relay.received > megabytes * 1e6)
        relay.cut()
    wanted = list(map(str, range(1, 1000001)))
    assert job.wait(60) == 0 and "reconnected" in job.err()
    for rank in (0, 1):
        assert [line[4:] for line in job.out().splitlines() if line[1] == str(rank)] == wanted


def test_a_cut_as_the_job_starts_runs_it_once(tpuctl, pod, relay):
    job = tpuctl.start("run train", bash("echo ran >> starts; sleep 1; echo done"))
    wait_until(lambda: any(pod.folder.glob("*/home/.tpuctl/v2/*/jobs/*")))
    relay.cut()
    assert job.wait(60) == 0 and by_rank(job.stdout.read()) == {0: ["done"], 1: ["done"]}
    assert pod.files("starts") == ["ran\n"] * 2


def test_a_followers_connection_does_not_reach_the_job(tpuctl, pod, relay, start):
    tpuctl("run train --detach", bash(COUNTING))
    follower = start("logs train --follow")
    relay.cut(0)
    wait_until(lambda: "reconnected to rank 0" in follower.err())
    start("logs train --follow").kill()
    relay.cut(1)
    wait_until(lambda: "reconnected to rank 1" in follower.err())
    let_it_end(pod)
    assert_each_line_came_once(pod, follower)


def test_with_no_api_it_tries_for_the_timeout_and_says_how_to_go_on(tpuctl, pod, relay, start):
    tpuctl.write("train.json", tpuctl("resolve train -o json").raw)
    job = start("run --from train.json --timeout 2 --report report.json", bash(UNTIL_TOLD))
    relay.cut(stays_down=True)
    assert job.wait(30) == 7
    report = json.loads((tpuctl.folder / "report.json").read_text())
    assert "may still be running" in job.err() and f"--job {report['job']} --follow" in job.err()
    relay.restore()
    assert tpuctl("jobs train -o json").json["jobs"][0]["state"] == report["workers"][0]["outcome"] == "running"


def test_a_silence_limit_stops_the_job_at_both_ends(pod, relay, start):
    job = start("run train --silence-limit 1 --grace 0.2", bash("echo up; exec sleep 300"))
    relay.stall()
    wait_until(lambda: not pod.count("sleep 300"))
    relay.restore()
    assert job.wait(30) == 7 and "stopped at the --silence-limit" in job.err()


def test_ctrl_c_reaches_a_worker_that_comes_back(pod, relay, start):
    job = start("run train", bash("echo up; exec sleep 300"))
    relay.cut(1, stays_down=True)
    wait_until(lambda: "lost the connection" in job.err())
    job.send_signal(signal.SIGINT)
    wait_until(lambda: pod.count("sleep 300") == 1)
    relay.restore()
    assert job.wait(30) == 130 and pod.count("sleep 300") == 0


def test_or_names_the_one_that_does_not(pod, relay, start):
    job = start("run train", bash("echo up; exec sleep 300"))
    relay.cut(1, stays_down=True)
    wait_until(lambda: "lost the connection" in job.err())
    job.send_signal(signal.SIGINT)
    wait_until(lambda: "stopping" in job.err())
    job.send_signal(signal.SIGINT)
    assert (
        job.wait(30) == 130 and "may still be running on rank 1, which cannot be reached. `tpuctl cancel" in job.err()
    )


def test_a_killed_client_stops_its_job_after_a_reconnection_too(pod, relay, start):
    job = start("run train", bash("echo up; exec sleep 300"))
    relay.cut(1)
    wait_until(lambda: "reconnected" in job.err())
    job.kill()
    wait_until(lambda: not pod.count("sleep 300"))


def test_the_same_command_takes_up_its_job_and_owns_it(tpuctl, pod, relay, start):
    lose(start("run train", bash(UNTIL_TOLD)), relay)
    again = start("run train --log-dir logs", bash(UNTIL_TOLD))
    assert "taking up job" in again.err() and pod.files("starts") == ["ran\n"] * 2
    assert (tpuctl.folder / "logs/1.log").read_text() == "one\n"
    again.send_signal(signal.SIGINT)
    assert again.wait(30) == 130 and [job["state"] for job in tpuctl("jobs train -o json").json["jobs"]] == ["stopped"]


def test_detached_or_not_it_is_one_kind_of_job(tpuctl, pod, relay, start):
    job = tpuctl("run train --detach", bash(UNTIL_TOLD)).out
    lose(start("run train", bash(UNTIL_TOLD)), relay)
    assert pod.files("starts") == ["ran\n"] * 2
    lose(start("run train", bash(f"{UNTIL_TOLD}; true")), relay)
    taken_up = tpuctl("run train --detach", bash(f"{UNTIL_TOLD}; true")).out
    assert [f"{each['id']}\n" for each in tpuctl("jobs train -o json").json["jobs"]] == [taken_up, job]


@pytest.mark.parametrize("other", ["--env A=1", "--workdir elsewhere", "--workers 0"])
def test_another_request_does_not(tpuctl, pod, relay, start, other):
    line = "echo up; [ -e ~/first ] || { touch ~/first; exec sleep 300; }"
    lose(start("run train", bash(line)), relay)
    result = tpuctl.program("tpuctl", "run", "train", *other.split(), *bash(line))
    assert result.code == 0 and "is still running" in result.err and pod.count("sleep 300") == 2


def test_a_client_that_was_taken_for_lost_gives_way_and_cannot_stop_the_job(pod, relay, start):
    first = start("run train", bash(UNTIL_TOLD))
    first.send_signal(signal.SIGSTOP)
    second = start("run train", bash(UNTIL_TOLD))
    first.send_signal(signal.SIGCONT)
    assert first.wait(30) == 5 and "has taken up job" in first.err()
    let_it_end(pod)
    assert second.wait(30) == 0 and by_rank(second.out()) == {0: ["one", "two"], 1: ["one", "two"]}
    assert pod.files("starts") == ["ran\n"] * 2


def test_a_rank_that_fails_with_no_client_is_told_of_by_all(tpuctl, pod, relay, start):
    line = f"{UNTIL_TOLD}; [ $TPUCTL_RANK = 1 ] && exit 3; exec sleep 300"
    lose(start("run train", bash(line)), relay)
    let_it_end(pod)
    wait_until(lambda: list(pod.workers[1].home.rglob("*.status")))
    assert "rank 1: failed with status 3; still running on rank 0" in tpuctl("jobs train").out
    for command in ("logs train", "run train -- true"):
        assert "running on rank 0; failed with status 3 on rank 1" in tpuctl(command).err
    assert "failed first on rank 1" in tpuctl("run train", bash(line), code=9).err
    assert pod.count("sleep 300") == 0 and pod.files("starts") == ["ran\n"] * 2


@pytest.mark.parametrize(("status", "said"), [(0, "succeeded on ranks 0-1"), (3, "failed with status 3 on ranks 0-1")])
def test_an_end_that_nobody_saw_is_told_once(tpuctl, pod, relay, start, status, said):
    line = f"{UNTIL_TOLD}; exit {status}"
    lose(start("run train --keep-going", bash(line)), relay)
    let_it_end(pod)
    wait_until(lambda: len(list(pod.folder.rglob("*.status"))) == 2)
    first, second = (tpuctl("run train --keep-going", bash(line), code=status and 9).err for _ in range(2))
    assert f"it came to this: {said}" in first and "nobody followed" not in second


def test_a_setup_outlives_its_client_and_is_not_run_twice(tpuctl, pod, relay, start):
    tpuctl.write("setup.sh", UNTIL_TOLD)
    lose(start("run train --setup setup.sh -- echo ran"), relay)
    again = start("run train --setup setup.sh -- echo ran")
    let_it_end(pod)
    assert again.wait(30) == 0 and by_rank(again.out())[0] == ["one", "two", "ran"]
    assert pod.files("starts") == ["ran\n"] * 2
