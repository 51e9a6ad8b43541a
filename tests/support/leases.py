"""Steps that tests of `select-core` share."""

from tests.support.command import wait_until

SELECT = "select-core -t v6e-4"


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
