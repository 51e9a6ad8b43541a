"""Advice names only flags that its command has, and its commands can be pasted into any shell."""

import os
import re
import shlex
import subprocess

import pytest

from tests.support.advice import faults_in_advice
from tests.support.cloud import ZONE, node
from tests.support.command import need, write_script
from tests.support.workers import make_key
from tpuctl.core.base.errors import InputError, command, shell_line

SHELLS = {"bash": ["--norc"], "zsh": ["-f"], "fish": ["--no-config"]}
AWKWARD = "it's a \"b\" \\\\ \\' $HOME * [x] ? # {a,b} (c) ! -- & ; é"
WORDS = [AWKWARD, "", "=ls", "~", "~root", "%self", "a=~", "\\", "\\=ls", "''", "`touch marker`", "-a\nb\t%s é\udcff\\"]
PLACE = ["--project", "demo", "--zone", ZONE]


def commands_in(text):
    return re.findall(r"`([^`]+)`", text)


def pasted(tpuctl, lines):
    """The words that arrive at the program of each line, which must be the same in every shell."""
    stubs = tpuctl.folder / "stubs"
    stubs.mkdir()
    for name in {line.split()[0] for line in lines}:
        write_script(stubs / name, rf"""printf '%s\0' {name} "$@"; printf '\1'""")
    env = tpuctl.env | {"PATH": f"{stubs}{os.pathsep}{tpuctl.env['PATH']}"}
    arrived = {}
    for shell, options in SHELLS.items():
        need(shell)
        done = subprocess.run([shell, *options, "-c", "\n".join(lines)], env=env, cwd=stubs, capture_output=True)
        assert done.returncode == 0, (shell, done.stderr)
        arrived[shell] = [call.split("\0")[:-1] for call in os.fsdecode(done.stdout).split("\1")[:-1]]
    assert arrived["zsh"] == arrived["bash"] and arrived["fish"] == arrived["bash"]
    return arrived["bash"]


def test_any_word_arrives_as_it_is(tpuctl):
    line = shell_line("tpuctl", *WORDS)
    assert line.isprintable() and "`" not in line
    assert pasted(tpuctl, [line]) == [["tpuctl", *WORDS]]


def test_real_hints_with_awkward_values_arrive_as_they_were_given(tpuctl, cloud):
    here, config = tpuctl.folder.resolve(), f"={AWKWARD}.yaml"
    tpuctl.write(config, "project: demo")
    cloud.add(node("train", state="CREATING"))
    waiting = tpuctl.fails(5, "assign train --config", [config])
    held = tpuctl("select-core -t v6e-4 --state-dir", [AWKWARD]).err.removeprefix("held until you run: ").strip()
    listing = tpuctl.fails(3, "release-core --request 9 --config", [config, "--state-dir", AWKWARD])
    tpuctl.write(f"%{AWKWARD}", "model_type: llama")
    elsewhere = tpuctl.fails(2, "verify", [f"%{AWKWARD}"])
    lines = [*commands_in(waiting), held, *commands_in(listing), commands_in(elsewhere)[-1]]
    assert pasted(tpuctl, lines) == [
        ["tpuctl", "resolve", "train", "--wait", *PLACE, "--config", f"{here}/{config}"],
        ["tpuctl", "release-core", "--request", "1", "--state-dir", f"{here}/{AWKWARD}"],
        ["tpuctl", "cores", "--state-dir", f"{here}/{AWKWARD}", "--config", f"{here}/{config}"],
        ["tpuctl", "plan", f"%{AWKWARD}"],
    ]


def test_a_hint_reaches_the_same_workers_from_a_shell_with_no_variables(tpuctl, cloud, pod):
    key = tpuctl.folder / "my key's"
    pod.authorize(make_key(key))
    options = ["--api-endpoint", cloud.url, "--ssh-key", key.name, "--ssh-port", pod.port, "--internal"]
    error = tpuctl.fails(2, "cp :/etc/passwd /dev/null --workers 1", options, env={"TPU_NAME": "train"})
    (words,) = pasted(tpuctl, commands_in(error))
    assert words[:5] == ["tpuctl", "ssh", "train", "--worker", "1"] and words[-4:] == ["--", "cat", "--", "/etc/passwd"]
    assert {"--internal", str(key.resolve())} <= set(words)
    fresh = dict.fromkeys(["TPUCTL_PROJECT", "TPUCTL_ZONE", "TPUCTL_API_ENDPOINT", "TPUCTL_SSH_PORT"])
    assert tpuctl(words[1:], env=fresh).out.startswith("root:")


