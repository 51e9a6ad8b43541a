"""Tab in the real shells, with the scripts in completions/."""

import os
import re
import select
import subprocess

import click
import pytest
from click.shell_completion import ShellComplete

from tests.support.command import ROOT, need
from tpuctl.cli.main import tpuctl as program

CASES = {
    "sel": "select-core",
    "assign --cores-per": "--cores-per-replica",
    "assign -o tpu-replicate-": "tpu-replicate-2017",
    "assign -t v6e-2": "v6e-256",
    "assign -t v5p-1024 --topology 4x8": "4x8x16",
    "plan mixtral-8x2": "mixtral-8x22b",
    "resolve pr": "prod",
    "list --source c": "compute",
    "resolve --config other.yaml ni": "nightly",
    "release-core --request ": "2",
    "list --state PREE": "PREEMPTED",
    "create x --zone an": "any",
    "run x --zone eu": "europe-west4-a",
    "run x --runtime-version v2-alpha-tpuv6": "v2-alpha-tpuv6e",
    "run x --manifest-patch oth": "other.yaml",
    "logs jobs": "jobset/",
    "plan x --price tpu7": "tpu7x=",
    "plan x --mesh fs": "fsdp=",
}
# fish cuts what it is offered at a comma.
IN_A_LIST = {"create x -t tpu7x-32,v6e-6": "tpu7x-32,v6e-64"}
SHELLS = {
    "bash": (["--norc", "-i"], "source {}/tpuctl.bash"),
    "zsh": (["-f", "-i"], "bindkey -e; autoload compinit; compinit -u; source {}/tpuctl.zsh"),
}


@pytest.fixture(autouse=True)
def things_to_complete(tpuctl):
    tpuctl.configure("clusters: {prod: {zone: europe-west4-a}, 'pr$(>pwned)': }")
    tpuctl.write("other.yaml", "clusters: {nightly: }")
    tpuctl("select-core -t v6e-4 -- true")
    tpuctl("select-core -t v6e-4")
    yield
    assert not (tpuctl.folder / "pwned").exists()


def typed(terminal, keys, expected):
    os.write(terminal, keys.encode())
    seen = ""
    while not (match := re.search(expected, seen)):
        assert select.select([terminal], [], [], 30)[0], seen
        seen += os.read(terminal, 4096).decode(errors="replace")
    return match


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_on_a_terminal(tpuctl, shell):
    need(shell)
    options, setup = SHELLS[shell]
    terminal, other_end = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
    env = tpuctl.env | {"TERM": "xterm", "COLUMNS": "500"}
    process = subprocess.Popen([shell, *options], env=env, cwd=tpuctl.folder, start_new_session=True, **streams)
    try:
        typed(terminal, f"{setup.format(ROOT / 'completions')}; PS1=RE''ADY\n", "READY")
        for start, word in (CASES | IN_A_LIST).items():
            # Ctrl-A puts an echo in front, so that the completed line is shown and not run.
            line = typed(terminal, f"tpuctl {start}\t@\x01echo DO''NE \n", r"(?s)DONE (.*?)\r\n.*READY")[1]
            assert line.endswith(f" {word}@" if word[-1] in "/=" else f" {word} @")
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(other_end)


def test_fish(tpuctl):
    need("fish")
    for start, word in CASES.items():
        result = tpuctl.program("fish", "-Nc", f"source {ROOT}/completions/tpuctl.fish; complete -C 'tpuctl {start}'")
        assert [line.split("\t")[0] for line in result.lines] == [word], result.err


@pytest.mark.parametrize("name", program.commands)
def test_every_flag_and_every_choice_is_offered(name):
    def offered(*words):
        found = ShellComplete(program, {}, "tpuctl", "").get_completions([name, *words[:-1]], words[-1])
        return {each.value if each.type == "plain" else each.type for each in found}

    options = [each for each in program.commands[name].params if isinstance(each, click.Option)]
    assert offered("-") == {flag for option in options for flag in option.opts}
    for option in options:
        if isinstance(option.type, click.Choice):
            assert offered(option.opts[0], "") == set(option.type.choices)
        elif "FILE" in (option.metavar or ""):
            assert offered(option.opts[0], "./") == {"file"}


def test_a_bad_config_is_quiet(tpuctl):
    tpuctl.configure("[")
    result = tpuctl(env={"_TPUCTL_COMPLETE": "bash_complete", "COMP_WORDS": "tpuctl resolve p", "COMP_CWORD": "2"})
    assert (result.out.strip(), result.err) == ("", "")
