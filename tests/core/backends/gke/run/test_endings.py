"""Telling a preemption from a bug, and stopping a job."""

import json
import signal
import time

import pytest

from tests.support.command import wait_until
from tests.support.kubernetes.rest import name_of
from tests.support.kubernetes.submitting import by_rank, outcomes

KINDS = ["job/a", "jobset/a"]
SLEEPS = "echo up; exec sleep 300"
# In the first attempt a rank that gets TERM saves, slowly and in a child, and exits 0. Its peers crash meanwhile.
SAVES = """echo "attempt $A"; [ $A = 0 ] || exit 0
    bash -c 'trap "touch $S/lost; sleep 0.5; echo saved; exit 0" TERM; echo up
        until [ -e $S/lost ]; do sleep 0.05; done; exit 1'
    exit $?"""


def report(tpuctl):
    return json.loads((tpuctl.folder / "report.json").read_text())


@pytest.mark.parametrize("name", KINDS)
def test_an_eviction_starts_it_again_though_one_exits_0_and_its_peers_crash(tpuctl, gke, name):
    run = gke.start(name, SAVES, "--report report.json")
    run.sees("] up", 4), gke.evict(2)
    lines = [[line for line in each if line != "Terminated"] for each in by_rank(run.end())]
    assert lines == [["attempt 0", "up", *["saved"] * (rank == 2), "attempt 1"] for rank in range(4)]
    assert [report(tpuctl)[key] for key in ("attempts", "preemptions", "retries")] == [2, 1, 0]
    earlier = [each["state"] for each in tpuctl("jobs", name, "-o json").json["jobs"]]
    assert earlier == ["succeeded", *["lost"] * (name == "job/a")]


def test_kubernetes_alone_starts_a_jobset_again(cluster, gke):
    gke.detached("jobset/a", SAVES, "--slices 2", pods=8)
    gke.evict(1)
    assert gke.reaches("jobset/a", "Completed") and cluster.get("JobSet", "a")["status"]["restarts"] == 1


def test_a_follower_goes_along_and_keeps_the_earlier_attempt(tpuctl, gke):
    gke.detached("jobset/a", SAVES)
    follower = gke.attach("logs jobset/a --follow")
    follower.sees("] up", 4), gke.evict(1)
    followed = by_rank(follower.end())
    assert [(each[0], each[-1]) for each in followed] == [("attempt 0", "attempt 1")] * 4
    assert by_rank(tpuctl("logs jobset/a")) == followed


def test_a_queue_that_takes_its_chips_back_keeps_the_workload(cluster, gke):
    run = gke.start("job/a", "[ -e $S/go ] || { echo up; exec sleep 300; }", "--queue batch")
    run.sees("] up", 4), cluster.patch("Job", "a", {"spec": {"suspend": True}})
    uid = cluster.get("Job", "a")["metadata"]["uid"]
    run.sees("it waits in the queue batch"), gke.allow(), cluster.patch("Job", "a", {"spec": {"suspend": False}})
    assert "1 preemption" in run.end().err and cluster.get("Job", "a")["metadata"]["uid"] == uid


def test_a_detached_job_that_was_evicted_is_lost_and_not_complete(tpuctl, gke):
    assert "nothing will start" in gke("job/b", "true", "--detach").err
    gke.reaches("job/b", "Complete")
    gke.detached("job/a", "trap 'exit 0' TERM; sleep 300 & wait")
    gke.evict(0)
    assert gke.reaches("job/a", "Failed")["reason"] == "BackoffLimitExceeded"
    assert tpuctl("jobs job/a -o json").json["jobs"][0]["state"] == "lost"
    tpuctl("logs job/a --follow", code=6)


@pytest.mark.fake_only
def test_a_network_that_fails_between_two_attempts_only_delays_the_second(cluster, gke):
    answer = cluster.api.answer

    def failing_once(method, path, query, body, *, is_admin):
        if method == "DELETE" and not is_admin and not cluster.cuts:
            cluster.cut()
        return answer(method, path, query, body, is_admin=is_admin)

    cluster.api.answer = failing_once
    run = gke.start("job/a", f"[ $A = 1 ] || {{ {SLEEPS}; }}")
    run.sees("] up", 4), gke.evict(0), wait_until(lambda: cluster.cuts)
    time.sleep(0.5), cluster.restore()
    assert "2 attempts" in run.end().err


def test_the_limit_on_preemptions(cluster, gke):
    run = gke.start("jobset/a", SLEEPS, "--max-preemptions 0 --retries 1")
    run.sees("] up", 4), cluster.delete("Pod", name_of(gke.pod(3)))
    assert "--max-preemptions" in run.end(6).err and wait_until(lambda: not gke.running())
    assert cluster.get("JobSet", "a")["spec"]["suspend"]


