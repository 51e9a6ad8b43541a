"""What a submitted job gets, what is checked first, and what becomes of a name that is taken."""

import json
import random
import shlex
import signal

import pytest

from tests.support.command import wait_until
from tests.support.kubernetes.plain import plain_job
from tests.support.kubernetes.submitting import by_rank

SLEEPS = "exec sleep 300"


def test_the_whole_line(tpuctl, cluster, gke):
    (
        tpuctl.write("code/.gitignore", "ignored\n"),
        tpuctl.write("code/ignored", ""),
        tpuctl.write("code/a b/é.txt", "é\n"),
    )
    tpuctl.write("code/large", random.Random(0).randbytes(2_100_000)), tpuctl.write("code/tool", "").chmod(0o755)
    tpuctl.write("setup.sh", 'echo "set up $TPUCTL_RANK"\r\necho made > by-setup\r\n')
    line = 'cat "a b/é.txt" by-setup; ls -A | xargs; wc -c < large; test -x tool && printf %s "$TOKEN"; echo $R > out'
    secret = "s3cret $(HOME) $$ '\""
    options = ["--slices 2 --sync code --setup setup.sh --delete-after --log-dir logs --report report.json"]
    result = gke("jobset/train", line, *options, ["--env", f"TOKEN={secret}"])
    listed = ".gitignore a b by-setup large tool"
    assert by_rank(result) == [[f"set up {rank}", "é", "made", listed, "2100000", secret] for rank in range(8)]
    report = json.loads((tpuctl.folder / "report.json").read_text())
    assert (report["attempts"], report["left"], len(report["workers"])) == (1, [], 8)
    fetched = tpuctl.folder / report["results"]
    assert {str(path.relative_to(fetched)): path.read_text() for path in fetched.glob("*/*")} == {
        f"{rank}/out": f"{rank}\n" for rank in range(8)
    }
    assert (tpuctl.folder / "logs/7.log").read_text().startswith("set up 7\n")
    wait_until(gke.is_clean)


def test_arguments_stay_text_and_values_are_only_in_secrets_that_the_workload_owns(tpuctl, cluster, gke):
    words = ["$(TPUCTL_JOB)", "$$", "$$(A)", "$", "a'b\"c", "`touch marker`", "", "-n", "é*"]
    asked = ["run job/a --create -t v6e-16 --env TOKEN --image", cluster.image, "--", ["printf", "<%s>", *words]]
    result = tpuctl(*asked, env={"TOKEN": "s3cret"})
    assert by_rank(result) == [["".join(f"<{word}>" for word in words)]] * 4 and "job/a" in result.err.splitlines()[-2]
    owner, dependents = cluster.get("Job", "a"), cluster.list("Secret") + cluster.list("Service")
    assert [each["metadata"]["ownerReferences"][0]["uid"] for each in dependents] == [owner["metadata"]["uid"]] * 2
    assert "s3cret" not in json.dumps([owner, cluster.list("Pod")])
    assert len({pod["spec"]["nodeName"][-1] in "1234" for pod in cluster.list("Pod")}) == 1
    assert "deleted" in tpuctl("delete job/a --yes").err and wait_until(gke.is_clean)
    assert "there is no job/a" in tpuctl("delete job/a --yes").err


