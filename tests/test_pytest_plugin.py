"""`pytest --tpu-chips`, with real pytest and pytest-xdist."""

import json
import os
import re
import signal
import sys

import pytest

from tests.support.command import wait_until
from tests.support.leases import all_free, running, states, status
from tests.support.sysfs import add_chips

# Each process notes what it sees while it imports its conftest.
CONFTEST = """
import json, os
names = ("PYTEST_XDIST_WORKER", "TPU_VISIBLE_CHIPS", "JAX_PLATFORMS")
with open("seen", "a") as log:
    print(json.dumps([os.environ.get(name) for name in names]), file=log)
"""
TESTS = """
import os, pathlib, time
def test_quick(): pass
def test_crash(): os._exit(1)
def test_until_told():
    pathlib.Path("started").write_text(str(os.getpid()))
    while not os.path.exists("stop"):
        time.sleep(0.02)
"""
PYTEST = (sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "-p", "no:cacheprovider", "suite")


@pytest.fixture(autouse=True)
def suite(tpuctl):
    add_chips(tpuctl.folder / "sysroot", "0x006f", range(4))
    tpuctl.write("suite/conftest.py", CONFTEST)
    tpuctl.write("suite/test_it.py", TESTS)


def run(tpuctl, options, code=0, before=(), **others):
    result = tpuctl.program(*before, *PYTEST, "-k", "quick", *options.split(), **others)
    assert result.code == code, result.out + result.err
    return result


def seen(tpuctl):
    return [json.loads(line) for line in (tpuctl.folder / "seen").read_text().splitlines()]


def chips_of_workers(tpuctl):
    return sorted(chips for worker, chips, _ in seen(tpuctl) if worker)


def test_auto_gives_each_worker_its_chips_and_keeps_the_controller_off_them(tpuctl):
    run(tpuctl, "-n auto --tpu-chips 2")
    assert sorted(seen(tpuctl), key=str) == [["gw0", "0,1", None], ["gw1", "2,3", None], [None, None, "cpu"]]
    assert set(states(tpuctl)) == {"free"} and status(tpuctl)["counts"]["ended"] == 0


def test_auto_takes_what_is_free_within_the_limit_on_processes(tpuctl):
    running(tpuctl, "--ordinal 1")
    run(tpuctl, "-n auto --maxprocesses 2 --tpu-chips 1")
    assert chips_of_workers(tpuctl) == ["0", "2"]


def test_without_xdist_and_with_the_flag_in_the_ini_file(tpuctl):
    tpuctl.write("suite/pytest.ini", "[pytest]\naddopts = --tpu-chips 2")
    tpuctl("select-core")
    run(tpuctl, "-p no:xdist")
    assert seen(tpuctl) == [[None, "2,3", None]] and states(tpuctl)[2:] == ["free", "free"]


def test_a_crashed_workers_chips_go_to_its_replacement(tpuctl):
    result = tpuctl.program(*PYTEST, "-k", "not told", "-n", "2", "--tpu-chips", "2")
    crashed = re.search(r"worker '(gw\d)' crashed", result.out)[1]
    chips = {worker: chips for worker, chips, _ in seen(tpuctl)}
    assert chips["gw2"] == chips[crashed] and "1 failed, 1 passed" in result.out


def test_inside_a_lease_it_divides_that_lease(tpuctl):
    lease = ["tpuctl", "select-core", "--chips", "2", "--ordinal", "2", "--state-dir", "other", "--"]
    run(tpuctl, "-n auto --tpu-chips 1", before=lease)
    assert chips_of_workers(tpuctl) == ["2", "3"]
    assert "room for 2" in run(tpuctl, "-n 3 --tpu-chips 1", code=4, before=lease).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n 3 --tpu-chips 2", "3 workers each need a lease"),
        ("-n auto --tpu-chips 8", "8 chips can never fit"),
        ("--tpu-chips 1 --tpu-type v6e", "or one with a shape, such as v6e-4x4"),
        ("--tpu-chips 0", "--tpu-chips should be at least 1"),
        ("-n 4 --tpu-chips 1 --tpu-timeout 0.2s", "after 0.2 s: held by request 1. Try again, or raise --tpu-timeout"),
    ],
)
def test_what_does_not_fit_is_a_clear_error(tpuctl, options, message):
    tpuctl("select-core")
    assert message in run(tpuctl, options, code=4).err
    assert states(tpuctl) == ["leased", "free", "free", "free"]


def test_a_run_waits_for_all_its_leases_at_once(tpuctl):
    holder = running(tpuctl)
    waiter = tpuctl.start_program(*PYTEST, "-k", "quick", "-n", "2", "--tpu-chips", "2")
    assert waiter.stderr.readline() == "tpuctl: waiting for 2 leases of 2 chips: held by request 1\n"
    assert states(tpuctl) == ["leased", "free", "free", "free"]
    holder.stdin.close()
    assert waiter.wait(60) == 0 and chips_of_workers(tpuctl) == ["0,1", "2,3"]


def test_a_worker_that_outlives_its_controller_keeps_its_chips(tpuctl):
    controller = tpuctl.start_program(*PYTEST, "-k", "told", "-n", "1", "--tpu-chips", "1")
    started = tpuctl.folder / "started"
    worker = int(wait_until(lambda: started.exists() and started.read_text()))
    os.kill(worker, signal.SIGSTOP)  # or it would soon notice, and end
    try:
        controller.kill()
        controller.wait()
        assert [(each["pid"], each["label"]) for each in status(tpuctl)["chips"][0]["holders"]] == [
            (worker, "pytest gw0")
        ]
    finally:
        os.kill(worker, signal.SIGKILL)
    assert all_free(tpuctl)


def test_without_the_flag_or_with_help_it_does_nothing(tpuctl):
    tpuctl.write("suite/conftest.py", "import sys\nprint(*(name for name in sys.modules if 'tpuctl' in name))")
    assert run(tpuctl, "-s").lines[0] == "tpuctl tpuctl.pytest_plugin"
    assert "--tpu-chips" in run(tpuctl, "--tpu-chips 1 -n auto --help").out
    assert not (tpuctl.folder / "state").exists()
