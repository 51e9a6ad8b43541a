"""What a job is given, what is shown of it, and how its end is reported."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cloud import Fault, node
from tests.support.command import TPUCTL, wait_until
from tests.support.workers import bash, by_rank

AWKWARD = ["a b", "", "it's", '"$HOME"', "$(touch marker)", "`touch marker`; *", "-n", "--", "x\ny\\", "é\udcff!"]
RANK_1_FAILS = "[ $TPUCTL_RANK = 0 ] || { echo step 7; echo boom >&2; exit 3; }"


def test_each_worker_of_a_multislice_gets_what_resolve_prints(tpuctl, cloud, make_pod):
    pod = make_pod({"a": 2, "b": 2})
    for worker in pod.workers:
        (worker.home / ".bashrc").write_text("echo welcome; export TPU_VISIBLE_CHIPS=1 FROM_BASHRC=yes\n")
    result = tpuctl("run a b --megascale-port 9000 -- env")
    assert result.err == "" and [seen.method for seen in cloud.seen].count("GET") == 2
    for rank, lines in by_rank(result.out).items():
        got = dict(line.split("=", 1) for line in lines)
        wanted = tpuctl(f"resolve a b --rank {rank} --megascale-port 9000 -o dotenv").variables
        wanted |= {"TPUCTL_RANK": str(rank), "TPUCTL_WORKERS": "4", "TPUCTL_ATTEMPT": "0", "FROM_BASHRC": "yes"}
        assert wanted.items() <= got.items() and "TPU_VISIBLE_CHIPS" not in got
        assert got["PWD"] == str(pod.workers[rank].home)
    assert len(by_rank(result.out)) == 4


def test_arguments_and_values_stay_text(tpuctl, pod):
    script = 'printf "%s\\0" "$@" "$A" "$B" "$IFS_" > got'
    value = "".join(AWKWARD)
    given = ["--env", f"A={value}", "--env", "B", "--env=IFS_=1=2"]
    tpuctl("run train", given, bash(script), ["bash", *AWKWARD], env={"B": value})
    for worker in pod.workers:
        assert (worker.home / "got").read_bytes().split(b"\0")[:-1] == list(
            map(os.fsencode, [*AWKWARD, value, value, "1=2"])
        )
    assert not list(tpuctl.folder.rglob("marker"))


def test_values_show_in_no_processes_arguments(tpuctl, pod):
    secret = os.urandom(8).hex()
    job = tpuctl.start(
        f"run train --env A={secret} --env=B={secret} --env C", bash("echo $A$B$C | rev; sleep 300"), env={"C": secret}
    )
    assert job.stdout.readline().endswith(f"{secret[::-1] * 3}\n")
    seen = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True, errors="replace").stdout
    assert "--env A --env=B --env C" in seen and secret not in seen
    assert not [path for path in pod.folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_output_is_whole_lines_on_their_own_streams(tpuctl, pod):
    line = (
        'for n in $(seq 300); do printf "$TPUCTL_RANK-"; printf "$n\\n"; done; echo -n e >&2; echo rr >&2; printf end'
    )
    result = tpuctl("run train --log-dir logs", bash(line))
    for rank in (0, 1):
        lines = [f"{rank}-{number}" for number in range(1, 301)]
        assert by_rank(result.out)[rank] == [*lines, "end"]
        assert sorted((tpuctl.folder / f"logs/{rank}.log").read_text().splitlines()) == sorted([*lines, "err", "end"])
    assert by_rank(result.err) == {0: ["err"], 1: ["err"]}


def test_choosing_workers_and_what_is_shown(tpuctl, make_pod):
    pod = make_pod({"train": 4})
    tpuctl.write("logs/2.log", "an earlier job's\n")
    result = tpuctl(
        "run train --workers 0,2-3 --show 3 --log-dir logs --workdir a/b", bash("echo $TPUCTL_RANK | tee ran")
    )
    assert result.out == "[3] 3\n" and pod.files("a/b/ran") == ["0\n", None, "2\n", "3\n"]
    assert (tpuctl.folder / "logs/2.log").read_text() == "2\n" and pod.workers[1].logins == 0


def test_control_characters_forge_no_label(tpuctl, pod):
    result = tpuctl("run train --workers 0", bash(r"printf 'a\r[1] b\n\033[1A\033[2K[1] c\n\b\b\b1] d\302\205[1] e\n'"))
    assert result.lines == ["[0] a", "[0] [1] b", r"[0] \x1b[1A\x1b[2K[1] c", r"[0] \x08\x08\x081] d\x85[1] e"]


def test_a_line_without_end_is_passed_on_while_it_grows(tpuctl, pod):
    job = tpuctl.start("run train --workers 1", bash("head -c 3000000 /dev/zero | tr '\\0' x; sleep 300"))
    assert [job.stdout.readline() for _ in range(2)] == [f"[1] {'x' * 2**20}\n"] * 2


def test_the_first_failure_stops_the_others_and_is_named(tpuctl, pod):
    result = tpuctl("run train --report report.json", bash(f"{RANK_1_FAILS}; sleep 300"), code=9)
    *_, heading, out, err, error, _ = result.err.splitlines()
    assert (heading, out, err) == ("the last output of rank 1:", "  | step 7", "  | boom")
    assert re.fullmatch(r"error: the command failed first on rank 1 .*, with status 3; other ranks: 1 stopped", error)
    report = json.loads((tpuctl.folder / "report.json").read_text())
    assert (report["schema"], report["first_failed"], pod.count("sleep 300")) == (1, 1, 0)
    assert [list(each.values())[:3] for each in report["workers"]] == [[0, 143, "stopped"], [1, 3, "failed"]]


def test_keep_going_lets_the_others_finish(tpuctl, pod):
    result = tpuctl("run train --keep-going", bash(f"{RANK_1_FAILS}; sleep 0.7; touch done; exit 4"), code=9)
    assert (
        pod.files("done") == ["", None] and "first on rank 1 " in result.err and "other ranks: 1 failed" in result.err
    )


def test_a_commands_255_is_its_own_and_it_runs_once(tpuctl, pod):
    result = tpuctl("run train --keep-going", bash("echo ran >> count; exit 255"), code=9)
    assert "with status 255" in result.err and pod.files("count") == ["ran\n"] * 2


def test_a_command_that_is_not_there(tpuctl, pod):
    assert re.search(r"(?s)nosuch: command not found.*status 127", tpuctl.fails(9, "run train -- nosuch"))


def test_the_time_limit_counts_as_a_failure_whatever_the_status(tpuctl, pod):
    error = tpuctl.fails(9, "run train --time-limit 0.5", bash("trap 'exit 0' TERM; sleep 300 & wait"))
    assert "reached the time limit" in error and pod.count("sleep 300") == 0


@pytest.mark.parametrize(
    ("then", "code", "said"),
    [
        ({"state": "PREEMPTED"}, 6, "went away: TPU train is PREEMPTED"),
        (None, 6, "went away: TPU train was not found"),
        ({"id": "99"}, 6, "another TPU has the name train"),
        ({"state": "REPAIRING"}, 9, "warning: TPU train is REPAIRING"),
        (Fault(403), 9, "with status 1"),
    ],
)
def test_after_a_failure_the_api_is_asked(tpuctl, cloud, pod, then, code, said):
    cloud.add(pod.node(), pod.node(**then) if isinstance(then, dict) else then)
    assert said in tpuctl.fails(code, "run train -- false")


def test_a_second_job_is_warned_of(tpuctl, pod):
    job = tpuctl("run train --workers 1 --detach -- sleep 300").out.strip()
    assert f"warning: job {job} is still running on rank 1, " in tpuctl("run train -- true").err
    tpuctl("cancel train")
    assert tpuctl("run train -- true").err == ""


def test_it_waits_for_a_tpu_that_is_not_ready(tpuctl, cloud, pod):
    cloud.add(pod.node(state="CREATING"), pod.node(state="CREATING"), pod.node())
    tpuctl.fails(5, "run train -- true")
    assert "waiting: TPU train is CREATING" in tpuctl("run train --wait -- true").err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (["pyhton", "train.py"], "pyhton: command not found"),
        (["./train.py"], "train.py: No such file"),
        (["/etc/passwd"], "Permission denied"),
        (["bash", "-c", "[ $TPUCTL_RANK = 0 ] && exec sleep 300; pyhton"], "pyhton: command not found"),
    ],
)
def test_a_detached_command_that_cannot_be_run(tpuctl, pod, command, said):
    assert said in tpuctl.fails(9, "run train --detach --", command) and pod.count("sleep 300") == 0


def test_a_log_dir_that_fills_is_one_warning(tpuctl, pod):
    (tpuctl.folder / "logs").mkdir()
    (tpuctl.folder / "logs/0.log").symlink_to("/dev/full")
    result = tpuctl("run train --log-dir logs", bash("echo one; sleep 0.3; echo two"))
    assert by_rank(result.out) == {0: ["one", "two"], 1: ["one", "two"]}
    assert re.fullmatch(r"warning: nothing more is written to logs: .*No space left.*\n", result.err)


def test_output_that_cannot_be_written_does_not_reach_the_job(tpuctl, pod):
    result = tpuctl.shell(
        "tpuctl run train -- bash -c 'echo one; sleep 0.5; echo two; sleep 0.2; touch done' > /dev/full"
    )
    assert (result.code, pod.files("done"), result.err.count("warning: ")) == (1, ["", ""], 1)


def test_a_terminal_shows_progress_and_then_clears_it(tpuctl, pod):
    tpuctl.write("code/big", os.urandom(300_000))
    code, seen = tpuctl.on_terminal("run train --sync code -- echo ok")
    assert code == 0 and re.search(r"(?s)connecting.*0/2.*copying .*/0.6 MB", seen)
    assert sorted(seen.rpartition("\x1b[2K")[2].splitlines()) == ["[0] ok", "[1] ok"]


def test_the_limit_on_open_files_is_raised_or_named(tpuctl, make_pod):
    make_pod({"train": 8})
    soft, hard = (
        tpuctl.program("sh", "-c", f'ulimit {flag} -n 24 && exec "$0" run train -- echo', TPUCTL) for flag in ("-S", "")
    )
    assert (soft.code, len(soft.lines), hard.code) == (0, 8, 2) and "`ulimit -n 56`" in hard.err


def test_a_reader_that_has_stopped_holds_up_nothing_and_misses_nothing(tpuctl, pod):
    job = tpuctl.start("run train --workers 0 --report report.json -- seq 3000000", stderr=subprocess.STDOUT)
    report = tpuctl.folder / "report.json"
    wait_until(lambda: report.exists() and "succeeded" in report.read_text())
    assert job.poll() is None
    assert job.stdout.read() == "".join(f"[0] {number}\n" for number in range(1, 3000001)) and job.wait() == 0


def test_a_reader_that_goes_ends_the_job(tpuctl, pod):
    result = tpuctl.program("bash", "-o", "pipefail", "-c", "tpuctl run train -- yes | head -n 1")
    assert (result.code, result.out[3:], result.err, pod.count("yes")) == (141, " y\n", "", 0)


def test_python_is_not_buffered(tpuctl, pod):
    job = tpuctl.start("run train --workers 0 --", [sys.executable, "-c", "import time; print(1); time.sleep(300)"])
    assert job.stdout.readline() == "[0] 1\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("python train.py", "there is no command"),
        ("--workers 2 -- true", "there is no rank 2 among 2 workers"),
        ("--show 0-7 -- true", "there is no rank 7"),
        ("--workers 3-1 -- true", "a list of ranks"),
        ("--env NOT_SET -- true", "which is not set here"),
        ("--env A;B=1 -- true", "not a variable's name"),
        ("--env UID=1 -- true", "cannot set UID"),
        ("--sync nowhere -- true", "--sync needs a folder"),
        ("--setup nowhere -- true", "cannot read nowhere"),
        ("--time-limit 0 -- true", "above 0"),
        ("--internal --iap -- true", "cannot be combined"),
        ("--external -- true", "the TPU is private"),
        ("--ssh-key nowhere -- true", "there is no key file"),
        ("--ssh-user=-oProxyCommand=x -- true", "not a user name"),
        ("--ssh-option Host=* -- true", "not an ssh option"),
    ],
)
def test_mistakes_are_refused_before_any_connection(tpuctl, cloud, options, said):
    cloud.routes["POST .*:getGuestAttributes"] = lambda *_: {}
    cloud.add(node("train", networkEndpoints=[{"ipAddress": f"127.0.0.{number}"} for number in (2, 3)]))
    assert said in tpuctl.fails(2, f"run train --ssh-port 9 {options}")


def test_a_report_never_tells_of_an_earlier_job(tpuctl, cloud):
    cloud.add(node("train", state="PREEMPTED"))
    report = tpuctl.write("report.json", {"workers": [{"rank": 0, "status": 0}]})
    tpuctl.fails(6, "run train --report report.json -- true")
    assert json.loads(Path(report).read_text())["workers"] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--delete-after", "--delete-after needs --create"),
        ("--retries 0", "--retries needs --create"),
        ("--spot", "--spot needs --create"),
        ("--create -t v5p-16 --detach --delete-after", "Nothing watches"),
        ("--create -t v5p-16 --from file", "--from"),
        ("--create -t v5p-16 --workers 2", "no rank 2"),
        ("--create -t v5p-16 --internal-ips --external", "no external address"),
        ("--create -t v5p-16 --setup missing", "cannot read"),
        ("--create -t v5p-16 --ssh-key missing", "no key file"),
    ],
)
def test_mistakes_show_before_a_tpu_is_asked_for(tpuctl, cloud, options, words):
    assert words in tpuctl.fails(2, f"run train {options} -- true") and cloud.seen == []
