"""`-h` and `--help`, in a pipe and on a terminal of 80 columns and 24 rows."""

import re
import shlex

import click
import pytest

from tests.support.command import need
from tpuctl.cli.base import GENERAL, heading_of
from tpuctl.cli.main import tpuctl as program

COMMANDS = {"": program, **program.commands}
MEANING_DEPENDS_ON_THE_COMMAND = {
    *("-t", "--accelerator-type", "--topology", "--slices", "--mesh", "--label"),
    *("--timeout", "--wait", "--dry-run", "--workers", "--cores-per-replica", "--job-name"),
}


def options_of(command):
    return [each for each in command.params if isinstance(each, click.Option)]


def sections(text):
    """The flags under each heading."""
    found = re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text.partition("Usage:")[2])
    return {heading: re.findall(r"(?m)^  (--?[\w-]+)", rows) for heading, rows in found}


@pytest.mark.parametrize("name", COMMANDS)
def test_the_short_help_fits_one_screen(tpuctl, name):
    lines = tpuctl.narrow(name, "-h").splitlines()
    assert len(lines) < 24 and lines[0] == "Examples:" and f"`tpuctl {name} --help`".replace("  ", " ") in lines[-1]
    assert sections("\n".join(lines)).get("Common options", []) == COMMANDS[name].common


@pytest.mark.parametrize("name", COMMANDS)
def test_the_long_help_says_the_same_on_a_terminal_as_in_a_pipe(tpuctl, name):
    narrow, piped = tpuctl.narrow(name, "--help"), tpuctl(name, "--help").out
    assert narrow.replace(" \\\n", " ").split() == piped.split()
    listed = [flag for flags in sections(piped).values() for flag in flags]
    assert sorted(listed) == sorted(option.opts[0] for option in options_of(COMMANDS[name]))


def test_the_headings_of_run(tpuctl):
    listed = sections(tpuctl("run --help").out)
    assert listed["Stopping"] == ["--keep-going", "--time-limit", "--grace", "--silence-limit"]
    assert next(iter(listed)) == "Job" and list(listed)[-3:] == ["SSH", "API", "General"]
    assert max(map(len, listed.values())) <= 15


def test_an_option_has_words_and_the_same_heading_in_every_command():
    headings = {}
    for name, command in COMMANDS.items():
        for option in options_of(command):
            assert re.sub(r"\[.*\]", "", option.help or "").strip(), (name, option.opts)
            headings.setdefault(option.opts[-1], set()).add(heading_of(option))
    assert {flag for flag, found in headings.items() if len(found) > 1} <= MEANING_DEPENDS_ON_THE_COMMAND
    general = {flag for flag, found in headings.items() if GENERAL in found}
    assert general == {"--version", "--config", "--verbose", "-h", "--help"}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_folded_example_can_be_pasted(tpuctl, shell):
    need(shell)
    examples = tpuctl.narrow("run --help").partition("\n\n")[0].removeprefix("Examples:\n")
    pasted = tpuctl.program(shell, "-c", re.sub(r"(?m)^  tpuctl", "printf '%s\\\\n' tpuctl", examples))
    assert " \\\n" in examples
    assert pasted.lines == [word for example in COMMANDS["run"].examples for word in shlex.split(example)]
