"""`select-core`, beside flock(1). Linux only."""

import os
import queue
import random
import statistics
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.timing import BASELINE, call_medians, command, medians, ratio
from tests.support.command import TPUCTL
from tests.support.leases import running, waiting
from tests.support.racing import race
from tpuctl.core import OrdinalSelector, Settings

ONE_JOB = "select-core -t v6e-4 -- true"
WHOLE_HOST = [TPUCTL, "select-core", "-t", "v6e-4", "--cores-per-replica", "4", "--"]


def measure(tpuctl):
    yield from in_memory(tpuctl)
    flock = ["flock", str(tpuctl.folder / "lock")]
    baseline, ours, theirs = medians(tpuctl, [BASELINE, command(ONE_JOB), [*flock, "true"]], rounds=40)
    yield f"`{ONE_JOB}`, over `import click`", f"{ratio(ours, baseline)}; flock takes {theirs * 1000:.0f} ms", "1.5x"
    ours, theirs = (handover(tpuctl, prefix) for prefix in (WHOLE_HOST, flock))
    yield "From a job's end to the next one's start, median", f"{ours:.0f} ms; flock takes {theirs:.0f} ms", "50 ms"
    yield "100 waiters together", f"{idle_share(tpuctl):.1%} of a core", "10%"
    outcome = race(tpuctl, jobs=200, seed=2)
    problems = ", ".join(
        f"{len(outcome[name])} {name.replace('_', ' ')}" for name in ("held_twice", "leaked", "failed")
    )
    yield "200 racing jobs, some killed", f"{outcome['ran']} ran, {outcome['killed']} killed; {problems}", "none"
    worn = tpuctl.folder / "worn"
    with closing(
        OrdinalSelector(accelerator_type="v6e-4", state_dir=worn, settings=Settings(environ=tpuctl.env))
    ) as selector:
        for key in range(100_000):
            selector.dequeue(*selector.get_ordinal(key))
    jobs = [command(f"select-core -t v6e-4 --state-dir {folder} -- true") for folder in (tpuctl.folder / "new", worn)]
    new, used = medians(tpuctl, jobs, rounds=40)
    size = sum(path.stat().st_size for path in worn.iterdir()) // 1024
    yield "A job after 100,000 requests, over one on a new ledger", f"{ratio(used, new)}; {size} KiB", "no slowdown"


def in_memory(tpuctl):
    def selecting(in_flight, keys):
        selector = OrdinalSelector(accelerator_type="v6e-8", settings=Settings(environ=tpuctl.env))
        for key in range(in_flight):
            selector.get_ordinal(key % keys)
        return lambda step: selector.dequeue(*selector.get_ordinal(step % keys))

    plain_queue = queue.Queue()

    def queueing(step):
        plain_queue.put(step)
        plain_queue.get()

    for keys in (16, 4000):
        baseline, idle, loaded = step_medians([queueing, selecting(0, keys), selecting(4000, keys)])
        what = f"`get_ordinal` and `dequeue` in memory, among {keys:,} keys"
        yield f"{what}, over a `queue.Queue` put and get", in_microseconds(idle, baseline), "25x"
        yield "The same with 4,000 in flight, over idle", in_microseconds(loaded, idle), "2x"


def step_medians(calls, rounds=21, steps=4000):
    """Seconds for one step of each call, which is too short to time alone."""

    def repeat(call):
        for step in range(steps):
            call(step)

    return [seconds / steps for seconds in call_medians([partial(repeat, call) for call in calls], rounds)]


def in_microseconds(seconds, baseline):
    return f"{seconds / baseline:.2f}x ({seconds * 1e6:.1f} µs over {baseline * 1e6:.1f} µs)"


def handover(tpuctl, prefix):
    """Milliseconds, along a queue of jobs that each note when they start and end."""
    log, chance = tpuctl.folder / "times", random.Random(1)
    log.write_text("")
    note = "date +%s%N >> times"
    jobs = " ".join(
        f"{' '.join(prefix)} sh -c '{note}; sleep {chance.uniform(0.1, 0.2):.3f}; {note}' & sleep 0.05;"
        for _ in range(25)
    )
    tpuctl.program("sh", "-c", f"{' '.join(prefix)} sleep 4 & sleep 0.5; {jobs} wait")
    times = list(map(int, log.read_text().split()))
    return statistics.median(start - end for end, start in zip(times[1::2], times[2::2], strict=False)) / 1e6


def idle_share(tpuctl):
    holder = running(tpuctl, "--cores-per-replica 4")
    waiters = [waiting(tpuctl, "-- true") for _ in range(100)]

    def used():
        fields = (Path(f"/proc/{waiter.pid}/stat").read_text().rpartition(")")[2].split() for waiter in waiters)
        return sum(int(stat[11]) + int(stat[12]) for stat in fields) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(10)
    share = (used() - before) / 10
    holder.stdin.close()
    assert [waiter.wait(120) for waiter in waiters] == [0] * 100
    return share
