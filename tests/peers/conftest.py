"""Checks against real clients, each in the environment that `make peers` gives it."""

import pytest

from tests.support.peers import ask


@pytest.fixture
def peer(tpuctl):
    def run(name, script, given=None, env=None):
        """The script finds `given` under that name, and its last line of output is JSON."""
        return ask(tpuctl, name, ["-c", f"import json, sys\ngiven = json.load(sys.stdin)\n{script}"], given, env)

    return run
