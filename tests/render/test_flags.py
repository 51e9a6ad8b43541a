"""The library's messages name parameters, and each of those becomes a real flag. Their commands are real too."""

import ast
import inspect
import re
import shlex
from functools import cache

import pytest

import tpuctl.core as library
from tests.support.advice import flags_of, flags_outside_commands, why_it_does_not_parse
from tests.support.command import ROOT
from tpuctl.cli.main import tpuctl as program
from tpuctl.render.flags import FLAGS, REWORDINGS, with_flags

WITH_SSH = "resolve run jobs logs cancel cp ssh doctor"
# Modules all of whose advice may reach each of these commands.
SHARED = {
    "core/gcp/*.py": f"{WITH_SSH} assign list zones create delete",
    "core/backends/gke/kubectl.py": f"{WITH_SSH} assign list delete",
    "core/backends/gke/source.py": f"{WITH_SSH} assign list delete",
    "core/backends/gke/run/api.py": "run jobs logs cancel delete",
    "core/backends/compute/slices.py": f"{WITH_SSH} assign list create delete",
    "core/hardware/catalog.py": "assign verify plan types zones create run resolve select-core cores release-core",
    "core/ssh/options.py": f"{WITH_SSH} create",
    "core/ssh/doctor.py": "doctor",
    "core/ssh/records.py": "run logs cancel",
    "core/jobs/advice.py": "run logs",
    "core/jobs/endings.py": "run logs",
    "core/jobs/sightings.py": "run jobs logs cancel cp ssh doctor",
}


def messages(pattern="core/**/*.py"):
    return [text for path in (ROOT / "tpuctl").glob(pattern) for text in texts_in(path)]


@cache
def texts_in(path):
    """Every piece of text in its code, docstrings and help aside. A command that is built of words is one text."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    passed = {each.value for each in nodes if isinstance(each, ast.Expr)}
    passed |= {each.value for each in nodes if isinstance(each, ast.keyword) and each.arg == "help"}
    passed |= {part for each in nodes if isinstance(each, ast.JoinedStr) for part in each.values}
    texts = []
    for each in nodes:
        if isinstance(each, ast.JoinedStr) and each not in passed:
            texts.append("".join(part.value if isinstance(part, ast.Constant) else "{}" for part in each.values))
        elif isinstance(each, ast.Constant) and isinstance(each.value, str) and each not in passed:
            texts.append(each.value)
        elif isinstance(each, ast.Call) and (words := words_of_command(each)):
            texts.append(f"`{' '.join(words)}`")
    return texts


def words_of_command(call):
    """Those that are known only when it runs are left to the check of what the real command prints."""
    function = ast.unparse(call.func).rpartition(".")[2]
    known = [each for each in call.args if not isinstance(each, ast.Starred)]
    words = [str(each.value) if isinstance(each, ast.Constant) else "{}" for each in known]
    if function == "command_for":
        return ["tpuctl", words[0], "NAME", "--job", "{}", *words[1:]]
    if function == "command_line":
        return ["tpuctl", *words]
    return words if function == "command" and words[:1] == ["tpuctl"] and words[1:2] not in ([], ["{}"]) else None


def test_the_library_names_no_flag_outside_a_command_to_type():
    with_a_flag = [text for text in messages() if re.search(r"\s(--[a-z]|-[to]\b)", re.sub("`[^`]*`", "", text))]
    assert with_a_flag == ["is true: an --only-* flag cut this assignment"]  # which is about how the file was made


def test_the_command_line_names_no_parameter():
    left = {name for text in messages() for name in re.findall(r"`([\w.]+)(?:=[^`]*)?`", with_flags(text))}
    assert left == set()


def test_each_parameter_and_each_flag_exists():
    flags = {flag for command in program.commands.values() for each in command.params for flag in each.opts}
    assert set(FLAGS.values()) - flags == {"NAME"}
    takers = ["TpuQuery", "PlacementRequest", "CoreRequest", "Settings", "Cores", "find_slices", "launch_environment"]
    takers += ["input_feeds", "verify", "PlanRequest"]
    functions = [*(getattr(library, name) for name in takers), library.Cores.release, library.Cluster.addresses]
    functions += [library.JobRequest, library.SshOptions, library.TpuSpec, library.delete, library.doctor]
    assert set(FLAGS) <= {name for function in functions for name in inspect.signature(function).parameters}


def test_each_command_of_ours_in_a_message_parses():
    lines = {line for text in messages("**/*.py") for line in re.findall(r"`tpuctl ([^`]+)`", text)}
    assert {"cores --repair", "logs NAME --job {} --follow", "zones {} --project {}"} <= lines
    reasons = {line: why_it_does_not_parse(shlex.split(_with_values(line))) for line in lines}
    assert {line: reason for line, reason in reasons.items() if reason} == {}


def _with_values(line):
    line = re.sub(" --$", " -- true", line.replace("--source {}", "--source compute"))
    return re.sub(r"\{\w*\}", "1", line)


def test_no_command_in_a_message_has_what_a_shell_would_read_in_its_own_way():
    programs = "tpuctl|gcloud|kubectl|ssh-add|sudo|kill|ulimit|docker|git|python"
    lines = [line for text in messages("core/**/*.py") for line in re.findall(rf"`((?:{programs}) [^`]+)`", text)]
    bare = {line: re.sub(r"'[^'\\]*'|\{\w*\}", "x", line) for line in lines}
    assert len(bare) > 40
    assert [line for line, rest in bare.items() if re.search(r"[^\w +=:,./-]| =|\.\.\.", rest)] == []


@pytest.mark.parametrize("pattern", SHARED)
def test_shared_advice_names_only_flags_of_each_command_that_it_reaches(pattern):
    advice = [text for text in messages(pattern) if "`" in text]
    stray = {
        (name, flag)
        for name in SHARED[pattern].split()
        for text in advice
        for flag in flags_outside_commands(with_flags(text, command=name)) - flags_of(name)
    }
    assert advice and stray == set()


def test_each_rewording_has_its_phrase_in_a_message_and_its_flags_in_the_commands_that_keep_it():
    texts = "\n".join([*messages(), *messages("jax/*.py")])
    assert [phrase for phrase, _, _ in REWORDINGS if phrase not in texts] == []
    kept = [(with_flags(phrase), name) for phrase, helps_under, _ in REWORDINGS for name in helps_under.split()]
    assert [(phrase, name) for phrase, name in kept if not flags_outside_commands(phrase) <= flags_of(name)] == []


@pytest.mark.parametrize(
    ("pattern", "own"),
    [
        ("core/selector/pool.py", {"request_id", "ordinal", "force"}),  # for a release, which the plugin does by id
        ("core/selector/nesting.py", set()),
        ("core/selector/ledger/*.py", set()),
        ("core/placement/mesh.py", {"all_to_all"}),
        ("jax/candidates.py", set()),
        ("jax/processes.py", {"make_step"}),
    ],
)
def test_other_programs_are_not_told_of_parameters_that_their_users_cannot_give(pattern, own):
    worded = [with_flags(text, {}, "another") for text in messages(pattern)]
    assert {name for text in worded for name in re.findall(r"`(\w+)(?:=[^`]*)?`", text)} == own
