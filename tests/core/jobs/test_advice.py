import pytest

from tests.support.workers import bash
from tpuctl.core import RankResult
from tpuctl.core.jobs.advice import advice_for


@pytest.mark.parametrize(
    ("status", "said", "meaning"),
    [
        (1, "ABORTED: The TPU is already in use by process with pid 7.", "Another process has the chips of rank 2"),
        (1, "TPU initialization failed: open(/dev/vfio/1): Device or resource busy", "Another process has the chips"),
        (1, "ABORTED: Internal error when accessing libtpu multi-process lockfile.", "cannot take its lock"),
        (
            1,
            "RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space hbm.",
            "out of HBM",
        ),
        (1, "RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to allocate 4.00G.", "out of HBM"),
        (
            134,
            "DEADLINE_EXCEEDED: Deadline Exceeded\n\nRPC: /tensorflow.CoordinationService/RegisterTask",
            "coordinator",
        ),
        (134, "Coordination service agent in error status: DEADLINE_EXCEEDED: Deadline Exceeded", "coordinator"),
        (127, "train.sh: line 3: uv: command not found\n", "The command uv was not found on rank 2"),
        (127, "sh: 1: uv: not found\n", "The command uv was"),
        (127, "/usr/bin/env: 'python': No such file or directory\n", "The command 'python' was"),
        (1, "uv: command not found\nValueError", None),
        (1, "RESOURCE_EXHAUSTED: Quota exceeded. DEADLINE_EXCEEDED reading the bucket", None),
    ],
)
def test_well_known_messages(status, said, meaning):
    advice = advice_for(RankResult(2, "w", "a", "failed", status, stderr=said.encode()))
    assert meaning in advice if meaning else advice is None


def test_it_is_the_last_line_of_run(tpuctl, pod):
    last = tpuctl.fails(9, "run train --workers 1", bash("pyhton train.py")).splitlines()[-1]
    assert last.startswith("hint: The command pyhton was not found on rank 1.") and "--setup" in last
