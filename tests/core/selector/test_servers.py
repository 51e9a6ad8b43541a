"""The library in a program that runs for months, with threads and children."""

import os
import shutil
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.leases import CONTAINER, SELECT, all_free, needs_containers, running, states, status, waiting
from tpuctl.core import CoreRequest, Cores, NotReadyError, OrdinalSelector

WHOLE_HOST = CoreRequest(chips=4)
PREAMBLE = """
import os, resource, sys, threading
from tpuctl.core import *
cores = Cores("v6e-4")
def pause(word="paused"):
    print(word, flush=True)
    sys.stdin.readline()
"""


def program(tpuctl, script, before=()):
    """Once it has paused. A line on its standard input lets it go on."""
    process = tpuctl.start_program(*before, sys.executable, "-c", PREAMBLE + script)
    assert process.stdout.readline() == "paused\n", process.stderr.read()
    return process


def resources():
    return len(os.listdir("/proc/self/fd")), threading.active_count()


def test_nothing_is_left_open(tpuctl):
    running(tpuctl, "--chips 2")
    before = resources()
    for _ in range(20):
        with Cores("v6e-4").lease():
            Cores().status()
    with Cores().lease() as lease:
        tpuctl(f"release-core --request {lease.request_id}")
    assert resources() == before
    waiting(tpuctl, "--chips 4")
    before = resources()
    for _ in range(5):
        with pytest.raises(NotReadyError, match="earlier request"):
            Cores().acquire(CoreRequest(timeout=0.05))
    assert resources() == before and len(status(tpuctl)["queue"]) == 1


def test_requests_in_flight_share_their_descriptors(tpuctl):
    selector, before = OrdinalSelector(accelerator_type="v6e-4", state_dir=tpuctl.folder / "state"), resources()
    taken = [selector.get_ordinal() for _ in range(20)]
    assert resources()[0] == before[0] + 2
    for selection in taken:
        selector.dequeue(*selection)
    assert resources() == before


def test_threads_that_race_to_make_the_folder_leave_the_umask_alone(tpuctl, monkeypatch):
    monkeypatch.delattr(os, "umask")
    with ThreadPoolExecutor(8) as threads:
        leases = list(threads.map(lambda _: Cores("v6e-8").acquire(), range(8)))
    assert {lease.ordinal for lease in leases} == set(range(8))
    assert [path.stat().st_mode & 0o7777 for path in tpuctl.folder.glob("state*")] == [0o777]


def test_it_follows_a_folder_that_is_replaced_and_releases_no_newcomer(tpuctl):
    cores, selector = Cores("v6e-4"), OrdinalSelector(accelerator_type="v6e-4", state_dir=tpuctl.folder / "state")
    with cores.lease():
        selection = selector.get_ordinal()
        shutil.rmtree(tpuctl.folder / "state")
        running(tpuctl)
        tpuctl(f"{SELECT} --shared")
        assert [chip.state for chip in cores.status().chips] == ["leased", "shared", "free", "free"]
        selector.dequeue(*selection)
    assert states(tpuctl) == ["leased", "shared", "free", "free"]
    assert (cores.acquire().ordinal, selector.get_ordinal(ordinal=3).ordinal) == (2, 3)


def test_a_waiter_that_timed_out_leaves_no_ghost_in_a_forked_child(tpuctl):
    running(tpuctl)
    script = """
is_waiting = threading.Event()
def wait():
    try:
        cores.acquire(CoreRequest(chips=4, timeout=1), lambda message: is_waiting.set())
    except NotReadyError:
        pass
(thread := threading.Thread(target=wait)).start()
is_waiting.wait()
if os.fork() == 0:
    os._exit(len(sys.stdin.read()))
thread.join()
pause()
"""
    program(tpuctl, script)
    assert tpuctl(f"{SELECT} --no-wait").out == "1\n"


def test_children_forked_among_busy_threads_can_lease_and_end_none_of_their_parents(tpuctl):
    script = """
selector = OrdinalSelector(accelerator_type="v6e-4")
def on_the_ledger():
    with cores.lease():
        pass
def in_memory():
    selector.dequeue(*selector.get_ordinal("key"))
def forever(work):
    while True:
        work()
sys.setswitchinterval(1e-4)
with cores.lease(CoreRequest(label="parent's")):
    for work in (on_the_ledger, in_memory):
        threading.Thread(target=forever, args=[work], daemon=True).start()
    for _ in range(15):
        if os.fork() == 0:
            on_the_ledger(), in_memory()
            break
        assert os.wait()[1] == 0
    else:
        pause()
os._exit(0)
"""
    program(tpuctl, script)
    assert [holder["label"] for holder in status(tpuctl)["chips"][0]["holders"]] == ["parent's"]


@needs_containers
@pytest.mark.parametrize(
    "script",
    [
        "with cores.lease(): pause()",
        "with cores.lease(): os.execvp('sh', ['sh', '-c', 'echo paused; exec cat'])",
        "selector = OrdinalSelector(accelerator_type='v6e-4', state_dir='state')\n"
        "first, second = selector.get_ordinal(ordinal=0), selector.get_ordinal(ordinal=0)\n"
        "selector.dequeue(*first); pause()",
    ],
    ids=["a block", "a block that execs", "a selector"],
)
def test_a_container_that_dies_gives_its_chips_back(tpuctl, script):
    container = program(tpuctl, script, before=CONTAINER)
    assert states(tpuctl)[0] != "free"
    container.kill()
    assert all_free(tpuctl)


def test_a_release_needs_no_room_on_the_disk(tpuctl):
    script = """
with cores.lease():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
pause()
"""
    tpuctl(SELECT)
    program(tpuctl, script)
    assert states(tpuctl) == ["leased", "free", "free", "free"]
    waiter = waiting(tpuctl, "--chips 4")
    assert tpuctl.program("sh", "-c", "ulimit -f 0; tpuctl release-core --ordinal 0").code == 0
    assert waiter.stdout.read() == "0\n" and status(tpuctl)["counts"]["released"] == 2


def test_a_block_ends_its_lease_while_the_ledger_is_locked(tpuctl, monkeypatch):
    monkeypatch.setattr("tpuctl.core.selector.pool.SHORTEST_LOCK_SECONDS", 0.1)
    tpuctl(f"{SELECT} -- true")
    with closing(sqlite3.connect(tpuctl.folder / "state/ledger.sqlite")) as other, Cores().lease(WHOLE_HOST):
        other.execute("BEGIN EXCLUSIVE")
    assert set(states(tpuctl)) == {"free"}
