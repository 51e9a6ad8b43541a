"""`run --fetch`, and what `--delete-after` fetches by itself."""

import json
import signal

import pytest

from tests.support.command import wait_until, write_script
from tests.support.worker_metadata import PREEMPTED
from tests.support.workers import bash
from tpuctl.core import JobRequest, TpuQuery, TpuSpec, run, warnings_to
from tpuctl.core.ssh import fetching

CREATE = "run train --create -t v5p-8 --delete-after --grace 0.2"


@pytest.fixture
def service(pod, service):
    return service.place_on(pod)


def fetched(tpuctl, folder="tpuctl-results"):
    """By the path under the job's folder."""
    paths = (path for path in (tpuctl.folder / folder).rglob("*") if path.is_file())
    return {"/".join(path.relative_to(tpuctl.folder / folder).parts[1:]): path.read_text() for path in paths}


def test_a_report_in_the_synced_folder_is_not_copied(tpuctl, pod):
    tpuctl.write("code/train.py", "")
    assert tpuctl("run train --sync code --report code/report.json --show 0 -- ls").lines == ["[0] train.py"]


def test_paths_are_fetched_from_each_rank_though_the_job_fails_and_are_not_synced_back(tpuctl, pod):
    tpuctl.write("code/train.py", "")
    line = "mkdir -p out/deep; echo $TPUCTL_RANK | tee out/deep/loss other > $TPUCTL_RANK.json; exit 3"
    options = "--sync code --keep-going --log-dir code/logs --report report.json"
    said = tpuctl(
        f"run train {options} --fetch out --fetch *.json --fetch absent --fetch-to code/got", bash(line), code=9
    ).err
    assert "no worker has 'absent' to fetch" in said
    assert fetched(tpuctl, "code/got") == {
        "0/out/deep/loss": "0\n",
        "1/out/deep/loss": "1\n",
        "0/0.json": "0\n",
        "1/1.json": "1\n",
    }
    report = json.loads((tpuctl.folder / "report.json").read_text())
    assert report["results"] == f"code/got/{report['job']}"
    tpuctl.write("code/tpuctl-results/renamed/0/loss", "")
    assert tpuctl(f"run train {options} --dry-run -- true").json["sync"][0]["send"] == []


def test_what_the_job_wrote_is_fetched_before_the_delete(tpuctl, pod, service):
    for name in ("train.py", "results.csv", "edited-between-attempts"):
        tpuctl.write(f"code/{name}", "ours\n")
    tpuctl.write("setup.sh", "touch built")
    line = f"""
        mkdir -p __pycache__ any-name/lib out; touch __pycache__/a any-name/pyvenv.cfg any-name/lib/a
        echo job >> results.csv; touch out/attempt-$TPUCTL_ATTEMPT
        echo newer > {tpuctl.folder}/code/edited-between-attempts
        [ $TPUCTL_ATTEMPT = 1 ] && grep -q newer edited-between-attempts
    """
    tpuctl(CREATE, "--sync code --setup setup.sh --retries 1", bash(line))
    assert fetched(tpuctl) == {"0/results.csv": "ours\njob\njob\n", "0/out/attempt-0": "", "0/out/attempt-1": ""}
    assert service.states() == {}


def test_in_the_home_hidden_files_are_left_and_no_fetch_leaves_all(tpuctl, pod, service):
    tpuctl(CREATE, "--no-fetch -- touch first")
    assert not (tpuctl.folder / "tpuctl-results").exists()
    (pod.workers[0].home / "first").unlink()
    tpuctl(CREATE, "-- touch result .token")
    assert fetched(tpuctl) == {"0/result": ""}


def test_past_the_limit_the_smallest_are_fetched_and_the_rest_is_named(tpuctl, pod, service, monkeypatch):
    monkeypatch.setattr(fetching, "MAX_FETCHED_BYTES", 1000)
    command, warnings = ["sh", "-c", "truncate -s 998 a-checkpoint; echo 0.5 > loss"], []
    request = JobRequest(
        command=command, create=TpuSpec(accelerator_type="v5p-8"), delete_after=True, fetch_to=tpuctl.folder / "got"
    )
    with warnings_to(warnings.append):
        run(request, TpuQuery(names="train"), tpuctl.settings())
    assert fetched(tpuctl, "got") == {"0/loss": "0.5\n"} and "a-checkpoint on rank 0 (998 bytes)" in warnings[0]


