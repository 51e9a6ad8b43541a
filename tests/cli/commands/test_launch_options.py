"""The options of `run` that choose a job's launch settings."""

import pytest

from tests.support.workers import by_rank


@pytest.mark.parametrize("option", ["--framework torch-xla", "--framework tensorflow", "--self-contained"])
def test_a_job_gets_what_resolve_prints_with_the_same_option(tpuctl, pod, option):
    plain, wanted = (tpuctl(f"resolve train --rank 1 -o dotenv {each}").variables for each in ("", option))
    got = dict(line.split("=", 1) for line in by_rank(tpuctl(f"run train --workers 1 {option} -- env").out)[1])
    added = {name: value for name, value in wanted.items() - plain.items() if value}
    assert added and added.items() <= got.items() and not got.keys() & (plain.keys() - wanted.keys())