def test_what_may_be_a_secret_is_left_out(tpuctl, pod):
    given = ["SetEnv=TOKEN=hunter2", "LocalCommand=login hunter2", "Compression=no"]
    options = [word for each in given for word in ("--ssh-option", each)]
    error = tpuctl.fails(3, "logs train --compute-endpoint http://me:hunter2@127.0.0.1:9", options)
    assert "--ssh-option Compression=no -- COMMAND` (with your ssh option SetEnv and LocalCommand) starts" in error
    assert "hunter2" not in error


def test_a_hint_about_a_workload_names_the_context_and_namespace_that_were_current(tpuctl, cluster, gke):
    job = gke.detached("job/a", "await go")
    logs, delete = map(shlex.split, commands_in(gke.fails(5, "job/a").splitlines()[-1]))
    assert logs[:3] == ["tpuctl", "logs", "job/a"] and {"--context", "--namespace"} <= set(logs)
    assert sorted(logs[2:]) == sorted(delete[2:]) and job in tpuctl(logs[1:]).err


def test_gcloud_is_told_the_cluster_that_a_context_is_named_after(tpuctl):
    write_script(tpuctl.folder / "bin/kubectl", "echo 'error: You must be logged in to the server' >&2; exit 1")
    error = tpuctl.fails(4, "resolve job/a --context gke_demo_us-east5_tpus")
    assert "get-credentials tpus --location us-east5 --project demo`" in error


def test_a_long_command_is_never_cut():
    long = command("ssh-add", "/deep" * 400)
    hint = InputError("", f"Run {long}, for {'x' * 2000}.").hint
    assert f"Run {long}, for x" in hint and len(hint) < len(long) + 300


@pytest.mark.parametrize("line", ["assign train", "ssh train", "jobs train", "doctor train", "cp train:a b"])
def test_a_command_that_cannot_wait_names_one_that_can(tpuctl, cloud, line):
    cloud.add(node("train", state="CREATING"))
    (hinted,) = commands_in(tpuctl(line, code=None).err)
    assert shlex.split(hinted) == ["tpuctl", "resolve", "train", "--wait", *PLACE]


def test_one_that_can_wait_is_told_to_unless_it_reads_a_file(tpuctl, cloud):
    cloud.add(node("train", state="CREATING"))
    assert "hint: Try again later, or add --wait." in tpuctl.fails(5, "resolve train")
    error = tpuctl.fails(5, "resolve --from -", stdin=tpuctl.write("a", node("train", state="CREATING")).read_text())
    assert "hint: Save it again once it is ready, or give its name in place of --from." in error


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("zones v5p", "or one with a shape, such as v6e-4x4."),
        ("cores -t v5p", "or one with a shape, such as v6e-4x4."),
        ("assign -t v5p", "or add --topology."),
        ("jobs", "or set TPU_NAME."),
        ("list --source gke", "`gcloud components install kubectl`."),
        ("resolve job/a", "or give its saved output as --from."),
        ("plan table", "or a model's file from MaxText."),
        ("resolve --from table", "Save `kubectl get pods,jobs,nodes -o json`."),
        ("resolve --from table --namespace a", "Save `kubectl get pods,jobs,nodes -o json --namespace a`."),
        ("create jobset/a -t v6e-16", "`tpuctl run jobset/a --create -t v6e-16 --image IMAGE -- COMMAND` submits one"),
    ],
)
def test_each_command_is_offered_what_helps_it(tpuctl, line, said):
    tpuctl.write("table", "NAME READY AGE\n")
    (tpuctl.folder / "bin/kubectl").unlink()
    assert said in tpuctl.fails(2, line, env={"PATH": str(tpuctl.folder / "bin")}).splitlines()[-1]


@pytest.mark.parametrize(
    ("said", "fault"),
    [
        ("hint: Add --wait.", "assign has no --wait"),
        ("warning: it is unhealthy; --require-healthy refuses it", "assign has no --require-healthy"),
        ("hint: Run `tpuctl logs train --wait`.", "No such option"),
        ("hint: Run `tpuctl run train`.", "no command to run"),
        ("hint: Run `tpuctl logs NAME`.", "not filled in"),
    ],
)
def test_the_check_of_every_call_finds_wrong_advice(said, fault):
    (found,) = faults_in_advice(["-v", "assign", "train"], said)
    assert fault in found