@pytest.mark.parametrize(
    ("options", "line", "code"),
    [("--fetch typo", "touch out", 3), ("--fetch out", "touch out {0}", 1), ("", "touch out {0}", 1)],
)
def test_the_tpu_stays_if_its_results_do(tpuctl, pod, service, options, line, code):
    error = tpuctl.fails(code, CREATE, options, bash(line.format(tpuctl.folder / "tpuctl-results")))
    assert "still exists, since its results were not all fetched" in error and service.states()


def test_a_job_that_failed_before_it_wrote_the_path_keeps_no_tpu(tpuctl, pod, service):
    tpuctl(CREATE, "--fetch out", bash("echo why > log; exit 1"), code=9)
    assert fetched(tpuctl) == {"0/log": "why\n"} and service.states() == {}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_job_and_its_results_still_come(tpuctl, pod, service, number):
    job = tpuctl.start(CREATE, bash("touch so-far; exec sleep 300"))
    wait_until(lambda: pod.count("sleep 300"))
    job.send_signal(number)
    assert (job.wait(30), service.states()) == (128 + number, {})
    is_out_of_time = number == signal.SIGTERM and "were not all fetched" in job.stderr.read()  # on a busy machine
    assert fetched(tpuctl) == {"0/so-far": ""} or is_out_of_time


@pytest.mark.parametrize(("number", "is_kept"), [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_a_signal_during_the_fetch(tpuctl, pod, service, number, is_kept):
    write_script(pod.workers[0].folder / "bin/tar", '/usr/bin/tar "$@" | head -c 9000; exec sleep 300')
    job = tpuctl.start(CREATE, "-- truncate -s 20000 result")
    wait_until(lambda: pod.count("sleep 300"))
    job.send_signal(number)
    assert (job.wait(30), bool(service.states())) == (128 + number, is_kept)
    assert is_kept or fetched(tpuctl) == {}


def test_what_was_saved_under_a_notice_is_fetched_while_the_machine_lasts(tpuctl, pod, service):
    job = tpuctl.start(CREATE, "--max-preemptions 0", bash("trap 'touch saved; exit' TERM; sleep 300 & wait"))
    wait_until(lambda: pod.count("sleep 300"))
    pod.workers[0].metadata |= PREEMPTED
    pod.signal_job(0, signal.SIGTERM)
    wait_until(lambda: list(tpuctl.folder.glob("tpuctl-results/*/0/saved")))
    service.preempt(service.find("train", "nodes"))
    assert job.wait(30) == 6


def test_a_worker_that_is_out_of_reach_at_the_end_is_waited_for(tpuctl, pod, relay):
    write_script(pod.workers[1].folder / "bin/find", 'rm "$0"; sleep 300')
    job = tpuctl.start("run train --fetch out -- touch out")
    wait_until(lambda: pod.count("sleep 300"))
    relay.cut(stays_down=True)
    assert any("waiting for" in line for line in job.stderr)
    relay.restore()
    assert job.wait(30) == 0 and fetched(tpuctl) == {"0/out": "", "1/out": ""}


def test_a_run_that_takes_a_tpu_over_and_fails_early_fetches_the_lost_runs_results(tpuctl, pod, service):
    line = bash("touch result; exec sleep 300")
    lost = tpuctl.start(CREATE, line)
    wait_until(lambda: pod.count("sleep 300"))
    lost.kill()
    wait_until(lambda: list(pod.workers[0].home.rglob("*.status")))
    tpuctl.write("setup.sh", "false")
    tpuctl(CREATE, "--setup setup.sh", line, code=9)
    assert fetched(tpuctl) == {"0/result": ""} and service.states() == {}


def test_a_dry_run_for_a_new_tpu_would_send_all(tpuctl, pod, service):
    tpuctl.write("code/a", "")
    document = tpuctl(CREATE, "--sync code --dry-run -- true").json
    assert (len(document["requests"]), document["sync"][0]["send"], service.sent()) == (1, ["a"], [])


def test_mistakes_show_before_the_job(tpuctl):
    tpuctl.write("file", "")
    for options in (
        "--fetch a --detach",
        "--fetch a --no-fetch",
        "--fetch a --fetch-to file/b",
        "--fetch ~/a",
        "--dry-run",
    ):
        tpuctl.fails(2, "run train", options, "-- true")
