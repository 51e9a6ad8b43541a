"""Tab in the real shells, with the scripts in completions/."""

import os
import re
import select
import shutil
import subprocess

import pytest

from tests.support.command import ROOT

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
}
SHELLS = {
    "bash": (["--norc", "-i"], "source {}/tpuctl.bash"),
    "zsh": (["-f", "-i"], "bindkey -e; autoload compinit; compinit -u; source {}/tpuctl.zsh"),
}


@pytest.fixture(autouse=True)
def things_to_complete(tpuctl):
    tpuctl.configure("clusters: {prod: , 'pr$(>pwned)': }")
    tpuctl.write("other.yaml", "clusters: {nightly: }")
    tpuctl("select-core -t v6e-4 -- true")
    tpuctl("select-core -t v6e-4")
    yield
    assert not (tpuctl.folder / "pwned").exists()


def need(shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")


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
        for start, word in CASES.items():
            # Ctrl-A puts an echo in front, so that the completed line is shown and not run.
            line = typed(terminal, f"tpuctl {start}\t\x01echo DO''NE \n", r"(?s)DONE (.*?)\r\n.*READY")[1]
            assert line.split()[-1] == word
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


def test_a_bad_config_is_quiet(tpuctl):
    tpuctl.configure("[")
    result = tpuctl(env={"_TPUCTL_COMPLETE": "bash_complete", "COMP_WORDS": "tpuctl resolve p", "COMP_CWORD": "2"})
    assert (result.out.strip(), result.err) == ("", "")
