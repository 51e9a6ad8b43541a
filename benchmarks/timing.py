"""Timing commands and calls. They take turns, so that a change in the machine's load falls on all of them."""

import statistics
import subprocess
import sys
import time
from functools import partial

from tests.support.command import TPUCTL

BASELINE = [sys.executable, "-c", "import click"]


def command(text):
    return [TPUCTL, *text.split()]


def medians(tpuctl, commands, rounds, code=0):
    """Seconds for each command, as a whole process."""

    def run(words):
        done = subprocess.run(words, env=tpuctl.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert done.returncode == code, done.stderr

    return call_medians([partial(run, words) for words in commands], rounds)


def call_medians(calls, rounds, before_round=lambda: None, before_call=lambda: None):
    """Seconds for each call, after one round that warms the caches."""
    times = [[] for _ in calls]
    for _ in range(rounds + 1):
        before_round()
        for call, taken in zip(calls, times, strict=True):
            before_call()
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def peak_kilobytes(tpuctl, words):
    """A child's peak is never less than its parent's, so a small process starts it."""
    script = "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
    script += "print(usage.ru_maxrss, file=sys.stderr); sys.exit(bool(status))"
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    done = subprocess.run([sys.executable, "-S", "-c", script, *words], env=tpuctl.env, cwd=tpuctl.folder, **streams)
    assert done.returncode == 0, done.stderr
    return int(done.stderr.split()[-1])


def ratio(seconds, baseline):
    return f"{seconds / baseline:.2f}x ({seconds * 1000:.0f} ms over {baseline * 1000:.0f} ms)"


def over_import_click(tpuctl, text, target, rounds=40):
    baseline, seconds = medians(tpuctl, [BASELINE, command(text)], rounds)
    return f"`{text}`, over `import click`", ratio(seconds, baseline), target