@pytest.mark.parametrize(("name", "status"), [("job/a", 3), ("jobset/a", 143)])
def test_a_bug_is_shown_at_once_and_not_started_again(tpuctl, cluster, gke, name, status):
    line = f"""echo "I am $R"; touch $S/$R; [ $R != 2 ] && exec sleep 300
        await 0; await 1; await 3; printf oops >&2; exit {status}"""
    result = gke(name, line, code=9)
    assert "failed first on rank 2" in result.err
    assert f"with status {status}" in result.err and "  | oops" in result.err and "3 stopped" in result.err
    assert gke.reaches(name, "Failed")["reason"] in ("PodFailurePolicy", "FailJobSetFailurePolicyAction")
    wait_until(lambda: not gke.running())
    assert any(
        "oops" in cluster.log(name_of(pod)) for pod in cluster.list("Pod") if "deletionTimestamp" not in pod["metadata"]
    )
    for pod in cluster.list("Pod"):
        cluster.delete("Pod", name_of(pod))
    wait_until(lambda: not cluster.list("Pod"))
    assert by_rank(tpuctl("logs", name)) == [[f"I am {rank}", *["oops"] * (rank == 2)] for rank in range(4)]
    (job,) = tpuctl("jobs", name, "-o json", env={"XDG_STATE_HOME": str(tpuctl.folder / "elsewhere")}).json["jobs"]
    assert (job["first_failed"], outcomes(job)) == (2, ["stopped", "stopped", "failed", "stopped"])


@pytest.mark.parametrize("name", KINDS)
def test_retries(tpuctl, gke, name):
    result = gke(name, 'echo "attempt $A"; [ $R != 0 ] || exit 4', "--retries 1 --report report.json --show 0", code=9)
    assert result.lines == ["[0] attempt 0", "[0] attempt 1"]
    assert [report(tpuctl)[key] for key in ("attempts", "preemptions", "retries")] == [2, 0, 1]
    wait_until(lambda: not gke.running())


@pytest.mark.parametrize("name", KINDS)
def test_peers_that_fail_before_a_lost_node_is_marked_are_no_bug(tpuctl, cluster, gke, name):
    run = gke.start(
        name, "[ $A = 0 ] || exit 0; echo up; [ $R = 1 ] && exec sleep 300; await go; exit 1", "--report report.json"
    )
    run.sees("] up", 4)
    cluster.lose_node(node := gke.pod(1)["spec"]["nodeName"]), gke.allow()
    run.sees(f"its node {node} is lost"), run.sees("starts again"), cluster.restore_node(node)
    run.end()
    assert (report(tpuctl)["preemptions"], report(tpuctl)["retries"]) == (1, 0)


def test_a_node_that_comes_back_costs_nothing(cluster, gke):
    run = gke.start("job/a", "echo before; await go; echo meanwhile; touch $S/$R; await end; echo after")
    run.sees("] before", 4), cluster.lose_node(node := gke.pod(1)["spec"]["nodeName"]), gke.allow()
    run.sees("rank 1: its node does not answer"), cluster.restore_node(node), gke.allow("end")
    assert by_rank(run.end()) == [["before", "meanwhile", "after"]] * 4


@pytest.mark.parametrize(
    ("options", "line", "said"),
    [
        ("--time-limit 0.2 --grace 0.1", "trap '' TERM; sleep 300", "reached the time limit"),
        ("--setup setup.sh", "touch $S/ran", "the setup failed first on rank 1"),
        ("--workdir /proc/none", "touch $S/ran", "the working folder cannot be made"),
    ],
)
def test_other_failures_of_its_own(tpuctl, cluster, gke, options, line, said):
    tpuctl.write("setup.sh", "[ $TPUCTL_RANK != 1 ]")
    assert said in gke("jobset/a", line, options, code=9).err and not (cluster.shared / "ran").exists()


def test_a_command_that_is_not_in_the_image(tpuctl, cluster):
    said = tpuctl("run job/a --create -t v6e-16 --image", cluster.image, "-- pyhton", code=9).err
    assert "with status 127" in said and "The command pyhton was not found" in said


def test_ctrl_c_gives_every_process_its_term_and_still_fetches(tpuctl, cluster, gke):
    line = """setsid bash -c 'trap "echo saved > out; exit" TERM; echo up; sleep 300 & wait' & wait"""
    run = gke.start("jobset/a", line, "--workdir work --fetch out --fetch-to got")
    run.sees("] up", 4), run.process.send_signal(signal.SIGINT)
    run.end(130)
    assert [path.read_text() for path in tpuctl.folder.glob("got/*/*/out")] == ["saved\n"] * 4
    assert gke.reaches("jobset/a", "Failed") and tpuctl("jobs jobset/a -o json").json["jobs"][0]["state"] == "stopped"


def test_sigterm_deletes_it_at_once(gke):
    run = gke.start("job/a", SLEEPS, "--delete-after")
    run.sees("] up", 4), run.process.terminate()
    run.end(143), wait_until(gke.is_clean)


@pytest.mark.parametrize(("words", "code", "said"), [("cancel", 9, "cancelled"), ("delete --yes", 6, "was deleted")])
def test_what_a_person_ends_is_never_started_again(tpuctl, gke, words, code, said):
    run = gke.start("job/a", SLEEPS, "--retries 3")
    run.sees("] up", 4), tpuctl(words, "job/a")
    assert said in run.end(code).err.splitlines()[-2] and wait_until(lambda: not gke.running())


def test_results_that_were_not_fetched_keep_their_pods_until_the_same_command_has_them(tpuctl, gke):
    options = "--workdir work --fetch out --fetch-to got --delete-after"
    assert "keep their results" in gke("job/a", "echo $R > other", options, code=3).err and len(gke.running()) == 4
    assert "in use" in gke.fails(5, "job/a")
    tpuctl("run job/a --workdir work -- mv other out")
    assert "taking up" in gke("job/a", "echo $R > other", options).err and wait_until(gke.is_clean)
    assert sorted(path.read_text() for path in tpuctl.folder.glob("got/*/*/out")) == ["0\n", "1\n", "2\n", "3\n"]
