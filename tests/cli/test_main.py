"""What holds for every command."""

import re
import sys

import click
import pytest

import tpuctl as package
from tests.support.command import ROOT
from tpuctl.cli.main import tpuctl as program

HEAVY = {"googleapiclient", "google.auth", "google.protobuf", "httplib2", "rich", "yaml", "sqlite3", "numpy", "psutil"}
# Each of these would add from one to six hundredths to the time in which a job starts.
NOT_FOR_A_JOB = {
    "lazy_loader",
    "urllib.parse",
    "tpuctl.cli.output",
    "tpuctl.core.hardware.catalog",
    "tpuctl.core.hardware.topology",
    "tpuctl.core.host.openers",
}


def imported(result, among=HEAVY):
    return among & set(re.findall(r"(?m)^import time:.*\| +([\w.]+)$", result.err))


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("--help", set()),
        ("completion fish", set()),
        ("assign -t v5p-128 --mesh 4,16", set()),
        ("assign -t v5p-128 -o json", set()),
        ("assign -t v5p-128 -o xla-proto", {"google.protobuf"}),
        (f"assign --from {ROOT}/examples/devices.json", set()),
        ("resolve grpc://a:1 -o env", set()),
        (f"resolve --from {ROOT}/examples/two-slices.yaml", {"yaml"}),
        (f"resolve --from {ROOT}/examples/jobset.yaml", {"yaml"}),
        (f"verify {ROOT}/examples/signature.yaml", {"yaml", "google.protobuf"}),
        ("plan qwen3-8b -t v6e-8", set()),
        ("select-core --defer", set()),
        ("select-core -t v6e-4 -- true", {"sqlite3"}),
        ("cores -t v6e-4", {"sqlite3"}),
        ("release-core --request 1", {"sqlite3"}),
    ],
)
def test_heavy_modules_load_only_where_needed(tpuctl, command, allowed):
    assert (
        imported(tpuctl(command, env={"PYTHONPROFILEIMPORTTIME": "1"}, code=3 if "release" in command else 0))
        == allowed
    )


def test_a_job_starts_with_no_module_that_it_does_not_use(tpuctl):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    with_click = imported(tpuctl.program(sys.executable, "-c", "import click", env=env), NOT_FOR_A_JOB)
    assert imported(tpuctl("select-core -t v6e-4 -- true", env=env), NOT_FOR_A_JOB) <= with_click


def test_missing_credentials_are_reported_before_the_api_client_loads(tpuctl):
    assert imported(tpuctl("resolve a --project p --zone z", env={"PYTHONPROFILEIMPORTTIME": "1"}, code=4)) == set()


