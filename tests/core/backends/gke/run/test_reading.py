"""Output across lost connections, and the commands that come back to a workload, whoever submitted it."""

import json
import re

import pytest

from tests.support.command import wait_until
from tests.support.kubernetes.plain import plain_job, running
from tests.support.kubernetes.rest import name_of
from tests.support.kubernetes.submitting import by_rank, outcomes


def theirs(cluster, script, labels=None, **spec):
    """A JobSet of one slice, with only what any tool would give it."""
    inner = plain_job(cluster, script, 4)["spec"] | spec
    inner["template"]["spec"]["nodeSelector"] = {
        "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice",
        "cloud.google.com/gke-tpu-topology": "4x4",
    }
    metadata = {"name": "x", "labels": labels or {}}
    metadata["annotations"] = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "cloud.google.com/gke-nodepool"}
    jobs = [{"name": "slice-job", "replicas": 1, "template": {"spec": inner}}]
    cluster.create({"kind": "JobSet", "metadata": metadata, "spec": {"replicatedJobs": jobs}})


def test_each_line_comes_once_across_a_lost_connection(cluster, gke):
    run = gke.start("job/a", "yes same | head -n 500; await go; seq 2000; touch $S/$R; await end; echo last")
    run.sees("] same", 2000), cluster.cut(), gke.allow()
    run.sees("lost the connection"), wait_until(lambda: len(list(cluster.shared.glob("[0-3]"))) == 4), cluster.restore()
    run.sees("reconnected"), gke.allow("end")
    assert by_rank(run.end()) == [["same"] * 500 + list(map(str, range(1, 2001))) + ["last"]] * 4


@pytest.mark.fake_only
@pytest.mark.parametrize("kept", [slice(2, None), slice(0, 2)])
def test_output_that_a_node_has_not_kept_is_marked(tpuctl, cluster, gke, kept):
    gke("job/a", "echo one; echo two", "--detach"), gke.reaches("job/a", "Complete")
    pod = cluster.list("Pod")[0]
    container = cluster.api.container_of(pod, None)
    container.lines = container.lines[kept]
    result = tpuctl("logs job/a")
    assert list(map(len, by_rank(result))) == [1, 2, 2, 2] and result.err.count("may be missing") == 1


def test_with_a_timeout_it_gives_up_and_leaves_the_job_running(cluster, gke):
    run = gke.start(
        "job/a",
        "echo up; exec sleep 300",
        "--delete-after --timeout",
        1 if cluster.is_fake else 10,
    )
    run.sees("] up", 4), cluster.cut()
    assert "may still be running" in run.end(7).err and cluster.count("sleep 300") == 4


def test_tail_timestamps_and_a_failure_that_nobody_follows(tpuctl, cluster, gke):
    job_id = gke.detached("jobset/a", "seq 5; touch $S/$R; [ $R = 3 ] && exit 7; exec sleep 300")
    listed = wait_until(lambda: (jobs := tpuctl("jobs jobset/a -o json").json["jobs"])[0]["state"] == "failed" and jobs)
    assert (listed[0]["id"], outcomes(listed[0])) == (job_id, ["running"] * 3 + ["failed"])
    wait_until(lambda: cluster.count("sleep 300") == 3)
    assert by_rank(tpuctl("logs jobset/a --tail 2")) == [["4", "5"]] * 4
    (line,) = tpuctl("logs jobset/a --tail 1 --timestamps --workers 3").lines
    assert re.fullmatch(r"\[3\] 20\d\d-\d\d-\d\dT[\d:]{8}\.\d{3}Z 5", line)
    assert "no job" in tpuctl.fails(3, "logs jobset/a --job 1")
    assert "with status 7" in tpuctl("logs jobset/a --follow --tail 0", code=9).err
    assert gke.reaches("jobset/a", "Failed") and "already ended" in tpuctl("cancel jobset/a").err


def test_another_tools_workload(tpuctl, cluster, gke):
    theirs(cluster, "trap 'echo bye; exit 0' TERM; echo index $JOB_COMPLETION_INDEX; sleep 300 & wait")
    running(cluster, 4)
    before = cluster.get("JobSet", "x")["metadata"]["annotations"]
    assert by_rank(tpuctl("logs jobset/x")) == [[f"index {rank}"] for rank in range(4)]
    assert by_rank(tpuctl("run jobset/x -- sh -c", ["echo $TPUCTL_RANK"])) == [[str(rank)] for rank in range(4)]
    side = tpuctl("run jobset/x --detach -- sleep 200").out.strip()
    listed = tpuctl("jobs jobset/x -o json").json["jobs"]
    assert [(each["command"][0], each["state"]) for each in listed] == [
        ("sleep", "running"),
        ("sh", "succeeded"),
        ("bash", "running"),
    ]
    tpuctl("cancel jobset/x --job", side)
    assert (cluster.count("sleep 200"), cluster.count("sleep 300")) == (0, 4)
    assert cluster.get("JobSet", "x")["metadata"]["annotations"] == before
    tpuctl("cancel jobset/x"), wait_until(lambda: not cluster.list("Pod"))
    assert by_rank(tpuctl("logs jobset/x")) == [[f"index {rank}", "bye"] for rank in range(4)]
    assert tpuctl("jobs jobset/x -o json").json["jobs"][0]["state"] == "cancelled"
    (request,) = tpuctl("delete jobset/x --dry-run").json["requests"]
    assert (request["method"], request["path"][-10:]) == ("DELETE", "/jobsets/x") and cluster.get("JobSet", "x")