@pytest.mark.parametrize(("name", "options"), [("jobset/a", "--slices 2"), ("job/a", "--framework tensorflow")])
def test_the_variables_are_those_of_a_vm(tpuctl, gke, name, options):
    """With the pods' names in the place of their addresses."""
    count = 8 if name == "jobset/a" else 4
    job_id = gke.detached(name, f'env > "$S/$R"; touch "$S/$R.done"; {SLEEPS}', options, pods=count)
    workers = [each for tpu in tpuctl(f"resolve {name} -o json").json["slices"] for each in tpu["workers"]]
    rank = count - 2
    text = tpuctl(f"resolve {name} -o env --rank {rank}", options.replace("--slices 2", "")).out
    for worker in sorted(workers, key=lambda each: -len(each["internal_ip"])):
        text = text.replace(worker["internal_ip"], worker["hostname"])
    wanted = dict(shlex.split(line)[1].split("=", 1) for line in text.splitlines() if line.startswith("export"))
    wanted |= {"TPUCTL_RANK": str(rank), "TPUCTL_WORKERS": str(count), "TPUCTL_ATTEMPT": "0", "PYTHONUNBUFFERED": "1"}
    wanted |= {"TPUCTL_JOB": job_id, "TPUCTL_JOB_MARK": f"{job_id}.{rank}", "TPUCTL_ACCELERATOR_TYPE": "v6e-16"}
    wait_until((tpuctl.folder / f"shared/{rank}.done").exists)
    given = dict(line.split("=", 1) for line in (tpuctl.folder / f"shared/{rank}").read_text().splitlines())
    assert {name: given.get(name) for name in wanted} == wanted and "TPU_WORKER_HOSTNAMES" in wanted
    assert {name for name in given if name.startswith(("TPUCTL_", "MEGASCALE_", "JAX_"))} <= set(wanted)


def test_what_gke_has_set_stays_and_env_outranks_all(gke):
    stated = {"TPU_WORKER_HOSTNAMES": "theirs", "MEGASCALE_COORDINATOR_ADDRESS": "theirs:8080", "TPU_WORKER_ID": "9"}
    gke.patch["spec"]["containers"][0]["env"] += [{"name": name, "value": value} for name, value in stated.items()]
    line = "echo $TPU_WORKER_HOSTNAMES $MEGASCALE_COORDINATOR_ADDRESS ${MEGASCALE_PORT-unset} $TPU_WORKER_ID $status"
    result = gke("jobset/a", line, "--slices 2 --show 5 --env TPU_WORKER_ID=mine --env status=odd")
    assert result.lines == ["[5] theirs theirs:8080 unset mine odd"]


@pytest.mark.parametrize(
    ("prepare", "options", "code", "said"),
    [
        (lambda cluster: cluster.set_quota(0), "", 5, "quota"),
        (lambda cluster: cluster.set_quota(28), "--slices 2", 5, "has 28 of requests.google.com/tpu left"),
        (lambda cluster: None, "--service-account absent", 2, 'serviceaccount "absent" not found'),
        (lambda cluster: cluster.forbid("create", "jobsets"), "", 4, "cannot create"),
        (lambda cluster: cluster.forbid("create", "secrets"), "--sync home", 4, "cannot create"),
        (lambda cluster: cluster.forbid("get", "pods/log"), "", 4, "may not get pods/log"),
        (lambda cluster: cluster.forbid("create", "pods/exec"), "--fetch out", 4, "may not create pods/exec"),
        (lambda cluster: cluster.remove_jobsets(), "", 3, "job/NAME"),
    ],
)
def test_what_would_wait_in_silence_is_an_error_at_once(cluster, gke, prepare, options, code, said):
    prepare(cluster)
    assert said in gke.fails(code, "jobset/a", options)
    assert not any(cluster.list(kind) for kind in ("Job", "Secret", "Pod"))


def test_one_who_may_make_only_jobs_can_still_run_and_stop(cluster, gke):
    for right in ("create pods", "patch pods", "list nodes", "list resourcequotas", "watch pods"):
        cluster.forbid(*right.split())
    run = gke.start("job/a", f"echo up; {SLEEPS}")
    run.sees("] up", 4), run.process.send_signal(signal.SIGINT)
    assert "could not be tried" in run.end(130).err and cluster.get("Job", "a")["spec"]["suspend"]


@pytest.mark.fake_only
@pytest.mark.parametrize("is_cut", [False, True])
def test_a_fault_midway_leaves_nothing_unnamed(tpuctl, cluster, gke, is_cut):
    answer = cluster.api.answer

    def failing(method, path, query, body, *, is_admin):
        if method == "POST" and path.endswith("/secrets") and "dryRun" not in query:
            cluster.cut() if is_cut else cluster.forbid("create", "secrets")
        return answer(method, path, query, body, is_admin=is_admin)

    cluster.api.answer = failing
    tpuctl.write("code/a", "")
    said = gke.fails(7 if is_cut else 4, "job/a", "--sync code --timeout 0.5")
    assert ("`tpuctl delete job/a --namespace team --context tpus` deletes it" in said) == is_cut
    if is_cut:
        cluster.restore()
        cluster.api.answer = answer
        gke("job/a", "true", "--sync code --delete-after")
    wait_until(gke.is_clean)


