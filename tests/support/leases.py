"""Steps that tests of `select-core` share."""

import os
import subprocess
import tempfile

import pytest

from tests.support.command import wait_until

SELECT = "select-core -t v6e-4"
CONTAINER = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
needs_containers = pytest.mark.skipif(
    subprocess.run(" ".join([*CONTAINER, "true"]), shell=True, capture_output=True).returncode != 0,
    reason="making a PID namespace needs root",
)


def quick_folder():
    """For thousands of transactions, which on a disk would spend their time flushing."""
    return tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


def status(tpuctl):
    return tpuctl("cores -o json").json


def states(tpuctl):
    return [chip["state"] for chip in status(tpuctl)["chips"]]


def running(tpuctl, options="", script="echo started; exec cat", **start):
    """A job that has its lease, and ends when its standard input is closed."""
    job = tpuctl.start(f"{SELECT} {options} -- sh -c", [script], **start)
    assert job.stdout.readline() == "started\n", job.stderr.read()
    return job


def waiting(tpuctl, options="", **start):
    waiter = tpuctl.start(f"{SELECT} {options}", **start)
    assert waiter.stderr.readline().startswith("waiting for")
    return waiter


def all_free(tpuctl):
    return wait_until(lambda: set(states(tpuctl)) == {"free"})


def take(tpuctl, options):
    return tpuctl(f"select-core --no-wait -o json {options}").json