def test_completion_loads_only_yaml(tpuctl):
    tpuctl.configure("clusters: {prod: }")
    env = {"_TPUCTL_COMPLETE": "bash_complete", "COMP_WORDS": "tpuctl resolve pr", "COMP_CWORD": "2"}
    result = tpuctl(env=env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (result.out, imported(result)) == ("plain,prod\n", {"yaml"})


def test_the_list_of_commands_says_what_each_says_of_itself():
    assert program.commands.summaries == {name: each.get_short_help_str(200) for name, each in program.commands.items()}


def test_the_help_has_each_command_under_one_heading(tpuctl):
    sections = dict(
        re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", tpuctl("--help").out.partition("Usage:")[2].partition("General:")[0])
    )
    listed = {heading: re.findall(r"(?m)^  (\S+)", lines) for heading, lines in sections.items()}
    assert [name for names in listed.values() for name in names] == list(program.commands)
    assert listed["Share a host"] == ["select-core", "release-core", "cores"]


def test_tab_offers_every_command(tpuctl):
    result = tpuctl(env={"_TPUCTL_COMPLETE": "bash_complete", "COMP_WORDS": "tpuctl ", "COMP_CWORD": "1"})
    assert result.lines == [f"plain,{name}" for name in program.commands]


def test_version_and_module(tpuctl):
    assert tpuctl.program(sys.executable, "-m", "tpuctl", "--version").out == f"tpuctl {package.__version__}\n"


def test_mistakes_get_suggestions(tpuctl):
    assert "--replicas" in tpuctl.fails(2, "assign --replica 2")
    assert tpuctl(code=2).raw == b""


@pytest.mark.skipif(not hasattr(click.exceptions, "NoSuchCommand"), reason="this click suggests only options")
def test_a_mistyped_command_gets_a_suggestion(tpuctl):
    assert "Did you mean 'assign'?" in tpuctl.fails(2, "asign")


def test_a_closed_pipe_ends_quietly(tpuctl):
    result = tpuctl.program("bash", "-o", "pipefail", "-c", "tpuctl assign -t v5p-4096 -o json | head -c 1")
    assert (result.code, result.out, result.err) == (0, "{", "")


def test_output_is_the_same_in_a_narrow_ascii_terminal(tpuctl):
    command = "assign -t v6e-256 --cores-per-replica 16 -o grid"
    narrow = {"COLUMNS": "20", "LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    assert tpuctl(command, env=narrow).raw == tpuctl(command).raw


def test_errors_do_not_carry_escape_codes(tpuctl):
    assert "\x1b" not in tpuctl.fails(2, "verify", ["\x1b]0;title\x07"])


WITH_A_BUG = """
import tpuctl.cli.main, tpuctl.core.placement.task as task
task.fit_mesh = lambda *args: {}["hid" + "den"]
tpuctl.cli.main.main()
"""


def test_a_bug_shows_its_frames_only_when_verbose_and_never_its_message(tpuctl):
    quiet, verbose = (
        tpuctl.program(sys.executable, "-c", WITH_A_BUG, "assign", "-t", "v6e-4", *v) for v in ([], ["-v"])
    )
    assert (quiet.code, verbose.code, len(quiet.err.splitlines())) == (
        1,
        1,
        2,
    ) and "a bug in tpuctl: KeyError" in quiet.err
    assert re.findall(r"(\w+\.py)\", line \d+, in (\w+)", verbose.err)[-2:] == [
        ("placer.py", "_task"),
        ("task.py", "fit_task"),
    ]
    assert verbose.err.endswith(quiet.err) and "hidden" not in verbose.err


INTERRUPTED_IN_AN_IMPORT = """
import tpuctl.cli.main, tpuctl.core.placement.task as task
class Field:
    def __set_name__(self, owner, name):
        raise KeyboardInterrupt
task.fit_mesh = lambda *args: type("Record", (), {"field": Field()})
tpuctl.cli.main.main()
"""


def test_ctrl_c_in_a_class_statement_is_no_bug(tpuctl):
    result = tpuctl.program(sys.executable, "-c", INTERRUPTED_IN_AN_IMPORT, "assign", "-t", "v6e-4")
    assert (result.code, result.err.strip()) == (130, "")


@pytest.mark.parametrize(("duration", "seconds"), [("0.2", 0.2), ("0.3s", 0.3), ("0.005m", 0.3), ("0.0001H0.1s", 0.46)])
def test_durations_take_units(tpuctl, duration, seconds):
    process = tpuctl.start(f"resolve --from - --timeout {duration}")
    assert process.wait(30) == 7 and f"timed out after {seconds} s" in process.stderr.read()


def test_never_is_a_timeout_and_no_lifetime(tpuctl):
    tpuctl("resolve grpc://a --timeout never")
    tpuctl("select-core -t v6e-1 --timeout never --ttl 7d")
    waiter = tpuctl.start("select-core -t v6e-1 --timeout never")
    assert waiter.stderr.readline() and waiter.poll() is None
    tpuctl("release-core --request 1")
    assert (waiter.wait(30), waiter.stdout.read()) == (0, "0\n")
    for options in ("--ttl never", "--timeout 5w", "--timeout 1..5m", "--timeout -1s", "--timeout inf"):
        assert "15m" in tpuctl.fails(2, f"select-core -t v6e-1 {options}")
