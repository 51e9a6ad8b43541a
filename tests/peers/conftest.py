"""Real clients, each in the environment that `make peers` gives it. All of them are pointed at loopback."""

import json

import pytest

from tests.support.command import ROOT

OFFLINE = {"TPU_SKIP_MDS_QUERY": "1", "JAX_PLATFORMS": "cpu", "TF_CPP_MIN_LOG_LEVEL": "3"}


def python_of(peer):
    return ROOT / ".peers" / peer / "bin/python"


@pytest.fixture
def peer(tpuctl):
    def run(name, script, given=None, env=None):
        """The script reads `given` as JSON, and its last line of output is JSON."""
        prelude = "import json, sys\ngiven = json.load(sys.stdin)\n"
        options = {"stdin": json.dumps(given), "env": OFFLINE | (env or {}), "timeout": 3600}
        result = tpuctl.program(python_of(name), "-c", prelude + script, **options)
        assert result.code == 0, result.err[-3000:]
        return json.loads(result.lines[-1])

    return run