@pytest.mark.fake_only
def test_ctrl_c_midway_leaves_nothing(cluster, gke):
    answer = cluster.api.answer

    def interrupting(method, path, query, body, *, is_admin):
        if method == "POST" and path.endswith("/services") and "dryRun" not in query:
            run.process.send_signal(signal.SIGINT)
            cluster.changed.wait_for(lambda: any(method == "DELETE" for method, _ in cluster.requests), 20)
        return answer(method, path, query, body, is_admin=is_admin)

    cluster.api.answer = interrupting
    run = gke.start("job/a", SLEEPS)
    assert "submitted" not in run.end(130).err and wait_until(gke.is_clean)


def test_while_it_waits_it_says_why_and_ctrl_c_takes_it_back(cluster, gke):
    run = gke.start("jobset/a", "true", "--spot --env A=b")
    run.sees("waiting: jobset/a has 0 of 4 pods running: "), run.process.send_signal(signal.SIGINT)
    assert "nodes are available" in run.end(130).err and wait_until(gke.is_clean)


def test_a_wait_for_a_mount_ends_at_the_timeout(cluster, gke):
    gke.patch["spec"]["volumes"].append({"name": "key", "projected": {"sources": [{"secret": {"name": "absent"}}]}})
    gke.patch["spec"]["containers"][0]["volumeMounts"].append({"name": "key", "mountPath": "/run/key"})
    said = gke.fails(5, "job/a", "--timeout 1" if cluster.is_fake else "--timeout 5").splitlines()[-2]
    assert "timed out after" in said and 'secret "absent" not found' in said and wait_until(gke.is_clean)


def test_a_name_that_is_taken(tpuctl, cluster, gke):
    cluster.create(plain_job(cluster, "true"))
    assert "tpuctl did not submit it" in gke.fails(2, "job/train")
    line = 'touch "$S/began-$R"; echo first; await go'
    first = gke.detached("job/a", "echo first; await go")
    assert f"in use by job {first}" in gke.fails(5, "job/a")
    assert (
        "in use" in gke("job/a", line, "--spot", code=5).err
        and "--fetch" in gke("job/a", line, "--fetch a", code=2).err
    )
    assert gke("job/a", line, "--detach").lines == [first]
    run = gke.start("job/a", line)
    run.sees("] first", 4), gke.allow()
    assert f"taking up job {first}" in run.end().err
    again = gke("job/a", "echo second")
    assert by_rank(again) == [["second"]] * 4 and f"replacing job {first}" in again.err
    assert [each["state"] for each in tpuctl("jobs job/a -o json").json["jobs"]] == ["succeeded"] * 2
    assert by_rank(tpuctl("logs job/a --job", first)) == [["first"]] * 4


def test_the_logs_of_a_job_that_nobody_followed_outlive_its_replacement(tpuctl, gke):
    job_id = gke("job/a", "echo three days", "--detach").out.strip()
    gke.reaches("job/a", "Complete")
    assert "while nobody followed" in gke("job/a", "true", "--delete-after").err
    assert "--job" in tpuctl.fails(3, "logs job/a")
    assert tpuctl("logs job/a --workers 2 --job", job_id).lines == ["[2] three days"]


@pytest.mark.fake_only
def test_a_slice_of_eight_chips_is_as_the_nodes_have_it(cluster, gke):
    cluster.add_pool("halves", "2x4", 2)
    assert by_rank(gke("job/a", "echo $TPUCTL_WORKERS", "-t v6e-8")) == [["2"]] * 2


@pytest.mark.fake_only
def test_every_call_names_the_context_that_was_current_at_the_start(tpuctl, gke):
    calls = [
        line for line in gke("job/a", "touch out", "-v --workdir w --fetch out").err.splitlines() if "kubectl " in line
    ]
    assert "config view" in calls[0] and len(calls) > 4
    assert all("--context=tpus --namespace=team" in line for line in calls[1:])