def test_one_that_a_queue_would_resume_is_cancelled_by_deleting_it(tpuctl, cluster, gke):
    theirs(cluster, "trap exit TERM; echo up; sleep 300 & wait", {"kueue.x-k8s.io/queue-name": "batch"})
    running(cluster, 4)
    job_id = re.search(r"--job ([\w-]+)", tpuctl("cancel jobset/x").err)[1]
    wait_until(gke.is_clean)
    kept = tpuctl("logs jobset/x --job", job_id)
    assert (by_rank(kept), kept.err) == ([["up"]] * 4, f"job {job_id}: cancelled on ranks 0-3\n")


def test_a_record_of_format_1_opens_and_a_later_one_is_refused(tpuctl, cluster):
    record = {"format": 1, "id": "20260314-091500-3fa2c1", "started": 1773479700.0, "workers": 4, "command": ["train"]}
    record |= {"is_detached": False, "keeps_going": False, "grace": 10, "is_ours": True, "holds": False, "retries": 0}
    ending = [["0-1,3", "stopped", 143, None, 1773479801.0], ["2", "failed", 3, None, 1773479800.0]]
    manifest = plain_job(cluster, "true", 4)
    manifest["spec"]["suspend"] = True
    notes = {"tpuctl-record": json.dumps(record), "tpuctl-ending": json.dumps({"format": 1, "ranks": ending})}
    manifest["metadata"]["annotations"] = notes
    cluster.create(manifest)
    (job,) = tpuctl("jobs job/train -o json").json["jobs"]
    assert (job["id"], job["first_failed"], job["ended"]) == (record["id"], 2, "2026-03-14T09:16:41Z")
    cluster.patch("Job", "train", {"metadata": {"annotations": {"tpuctl-record": json.dumps(record | {"format": 2})}}})
    assert "Upgrade" in tpuctl.fails(2, "jobs job/train")


def test_a_bare_pod(tpuctl, cluster):
    template = plain_job(cluster, "trap exit TERM; echo up; sleep 300 & wait")["spec"]["template"]
    alone = {"name": "dev", "annotations": {"cloud.google.com/gke-tpu-slice-topology": "2x2"}}
    cluster.create({"kind": "Pod", "metadata": alone, **template}), running(cluster, 1)
    assert tpuctl("logs dev --source gke").lines == ["[0] up"] == tpuctl("run pod/dev -- echo up").lines
    assert "tpuctl delete pod/dev" in tpuctl.fails(2, "cancel pod/dev")
    assert "only a part" in tpuctl.fails(2, "delete lws/serve/1 --yes")
    assert "node pool" in tpuctl.fails(2, "delete nodepool/pool-0 --yes") and "run" in tpuctl.fails(2, "create job/a")
    tpuctl("delete pod/dev --yes")
    assert cluster.list("Pod") == []


@pytest.mark.parametrize(("status", "code"), [(0, 0), (5, 9)])
def test_following_another_tools_workload_ends_as_it_does(cluster, gke, status, code):
    waits = f"trap exit TERM; echo up; until [ -e {cluster.shared}/go ]; do sleep 0.05; done"
    theirs(cluster, f"{waits}; [ $JOB_COMPLETION_INDEX = 1 ] && exit {status}; sleep {status * 60} & wait")
    follower = gke.attach("logs jobset/x --follow")
    follower.sees("] up", 4), gke.allow()
    assert ("failed first on rank 1" in follower.end(code).err) == bool(status)


def test_a_shell_copies_and_the_doctor(tpuctl, cluster, gke):
    tpuctl.write("code/version", "1")
    gke.detached("job/a", "exec sleep 300", "--sync code")
    assert (
        tpuctl("ssh job/a --worker 2 -- sh -c", ["cat; echo $JOB_COMPLETION_INDEX; exit 4"], stdin="in ", code=4).out
        == "in 2\n"
    )
    names = ["a b\nc", "deep/" + "long" * 40, "empty"]
    for name in names:
        tpuctl.write(f"data/{name}", name.replace("empty", ""))
    tpuctl.write("data/large", bytes(range(256)) * 40_000), (tpuctl.folder / "data/link").symlink_to("empty")
    tpuctl("cp data job/a:/tmp/in --workers 0,3"), tpuctl("cp job/a:/tmp/in back --workers 3")
    assert tpuctl.program("diff", "-r", "--no-dereference", "data", "back").code == 0
    for version in ("22", "33"):
        tpuctl.write("code/version", version)
        assert by_rank(tpuctl("run job/a --sync code --workers 0 -- cat version")) == [[version]]
    assert tpuctl("ssh job/a -- sh -c", ["cat ~/tpuctl-work/code/version"]).out == "1"
    workers = tpuctl("doctor job/a -o json", code=9).json["workers"]
    assert [each["name"] for each in workers] == list(map(name_of, gke.running()))
    assert {finding["check"] for each in workers for finding in each["findings"] if finding["severity"] == "fault"} == {
        "chips"
    }
    assert "kubectl describe node" in str(workers)
    cluster.forbid("create", "pods/exec")
    assert "pods/exec" in tpuctl.fails(4, "cp job/a:/tmp/in again") and "left out" in tpuctl("jobs job/a").err
    tpuctl("cancel job/a")
    assert "has ended" in tpuctl.fails(6, "cp job/a:/tmp/in again")
