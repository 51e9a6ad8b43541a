"""The library's messages name parameters, and each of those becomes a real flag."""

import ast
import inspect
import re

import tpuctl.core as library
from tests.support.command import ROOT
from tpuctl.cli.main import tpuctl as program
from tpuctl.render.flags import FLAGS, with_flags


def messages():
    """Every piece of text in the core's code, docstrings aside."""
    for path in (ROOT / "tpuctl/core").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = [each.value for each in nodes if isinstance(each, ast.Expr)]
        parts = [part for each in nodes if isinstance(each, ast.JoinedStr) for part in each.values]
        for each in nodes:
            if isinstance(each, ast.JoinedStr):
                yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in each.values)
            elif isinstance(each, ast.Constant) and isinstance(each.value, str) and each not in docstrings + parts:
                yield each.value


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
