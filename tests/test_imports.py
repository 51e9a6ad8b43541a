"""Most calls of the command are forks that have every module already. These check what that could hide."""

import os
import sys

import certifi
import pytest

from tests.support.forks import module_names

EACH_ALONE = """
import importlib, os, sys
import click, dataclasses, http.client, lazy_loader, sqlite3, subprocess, yaml  # for speed
for name in sys.argv[1:]:
    if not os.fork():
        importlib.import_module(name)
        print(name, flush=True)
        os._exit(0)
    os.wait()
"""


def test_each_command_and_use_case_can_be_the_first_import(tpuctl):
    commands, use_cases = ([name for name in module_names() if part in name] for part in (".commands.", ".usecases."))
    result = tpuctl.program(sys.executable, "-c", EACH_ALONE, *commands, *use_cases)
    assert commands and use_cases and result.lines == commands + use_cases, result.err


@pytest.mark.parametrize(
    ("env", "is_forked"),
    [
        ({"GCE_METADATA_HOST": "127.0.0.2:9"}, True),
        ({"HTTPLIB2_CA_CERTS": certifi.where()}, False),
        ({"TZ": "UTC"}, False),
    ],
)
def test_a_variable_that_a_fork_would_miss_gets_a_new_interpreter(tpuctl, env, is_forked):
    parent = tpuctl("select-core -t v6e-1 -- sh -c", ["echo $PPID"], env=env).out
    assert (int(parent) != os.getpid()) == is_forked
